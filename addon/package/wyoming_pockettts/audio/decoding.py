"""Reading a recording that anyone may have made, or made up."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wyoming_pockettts.audio.ffmpeg import load_ffmpeg
from wyoming_pockettts.audio.pcm import Resampler, Samples, no_samples
from wyoming_pockettts.errors import LimitError, VoiceError

# FFmpeg also knows playlists and scripts, which would open other files and addresses.
_OPEN_OPTIONS = (
    ("format_whitelist", "wav,aiff,flac,mp3,aac,ogg,mov,matroska"),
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
_MAX_WAV_CHUNKS = 64
_MAX_OGG_PAGE_BYTES = 65_307
_MAX_SANE_PEAK = 100.0
_CLIPPED_AT = 0.985

_NOT_AUDIO = (
    "The file is not audio that can be read, or it is damaged or truncated. "
    "Use a whole WAV, FLAC, MP3, OGG, M4A or WebM file."
)
_TOO_DENSE = "The recording holds too much data. Shorten it, or save it as mono FLAC at 48 kHz."
_TRUNCATED = "The recording is truncated: the file stops before its end. Copy or record it again."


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
    load_ffmpeg()
    import av

    try:
        with _open(source) as file:
            if not file.read(1):
                raise VoiceError("The file is empty. Copy or record it again.")
            if _wav_is_cut(file) or _ogg_is_cut(file):
                raise VoiceError(_TRUNCATED)
            counts_frames = _mp3_counts_frames(file)
            with _container(file) as container:
                if not container.streams.audio:
                    raise VoiceError(
                        "The file has no sound, or is truncated. Use a whole recording."
                    )
                declared = _declared_seconds(container, counts_frames=counts_frames)
                _check_length(container, declared, max_seconds)
            with _container(file) as container:
                return _read(container, declared, rate, max_seconds)
    except (av.FFmpegError, ValueError) as error:
        raise VoiceError(_NOT_AUDIO) from error
    except OSError as error:
        raise VoiceError(f"The file cannot be read: {error.strerror}.") from error


def _open(source: Path | bytes) -> BinaryIO:
    if not isinstance(source, Path):
        return io.BytesIO(source)
    if source.exists() and not source.is_file():  # Opening a pipe would wait for ever.
        raise VoiceError(f"{source.name} is not a plain file. Give a recording.")
    return source.open("rb")


def _container(file: BinaryIO) -> Any:
    import av

    # Before version 19, PyAV fails on a tag that is not UTF-8. Since then, it lacks this argument.
    old = int(av.__version__.partition(".")[0]) < 19
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if old else {}
    file.seek(0)
    return av.open(file, "r", container_options=dict(_OPEN_OPTIONS), **lenient)


def _too_long(max_seconds: float) -> LimitError:
    return LimitError(
        f"The recording is longer than the limit of {max_seconds:g} seconds. "
        "Shorten it, or raise max_upload_seconds."
    )


def _check_length(container: Any, declared: float, max_seconds: float) -> None:
    """Refuse by the header and the packets alone, which is far quicker than decoding them."""
    if declared > max_seconds + 1:
        raise _too_long(max_seconds)
    stream = container.streams.audio[0]
    most_ticks, ticks = (max_seconds + 1) / float(stream.time_base), 0
    for count, packet in enumerate(container.demux(stream)):
        ticks += packet.duration or 0
        if ticks > most_ticks:
            raise _too_long(max_seconds)
        if count > (max_seconds + 1) * _PACKETS_PER_SECOND:
            raise LimitError(_TOO_DENSE)


def _read(container: Any, declared: float, rate: int, max_seconds: float) -> Recording:
    parts = []
    seconds, clipped_seconds, values, source_rate = 0.0, 0.0, 0, rate
    resampler = Resampler(rate, rate)
    for channels, frame_rate in _frames(container):
        seconds += len(channels) / frame_rate
        values, width = values + channels.size, channels.shape[1]
        if seconds > max_seconds:
            raise _too_long(max_seconds)
        if values > max_seconds * _VALUES_PER_SECOND:
            raise LimitError(_TOO_DENSE)
        peak = np.abs(channels).max(initial=0)
        if not peak < _MAX_SANE_PEAK:
            raise VoiceError("The recording holds values that are not sound. Export it again.")
        if peak >= _CLIPPED_AT:
            clipped_seconds += (np.abs(channels) >= _CLIPPED_AT).sum(axis=0).max() / frame_rate
        if frame_rate != source_rate:
            parts.append(resampler.push(no_samples(), last=True))
            source_rate, resampler = frame_rate, Resampler(frame_rate, rate)
        parts.append(resampler.push(channels @ np.full(width, 1 / width, np.float32)))
    if seconds < declared * 0.98 - 0.25:  # Codecs pad, and containers round.
        raise VoiceError(_TRUNCATED)
    if not seconds:
        raise VoiceError("The recording is empty: it has a header and no sound. Record it again.")
    parts.append(resampler.push(no_samples(), last=True))
    return Recording(np.concatenate(parts), clipped_seconds)


def _frames(container: Any) -> Iterator[tuple[Samples, int]]:
    """Batches with a row of channels per sample, and their rate. Both may change on the way."""
    import av

    decoded = container.decode(container.streams.audio[0])
    for (rate, *_), frames in groupby(
        decoded, lambda frame: (frame.sample_rate, frame.format.name, frame.layout.name)
    ):
        if not _MIN_RATE <= rate <= _MAX_RATE:
            raise VoiceError(f"A rate of {rate} Hz is not sound. Export it again.")
        to_float = av.AudioResampler("flt", frame_size=_BATCH_SAMPLES)
        for frame in chain(frames, [None]):
            for batch in to_float.resample(frame):
                values = np.asarray(batch.to_ndarray(), np.float32)
                yield values.reshape(-1, batch.layout.nb_channels), rate


def _declared_seconds(container: Any, *, counts_frames: bool) -> float:
    """The length that the file itself states; 0 where FFmpeg could only guess from its size."""
    kind, stream = container.format.name, container.streams.audio[0]
    if kind in ("aac", "wav", "ogg") or (kind == "mp3" and not counts_frames):
        return 0.0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if container.duration and len(container.streams) == 1:
        return float(container.duration - (container.start_time or 0)) / 1e6
    return 0.0


def _wav_is_cut(file: BinaryIO) -> bool:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(12)[:4] != b"RIFF":
        return False
    for _ in range(_MAX_WAV_CHUNKS):
        header = file.read(8)
        if len(header) < 8:
            return True
        name, length = struct.unpack("<4sI", header)
        if name == b"data":
            return bool(size - file.tell() < length < _UNKNOWN_WAV_BYTES)
        file.seek(length + length % 2, io.SEEK_CUR)
    return False


def _ogg_is_cut(file: BinaryIO) -> bool:
    """Whether the last page is incomplete. Recorders do not all mark the end of the stream."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(4) != b"OggS":
        return False
    file.seek(max(0, size - _MAX_OGG_PAGE_BYTES))
    _, found, page = file.read().rpartition(b"OggS\0")
    if not found:
        return False
    if len(page) < 22:
        return True
    body_at = 22 + page[21]
    return len(page) < body_at + sum(page[22:body_at])


def _mp3_counts_frames(file: BinaryIO) -> bool:
    """Whether the first frame, after any ID3 tag, is one that states the number of frames."""
    file.seek(0)
    tag, start = file.read(10), 0
    if tag.startswith(b"ID3"):
        start = 10 + sum(
            byte << shift for byte, shift in zip(tag[6:], (21, 14, 7, 0), strict=False)
        )
    file.seek(start)
    frame = file.read(64)
    return any(mark in frame for mark in (b"Xing", b"Info", b"VBRI"))
