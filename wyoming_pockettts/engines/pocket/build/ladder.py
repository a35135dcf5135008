"""Chooses how a network runs: the fastest way that passes the self-check on this processor."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from wyoming_pockettts.engines.pocket.build.network import Part, Precision
from wyoming_pockettts.engines.pocket.build.program import UnsupportedShapeError
from wyoming_pockettts.engines.pocket.build.trials import INT8, Candidate, Trials
from wyoming_pockettts.engines.pocket.manifest import PartVerdict

_IN_BLOCKS = Precision("int8 in blocks")
_SHARES_IN_FLOAT = (1 / 8, 1 / 4, 1 / 2)
# Timings drift, so the candidate that takes less memory gives way only to a clear gain.
_CLEAR_GAIN = 0.85


@dataclass(frozen=True, kw_only=True)
class Options:
    """What may be tried. `int8` is the first rung, with one scale per row and per column."""

    native: bool = False
    float16: bool = False
    int8: bool = True


@dataclass
class Choice:
    """A candidate, and for each part what was found on the way to it."""

    candidate: Candidate
    findings: dict[Part, list[str]] = field(default_factory=dict)

    def verdicts(self) -> Mapping[str, PartVerdict]:
        chosen = dict(self.candidate.precisions)
        where = " on the native kernel" if self.candidate.native else ""
        return {
            part: PartVerdict(f"{chosen.get(part, 'float')}{where}", "; ".join(findings))
            for part, findings in self.findings.items()
        }


def unchecked(trials: Trials, precision: str, reason: str) -> Choice:
    """A graph in `float` or `int8`, as asked."""
    choice = Choice(Candidate(), {part: [reason] for part in trials.parts})
    for part in trials.parts if precision == "int8" else ():
        if part == "convolutions":  # On trained weights they would hiss in every pause.
            choice.findings[part] = ["int8 only after auto's self-check"]
        else:
            choice.candidate = choice.candidate.with_part(part, INT8)
    return choice


def choose(trials: Trials, options: Options) -> Choice:
    """The kernel and the graphs each climb their own ladder, and the faster result is kept."""
    kernel = None
    with suppress(UnsupportedShapeError):
        kernel = _climb(trials, Candidate(native=True), options) if options.native else None
    if kernel and not trials.judge(kernel.candidate, trials.parts[0]).passed:
        kernel = None
    if kernel is None:
        return _climb(trials, Candidate(), options)
    # If even the fastest graph is no faster, there is no need to find one that passes.
    fastest = Candidate(precisions=tuple((part, INT8) for part in trials.parts))
    if _fastest(trials, [kernel.candidate, fastest]) == kernel.candidate:
        return kernel
    graph = _climb(trials, Candidate(), options)
    return kernel if _fastest(trials, [kernel.candidate, graph.candidate]).native else graph


def _climb(trials: Trials, start: Candidate, options: Options) -> Choice:
    """Each part is tried together with those before it, so that the sum passes too."""
    choice = Choice(start)
    for part in trials.parts:
        base, findings = choice.candidate, choice.findings.setdefault(part, [])
        if base.precisions and not (judgement := trials.judge(base, part)).passed:
            findings.append(f"even float gives {judgement.figures}")
            continue
        rungs = _rungs(trials, part, native=base.native)
        ladders: list[Iterable[Precision]] = [(r for r in rungs if options.int8 or r != INT8)]
        # The backbone waits on memory, so smaller is faster. The decoder's speed must be timed.
        is_timed = trials.name == "decoder" and not base.native
        if is_timed and options.float16:
            ladders.append([Precision("float16")])
        passed = []
        for ladder in ladders:
            for precision in ladder:
                judgement = trials.judge(candidate := base.with_part(part, precision), part)
                findings.append(f"{precision} gives {judgement.figures}")
                if judgement.passed:
                    passed.append(candidate)
                    break
        if passed:
            choice.candidate = _fastest(trials, [*passed, base]) if is_timed else passed[0]
            if choice.candidate != passed[0]:
                findings.append("the choice is the fastest here of those that pass")
    return choice


def _rungs(trials: Trials, part: Part, *, native: bool) -> Iterator[Precision]:
    """From the fastest to the finest, short of float."""
    if native:
        # The convolutions wait for arithmetic, which takes the kernel as long in 8 bits as in 16.
        if part != "convolutions":
            yield INT8
        yield Precision("int16")
        return
    yield INT8
    yield _IN_BLOCKS
    worst = trials.worst_matrices_first(part)
    for count in sorted({math.ceil(share * len(worst)) for share in _SHARES_IN_FLOAT}):
        if count < len(worst):
            yield Precision(_IN_BLOCKS.scheme, frozenset(worst[:count]))


def _fastest(trials: Trials, candidates: list[Candidate]) -> Candidate:
    seconds = trials.seconds_per_frame(candidates)
    seconds[0] *= _CLEAR_GAIN
    return candidates[seconds.index(min(seconds))]
