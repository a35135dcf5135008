"""A loaded Pocket model: latents from the batch, and audio from each piece's own decoder."""

import ctypes
import re
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

import numpy as np

from wyoming_pockettts.engines.base import Frame, Utterance, VoiceSource
from wyoming_pockettts.engines.pocket.batch import Batch, RowTable
from wyoming_pockettts.engines.pocket.decoding import Decoding
from wyoming_pockettts.engines.pocket.description import SAMPLE_RATE, Description
from wyoming_pockettts.engines.pocket.manifest import PROGRAM_SUFFIX, ROWS_FILE
from wyoming_pockettts.engines.pocket.networks import open_backbone, open_decoder
from wyoming_pockettts.engines.pocket.pieces import PieceMaker
from wyoming_pockettts.engines.pocket.voice_state import copy_state
from wyoming_pockettts.engines.pocket.voice_states import VoiceStates

_FADE_SAMPLES = SAMPLE_RATE // 200
_WORKING_BYTES = 30 * 2**20
_MADV_COLLAPSE = 25  # Linux 6.1 and later; others refuse it, which is harmless.
_REGION = re.compile(r"(?ms)^(\w+)-(\w+) rw-p \w+ 00:00 0 .*?^Anonymous: +(\d+) kB")
_LEAST_REGION_BYTES = 4 * 2**20


class PocketEngine:
    """See `Engine`."""

    sample_rate = SAMPLE_RATE
    interleaves = True
    # Each step is spread over the cores, and a pass serves everyone.
    workers = 1

    def __init__(
        self,
        folder: Path,
        description: Description,
        pieces: PieceMaker,
        states: VoiceStates,
        threads: int,
    ) -> None:
        manifest = states.manifest
        self._pieces = pieces
        self._states = states
        backbone = open_backbone(folder / manifest.backbone_file, threads)
        decoder = open_decoder(folder / manifest.decoder_file, threads)
        _use_huge_pages()
        self._table = RowTable(folder / ROWS_FILE, backbone.width)
        self._batch = Batch(backbone, self._table, pieces, description, manifest.most_pieces)
        self._decoding = Decoding(decoder, self._batch, threads)
        checksums = sorted(manifest.checksums.items())
        self.fingerprint = repr((checksums, description, states.files.edition()))
        self.memory_bytes = _WORKING_BYTES + sum(p.stat().st_size for p in folder.glob("*.weights"))
        programs = all(
            name.endswith(PROGRAM_SUFFIX)
            for name in (manifest.backbone_file, manifest.decoder_file)
        )
        self.piece_bytes = (5 if programs else 16) * 2**20

    def prepare(self, source: VoiceSource) -> None:
        self._states.state(source)

    def split(self, text: str) -> Sequence[str]:
        return self._pieces.split(text)

    def expect(self, utterance: Utterance) -> AbstractContextManager[None]:
        return self._batch.expect(utterance)

    def synthesize(self, utterance: Utterance) -> Generator[Frame, None, None]:
        offset = 0
        with (
            self._batch.open(utterance, self._states.prepared_state(utterance.source)) as piece,
            closing(self._decoding.audio(piece)) as audio,
        ):
            made_ahead = piece.made > 0
            for samples in audio:
                if not offset and len(samples):
                    samples[:_FADE_SAMPLES] *= np.linspace(0, 1, _FADE_SAMPLES)
                yield Frame(
                    samples=samples,
                    sample_rate=SAMPLE_RATE,
                    offset=offset,
                    capped=piece.capped,
                    made_ahead=made_ahead,
                )
                offset += len(samples)

    def export(self, source: VoiceSource, path: Path) -> None:
        copy_state(self._states.state(source).path, path)

    def close(self) -> None:
        self._states.progress.cancelled.set()
        if decoding := vars(self).pop("_decoding", None):
            decoding.close()
        self._table.close()
        vars(self).pop("_batch", None)


def _use_huge_pages() -> None:
    """Every frame reads all the weights, so page walks add up.

    Only regions that are nearly full are asked for, so it takes next to no more memory.
    """
    with suppress(OSError):
        for first, last, kilobytes in _REGION.findall(
            Path("/proc/self/smaps").read_text("latin-1")
        ):
            start, size = int(first, 16), int(last, 16) - int(first, 16)
            if size >= _LEAST_REGION_BYTES and 1024 * int(kilobytes) >= 0.95 * size:
                ctypes.CDLL(None).madvise(
                    ctypes.c_void_p(start), ctypes.c_size_t(size), _MADV_COLLAPSE
                )
