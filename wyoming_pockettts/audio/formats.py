"""Encoding PCM as it is made, in the formats of OpenAI's speech API."""

import asyncio
import io
import struct
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from wyoming_pockettts.audio.decoding import load_ffmpeg
from wyoming_pockettts.audio.pcm import SAMPLE_BYTES, silence
from wyoming_pockettts.errors import RequestError

_UNKNOWN_LENGTH = 0xFFFFFFFF
_LEAST_SECONDS = 0.05  # Few decoders take a file that has no frame at all.
# What libsndfile calls the formats that it writes.
_WHOLE_FILES = MappingProxyType(
    {"flac": ("FLAC", "PCM_16"), "mp3": ("MP3", "MPEG_LAYER_III"), "opus": ("OGG", "OPUS")}
)


@dataclass(frozen=True, kw_only=True)
class _Codec:
    container: str
    name: str
    bit_rate: int | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    # What makes the container hand over each packet at once.
    streaming: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Format:
    """An output format."""

    media_type: str
    codec: _Codec | None = None


FORMATS: Mapping[str, Format] = MappingProxyType(
    {
        # A constant rate lets players tell the length; the bit reservoir would delay frames.
        "mp3": Format(
            "audio/mpeg",
            _Codec(
                container="mp3",
                name="libmp3lame",
                bit_rate=64_000,
                options={"reservoir": "0"},
                streaming={"id3v2_version": "0", "write_xing": "0"},
            ),
        ),
        "opus": Format(
            "audio/ogg",
            _Codec(
                container="ogg",
                name="libopus",
                bit_rate=48_000,
                options={"compression_level": "5"},
                streaming={"page_duration": "20000"},
            ),
        ),
        "aac": Format(
            "audio/aac",
            _Codec(container="adts", name="aac", bit_rate=64_000, options={"aac_coder": "fast"}),
        ),
        "flac": Format(
            "audio/flac",
            _Codec(
                container="flac",
                name="flac",
                options={"frame_size": "1024"},
                streaming={"metadata_header_padding": "0"},
            ),
        ),
        "wav": Format("audio/wav"),
        "pcm": Format("audio/pcm"),
    }
)


class Encoder:
    """Encodes a stream of mono 16-bit PCM, uncompressed. Use it from one thread at a time."""

    def __init__(self, header: bytes) -> None:
        self._header = header

    def push(self, pcm: bytes) -> bytes:
        """Take whole samples, and give the bytes that are ready."""
        header, self._header = self._header, b""
        return header + pcm

    def finish(self) -> bytes:
        """The rest of the stream."""
        return self.push(b"")

    def close(self) -> None:
        """Let go of the stream, finished or not. It may be called again."""


def open_encoder(format: str, rate: int) -> Encoder:  # noqa: A002
    """Start a stream whose length is not known. The first compressed one imports FFmpeg."""
    if format not in FORMATS:
        raise RequestError(
            f"There is no format {format!r}.", f"Use {', '.join(FORMATS)}.", field="format"
        )
    if codec := FORMATS[format].codec:
        return _Compressor(codec, rate)
    return Encoder(wav_header(rate) if format == "wav" else b"")


async def encode_stream(
    pcm: AsyncIterable[bytes], rate: int, format_name: str
) -> AsyncGenerator[bytes, None]:
    """At least one chunk, and some may be empty. Compression stays off the event loop."""
    if not FORMATS[format_name].codec:
        plain = open_encoder(format_name, rate)
        async for part in pcm:
            yield plain.push(part)
        yield plain.finish()
        return
    # One thread keeps the order, so a cancelled stream is closed only after its last step.
    thread, run = ThreadPoolExecutor(1, "encoder"), asyncio.get_running_loop().run_in_executor
    opened = thread.submit(open_encoder, format_name, rate)
    try:
        async for part in pcm:
            yield await run(thread, lambda part: opened.result().push(part), part)
        yield await run(thread, lambda: opened.result().finish())
    finally:
        thread.submit(lambda: opened.result().close())
        thread.shutdown(wait=False)


def encode(pcm: bytes, rate: int, format: str) -> bytes:  # noqa: A002
    """A whole file, with its true length in the header where the format has one."""
    if format == "wav":
        return wav_header(rate, len(pcm)) + pcm
    if format in _WHOLE_FILES:
        import soundfile

        container, codec = _WHOLE_FILES[format]
        samples = np.frombuffer(pcm.ljust(len(silence(_LEAST_SECONDS, rate)), b"\0"), "<i2")
        with suppress(soundfile.SoundFileError):  # The format lacks this rate; FFmpeg changes it.
            soundfile.write(file := io.BytesIO(), samples, rate, codec, format=container)
            return file.getvalue()
    with closing(open_encoder(format, rate)) as encoder:
        return encoder.push(pcm) + encoder.finish()


def wav_header(rate: int, data_bytes: int | None = None) -> bytes:
    """The 44 bytes before mono 16-bit PCM. With no length, readers go on to the end."""
    size = _UNKNOWN_LENGTH if data_bytes is None else min(data_bytes, _UNKNOWN_LENGTH)
    return (
        struct.pack("<4sI4s", b"RIFF", min(size + 36, _UNKNOWN_LENGTH), b"WAVE")
        + struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, rate * SAMPLE_BYTES, SAMPLE_BYTES, 16)
        + struct.pack("<4sI", b"data", size)
    )


class _Pipe:
    """A file that cannot seek, so that FFmpeg never goes back to what has been sent."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, part: bytes) -> int:
        self._parts.append(part)
        return len(part)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class _Compressor(Encoder):
    def __init__(self, codec: _Codec, rate: int) -> None:
        load_ffmpeg()
        import av

        self._pipe = _Pipe()
        self._rate = rate
        self._position = 0
        # Without bitexact, Ogg draws a random serial number.
        options = {"fflags": "+bitexact", "flush_packets": "1", **codec.streaming}
        container = av.open(self._pipe, "w", codec.container, container_options=options)
        rates = av.Codec(codec.name, "w").audio_rates or [rate]
        nearest = min((each for each in rates if each >= rate), default=max(rates))
        stream = cast("Any", container).add_stream(
            codec.name, nearest, options=dict(codec.options), layout="mono"
        )
        if codec.bit_rate:
            stream.codec_context.bit_rate = codec.bit_rate
        self._container, self._stream = container, stream
        self._container.start_encoding()

    def push(self, pcm: bytes) -> bytes:
        import av

        if pcm:
            frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, np.int16)[None], "s16", "mono")
            frame.sample_rate, frame.pts = self._rate, self._position
            self._position += frame.samples
            self._container.mux(self._stream.encode(frame))
        return self._pipe.take()

    def finish(self) -> bytes:
        padding = self.push(silence(_LEAST_SECONDS - self._position / self._rate, self._rate))
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return padding + self.push(b"")

    def close(self) -> None:
        import av

        with suppress(av.FFmpegError):
            self._container.close()
