import io
import os
import random
import socket
from functools import cache

import numpy as np
import pytest
import soundfile

from tests.audio.signals import RATE, SENTENCE, ffmpeg, join, noise, pitch_ratio, tone
from tests.support.piper import speech
from tests.support.server import open_parts
from tests.support.tone import ToneModel
from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES, decode
from wyoming_pockettts.audio.formats import wav_header
from wyoming_pockettts.audio.loudness import TARGET_DB, speech_level
from wyoming_pockettts.audio.pcm import to_pcm
from wyoming_pockettts.audio.samples import read_voice_sample
from wyoming_pockettts.errors import LimitError, VoiceError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.store.details import VoiceDetails

KINDS = {
    "stereo.wav": "-ar 44100 -ac 2 -c:a pcm_s24le",
    "phone.wav": "-ar 8000 -c:a pcm_mulaw",
    "eight-bit.wav": "-c:a pcm_u8",
    "surround.flac": "-ar 96000 -af pan=7.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0|c6=c0|c7=c0",
    "stereo.mp3": "-ar 48000 -ac 2",
    "variable.mp3": "-q:a 4",
    "vorbis.ogg": "-c:a libvorbis",
    "voice.opus": "",
    "memo.m4a": "",
    "web.m4a": "-movflags +faststart",
    "voice.webm": "",
    "memo.aiff": "",
}
OTHER_KINDS = ("memo.aac", "clip.mov", "memo.caf", "memo.wma", "clip.mkv")
# Written to a pipe, as recorders do: none of them states a length.
LIVE_KINDS = {
    "chromium": "-f webm -live 1 -c:a libopus",
    "firefox": "-f ogg -c:a libopus",
    "safari": "-f mp4 -movflags frag_keyframe+empty_moov -frag_duration 1000000",
    "wav": "-f wav",
    "flac": "-f flac",
    "mp3": "-f mp3 -q:a 4",
    "aac": "-f adts",
}


def wav(samples, rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, "FLOAT", format="WAV")
    return file.getvalue()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")

    @cache
    def record(name):
        ffmpeg(
            "-i",
            "-",
            *KINDS.get(name, "-ar 48000").split(),
            folder / name,
            stdin=wav(speech(SENTENCE)),
        )
        return folder / name

    return record


def assert_is_the_sentence(samples):
    original = speech(SENTENCE)
    assert len(samples) == pytest.approx(len(original), abs=0.15 * RATE)
    assert pitch_ratio(samples, original) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("name", [*KINDS, *OTHER_KINDS])
def test_any_format_rate_and_channels_are_read(recorded, name):
    assert name.endswith(AUDIO_SUFFIXES)
    samples = read_voice_sample(recorded(name), RATE)
    assert_is_the_sentence(samples)
    assert np.array_equal(read_voice_sample(recorded(name).read_bytes(), RATE), samples)


@pytest.mark.parametrize("kind", LIVE_KINDS)
def test_a_recording_without_lengths_is_read(kind):
    content = ffmpeg("-i", "-", *LIVE_KINDS[kind].split(), "-", stdin=wav(speech(SENTENCE)))
    assert_is_the_sentence(read_voice_sample(content, RATE))


@pytest.mark.parametrize("quiet_first", [True, False])
def test_an_mp3_file_is_read_to_its_end_however_its_length_is_guessed(quiet_first):
    parts = [np.zeros(2 * RATE), noise(2, -20)]
    sound = wav(join(*(parts if quiet_first else parts[::-1])))
    content = ffmpeg("-i", "-", "-f", "mp3", "-q:a", 4, "-", stdin=sound)
    assert len(decode(content, RATE, max_seconds=5)) / RATE == pytest.approx(4, abs=0.1)


def test_a_short_mp3_file_that_states_no_length_is_read_to_its_end():
    content = ffmpeg("-f", "lavfi", "-i", "sine=300:r=24000:d=0.5", "-f", "mp3", "-q:a", 0, "-")
    assert len(decode(content, RATE, max_seconds=5)) / RATE == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["stereo.wav", "stereo.mp3", "vorbis.ogg", "surround.flac"])
def test_the_samples_are_those_that_ffmpeg_reads(recorded, name):
    rate = soundfile.info(recorded(name)).samplerate
    first_channel = ffmpeg("-i", recorded(name), "-af", "pan=mono|c0=c0", "-f", "f32le", "-")
    ours, theirs = decode(recorded(name), rate, max_seconds=60), np.frombuffer(first_channel, "<f4")
    common = min(len(ours), len(theirs))
    assert common > 0.99 * len(theirs)
    assert np.abs(ours[:common] - theirs[:common]).max() < 1e-3


@pytest.mark.parametrize(
    "kind", ["WAV PCM_U8", "WAV PCM_16", "WAV PCM_24", "RF64 PCM_32", "FLAC PCM_24"]
)
def test_a_lossless_file_gives_exactly_its_samples(kind):
    container, depth = kind.split()
    soundfile.write(file := io.BytesIO(), noise(1, -20), RATE, depth, format=container)
    exact, _ = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")
    assert np.array_equal(decode(file.getvalue(), RATE, max_seconds=2), exact)


@pytest.mark.parametrize("stated", [None, 0, 0x7FFFFFFF])
def test_a_streamed_wav_is_read_to_its_end(stated):
    pcm = to_pcm(speech(SENTENCE))
    assert to_pcm(read_voice_sample(wav_header(RATE, stated) + pcm, RATE)) == pcm


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg"])
def test_a_tag_that_is_not_utf_8_does_no_harm(kind):
    title = os.fsdecode("title=Grüße".encode("latin-1"))
    content = ffmpeg("-i", "-", "-metadata", title, "-f", kind, "-", stdin=wav(tone(2)))
    assert "Grüße".encode("latin-1") in content
    assert len(decode(content, RATE, max_seconds=9)) == pytest.approx(2 * RATE, rel=0.02)


def test_a_video_gives_its_sound(tmp_path):
    picture = ["-f", "lavfi", "-i", "color=size=32x32:rate=2:duration=9"]
    ffmpeg(*picture, "-i", "-", tmp_path / "clip.mp4", stdin=wav(speech(SENTENCE)))
    assert_is_the_sentence(read_voice_sample(tmp_path / "clip.mp4", RATE))
    ffmpeg(*picture, tmp_path / "mute.mp4")
    with pytest.raises(VoiceError, match="no sound"):
        read_voice_sample(tmp_path / "mute.mp4", RATE)


@pytest.mark.parametrize("name", KINDS)
def test_a_truncated_file_is_refused(recorded, name):
    content = recorded(name).read_bytes()
    for share in (0.001, 0.6, 0.85):
        with pytest.raises(VoiceError, match="truncated"):
            read_voice_sample(content[: int(len(content) * share)], RATE)


@pytest.mark.parametrize("name", KINDS)
def test_a_damaged_file_is_read_or_refused_and_nothing_else(recorded, name):
    draw = random.Random(name)
    for _ in range(8):
        content = bytearray(recorded(name).read_bytes())
        for _ in range(4):
            content[draw.randrange(draw.choice([64, 600, len(content)]))] = draw.randrange(256)
        try:
            samples = read_voice_sample(bytes(content), RATE, max_seconds=20)
        except (VoiceError, LimitError):
            continue
        assert np.isfinite(samples).all()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (wav_header(RATE, 0), "empty"),
        (b"Dear diary,\n" * 500, "not audio"),
        (b"\x89PNG\r\n\x1a\n" + bytes(500), "not audio"),
        (random.Random(0).randbytes(100_000), "not audio"),
        (wav(np.zeros(3 * RATE)), "silent"),
        (wav(noise(3, -65)), "silent"),
        (wav(noise(3, -65) + 0.2), "silent"),
        (wav(join(noise(2), tone(0.02), noise(2))), "silent"),
        (wav(tone(0.4)), "too short"),
        (wav(join(noise(2), tone(0.4), noise(2))), "too short"),
        (wav(join(tone(2), [np.nan])), "not sound"),
        (wav(tone(2) * 1e30), "not sound"),
        (wav(tone(0.01), rate=2), "not sound"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_sample_is_refused_with_the_reason(content, reason):
    with pytest.raises(VoiceError, match=reason):
        read_voice_sample(content, RATE)


def test_clipping_is_refused_even_after_lossy_coding_and_a_full_peak_is_not():
    samples = speech(SENTENCE)
    clipped = wav(np.clip(samples * 5, -1, 1))
    for content in (clipped, ffmpeg("-i", "-", "-ar", 44100, "-f", "mp3", "-", stdin=clipped)):
        with pytest.raises(VoiceError, match="clipped"):
            read_voice_sample(content, RATE)
    assert_is_the_sentence(read_voice_sample(wav(samples / np.abs(samples).max()), RATE))


def test_clipping_in_one_channel_is_not_hidden_by_the_other():
    left = np.clip(speech(SENTENCE) * 5, -1, 1)
    with pytest.raises(VoiceError, match="clipped"):
        read_voice_sample(wav(np.stack([left, 0 * left], axis=1)), RATE)


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    for name, reason in (("pipe.wav", "plain file"), (".", "plain file"), ("gone.wav", "No such")):
        with pytest.raises(VoiceError, match=reason):
            read_voice_sample(tmp_path / name, RATE)


def test_playlists_are_not_followed(recorded, tmp_path):
    (tmp_path / "other.mp3").write_bytes(recorded("stereo.mp3").read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/other.mp3"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in (
            ("remote.m3u8", hls.format(address)),
            ("local.m3u8", hls.format(tmp_path / "other.mp3")),
            ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ):
            (tmp_path / name).write_text(text)
            with pytest.raises(VoiceError, match="not audio"):
                decode(tmp_path / name, RATE, max_seconds=60)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_small_file_of_hours_is_refused_whether_or_not_it_says_so(tmp_path):
    hours = ["-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono:n=32768:d=7200", "-frame_size", 32768]
    ffmpeg(*hours, tmp_path / "hours.flac")
    for source in (tmp_path / "hours.flac", ffmpeg(*hours, "-f", "flac", "-")):
        with pytest.raises(LimitError, match="longer than the limit of 600 seconds"):
            read_voice_sample(source, RATE)


def test_many_channels_at_a_high_rate_count_against_the_limit():
    wide = ffmpeg("-f", "lavfi", "-i", "anullsrc=r=384000:cl=7.1:d=2", "-f", "flac", "-")
    with pytest.raises(LimitError, match="too much data"):
        decode(wide, RATE, max_seconds=10)


def test_a_flood_of_tiny_packets_counts_against_the_limit():
    tiny = ["-c:a", "libopus", "-frame_duration", 2.5, "-f", "webm", "-"]
    with pytest.raises(LimitError, match="too much data"):
        decode(ffmpeg("-f", "lavfi", "-i", "anullsrc=cl=mono:d=3", *tiny), RATE, max_seconds=4)


def test_a_clean_sample_comes_back_sample_for_sample():
    samples = join(noise(0.2), speech(SENTENCE), noise(0.3))
    assert np.array_equal(read_voice_sample(wav(samples), RATE), samples)


def test_long_silence_and_the_click_of_a_button_are_trimmed():
    spoken = speech(SENTENCE)
    samples = join(noise(0.1), tone(0.01, -6), noise(3), spoken, noise(4))
    assert -0.05 < (len(read_voice_sample(wav(samples), RATE)) - len(spoken)) / RATE < 0.3


def test_a_quiet_sample_is_levelled_once():
    samples = read_voice_sample(wav(speech(SENTENCE) / 30), RATE)
    assert speech_level(samples, RATE) == pytest.approx(TARGET_DB, abs=1)
    assert np.array_equal(read_voice_sample(wav(samples), RATE), samples)


def test_a_long_sample_is_cut_in_its_last_pause():
    content = wav(join(*[tone(3.7), noise(0.3)] * 10))
    assert 27.7 < len(read_voice_sample(content, RATE)) / RATE < 28
    assert len(read_voice_sample(content, RATE, keep_seconds=None)) == 40 * RATE


def test_a_long_sample_without_a_pause_ends_softly():
    samples = read_voice_sample(wav(noise(12, -20)), RATE, keep_seconds=10)
    assert 9 * RATE < len(samples) <= 10 * RATE
    assert samples[-1] == 0


async def test_the_voices_folder_and_an_upload_take_the_same_formats(recorded, settings):
    settings.voices_folder.mkdir(parents=True)
    for name in OTHER_KINDS:
        (settings.voices_folder / f"dropped {name[-3:]}{name[-4:]}").symlink_to(recorded(name))
    async with open_parts(settings, [ToneModel()]) as parts:
        for name in OTHER_KINDS:
            content = recorded(name).read_bytes()
            await parts.editor.add(f"sent {name[-3:]}", content, VoiceDetails(), check_speech=False)
            for door in ("dropped", "sent"):
                request = Request(text="Hello.", voice=f"{door} {name[-3:]}")
                assert (await parts.service.synthesize(request)).pcm
