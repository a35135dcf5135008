"""The real library on tiny stand-ins. Importing it takes seconds, so each model is loaded once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.qwen import standins
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.qwen.model import recognise_path
from wyoming_pockettts.settings import Settings

FOLDERS = {
    "custom": "standin-0.0B-CustomVoice",
    "design": "standin-0.0B-VoiceDesign",
    "base": "standin-0.0B-Base",
    "endless": "standin-endless",
}


@pytest.fixture(scope="session")
def folders():
    return {label: standins() / name for label, name in FOLDERS.items()}


@pytest.fixture(scope="session")
def engine_settings(tmp_path_factory):
    return Settings(data_dir=tmp_path_factory.mktemp("qwen"), threads=1, backend="cpu")


@pytest.fixture(scope="session")
def engines(folders, engine_settings):
    def load(folder):
        return recognise_path(folder, engine_settings).load(Progress())

    with ThreadPoolExecutor() as pool:
        loaded = dict(zip(folders, pool.map(load, folders.values()), strict=True))
    yield loaded
    for engine in loaded.values():
        engine.close()


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "anna.wav"
    path.write_bytes(recording(2))
    return path
