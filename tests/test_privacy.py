"""Nothing reports home, and nothing is left outside the data folder."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hub import MockHub
from tests.support.piper import voice_file
from tests.support.server import COMMAND
from tests.support.standin import publish_as_english
from tests.support.tools import require_program
from wyoming_pockettts.engines.pocket.published import OPEN_REPO, VOICE_LANGUAGES, releases

ROOT = Path(__file__).parents[1]


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    return tmp_path / "outside"


@pytest.fixture
def run(outside):
    """As a user with an empty home. Libraries keep quiet in CI, so no variable is passed on."""

    def run(*command, **variables):
        folders = dict.fromkeys(("HOME", "TMPDIR"), str(outside))
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), **folders, **variables}
        return subprocess.check_output(command, cwd=outside, env=environment, text=True)

    return run


@pytest.fixture
def say(run, tmp_path):
    """With no network, so that even a failing test reports nothing."""

    def say(*flags):
        apart = require_program("unshare"), "--net", "--map-root-user"
        files = "-o", tmp_path / "speech.wav", "--data-dir", tmp_path / "data"
        run(*apart, *COMMAND, "say", "Hello.", *files, "--no-standby", *flags)
        return (tmp_path / "speech.wav").stat().st_size

    return say


def test_downloading_building_and_speaking_leave_nothing_outside(
    run, say, outside, pocket_folder, tmp_path
):
    release, alba = releases()["english"], pocket_folder / "embeddings" / "alba.safetensors"
    with MockHub() as hub:
        publish_as_english(hub, pocket_folder)
        hub.add(
            OPEN_REPO,
            {release.voice(name): alba for name in VOICE_LANGUAGES},
            release.voices_revision,
        )
        download = "models", "download", "english", "--data-dir", tmp_path / "data"
        run(*COMMAND, *download, HF_ENDPOINT=hub.url)
    assert say("--local-files-only", "--precision", "float") > 5000
    assert list(outside.rglob("*")) == []


def test_piper_leaves_nothing_outside(say, outside):
    assert say("--model", voice_file()) > 5000
    assert list(outside.rglob("*")) == []


def test_the_hub_learns_nothing_of_what_else_is_installed(run):
    ask = "from huggingface_hub.utils import build_hf_headers as headers; print(headers())"
    ours = run(sys.executable, "-c", f"import wyoming_pockettts; {ask}")
    assert "hf_hub/" in ours
    assert "torch/" not in ours  # It is installed beside the tests, and is named by default.
