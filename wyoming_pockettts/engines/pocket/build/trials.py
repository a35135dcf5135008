"""Writes, runs, judges and times the candidates for each of a model's two networks."""

import math
import shutil
import statistics
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import MOST_DECODED_FRAMES, Floats, PassResult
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
from wyoming_pockettts.engines.pocket.networks import open_backbone, open_decoder
from wyoming_pockettts.engines.pocket.runtime import CodecStream, GraphBackbone, open_session

# A slot that is not in use still costs a little, and each piece holds a copy of its voice.
_GRAPH_SLOTS = 4
_MOST_ROUNDS, _LEAST_ROUNDS, _ENOUGH_SECONDS = 9, 3, 1.0
_LEAST_SECONDS = 1e-6
_FILES_KEPT = 3
INT8 = Precision("int8")

Call = Callable[[], object]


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
    features: Sequence[str]
    kernel: Kernel | None
    scratch: Path

    @property
    def weight_levels(self) -> int:
        """The largest int8 weight for a graph: without VNNI, x86 sums pairs in 16 bits."""
        is_arm = self.features[0] in {"aarch64", "arm64"}
        return 127 if is_arm or any("vnni" in flag for flag in self.features) else 63


def _time_in_turns(calls: Sequence[Call | None]) -> list[float]:
    """Each call's time on one core. They take turns, as the machine may be busy with other things.

    A call that is missing or fails takes for ever, and none takes no time.
    """
    times: list[list[float]] = [[] for _ in calls]
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and sum(map(sum, times)) > _ENOUGH_SECONDS:
            break
        for call, own in zip(calls, times, strict=True):
            own.append(math.inf)
            if call:
                with suppress(Exception):
                    wall, used = time.perf_counter(), time.thread_time()
                    call()
                    used, wall = time.thread_time() - used, time.perf_counter() - wall
                    # In some sandboxes a thread's clock moves only in steps of 10 ms.
                    own[-1] = max(min(used or wall, wall), _LEAST_SECONDS)
    return [statistics.median(own) for own in times]


class Trials(ABC):
    """The candidates for one network."""

    name: str
    parts: tuple[Part, ...]
    _timed_frames = 1
    _slots = 1

    def __init__(
        self, source: Source, builder: Callable[[Network, Weights, Description], None]
    ) -> None:
        self.source = source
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

    def can_be_timed(self, candidate: Candidate) -> bool:  # noqa: ARG002
        return True

    def seconds_per_frame(self, candidates: Sequence[Candidate]) -> list[float]:
        """On one core. One that cannot be written or run here, as on a full disk, just loses."""
        calls: list[Call | None] = [None] * len(candidates)
        for index, candidate in enumerate(candidates):
            with suppress(Exception):
                calls[index] = self._stepper(self._open(self.write(candidate)))
        return [seconds / self._timed_frames for seconds in _time_in_turns(calls)]

    def worst_matrices_first(self, part: Part) -> list[int]:
        """By what int8 costs each of them, with the inputs that it really gets."""
        graph = self._graph(self._path(GRAPH_SUFFIX), Candidate().with_part(part, INT8), part)
        opened = self._wrap(open_session(self._build(graph), mapped=True))
        self._speak(opened)
        shutil.rmtree(graph.path.parent)
        states = opened.binding.states
        return sorted(graph.errors, key=lambda matrix: -states[graph.errors[matrix]].item())

    def _build(self, network: Network) -> Path:
        try:
            self._builder(network, self.source.weights, self.source.description)
            return network.save()
        except Exception:
            shutil.rmtree(network.path.parent)
            raise

    def _network(self, candidate: Candidate) -> Network:
        if candidate.native and (kernel := self.source.kernel):
            return Program(self._path(PROGRAM_SUFFIX), dict(candidate.precisions), kernel)
        return self._graph(self._path(GRAPH_SUFFIX), candidate)

    def _graph(self, path: Path, candidate: Candidate, probe: Part | None = None) -> Graph:
        plan, levels = dict(candidate.precisions), self.source.weight_levels
        return Graph(path, plan, weight_levels=levels, slots=self._slots, probe=probe)

    def _path(self, suffix: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.source.scratch), self.name + suffix)

    @abstractmethod
    def _open(self, path: Path) -> Any: ...

    @abstractmethod
    def _wrap(self, session: Any) -> GraphBackbone | CodecStream: ...

    @abstractmethod
    def _speak(self, opened: Any) -> Any: ...

    @abstractmethod
    def _compare(self, result: Any, part: Part) -> Judgement: ...

    @abstractmethod
    def _stepper(self, opened: Any) -> Call:
        """A call to time, which makes `_timed_frames`."""


class BackboneTrials(Trials):
    """Judged by their latents, with float's history fed in."""

    name, parts, _slots = "backbone", ("backbone", "head"), _GRAPH_SLOTS

    def __init__(self, source: Source, sentence: CheckSentence) -> None:
        super().__init__(source, build_backbone)
        self._sentence = sentence
        self._float_seconds: float | None = None

    @cached_property
    def exact(self) -> PassResult:
        # Its weights are four times as large, so they stay in their file, which soon goes.
        session = open_session(self.write(Candidate()), mapped=True)
        exact = self._results[Candidate()] = self._sentence.trace(GraphBackbone(session))
        (self._float_seconds,) = _time_in_turns([self._stepper(GraphBackbone(session))])
        self.discard(Candidate())
        return exact

    def judge(self, candidate: Candidate, part: Part) -> Judgement:
        _ = self.exact  # Before a rival is loaded beside it.
        return super().judge(candidate, part)

    def can_be_timed(self, candidate: Candidate) -> bool:
        """A program in float would take too much memory. The kernel meets the float graph later."""
        _ = self.exact
        return candidate != Candidate(native=True)

    def seconds_per_frame(self, candidates: Sequence[Candidate]) -> list[float]:
        """The float graph is timed once, as it is too large to load beside a rival."""
        if (known := self._float_seconds) is None:
            return super().seconds_per_frame(candidates)
        others = iter(super().seconds_per_frame([c for c in candidates if c != Candidate()]))
        return [known if candidate == Candidate() else next(others) for candidate in candidates]

    def _open(self, path: Path) -> Any:
        return open_backbone(path)

    def _wrap(self, session: Any) -> GraphBackbone:
        return GraphBackbone(session)

    def _speak(self, opened: Any) -> PassResult:
        return self._sentence.trace(opened, self.exact)

    def _compare(self, result: PassResult, part: Part) -> Judgement:
        return self._sentence.judge_latents(self.exact, result, selfcheck.LEAST_LATENT_DB[part])

    def _stepper(self, opened: Any) -> Call:
        return self._sentence.stepper(opened)


class DecoderTrials(Trials):
    """Judged by their audio of float's latents."""

    name, parts, _timed_frames = "decoder", ("decoder", "convolutions"), MOST_DECODED_FRAMES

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

    def _stepper(self, opened: Any) -> Call:
        size = self.source.weights.shape("flow_lm.emb_std")[0]
        latents = np.ones((MOST_DECODED_FRAMES, size), np.float32)
        return partial(opened.decode, latents)
