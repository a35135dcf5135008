import asyncio
import subprocess

import numpy as np
import pytest
import soundfile

from tests.support import qwen
from tests.support.commands import run_command
from tests.support.server import describe, running, speak, uri_of
from tests.support.tools import require_program
from tests.support.voice_files import pocket_state, recording

GOOD = {
    "Grandma Zoë.wav": recording(),
    "stereo.mp3": recording(rate=48_000, channels=2, kind="MP3", pitch=190),
    "telephone.wav": recording(rate=8000, pitch=240),
}
BAD = {
    "truncated.wav": (recording()[:150_000], "cut|truncated"),
    "empty.wav": (b"", "empty"),
    "foreign.safetensors": (pocket_state(), "another model"),
}


@pytest.fixture(scope="module")
def shared_data(tmp_path_factory):
    """The graphs are built once."""
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "voices"


@pytest.fixture
def voices(shared_data, pocket_folder, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in GOOD.items():
        (tmp_path / name).write_bytes(content)
    flags = ("--model", pocket_folder, "--data-dir", shared_data, "--voices-dir", folder)
    return lambda *words: run_command("voices", *words, *flags, "--seed", 1, "--no-cache")


def preview(voices, name):
    outcome = voices("preview", name, "--text", "Hello there.", "--json")
    assert outcome.status == 0, outcome.err
    samples, _ = soundfile.read(outcome.json["file"])
    assert np.abs(samples).max() > 0.01
    return samples


def own(voices):
    listed = voices("--json").json["voices"]
    return {voice["name"]: voice for voice in listed if voice["kind"] != "preset"}


def test_recordings_become_voices_that_speak_differently(voices, folder):
    for file_name, content in GOOD.items():
        assert voices("add", file_name).status == 0
        assert (folder / file_name).read_bytes() == content
    assert list(own(voices)) == ["Grandma Zoë", "stereo", "telephone"]
    heard = {preview(voices, name).tobytes() for name in (*own(voices), "alba")}
    assert len(heard) == 4


@pytest.mark.parametrize("suffix", [".m4a", ".webm"])
def test_a_recording_is_known_by_its_content(voices, folder, tmp_path, suffix):
    ffmpeg = require_program("ffmpeg")
    subprocess.run([ffmpeg, "-v", "error", "-i", "telephone.wav", f"memo{suffix}"], check=True)
    (tmp_path / f"memo{suffix}").rename("memo")
    assert voices("clone", "memo").status == 0
    assert (folder / f"memo{suffix}").exists()


def test_bad_input_is_refused_and_costs_no_voice(voices, folder, tmp_path):
    voices("add", "ann", "Grandma Zoë.wav")
    before = preview(voices, "ann")
    attempts = {
        ("../ann", "telephone.wav"): "cannot contain a slash",
        ("ann", "telephone.wav"): "exists already",
        ("ann", "missing.wav", "--replace"): "No such file",
        ("ann", "--base", "nobody", "--replace"): "nobody",
        ("Grandma", "Zoë", "telephone.wav"): "quotes",
    }
    for file_name, (content, reason) in BAD.items():
        (tmp_path / file_name).write_bytes(content)
        attempts["ann", file_name, "--replace"] = reason

    for words, reason in attempts.items():
        status, out, err = voices("add", *words)
        assert (status, out) == (1, "")
        (line,) = err.splitlines()
        assert any(part in line for part in reason.split("|"))
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["ann.toml", "ann.wav"]
    assert not list(tmp_path.glob("ann.*"))
    assert np.array_equal(preview(voices, "ann"), before)


async def test_a_running_server_follows_the_folder(
    voices, make_settings, shared_data, pocket_folder, folder
):
    settings = make_settings(
        model=[str(pocket_folder)], data_dir=shared_data, voices_dir=folder, seed=1
    )
    async with running(settings) as app:
        uri = uri_of(app)
        presets = {voice.name for voice in (await describe(uri)).voices}
        folder.mkdir(exist_ok=True)
        for name, content in (GOOD | {name: bad for name, (bad, _) in BAD.items()}).items():
            (folder / name).write_bytes(content)

        names = ["Grandma Zoë", "stereo", "telephone"]
        heard = [(await speak(uri, "Hello there.", name))[0] for name in names]
        assert len(set(heard)) == 3
        assert {voice.name for voice in (await describe(uri)).voices} - presets == set(names)
        assert not app.speech.monitor.status().notices

        outcome = await asyncio.to_thread(
            voices, "add", "--name=stereo", "telephone.wav", "--replace"
        )
        assert "Replaced stereo" in outcome.out
        assert (await speak(uri, "Hello there.", "stereo"))[0] == heard[2]

    problems = (await asyncio.to_thread(voices, "list", "--json")).json["problems"]
    assert sorted(problems) == ["empty.wav", "foreign", "truncated.wav"]
    assert "another model" in problems["foreign"]
    outcome = await asyncio.to_thread(voices, "preview", "empty")
    assert outcome.status == 1
    assert "The file is empty" in outcome.err.splitlines()[-1]


def test_cloning_without_a_token_says_what_to_do(tmp_path):
    (tmp_path / "ann.wav").write_bytes(GOOD["telephone.wav"])
    flags = ("--data-dir", tmp_path, "--local-files-only")
    outcome = run_command("voices", "add", tmp_path / "ann.wav", *flags)
    assert outcome.status == 1
    assert "--hf-token" in outcome.err
    assert not list(tmp_path.glob("voices/ann.*"))


def test_a_night_voice_is_slower_until_its_speed_is_unset(voices, monkeypatch):
    monkeypatch.setenv("POCKETTTS_VOLUME", "0.9")
    added = voices("add", "night", "--base", "alba", "--speed", "0.5", "--json").json
    assert added["details"]["speed"] == 0.5
    assert "volume" not in added["details"]
    usual = preview(voices, "alba")
    assert len(preview(voices, "night")) == pytest.approx(2 * len(usual), rel=0.15)

    assert voices("set", "night", "--base", "nobody").status == 1
    assert voices("set", "night", "--unset", "speed", "--description", "[red]Late").status == 0
    assert np.array_equal(preview(voices, "night"), usual)
    assert voices("list").out.splitlines()[1].split()[-2:] == ["restyled", "[red]Late"]

    assert voices("remove", "night").status == 0
    assert own(voices) == {}
    assert "cannot be changed" in voices("remove", "alba").err


def test_an_exported_state_is_the_same_voice(voices):
    voices("add", "ann", "telephone.wav")
    assert voices("export", "ann", "--json").json["file"] == "ann.safetensors"
    assert voices("add", "copy", "ann.safetensors", "--json").json["kind"] == "state"
    assert np.array_equal(preview(voices, "copy"), preview(voices, "ann"))


@pytest.mark.parametrize("file", ["alba.pb", "alba.WAV"])
def test_a_state_is_not_exported_under_the_ending_of_another_format(voices, tmp_path, file):
    outcome = voices("export", "alba", "-o", file)
    assert outcome.status == 1
    assert "saves a voice as .safetensors" in outcome.err
    assert not (tmp_path / file).exists()


def test_the_list_says_which_voices_are_left_out_and_why(voices, folder):
    folder.mkdir()
    (folder / "butler.toml").write_text('base = "ryan"\nmodel = "Qwen3-TTS-12Hz-1.7B-CustomVoice"')
    (folder / "typo.toml").write_text('base = "albba"')
    (folder / "empty.wav").touch()
    outcome = voices("list")
    assert "butler" not in outcome.out
    notes = {line.split()[0]: line for line in outcome.err.splitlines() if "is left out" in line}
    assert "Its model Qwen3-TTS-12Hz-1.7B-CustomVoice is not served" in notes["butler"]
    assert "has no voice 'albba'. It has alba" in notes["typo"]
    assert "is empty" in notes["empty.wav"]


def test_a_designed_voice_speaks_without_the_model_that_designed_it(voices, folder):
    words = ("design", "a calm, low narrator", "--name", "narrator", "--text", "Once upon a time.")
    assert "needs a Qwen3 VoiceDesign model" in voices(*words).err

    (designer,) = qwen.standins().glob("standin-*VoiceDesign")
    outcome = voices(*words, "--model", designer, "--backend", "cpu")
    assert outcome.status == 0, outcome.err
    voice = own(voices)["narrator"]
    assert voice["kind"] == "clone"
    assert voice["details"]["transcript"] == "Once upon a time."
    assert soundfile.info(folder / "narrator.wav").duration > 1
    assert not np.array_equal(preview(voices, "narrator"), preview(voices, "alba"))
    assert "exists already" in voices(*words, "--model", designer).err
