"""A built model's two networks. Each is an ONNX graph or a program for the native kernel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from wyoming_pockettts.engines.pocket.arrays import Floats, PassResult
from wyoming_pockettts.engines.pocket.manifest import PROGRAM_SUFFIX
from wyoming_pockettts.engines.pocket.voice_state import VoiceState


class Backbone(Protocol):
    """Makes latents. Call it from one thread at a time."""

    width: int
    latent_size: int
    most_pieces: int

    def open(self, voice: VoiceState | None, room: int) -> Any:
        """A piece's attention cache, which holds the voice and has room for so many more rows."""

    def release(self, cache: Any) -> None:
        """The piece is over, and its cache may serve another."""

    def step(self, caches: Sequence[Any], rows: Sequence[Floats], noise: Floats) -> PassResult:
        """One pass over the weights: each piece reads its new rows and makes one latent."""


class DecoderStream(Protocol):
    """One piece's decoder."""

    def decode(self, latents: Floats) -> Floats:
        """The samples of its next few frames."""


class Decoder(Protocol):
    """Makes audio from latents."""

    def open(self) -> DecoderStream: ...


def open_backbone(path: Path, threads: int = 1) -> Backbone:
    """ONNX Runtime is imported only if a graph needs it."""
    if path.suffix == PROGRAM_SUFFIX:
        from wyoming_pockettts.engines.pocket.native.runtime import NativeBackbone

        return NativeBackbone(path, threads)
    from wyoming_pockettts.engines.pocket.runtime import GraphBackbone, open_session

    return GraphBackbone(open_session(path, threads))


def open_decoder(path: Path, threads: int = 1) -> Decoder:
    """See `open_backbone`."""
    if path.suffix == PROGRAM_SUFFIX:
        from wyoming_pockettts.engines.pocket.native.runtime import NativeDecoder

        return NativeDecoder(path, threads)
    from wyoming_pockettts.engines.pocket.runtime import GraphDecoder, open_session

    return GraphDecoder(open_session(path, threads))
