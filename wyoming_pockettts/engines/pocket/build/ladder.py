"""Chooses how a network runs: the fastest way that passes the self-check on this processor."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from wyoming_pockettts.engines.pocket.build.network import Part, Precision, Scheme
from wyoming_pockettts.engines.pocket.build.program import UnsupportedShapeError
from wyoming_pockettts.engines.pocket.build.trials import INT8, Candidate, Trials
from wyoming_pockettts.engines.pocket.manifest import PartVerdict

_SHARES_IN_FLOAT = (1 / 8, 1 / 4, 1 / 2)
# Timings drift, and a rounded graph is less exact than the kernel, so it needs a clear gain.
_CLEAR_GAIN = 0.85
# Per frame. A smaller difference is chance, and nobody would hear it.
_NOTICEABLE_SECONDS = 0.0005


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


def choose(trials: Trials) -> Choice:
    """The kernel and the graphs each climb their own ladder, and the faster result is kept."""
    kernel = None
    with suppress(UnsupportedShapeError):
        kernel = _climb(trials, Candidate(native=True)) if trials.source.kernel else None
    if kernel is None or not trials.judge(kernel.candidate, trials.parts[0]).passed:
        return _climb(trials, Candidate())
    # If neither end of the graphs' ladder is faster, there is no need to climb it.
    coarsest = Candidate(precisions=tuple((part, INT8) for part in trials.parts))
    if _fastest(trials, [kernel.candidate, coarsest, Candidate()]).native:
        return kernel
    graph = _climb(trials, Candidate())
    faster = _fastest(trials, [kernel.candidate, graph.candidate, Candidate()])
    return kernel if faster.native else graph


def _climb(trials: Trials, start: Candidate) -> Choice:
    """Each part is tried together with those before it, so that the sum passes too."""
    choice = Choice(start)
    for part in trials.parts:
        base, findings = choice.candidate, choice.findings.setdefault(part, [])
        if base.precisions and not (judgement := trials.judge(base, part)).passed:
            findings.append(f"even float gives {judgement.figures}")
            continue
        passed = [
            candidate
            for rungs in _ladders(trials, part, native=base.native)
            if (candidate := _first_to_pass(trials, base, part, rungs, findings))
        ]
        if len(passed) > 1:
            passed = [_fastest(trials, passed)]
            findings.append("the choice is the fastest here of those that pass")
        choice.candidate = passed[0] if passed else base
    return choice


def _ladders(trials: Trials, part: Part, *, native: bool) -> list[list[Scheme]]:
    """Each goes from the fastest to the finest, short of float."""
    source = trials.source
    integers: list[Scheme] = ["int8", "int8 in blocks"]
    has_float16 = "asimdhp" in source.features
    if native and source.kernel:
        # The convolutions need more than 8 bits, and wait for arithmetic, not for memory.
        integers = ["int16"] if part == "convolutions" else ["int8", "int16"]
        has_float16 = "float16" in source.kernel.depths
    # The backbone waits on memory, so it has no use for 16-bit floats.
    return [integers, ["float16"]] if has_float16 and trials.name == "decoder" else [integers]


def _first_to_pass(
    trials: Trials, base: Candidate, part: Part, schemes: Sequence[Scheme], findings: list[str]
) -> Candidate | None:
    """A scheme is timed first: where ONNX Runtime has no routine for it, it is far too slow."""

    def if_it_passes(precision: Precision) -> Candidate | None:
        judgement = trials.judge(candidate := base.with_part(part, precision), part)
        findings.append(f"{precision} gives {judgement.figures}")
        return candidate if judgement.passed else None

    finest, is_timed = None, trials.can_be_timed(base)
    for scheme in schemes:
        if is_timed and _fastest(trials, [base.with_part(part, Precision(scheme)), base]) == base:
            findings.append(f"{scheme} is slower than float here")
        elif found := if_it_passes(Precision(finest := scheme)):
            return found
    if base.native or finest is None or finest == "float16":
        return None
    worst = trials.worst_matrices_first(part)
    for count in sorted({math.ceil(share * len(worst)) for share in _SHARES_IN_FLOAT}):
        if count < len(worst) and (
            found := if_it_passes(Precision(finest, frozenset(worst[:count])))
        ):
            return found
    return None


def _fastest(trials: Trials, candidates: list[Candidate]) -> Candidate:
    """The first, unless another is noticeably faster."""
    seconds = trials.seconds_per_frame(candidates)
    seconds[0] -= _NOTICEABLE_SECONDS
    for index, candidate in enumerate(candidates):
        if candidates[0].native and candidate.precisions and not candidate.native:
            seconds[index] /= _CLEAR_GAIN
    return candidates[seconds.index(min(seconds))]
