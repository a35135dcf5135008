"""Writes, runs, judges and times the candidates for each of a model's two networks."""

import shutil
import statistics
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.build import selfcheck
from wyoming_pockettts.engines.pocket.build.backbone import build_backbone
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.mimi import build_decoder
from wyoming_pockettts.engines.pocket.build.network import Network, Part, Precision
from wyoming_pockettts.engines.pocket.build.program import Program
from wyoming_pockettts.engines.pocket.build.selfcheck import CheckSentence, Judgement
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.manifest import GRAPH_SUFFIX, PROGRAM_SUFFIX
from wyoming_pockettts.engines.pocket.native.library import Kernel
from wyoming_pockettts.engines.pocket.networks import (
    MOST_DECODED_FRAMES,
    Step,
    open_backbone,
    open_decoder,
)
from wyoming_pockettts.engines.pocket.runtime import CodecStream, GraphBackbone, open_session

# A slot that is not in use still costs a little, and each piece holds a copy of its voice.
_GRAPH_SLOTS = 4
_TIMED_CALLS = 9
_FILES_KEPT = 3
INT8 = Precision("int8")


@dataclass(frozen=True)
class Candidate:
    """One way to run a network. A part that is not named is in float."""

    native: bool = False
    precisions: tuple[tuple[Part, Precision], ...] = ()

    def with_part(self, part: Part, precision: Precision) -> Self:
        return type(self)(self.native, (*self.precisions, (part, precision)))


@dataclass(frozen=True, kw_only=True)
class Source:
    """What candidates are made from, and where they are written meanwhile."""

    weights: Weights
    description: Description
    weight_levels: int
    kernel: Kernel | None
    scratch: Path


class Trials(ABC):
    """The candidates for one network."""

    name: str
    parts: tuple[Part, ...]
    _slots = 1

    def __init__(
        self, source: Source, builder: Callable[[Network, Weights, Description], None]
    ) -> None:
        self._source = source
        self._builder = builder
        self._files: dict[Candidate, Path] = {}
        self._results: dict[Candidate, Any] = {}

    def write(self, candidate: Candidate) -> Path:
        """Its file, alone in a folder with its weights. Disks are small, so few are kept."""
        if (path := self._files.pop(candidate, None)) is None:
            while len(self._files) >= _FILES_KEPT:
                self.discard(next(iter(self._files)))
            path = self._build(self._network(candidate))
        self._files[candidate] = path
        return path

    def discard(self, candidate: Candidate) -> None:
        shutil.rmtree(self._files.pop(candidate).parent)

    def judge(self, candidate: Candidate, part: Part) -> Judgement:
        """Whether it reaches the bar of `part`."""
        if candidate not in self._results:
            self._results[candidate] = self._speak(self._open(self.write(candidate)))
        return self._compare(self._results[candidate], part)

    def seconds_per_frame(self, candidates: Sequence[Candidate]) -> list[float]:
        """Processor time on one core, taken in turns: the machine may be busy with other things."""
        calls = [self._stepper(self._open(self.write(candidate))) for candidate in candidates]
        times: list[list[float]] = [[] for _ in calls]
        for _ in range(_TIMED_CALLS):
            for (call, frames), own in zip(calls, times, strict=True):
                began = time.thread_time()
                call()
                own.append((time.thread_time() - began) / frames)
        return [statistics.median(own) for own in times]

    def worst_matrices_first(self, part: Part) -> list[int]:
        """By what int8 costs each of them, with the inputs that it really gets."""
        graph = self._graph(self._path(GRAPH_SUFFIX), Candidate().with_part(part, INT8), part)
        opened = self._wrap(open_session(self._build(graph), mapped=True))
        self._speak(opened)
        shutil.rmtree(graph.path.parent)
        states = opened.binding.states
        return sorted(graph.errors, key=lambda matrix: -states[graph.errors[matrix]].item())

    def _build(self, network: Network) -> Path:
        self._builder(network, self._source.weights, self._source.description)
        return network.save()

    def _network(self, candidate: Candidate) -> Network:
        if candidate.native and (kernel := self._source.kernel):
            return Program(self._path(PROGRAM_SUFFIX), dict(candidate.precisions), kernel)
        return self._graph(self._path(GRAPH_SUFFIX), candidate)

    def _graph(self, path: Path, candidate: Candidate, probe: Part | None = None) -> Graph:
        plan, levels = dict(candidate.precisions), self._source.weight_levels
        return Graph(path, plan, weight_levels=levels, slots=self._slots, probe=probe)

    def _path(self, suffix: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self._source.scratch), self.name + suffix)

    @abstractmethod
    def _open(self, path: Path) -> Any: ...

    @abstractmethod
    def _wrap(self, session: Any) -> GraphBackbone | CodecStream: ...

    @abstractmethod
    def _speak(self, opened: Any) -> Any: ...

    @abstractmethod
    def _compare(self, result: Any, part: Part) -> Judgement: ...

    @abstractmethod
    def _stepper(self, opened: Any) -> tuple[Callable[[], object], int]:
        """A call to time, and how many frames it makes."""


class BackboneTrials(Trials):
    """Judged by their latents, with float's history fed in."""

    name, parts, _slots = "backbone", ("backbone", "head"), _GRAPH_SLOTS

    def __init__(self, source: Source, sentence: CheckSentence) -> None:
        super().__init__(source, build_backbone)
        self._sentence = sentence

    @cached_property
    def exact(self) -> Step:
        # Its weights are four times as large, so they stay in their file, which soon goes.
        session = open_session(self.write(Candidate()), mapped=True)
        exact = self._results[Candidate()] = self._sentence.trace(GraphBackbone(session))
        self.discard(Candidate())
        return exact

    def judge(self, candidate: Candidate, part: Part) -> Judgement:
        _ = self.exact  # Before a rival is loaded beside it.
        return super().judge(candidate, part)

    def _open(self, path: Path) -> Any:
        return open_backbone(path)

    def _wrap(self, session: Any) -> GraphBackbone:
        return GraphBackbone(session)

    def _speak(self, opened: Any) -> Step:
        return self._sentence.trace(opened, self.exact)

    def _compare(self, result: Step, part: Part) -> Judgement:
        return self._sentence.judge_latents(self.exact, result, selfcheck.LEAST_LATENT_DB[part])

    def _stepper(self, opened: Any) -> tuple[Callable[[], object], int]:
        return self._sentence.stepper(opened), 1


class DecoderTrials(Trials):
    """Judged by their audio of float's latents."""

    name, parts = "decoder", ("decoder", "convolutions")

    def __init__(self, source: Source, backbone: BackboneTrials) -> None:
        super().__init__(source, build_decoder)
        self._backbone = backbone

    @cached_property
    def _exact(self) -> Floats:
        return self._speak(self._open(self.write(Candidate())))

    def _open(self, path: Path) -> Any:
        return open_decoder(path).open()

    def _wrap(self, session: Any) -> CodecStream:
        return CodecStream(session)

    def _speak(self, opened: Any) -> Floats:
        return selfcheck.decode(opened, self._backbone.exact.latents)

    def _compare(self, result: Floats, part: Part) -> Judgement:  # noqa: ARG002
        return selfcheck.judge_audio(self._exact, result)

    def _stepper(self, opened: Any) -> tuple[Callable[[], object], int]:
        size = self._source.weights.shape("flow_lm.emb_std")[0]
        latents = np.ones((MOST_DECODED_FRAMES, size), np.float32)
        return partial(opened.decode, latents), MOST_DECODED_FRAMES
