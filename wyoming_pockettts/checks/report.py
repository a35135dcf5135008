"""The report of `doctor` and of the page's checks: each problem, and what else is worth knowing."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from wyoming_pockettts.api import SpeechParts
from wyoming_pockettts.engines.base import ANY_RECORDING, Model
from wyoming_pockettts.engines.registry import has_kernel, verdict_of
from wyoming_pockettts.errors import PocketTTSError, where_is
from wyoming_pockettts.problems import Problem
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import format_size
from wyoming_pockettts.system.machine import features, usable_cores

_ROOM_FOR_A_MODEL = 10**9
_CHECK_NAMES = {"model": "models", "home_assistant": "Home Assistant"}
_STILL_SPEAKS = ("standby", "speed", "listener", "speakers")

Result = Literal["ok", "warn", "fail"]


@dataclass(frozen=True)
class Finding:
    """Only "fail" stops something that the settings ask for. `where` says where `setting` is."""

    check: str
    status: Result
    detail: str
    cure: str = ""
    setting: str | None = None
    where: str = ""

    @classmethod
    def of(cls, check: str, status: Result, fault: PocketTTSError | Problem) -> Self:
        return cls(check, status, fault.cause, fault.cure, fault.setting, where_is(fault.setting))


def check_problems(problems: Iterable[Problem]) -> list[Finding]:
    """The list of problems, in its own words."""
    return [
        Finding.of(
            _CHECK_NAMES.get(problem.subject, problem.subject),
            "warn" if problem.subject in _STILL_SPEAKS else "fail",
            problem,
        )
        for problem in problems
    ]


def check_machine(settings: Settings) -> list[Finding]:
    """The processor and the free space. Blocks."""
    return [_processor(settings), _data_folder(settings.data_dir)]


def check_parts(parts: SpeechParts, problems: Iterable[Problem]) -> list[Finding]:
    """What is so of the models, and of each other part that has no problem. Blocks."""
    settings = parts.live.current
    troubled = {(problem.subject, problem.name) for problem in problems}
    findings = []
    for name, model in list(parts.models.items()):
        if ("model", name) not in troubled:
            findings.append(_model(model, parts.pool.status(model).state))
        findings += [each for each in _build(model) if each not in findings]  # One token for all.
    left_out = {name for subject, name in troubled if subject == "voices"}
    own = sum(v.stored and v.name not in left_out for v in parts.voices.menu.listing())
    findings.append(Finding("voices", "ok", f"Your own, in {settings.voices_folder}: {own}."))
    lexicon, listens = settings.lexicon_file, settings.listener not in {None, "off"}
    well = {
        "lexicon": f"{lexicon}{'' if lexicon.exists() else ' is not written yet'}.",
        "broker": "It accepts the connection." if settings.mqtt else "None is set.",
        "home_assistant": "It accepts the token." if settings.ha_access else "No access is set.",
        "listener": f"It is at {settings.listener}." if listens else "None is set.",
    }
    for subject, _ in troubled:
        well.pop(subject, None)
    return findings + [Finding(_CHECK_NAMES.get(each, each), "ok", well[each]) for each in well]


def _processor(settings: Settings) -> Finding:
    cores = usable_cores()
    detail = f"{' '.join(features())}. Usable cores: {cores}."
    if settings.threads and settings.threads > cores:
        cure = f"More threads than cores are slower. Use {cores}, or leave the number out."
        return Finding.of("processor", "warn", PocketTTSError(detail, cure, setting="threads"))
    return Finding("processor", "ok", detail)


def _data_folder(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    detail = f"{folder}, with {format_size(free) or 'nothing'} free."
    if free < _ROOM_FOR_A_MODEL:
        return Finding("data folder", "warn", detail, "A new model may not fit. Free some space.")
    return Finding("data folder", "ok", detail)


def _model(model: Model, state: str) -> Finding:
    name, size = model.name, format_size(model.disk_bytes())
    if state in {"downloading", "building", "loading"}:
        return Finding("models", "warn", f"{name} is {state}.", "Wait until it is done.")
    if state == "ready":
        return Finding("models", "ok", f"{name} loads{f' ({size})' if size else ''}.")
    if not size:
        return Finding("models", "warn", f"{name} is not downloaded.", "The server fetches it.")
    return Finding("models", "ok", f"{name} is on disk ({size}), and is not loaded just now.")


def _build(model: Model) -> Iterator[Finding]:
    if verdict := verdict_of(model):
        for part, judged in verdict.parts.items():
            detail = f"{model.name}, {part}: {judged.precision}. {judged.reason}"
            yield Finding("precision", "ok", detail)
    if model.kind == "pocket" and not has_kernel():
        detail = "This installation lacks the fast kernel, so Pocket TTS speaks more slowly."
        cure = "Install a C compiler, such as gcc, and then install this program again."
        yield Finding("kernel", "warn", detail, cure)
    if model.kind == "pocket" and (refusal := model.refusal(ANY_RECORDING)):
        yield Finding.of("cloning", "warn", refusal)
