"""Checks of the machine, the data folder, the models and the user's own files."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from wyoming_pockettts.api import SpeechParts
from wyoming_pockettts.checks.finding import Finding, from_message
from wyoming_pockettts.engines.base import ANY_RECORDING, Model
from wyoming_pockettts.engines.registry import family_of, verdict_of
from wyoming_pockettts.errors import ModelError, PocketTTSError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.system.files import format_size
from wyoming_pockettts.system.machine import features, usable_cores

_ROOM_FOR_A_MODEL = 10**9


def check_machine(settings: Settings) -> list[Finding]:
    """The processor and the free space. Blocks."""
    return [_processor(settings), _data_folder(settings.data_dir)]


async def check_speech(parts: SpeechParts, *, load: bool) -> list[Finding]:
    """With `load`, the models on disk that are not large, and their voices, are made to speak."""
    findings, working = [], set()
    for model in list(parts.models.values()):
        findings.append(finding := await _model(parts, model) if load else _state(parts, model))
        if load and finding.status == "ok" and not _is_large(model):
            working.add(model.name)
        if model.kind == "pocket":
            own = await asyncio.to_thread(list, _pocket(model))
            findings += [each for each in own if each not in findings]  # One token serves all.
    await asyncio.to_thread(parts.library.scan)
    await parts.voices.refresh()
    findings += [finding async for finding in _voices(parts, working)]
    return findings + await asyncio.to_thread(_lexicon, parts)


def _processor(settings: Settings) -> Finding:
    cores = usable_cores()
    detail = f"{' '.join(features())}. Usable cores: {cores}."
    if settings.threads and settings.threads > cores:
        cure = f"More threads than cores are slower. Use --threads {cores}, or leave it out."
        return Finding("processor", "warn", detail, cure)
    return Finding("processor", "ok", detail)


def _data_folder(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    detail = f"{folder}, with {format_size(free) or 'nothing'} free."
    if free < _ROOM_FOR_A_MODEL:
        cure = "A new model may not fit. Free some space, or choose another with --data-dir."
        return Finding("data folder", "warn", detail, cure)
    return Finding("data folder", "ok", detail)


def _state(parts: SpeechParts, model: Model) -> Finding:
    name = model.name
    now = next(each for each in parts.monitor.status().models if each.name == name)
    if now.error:
        return from_message("models", "fail", now.error)
    if now.state in {"downloading", "building", "loading"}:
        return Finding("models", "warn", f"{name} is {now.state}.", "Wait until it is done.")
    when = "is loaded" if now.state == "ready" else "loads when it is asked for"
    return Finding("models", "ok", f"{name} {when}.")


async def _model(parts: SpeechParts, model: Model) -> Finding:
    name = model.name
    try:
        if family := family_of(model):
            family.check_runnable(model)
        if not (size := format_size(model.disk_bytes())):
            if parts.live.current.local_files_only:
                detail = f"{name} is not downloaded, and --local-files-only forbids it."
                return Finding("models", "fail", detail, f"Run `models download {name}`.")
            cure = f"The server fetches it when it starts. `models download {name}` does it now."
            return Finding("models", "warn", f"{name} is not downloaded.", cure)
        if _is_large(model):
            return Finding("models", "ok", f"{name} is on disk ({size}). It was not loaded.")
        await _try_speaking(parts, model=name)
    except ModelError as error:
        cause, _, cure = str(error).rpartition(". ")
        return Finding("models", "fail", f"{cause}." if cause else cure, cure if cause else "")
    except PocketTTSError as error:
        return from_message("models", "fail", f"{name}: {error}")
    return Finding("models", "ok", f"{name} ({size}) loads and makes audio.")


def _is_large(model: Model) -> bool:
    return bool((family := family_of(model)) and family.large)


def _pocket(model: Model) -> Iterator[Finding]:
    if verdict := verdict_of(model):
        for part, judged in verdict.parts.items():
            detail = f"{model.name}, {part}: {judged.precision}. {judged.reason}"
            yield Finding("precision", "ok", detail)
        if verdict.advice:
            yield from_message("speed", "warn", verdict.advice)
    if refusal := model.refusal(ANY_RECORDING):
        yield from_message("cloning", "warn", refusal)


async def _voices(parts: SpeechParts, working: set[str]) -> AsyncIterator[Finding]:
    menu = parts.voices.menu
    problems = {name: str(why) for name, why in parts.voices.left_out().items()}
    own = [voice for voice in menu.listing() if voice.stored]
    for voice in own:
        try:
            if voice.model in working:
                await _try_speaking(parts, voice=voice.name)
        except PocketTTSError as error:
            problems[voice.name] = str(error)
    usable = sum(voice.name not in problems for voice in own)
    yield Finding("voices", "ok", f"Your own, in {parts.live.current.voices_folder}: {usable}.")
    for name, why in problems.items():
        finding = from_message("voices", "fail", why, "Mend or remove it.")
        yield Finding("voices", "fail", f"{name}: {finding.detail}", finding.cure)
    if parts.live.current.voice and (fault := parts.voices.default_fault()):
        yield Finding("voices", "fail", fault.cause, fault.cure)


def _lexicon(parts: SpeechParts) -> list[Finding]:
    path = parts.live.current.lexicon_file
    if problems := parts.rules.lexicon.problems():
        return [Finding("lexicon", "fail", each.cause, each.cure) for each in problems]
    return [Finding("lexicon", "ok", f"{path}{'' if path.exists() else ' is not written yet'}.")]


async def _try_speaking(
    parts: SpeechParts, *, model: str | None = None, voice: str | None = None
) -> None:
    await parts.service.synthesize(
        Request(text="Hello.", model=model, voice=voice, raw=True, max_frames=2)
    )
