"""Reading a recording, in any of its formats, through FFmpeg's libraries."""

import ctypes
import importlib.util
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wyoming_pockettts.audio.pcm import Resampler, Samples, no_samples
from wyoming_pockettts.errors import LimitError, VoiceError

# What is read, wherever it comes from: FFmpeg's name of each format, and its files' suffixes.
_FORMATS = {
    "wav": (".wav",),
    "flac": (".flac",),
    "mp3": (".mp3",),
    "ogg": (".ogg", ".oga", ".opus"),
    "mov": (".m4a", ".mp4", ".mov", ".3gp"),
    "matroska": (".webm", ".mka", ".mkv"),
    "aac": (".aac",),
    "aiff": (".aiff", ".aif"),
    "caf": (".caf",),
    "amr": (".amr",),
    "asf": (".wma",),
}
AUDIO_SUFFIXES = tuple(chain.from_iterable(_FORMATS.values()))
# FFmpeg also knows playlists and scripts, which would open other files and addresses.
_OPEN_OPTIONS = (
    ("format_whitelist", ",".join(_FORMATS)),
    ("protocol_whitelist", "none"),
    # Opening tries a little of every stream; this keeps it from decoding pictures.
    ("codec_whitelist", "mp3float,mp3,aac,alac,flac,opus,libopus,vorbis,libvorbis"),
)
_MIN_RATE, _MAX_RATE = 1000, 768_000
# Bounds the work, whatever the rate and channels: the longest allowed, in stereo at 96 kHz.
_VALUES_PER_SECOND = 2 * 96_000
_PACKETS_PER_SECOND = 200
_BATCH_SAMPLES = 8192
# Writers that cannot go back put zero, or something from here up, for a WAV file's length.
_UNKNOWN_WAV_BYTES = 0x7FFF0000
_MAX_OGG_PAGE_BYTES = 2**16
_MAX_SANE_PEAK = 100.0
_CLIPPED_AT = 0.985

_TOO_DENSE = "The recording holds too much data.", "Shorten it, or save it as mono FLAC at 48 kHz."
_TRUNCATED = (
    "The recording is truncated: the file stops before its end.",
    "Copy or record it again.",
)


@dataclass(frozen=True)
class Recording:
    """Mono samples, and for how long a channel was at full scale before they were mixed."""

    samples: Samples
    clipped_seconds: float


def decode(source: Path | bytes, rate: int, *, max_seconds: float) -> Samples:
    """A recording as mono samples at `rate`. Raises VoiceError, or LimitError if it is too long."""
    return read_recording(source, rate, max_seconds).samples


def read_recording(source: Path | bytes, rate: int, max_seconds: float) -> Recording:
    """`decode`, with what only the original channels can tell."""
    try:
        with _open(source) as file:
            if not file.read(1):
                raise VoiceError("The file is empty.", "Copy or record it again.")
            if _stops_short(file):
                raise VoiceError(*_TRUNCATED)
            return _read(file, rate, max_seconds)
    except OSError as error:
        raise VoiceError(
            f"The file cannot be read: {error.strerror}.",
            "Check its name, and that the server may read it.",
        ) from error


@cache
def load_ffmpeg() -> None:
    """FFmpeg is large, so it is loaded on first use. Call this off the loop, before `import av`.

    An import loads shared libraries with Python's global lock held, which stops the event loop
    whatever thread it is on. A call through ctypes lets go of the lock. The import that follows
    finds the libraries loaded, or reports why they cannot be.
    """
    spec = importlib.util.find_spec("av")
    dlopen = getattr(ctypes.CDLL(None), "dlopen", None)
    if dlopen and spec and spec.origin:
        for module in Path(spec.origin).parent.glob("_*.so"):
            dlopen(os.fsencode(module), os.RTLD_NOW)


def _open(source: Path | bytes) -> BinaryIO:
    if not isinstance(source, Path):
        return io.BytesIO(source)
    if source.exists() and not source.is_file():  # Opening a pipe would wait for ever.
        raise VoiceError(f"{source.name} is not a plain file.", "Give a recording.")
    return source.open("rb")


def _stops_short(file: BinaryIO) -> bool:
    """Whether a WAV or Ogg file is cut off. FFmpeg would read what is left, and not tell."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(8)
    if head.startswith(b"RIFF"):
        return size / 0.98 < int.from_bytes(head[4:], "little") < _UNKNOWN_WAV_BYTES
    if not head.startswith(b"OggS"):
        return False
    file.seek(max(size - _MAX_OGG_PAGE_BYTES, 0))
    page = b"OggS\0" + file.read().rpartition(b"OggS\0")[2]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _read(file: BinaryIO, rate: int, max_seconds: float) -> Recording:
    load_ffmpeg()
    import av

    try:
        with _container(file) as container:
            if not container.streams.audio:
                raise VoiceError(
                    "The file has no sound, or is truncated.", "Use a whole recording."
                )
            declared = _declared_seconds(container)
            _check_length(container, declared, max_seconds)
        with _container(file) as container:
            return _mix(_frames(container), declared, rate, max_seconds)
    except (av.FFmpegError, ValueError) as error:
        raise VoiceError(
            "The file is not audio that can be read, or it is damaged or truncated.",
            "Use a whole WAV, FLAC, MP3, OGG, M4A or WebM file.",
        ) from error


def _container(file: BinaryIO) -> Any:
    import av

    # Before version 19, PyAV fails on a tag that is not UTF-8. Since then, it lacks this argument.
    old = int(av.__version__.partition(".")[0]) < 19
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if old else {}
    file.seek(0)
    return av.open(file, "r", container_options=dict(_OPEN_OPTIONS), **lenient)


def _too_long(max_seconds: float) -> LimitError:
    return LimitError(
        f"The recording is longer than the limit of {max_seconds:g} seconds.",
        "Shorten it, or raise the limit.",
        setting="max_upload_seconds",
    )


def _check_length(container: Any, declared: float, max_seconds: float) -> None:
    """Refuse by the header and the packets alone, which is far quicker than decoding them."""
    if declared > max_seconds + 1:
        raise _too_long(max_seconds)
    stream = container.streams.audio[0]
    most_ticks, ticks = (max_seconds + 1) / float(stream.time_base), 0
    for count, packet in enumerate(container.demux(stream)):
        if (packet.duration or 0) < 2**31:  # Vorbis can give a negative one, as unsigned.
            ticks += packet.duration or 0
        if ticks > most_ticks:
            raise _too_long(max_seconds)
        if count > (max_seconds + 1) * _PACKETS_PER_SECOND:
            raise LimitError(*_TOO_DENSE)


def _mix(
    batches: Iterable[tuple[Samples, int]], declared: float, rate: int, max_seconds: float
) -> Recording:
    """Each batch has a row of channels per sample, and a rate. Both may change on the way."""
    parts = []
    seconds, clipped_seconds, values, source_rate = 0.0, 0.0, 0, rate
    resampler = Resampler(rate, rate)
    for channels, frame_rate in batches:
        if not _MIN_RATE <= frame_rate <= _MAX_RATE:
            raise VoiceError(f"A rate of {frame_rate} Hz is not sound.", "Export it again.")
        seconds += len(channels) / frame_rate
        values, width = values + channels.size, channels.shape[1]
        if seconds > max_seconds:
            raise _too_long(max_seconds)
        if values > max_seconds * _VALUES_PER_SECOND:
            raise LimitError(*_TOO_DENSE)
        peak = np.abs(channels).max(initial=0)
        if not peak < _MAX_SANE_PEAK:
            raise VoiceError("The recording holds values that are not sound.", "Export it again.")
        if peak >= _CLIPPED_AT:
            clipped_seconds += (np.abs(channels) >= _CLIPPED_AT).sum(axis=0).max() / frame_rate
        if frame_rate != source_rate:
            parts.append(resampler.push(no_samples(), last=True))
            source_rate, resampler = frame_rate, Resampler(frame_rate, rate)
        parts.append(resampler.push(channels @ np.full(width, 1 / width, np.float32)))
    if seconds < declared * 0.98 - 0.25:  # Codecs pad, and containers round.
        raise VoiceError(*_TRUNCATED)
    if not seconds:
        raise VoiceError(
            "The recording is empty or truncated: it has a header and no sound.", "Record it again."
        )
    parts.append(resampler.push(no_samples(), last=True))
    return Recording(np.concatenate(parts), clipped_seconds)


def _frames(container: Any) -> Iterator[tuple[Samples, int]]:
    import av

    decoded = container.decode(container.streams.audio[0])
    for (rate, *_), frames in groupby(
        decoded, lambda frame: (frame.sample_rate, frame.format.name, frame.layout.name)
    ):
        to_float = av.AudioResampler("flt", frame_size=_BATCH_SAMPLES)
        for frame in chain(frames, [None]):
            for batch in to_float.resample(frame):
                values = np.asarray(batch.to_ndarray(), np.float32)
                yield values.reshape(-1, batch.layout.nb_channels), rate


def _declared_seconds(container: Any) -> float:
    """The length that the file itself states; 0 where FFmpeg could only guess from its size."""
    kind, stream = container.format.name, container.streams.audio[0]
    # The MP3 header that gives the encoder's delay is the one that gives the length.
    if kind in ("aac", "amr", "wav", "ogg") or (kind == "mp3" and not stream.start_time):
        return 0.0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if container.duration and len(container.streams) == 1:
        return float(container.duration - (container.start_time or 0)) / 1e6
    return 0.0
