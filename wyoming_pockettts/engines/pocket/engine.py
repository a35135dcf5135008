"""A loaded Pocket model. The backbone runs on the caller's thread and the decoder beside it."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wyoming_pockettts.engines.base import Frame, Utterance, VoiceSource
from wyoming_pockettts.engines.pocket.description import SAMPLE_RATE, Description
from wyoming_pockettts.engines.pocket.huge_pages import use_huge_pages
from wyoming_pockettts.engines.pocket.manifest import BACKBONE_FILE, DECODER_FILE, ROWS_FILE
from wyoming_pockettts.engines.pocket.pieces import MAX_PIECE_TOKENS, PieceMaker, Prompt, frame_cap
from wyoming_pockettts.engines.pocket.rows import RowTable
from wyoming_pockettts.engines.pocket.runtime import (
    BackboneStream,
    CodecStream,
    Floats,
    open_session,
)
from wyoming_pockettts.engines.pocket.speakers import Speakers, VoiceState
from wyoming_pockettts.engines.pocket.voice_state import read_state, write_state

# Before speech starts, some voices' end logit crosses the threshold.
FRAMES_BEFORE_END = 6
PIECE_ROOM = MAX_PIECE_TOKENS + frame_cap(MAX_PIECE_TOKENS) + 1
_FADE_SAMPLES = SAMPLE_RATE // 200
_WORKING_BYTES = 30 * 2**20
# Frames that are decoded together share one read of the weights. More gain little, and take memory.
MAX_BATCH_FRAMES = 3
_MAX_WORKERS = 8


@dataclass
class _Workspace:
    """An utterance's state. Kept for the next, which then finds its voice already in the cache."""

    backbone: BackboneStream
    decoder: CodecStream
    voice: VoiceState


class PocketEngine:
    """See `Engine`."""

    sample_rate = SAMPLE_RATE
    interleaves = True

    def __init__(
        self,
        folder: Path,
        description: Description,
        pieces: PieceMaker,
        speakers: Speakers,
        threads: int,
    ) -> None:
        self._description = description
        self._pieces = pieces
        self._speakers = speakers
        self._backbone = open_session(folder / BACKBONE_FILE, threads)
        self._decoder = open_session(folder / DECODER_FILE)
        use_huge_pages()
        self._table = RowTable(folder / ROWS_FILE, BackboneStream(self._backbone, 1).row.size)
        self._spares: deque[_Workspace] = deque(maxlen=2)  # A long text and a live reply.
        checksums = sorted(speakers.manifest.checksums.items())
        self.fingerprint = repr((checksums, description, speakers.files.edition()))
        self.memory_bytes = _WORKING_BYTES + sum(p.stat().st_size for p in folder.glob("*.weights"))
        # An utterance keeps under two cores busy, and a spare worker fills the rest.
        self.workers = min(1 + threads // 2, _MAX_WORKERS)
        self._decoding = ThreadPoolExecutor(self.workers, "decoding") if threads > 1 else None

    def prepare(self, source: VoiceSource) -> None:
        self._speakers.state(source)

    def split(self, text: str) -> Sequence[str]:
        return self._pieces.split(text)

    def expect(self, utterance: Utterance) -> AbstractContextManager[None]:  # noqa: ARG002
        return nullcontext()

    def synthesize(self, utterance: Utterance) -> Generator[Frame, None, None]:
        prompt, offset = self._pieces.prompt(utterance.text), 0
        with self._workspace(self._speakers.state(utterance.source)) as workspace:
            latents = _Latents(workspace, self._table, self._description, prompt, utterance)
            with closing(self._decode(iter(latents), workspace.decoder)) as audio:
                for samples in audio:
                    if not offset and len(samples):
                        samples[:_FADE_SAMPLES] *= np.linspace(0, 1, _FADE_SAMPLES)
                    yield Frame(
                        samples=samples,
                        sample_rate=SAMPLE_RATE,
                        offset=offset,
                        capped=latents.capped,
                    )
                    offset += len(samples)

    def export(self, source: VoiceSource, path: Path) -> None:
        state = self._speakers.state(source)
        cache = BackboneStream(self._backbone, state.length).cache
        read_state(state.path, cache)
        write_state(path, list(cache))

    def close(self) -> None:
        self._speakers.progress.cancelled.set()
        if self._decoding:
            self._decoding.shutdown()
        self._table.close()
        self._spares.clear()
        self._backbone = self._decoder = None

    @contextmanager
    def _workspace(self, voice: VoiceState) -> Iterator[_Workspace]:
        try:
            workspace = self._spares.pop()
        except IndexError:
            workspace = None
        if workspace is None or workspace.voice != voice:
            decoder = workspace.decoder if workspace else CodecStream(self._decoder)
            backbone = BackboneStream(self._backbone, voice.length + PIECE_ROOM)
            workspace = _Workspace(backbone, decoder, voice)
            read_state(voice.path, backbone.cache)
        workspace.decoder.reset()
        try:
            yield workspace
        finally:
            self._spares.append(workspace)

    def _decode(
        self, latents: Iterator[Floats], stream: CodecStream
    ) -> Generator[Floats, None, None]:
        """Yield after every latent, with whatever audio is ready by then.

        The batches depend on the frame's number alone: int8 scales are per batch, and one seed
        must give the same bytes however the threads happen to run.
        """
        nothing = np.empty(0, np.float32)
        batch: list[Floats] = []
        pending: Future[Floats] | None = None
        try:
            for index, latent in enumerate(latents):
                batch.append(latent)
                full = len(batch) >= min(MAX_BATCH_FRAMES, 1 + index // 4)
                ready = nothing
                if pending and (full or pending.done()):
                    ready, pending = pending.result(), None
                if full:
                    # The first frames are wanted at once, and the other thread's come a step late.
                    if len(batch) > 1 and self._decoding:
                        pending = self._decoding.submit(stream.decode, np.vstack(batch))
                    else:
                        ready = stream.decode(np.vstack(batch))
                    batch = []
                yield ready
            yield pending.result() if pending else nothing
            if batch:
                yield stream.decode(np.vstack(batch))
        finally:
            if pending and not pending.cancel():
                pending.exception()  # It is still writing to the workspace.


@dataclass
class _Latents:
    """One piece's latents, up to a few frames past the end of speech or else the cap."""

    workspace: _Workspace
    table: RowTable
    description: Description
    prompt: Prompt
    utterance: Utterance
    capped: bool = False

    def __iter__(self) -> Iterator[Floats]:
        stream, sampling, tokens = (
            self.workspace.backbone,
            self.utterance.sampling,
            self.prompt.tokens,
        )
        cap = frame_cap(len(tokens))
        cap = min(cap, sampling.max_frames or cap)
        temperature = (
            self.description.temperature if sampling.temperature is None else sampling.temperature
        )
        random = np.random.default_rng(self.utterance.seed)
        noise = random.standard_normal((cap, stream.noise.size), np.float32) * temperature**0.5
        stop = None
        for index, draw in enumerate(noise):
            stream.noise[0] = draw
            if index:
                stream.run(1)
            else:
                stream.begin(self.workspace.voice.length, self.table.rows(tokens))
            ended = stream.end[0, 0] > self.description.end_threshold
            if ended and stop is None and index >= FRAMES_BEFORE_END:
                stop = index + self.prompt.frames_after_end
            if stop is None or index < stop:
                yield stream.latent.copy()
            if stop is not None and index + 1 >= stop:
                return
        self.capped = stop is None
