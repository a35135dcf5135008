import numpy as np
import pytest

from tests.audio.signals import RATE, strongest_frequency, tone
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.audio.pcm import from_pcm, to_pcm
from wyoming_pockettts.errors import ConflictError, NotFoundError, RequestError

GONG = encode(to_pcm(tone(0.5, pitch=300, rate=44100)), 44100, "flac")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "chimes").mkdir()
    return tmp_path / "chimes"


@pytest.mark.parametrize("rate", [8000, 22050, 96000])
def test_built_in_chimes_are_distinct_short_and_free_of_clicks(tmp_path, rate):
    chimes = Chimes(tmp_path / "absent")
    sounds = {chimes.load(name, rate) for name in chimes.names()}
    assert len(sounds) == len(chimes.names()) >= 5
    assert chimes.load(None, rate) in sounds
    for samples in map(from_pcm, sounds):
        assert 0.5 < len(samples) / rate < 2
        assert 0.3 < np.abs(samples).max() < 0.6
        assert samples[0] == samples[-1] == 0


def test_a_file_is_a_chime_as_soon_as_it_is_there(folder):
    chimes = Chimes(folder)
    before = chimes.names()
    for name in ("Big Gong.FLAC", "._Big Gong.flac", "notes.txt"):
        (folder / name).write_bytes(GONG)
    assert chimes.names() == sorted([*before, "big gong"])
    for name in ("Big Gong", "big gong.flac"):
        samples = from_pcm(chimes.load(name, RATE))
        assert len(samples) == RATE // 2
        assert strongest_frequency(samples) == pytest.approx(300, abs=1)


def test_a_file_can_replace_the_default(folder):
    (folder / "default.flac").write_bytes(GONG)
    assert strongest_frequency(from_pcm(Chimes(folder).load(None, RATE))) == pytest.approx(300)


def test_a_name_never_leads_out_of_the_folder(folder):
    outside = folder.parent / "outside.flac"
    outside.write_bytes(GONG)
    for name in ("../outside", "../outside.flac", str(outside), "..", "*", "a\0b", "x" * 10_000):
        with pytest.raises(NotFoundError, match="doorbell") as caught:
            Chimes(folder).load(name, RATE)
        assert len(str(caught.value)) < 300


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"no sound here", "not audio"), (encode(bytes(16000 * 40), 8000, "wav"), "30 seconds")],
    ids=["text", "long"],
)
def test_a_bad_file_is_named(folder, content, reason):
    (folder / "bad.wav").write_bytes(content)
    with pytest.raises(RequestError, match=rf"bad\.wav.*{reason}"):
        Chimes(folder).load("bad", RATE)


@pytest.mark.parametrize(
    ("given", "shown", "asked"),
    [
        ("Tu\u0308r", "tür", "TÜR"),
        ("घंटी", "घंटी", "घंटी"),
        ("Mary’s", "mary’s", "Mary's"),
        ("Gruß", "gruß", "gruss"),
    ],
)
def test_a_name_in_any_script_stays_whole(folder, tmp_path, given, shown, asked):
    (tmp_path / "upload").write_bytes(GONG)
    chimes = Chimes(folder)
    for put in (
        lambda: chimes.add(given, tmp_path / "upload", replace=False),
        lambda: (folder / f"{given}.flac").write_bytes(GONG),
    ):
        put()
        assert list(chimes.files()) == [shown]
        assert len(chimes.load(asked, RATE)) == RATE
        with pytest.raises(ConflictError):
            chimes.add(asked, tmp_path / "upload", replace=False)
        chimes.remove(asked)
        assert not chimes.files()
