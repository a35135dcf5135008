import asyncio
import io
import itertools
import subprocess
import sys
import threading
import wave
from contextlib import closing

import av
import numpy as np
import pytest
import soundfile

from tests.audio.signals import RATE, ffmpeg, level, strongest_frequency, tone
from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.formats import (
    FORMATS,
    Encoder,
    encode,
    encode_stream,
    open_encoder,
    wav_header,
)
from wyoming_pockettts.audio.pcm import from_pcm, to_pcm
from wyoming_pockettts.errors import RequestError

PCM = to_pcm(tone(1.3, pitch=440))
FILES = [name for name in FORMATS if name != "pcm"]
# A stream of these has no place to say how much its codec added at the ends.
MOST_PADDING = {"mp3": 1105 + 1152, "aac": 1024 + 1024}


def streamed(name, pcm=PCM, rate=RATE, size=3840):
    with closing(open_encoder(name, rate)) as encoder:
        parts = [encoder.push(pcm[at : at + size]) for at in range(0, len(pcm), size)]
        return [*parts, encoder.finish()]


def heard_by_ffmpeg(content, tmp_path, rate=RATE):
    (tmp_path / "audio").write_bytes(content)
    return from_pcm(ffmpeg("-i", tmp_path / "audio", "-f", "s16le", "-ar", rate, "-"))


@pytest.mark.parametrize("rate", [8000, 22050, RATE, 30_000, 96_000])
@pytest.mark.parametrize("name", FILES)
def test_ffmpeg_reads_a_stream_at_its_length_pitch_and_level(name, rate, tmp_path):
    content = b"".join(streamed(name, to_pcm(tone(1.3, pitch=440, rate=rate)), rate))
    samples = heard_by_ffmpeg(content, tmp_path, rate)
    padding = MOST_PADDING.get(name, 0) * max(1, rate / 48000)
    assert -2 <= len(samples) - 1.3 * rate <= padding + 2
    assert strongest_frequency(samples, rate) == pytest.approx(440, abs=1)
    assert level(samples[rate // 2 : rate]) == pytest.approx(-15, abs=1)


@pytest.mark.parametrize("name", ["wav", "flac"])
def test_lossless_streams_are_exact(name, tmp_path):
    assert to_pcm(heard_by_ffmpeg(b"".join(streamed(name)), tmp_path)) == PCM


@pytest.mark.parametrize("name", ["wav", "opus", "mp3"])
def test_libsndfile_reads_a_stream(name):
    samples, rate = soundfile.read(io.BytesIO(b"".join(streamed(name))))
    assert 0 <= len(samples) - 1.3 * rate <= MOST_PADDING.get(name, 0)


@pytest.mark.parametrize("name", ["wav", "flac", "opus", "mp3"])
def test_a_whole_file_states_its_exact_length(name):
    assert soundfile.info(io.BytesIO(encode(PCM, RATE, name))).frames == len(PCM) / 2


@pytest.mark.parametrize("rate", [22050, 30_000, 96_000])
@pytest.mark.parametrize("name", FILES)
def test_a_whole_file_keeps_its_length_pitch_and_level(name, rate):
    content = encode(to_pcm(tone(1.3, pitch=440, rate=rate)), rate, name)
    samples = decode(content, RATE, max_seconds=2)
    assert len(samples) / RATE == pytest.approx(1.3, abs=0.1)
    assert strongest_frequency(samples) == pytest.approx(440, abs=1)
    assert level(samples[RATE // 2 : RATE]) == pytest.approx(-15, abs=1)


def test_whole_files_are_written_without_ffmpeg_and_have_their_exact_length():
    code = """
import sys
from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.formats import encode
pcm = sys.stdin.buffer.read()
files = [encode(pcm, 24000, name) for name in ("wav", "flac", "opus", "mp3")]
imported = "av" in sys.modules
for file in files:
    print(len(decode(file, 24000, max_seconds=9)), imported)
"""
    lines = subprocess.check_output([sys.executable, "-c", code], input=PCM).decode().splitlines()
    assert lines == [f"{len(PCM) // 2} False"] * 4


@pytest.mark.parametrize("name", FORMATS)
def test_bytes_leave_with_the_first_frame_and_every_later_one(name):
    # AAC's first packet needs two blocks of 1024 samples.
    first_frame = to_pcm(tone(0.086 if name == "aac" else 0.075))
    others = [to_pcm(tone(0.08))] * 10
    with closing(open_encoder(name, RATE)) as encoder:
        assert all(encoder.push(frame) for frame in (first_frame, *others))


@pytest.mark.parametrize("name", FILES)
def test_what_has_left_can_be_played(name, tmp_path):
    samples = heard_by_ffmpeg(b"".join(streamed(name)[:5]), tmp_path)
    assert np.count_nonzero(np.abs(samples) > 0.01) > 0.25 * RATE


@pytest.mark.parametrize("name", FORMATS)
def test_the_bytes_do_not_depend_on_how_the_input_is_cut(name):
    assert b"".join(streamed(name, size=202)) == b"".join(streamed(name, size=20_000))


@pytest.mark.parametrize("name", FILES)
def test_nothing_to_say_is_still_a_file_at_every_rate(name):
    rates = [8000, 8010, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 95_999]
    for rate, pcm in itertools.product(rates, [b"", bytes(2)]):
        for content in (b"".join(streamed(name, pcm, rate)), encode(pcm, rate, name)):
            with av.open(io.BytesIO(content)) as file:
                frames = list(file.decode(audio=0))
            assert sum(frame.samples / frame.sample_rate for frame in frames) < 0.3


def test_pcm_is_untouched_and_wav_is_as_the_standard_library_writes_it():
    assert b"".join(streamed("pcm")) == encode(PCM, RATE, "pcm") == PCM
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(PCM)
    assert encode(PCM, RATE, "wav") == file.getvalue()


def test_a_length_that_wav_cannot_state_is_left_open():
    assert wav_header(RATE, 2**33) == wav_header(RATE)


def test_an_unknown_format_lists_the_choices():
    with pytest.raises(RequestError, match="mp3, opus, aac, flac, wav, pcm"):
        open_encoder("wma", RATE)


def test_ffmpeg_is_loaded_before_its_import_could_stop_other_threads():
    code = """
import pathlib, sys
from wyoming_pockettts.audio.formats import open_encoder
def note(event, arguments):
    if event == "import" and arguments[0] == "av":
        print("libavcodec" in pathlib.Path("/proc/self/maps").read_text())
sys.addaudithook(note)
open_encoder("mp3", 24000).close()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "True"


async def parts_of(pcm, size=3840):
    for at in range(0, len(pcm), size):
        yield pcm[at : at + size]


@pytest.mark.parametrize("name", FORMATS)
async def test_a_stream_that_is_awaited_has_the_encoders_bytes(name):
    assert [chunk async for chunk in encode_stream(parts_of(PCM), RATE, name)] == streamed(name)


async def test_a_cancelled_stream_ends_at_once_and_closes_its_encoder_after_the_step(monkeypatch):
    began, go_on, closed, order = threading.Event(), threading.Event(), threading.Event(), []

    class Slow(Encoder):
        def push(self, pcm):
            began.set()
            go_on.wait(60)
            order.append("pushed")

        def close(self):
            order.append("closed")
            closed.set()

    monkeypatch.setattr("wyoming_pockettts.audio.formats.open_encoder", lambda *_: Slow(b""))
    step = asyncio.ensure_future(anext(encode_stream(parts_of(PCM), RATE, "mp3")))
    await asyncio.to_thread(began.wait, 60)
    step.cancel()
    await asyncio.wait([step])
    assert order == []
    go_on.set()
    await asyncio.to_thread(closed.wait, 60)
    assert order == ["pushed", "closed"]
