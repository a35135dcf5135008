"""An engine that the package has never heard of needs only an entry in the registry."""

import json

import pytest

from tests.support.server import open_parts
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.cli.main import main
from wyoming_pockettts.engines import registry
from wyoming_pockettts.engines.base import Family, StateFormat
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.store.details import VoiceDetails


class HumModel(ToneModel):
    """Clones, and keeps a clone in a format of its own."""

    def __init__(self, name):
        super().__init__(name, kind="hum", voices=("bee",))

    def export(self, source, path):
        path.write_bytes(b"HUM1" + source.sample.name.encode())


def check_state(path):
    if not path.read_bytes().startswith(b"HUM1"):
        raise VoiceError("This is no hum.")


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    family = Family(
        kind="hum",
        known_models=("hum-small",),
        recognise_name=lambda name, _: HumModel(name) if name == "hum-small" else None,
        recognise_path=lambda path, _: HumModel(path.name) if (path / "hum.bin").exists() else None,
        needs="Hum a hum.bin",
        state=StateFormat(suffix=".hum", signature=b"HUM1", check=check_state),
    )
    monkeypatch.setattr(registry, "FAMILIES", (*registry.FAMILIES, family))


def test_it_is_found_by_name_and_by_folder(settings, tmp_path):
    assert "hum-small" in [model.name for model in registry.known_models(settings)]
    with pytest.raises(ModelError, match=r"Hum a hum\.bin"):
        registry.find_model(str(tmp_path), settings)
    (tmp_path / "hum.bin").touch()
    assert registry.find_model(str(tmp_path), settings).kind == "hum"


def test_the_commands_clone_with_it_and_export_its_format(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann.wav").write_bytes(recording())
    flags = ["--model", "hum-small", "--data-dir", "data"]
    assert main(["voices", "add", "ann", "ann.wav", *flags]) == 0
    assert main(["voices", "export", "ann", *flags]) == 0
    assert main(["voices", "add", "copy", "ann.hum", *flags]) == 0
    capsys.readouterr()
    assert main(["voices", "list", "--json", *flags]) == 0
    listed = json.loads(capsys.readouterr().out)["voices"]
    assert {voice["name"] for voice in listed} == {"bee", "ann", "copy"}


async def test_its_states_are_recognised_checked_and_spoken(make_settings):
    settings = make_settings(model=("hum-small",))
    async with open_parts(settings) as parts:
        await parts.editor.add("upload", b"HUM1ann", VoiceDetails())
        (settings.voices_folder / "broken.hum").write_bytes(b"no")
        assert any((await parts.service.synthesize(Request(text="Hello.", voice="upload"))).pcm)
        assert parts.models["hum-small"].utterances[0].source.state.name == "upload.hum"
        with pytest.raises(VoiceError, match="This is no hum"):
            await parts.voices.find("broken")
