import os
import shutil
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

from tests.audio.signals import ffmpeg
from tests.support.voice_files import audio_file, pocket_state, recording
from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.errors import LimitError, NotFoundError, SettingsError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.library import MAX_VOICES, VoiceDetails, VoiceLibrary

WAV = recording()
FLAC = recording(kind="FLAC", pitch=200)
NO_DETAILS = VoiceDetails()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "voices").mkdir()
    return tmp_path / "voices"


@pytest.fixture
def library(tmp_path):
    return VoiceLibrary(Settings(data_dir=tmp_path))


def names(library):
    return [voice.name for voice in library.scan()]


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".lock")


def test_no_folder_is_no_voices_and_none_is_made(library, tmp_path):
    assert library.scan() == []
    assert not (tmp_path / "voices").exists()


def test_dropped_files_are_voices_at_the_next_scan(library, folder):
    assert library.scan() == []
    (folder / "Ann.WAV").write_bytes(WAV)
    (folder / "ann.toml").write_text('transcript = "Hello."\nlanguage = "pt_br"')
    (folder / "Dr. Bo.safetensors").write_bytes(pocket_state())
    (folder / "narrator.toml").write_text('design = "a calm, low narrator"')
    (folder / "night.toml").write_text('base = "alba"\nspeed = 0.8')

    assert {voice.name: voice.source for voice in library.scan()} == {
        "Ann": VoiceSource(sample=folder / "Ann.WAV", transcript="Hello."),
        "Dr. Bo": VoiceSource(state=folder / "Dr. Bo.safetensors"),
        "narrator": VoiceSource(design="a calm, low narrator"),
        "night": VoiceSource(preset="alba"),
    }
    assert library.get("ann").details.language == "pt-BR"
    assert library.get("night").details.speed == 0.8
    assert library.problems == {}

    (folder / "night.toml").write_text('base = "alba"\nspeed = 0.75')
    (folder / "narrator.toml").unlink()
    assert library.get("night").details.speed == 0.75
    assert names(library) == ["Ann", "Dr. Bo", "night"]


def test_a_name_from_macos_is_the_same_name(library, folder):
    (folder / unicodedata.normalize("NFD", "Grandma Zoë.wav")).write_bytes(WAV)
    assert names(library) == ["Grandma Zo\u00eb"]
    library.update("Grandma Zo\u00eb", VoiceDetails(speed=0.9))
    library.add("Grandma Zo\u00eb", FLAC, NO_DETAILS, replace=True)
    assert visible(folder) == ["Grandma Zo\u00eb.flac", "Grandma Zo\u00eb.toml"]


def test_litter_is_no_voice_and_no_problem(library, folder):
    for name in ("._a.wav", ".DS_Store", "Thumbs.db", "a.wav.part", "a.toml~", "~$a.wav", "a.txt"):
        (folder / name).write_bytes(WAV)
    (folder / "old.wav").mkdir()
    os.mkfifo(folder / "pipe.wav")
    assert library.scan() == []
    assert library.problems == {}


@pytest.mark.parametrize(
    ("file_name", "content", "reason"),
    [
        ("bad.wav", b"", "empty"),
        ("bad.wav", WAV[: len(WAV) * 3 // 4], "cut|truncated"),
        ("bad.wav", audio_file(np.zeros(96_000)), "silent"),
        ("bad.safetensors", pocket_state()[:-9], "cut short"),
        ("bad.safetensors", safetensors.numpy.save({"weight": np.ones(3)}), "not a Pocket"),
        ("bad.pb", b"not a prompt", "prompt"),
        ("bad.toml", b"speed = 0.8", "needs a recording, a base voice or a design"),
        ("bad.toml", b'base = "alba"\ndesign = "low"', "both base and design"),
        ("bad.toml", b'version = 2\npitch = "high"', "version 2.*Upgrade"),
        ("a@b.wav", WAV, "@"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_left_out_with_its_reason(library, folder, file_name, content, reason):
    (folder / file_name).write_bytes(content)
    library.scan()
    (folder / "good.wav").write_bytes(WAV)

    assert names(library) == ["good"]
    assert list(library.problems) == [file_name]
    with pytest.raises(VoiceError, match=reason):
        library.get(file_name.partition(".")[0])


def test_a_file_name_that_is_not_text_is_reported_safely(library, folder):
    (folder / os.fsdecode(b"Zo\xeb\n.wav")).write_bytes(WAV)
    (folder / "gone.wav").symlink_to("nowhere.wav")
    assert library.scan() == []
    assert sorted(library.problems) == ["Zo??.wav", "gone.wav"]


def test_a_copy_becomes_a_voice_when_it_is_complete(library, folder):
    (folder / "ann.wav").write_bytes(WAV[:-40_000])
    assert library.scan() == []
    (folder / "ann.wav").write_bytes(WAV)
    assert names(library) == ["ann"]
    assert library.problems == {}


def test_a_recording_goes_before_a_state_of_the_same_name(library, folder):
    (folder / "ann.wav").write_bytes(WAV)
    (folder / "ann.safetensors").write_bytes(pocket_state())
    assert library.get("ann").source.sample == folder / "ann.wav"
    assert "ann.wav has the same name" in library.problems["ann.safetensors"].cause


def test_a_warm_start_decodes_nothing(library, folder, tmp_path):
    library.add("added", recording(kind="MP3"), NO_DETAILS)
    (folder / "dropped.flac").write_bytes(FLAC)
    (folder / "broken.mp3").write_bytes(b"ID3 and no more")
    library.scan()
    program = """
import sys
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.library import VoiceLibrary
library = VoiceLibrary(Settings(data_dir=sys.argv[1]))
print(*(voice.name for voice in library.scan()), *library.problems, "av" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed.split() == ["added", "dropped", "broken.mp3", "False"]


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"version": 7}'])
def test_damaged_verdicts_are_made_again(library, folder, tmp_path, content):
    (folder / "ann.wav").write_bytes(WAV)
    library.scan()
    (verdicts,) = (tmp_path / "cache").iterdir()
    verdicts.write_bytes(content)
    assert names(VoiceLibrary(Settings(data_dir=tmp_path))) == ["ann"]


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3", "OGG"])
def test_an_upload_is_kept_as_it_came(library, folder, kind):
    content = recording(kind=kind)
    voice = library.add("ann", content, VoiceDetails(description='Say "hi"\\', speed=0.8))
    assert voice.source.sample == folder / f"ann.{kind.lower()}"
    assert voice.source.sample.read_bytes() == content
    assert voice.details == VoiceDetails(description='Say "hi"\\', speed=0.8)
    assert (folder / "ann.toml").read_text().startswith("version = 1\n")


@pytest.mark.parametrize(
    "name", ["<img src=x onerror=alert(1)>", "[bold]*?", "a.wav", "-rf", "おばあちゃん", "x" * 100]
)
def test_any_text_is_a_name(library, name):
    assert library.add(name, pocket_state(), NO_DETAILS).name == name
    assert names(library) == [name]
    library.remove(name)
    assert library.scan() == []


@pytest.mark.parametrize(
    "name",
    [
        *("../x", "/x", "a\\b", "..", " .x", "~$x", "", " ", "a@b"),
        *("a\0", "a\nb", "\u202ex", "\udc80", "x" * 101, "あ" * 90),
    ],
    ids=ascii,
)
def test_a_path_is_no_name(library, tmp_path, name):
    for attempt in (
        lambda: library.add(name, WAV, NO_DETAILS),
        lambda: library.update(name, NO_DETAILS),
        lambda: library.remove(name),
    ):
        with pytest.raises(VoiceError, match="name cannot"):
            attempt()
    assert list(tmp_path.iterdir()) == []


def test_a_failed_replacement_loses_nothing(library, folder, tmp_path):
    def refuse(voice):
        assert voice.source.sample.read_bytes() == FLAC
        raise VoiceError("The model refuses.")

    before = library.add("ann", WAV, VoiceDetails(speed=0.8))
    with pytest.raises(VoiceError, match="exists already"):
        library.add("ANN", FLAC, NO_DETAILS)
    with pytest.raises(VoiceError, match="empty"):
        library.add("ann", b"", NO_DETAILS, replace=True)
    with pytest.raises(VoiceError, match="No such file"):
        library.add("ann", tmp_path / "missing.wav", NO_DETAILS, replace=True)
    with pytest.raises(VoiceError, match="refuses"):
        library.add("ann", FLAC, NO_DETAILS, replace=True, vet=refuse)
    assert library.scan() == [before]
    assert visible(folder) == ["ann.toml", "ann.wav"]


def test_a_voice_can_be_replaced_by_its_own_file(library, folder):
    (folder / "ann.wav").write_bytes(WAV)
    voice = library.add("ann", folder / "ann.wav", NO_DETAILS, replace=True)
    assert voice.source.sample.read_bytes() == WAV


def test_update_changes_only_what_is_given(library):
    library.add("night", None, VoiceDetails(base="alba", speed=0.8, volume=0.5))
    voice = library.update("night", VoiceDetails(volume=None, description="Night"))
    assert voice.details.given() == {"base": "alba", "speed": 0.8, "description": "Night"}
    with pytest.raises(VoiceError, match="needs a recording"):
        library.update("night", VoiceDetails(base=None))
    with pytest.raises(NotFoundError):
        library.update("alba", VoiceDetails(speed=2))
    assert library.scan() == [voice]


def test_a_newer_format_is_not_overwritten(library, folder):
    (folder / "ann.toml").write_text('version = 2\nbase = "alba"')
    with pytest.raises(VoiceError, match="Upgrade"):
        library.update("ann", VoiceDetails(speed=2))
    assert (folder / "ann.toml").read_text() == 'version = 2\nbase = "alba"'


def test_a_stored_voice_can_be_a_base(library):
    ann = library.add("Ann", WAV, VoiceDetails(language="de", speed=1.2, description="Ann"))
    night = library.add("night", None, VoiceDetails(base="ann", speed=0.8))
    assert night.source == ann.source
    assert night.details.given() == {"base": "ann", "language": "de", "speed": 0.8}
    with pytest.raises(VoiceError, match="base of 'night'"):
        library.remove("Ann")


def test_bases_in_a_circle_end(library, folder):
    for name, base in {"a": "b", "b": "a", "alba": "alba"}.items():
        (folder / f"{name}.toml").write_text(f'base = "{base}"')
    assert [voice.source.preset for voice in library.scan()] == ["a", "alba", "b"]


def test_a_broken_voice_can_be_removed(library, folder):
    (folder / "ann.wav").touch()
    (folder / "ann.toml").write_text("=")
    library.remove("ann")
    assert visible(folder) == []
    with pytest.raises(NotFoundError):
        library.remove("ann")


def test_limits(tmp_path, folder):
    library = VoiceLibrary(Settings(data_dir=tmp_path, max_upload_mb=1, max_upload_seconds=5))
    (tmp_path / "large.wav").write_bytes(recording(rate=96_000, channels=2))
    with pytest.raises(LimitError, match="1 MiB"):
        library.add("large", tmp_path / "large.wav", NO_DETAILS)
    with pytest.raises(LimitError):
        library.add("long", recording(8), NO_DETAILS)

    library.add("zed", WAV, NO_DETAILS)
    for number in range(MAX_VOICES + 5):
        (folder / f"{number}.toml").write_text('base = "alba"')
    assert len(names(library)) == MAX_VOICES
    assert "zed" in names(library)
    assert [f"limit is {MAX_VOICES}" in why.cause for why in library.problems.values()] == [True]
    with pytest.raises(LimitError, match=str(MAX_VOICES)):
        library.add("more", WAV, NO_DETAILS)


def test_an_unreadable_folder_keeps_the_last_voices(library, folder):
    library.add("night", None, VoiceDetails(base="alba"))
    shutil.rmtree(folder)
    folder.touch()
    assert names(library) == ["night"]
    assert "cannot be read" in library.problems[str(folder)].cause
    with pytest.raises(SettingsError, match="--voices-dir"):
        library.add("day", None, VoiceDetails(base="alba"))
    folder.unlink()
    assert library.scan() == []
    assert library.problems == {}


def test_of_writers_racing_for_a_name_one_wins_whole(tmp_path):
    def add(layers):
        library = VoiceLibrary(Settings(data_dir=tmp_path))
        try:
            return library.add("ann", pocket_state(layers), VoiceDetails(volume=layers))
        except VoiceError:
            return None

    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(add, range(1, 5)))
    assert winner.source.state.read_bytes() == pocket_state(int(winner.details.volume))


KILLED_AT_EVERY_STEP = """
import itertools, os, shutil, signal, sys
from pathlib import Path
import filelock, safetensors, tomli_w
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices.store.library import VoiceDetails, VoiceLibrary

root = Path(sys.argv[1])
for last in itertools.count():
    shutil.copytree(root / "voices", root / f"killed-{last}" / "voices")
    library = VoiceLibrary(Settings(data_dir=root / f"killed-{last}"))
    if os.fork() == 0:
        steps = itertools.count()

        def kill(event, _):
            if event in {"open", "os.rename", "os.remove", "os.rmdir"} and next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill)
        library.add("ann", root / "new.safetensors", VoiceDetails(speed=2), replace=True)
        os._exit(0)
    if (status := os.wait()[1]) != signal.SIGKILL:
        sys.exit(bool(status))
"""


def test_a_kill_at_any_step_leaves_the_old_voice_or_the_new(library, tmp_path):
    library.add("ann", WAV, VoiceDetails(speed=1))
    (tmp_path / "new.safetensors").write_bytes(pocket_state())
    subprocess.run([sys.executable, "-c", KILLED_AT_EVERY_STEP, tmp_path], check=True)

    outcomes = []
    for data_dir in tmp_path.glob("killed-*"):
        survivor = VoiceLibrary(Settings(data_dir=data_dir))
        (voice,) = survivor.scan()
        assert survivor.problems == {}
        content = (voice.source.sample or voice.source.state).read_bytes()
        outcomes.append((voice.details.speed, content))
        survivor.remove("ann")
    assert len(outcomes) > 15
    assert set(outcomes) == {(1, WAV), (2, pocket_state())}


@pytest.mark.parametrize("file_name", ["memo.aac", "clip.mov"])
def test_the_folder_takes_what_an_upload_takes(library, folder, file_name):
    ffmpeg("-i", "-", folder / file_name, stdin=WAV)
    library.add("uploaded", (folder / file_name).read_bytes(), VoiceDetails(), check_speech=False)
    assert (names(library), library.problems) == ([file_name.partition(".")[0], "uploaded"], {})
