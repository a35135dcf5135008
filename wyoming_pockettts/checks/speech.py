"""Checks of the machine, the data folder, the models and the user's own files."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from wyoming_pockettts.checks.finding import Finding, from_message
from wyoming_pockettts.engines.base import ANY_RECORDING, Model
from wyoming_pockettts.engines.pocket.model import PocketModel
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import ModelError, PocketTTSError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.files import format_size
from wyoming_pockettts.system.machine import features, usable_cores
from wyoming_pockettts.voices.menu import VoiceMenu

_ROOM_FOR_A_MODEL = 10**9


def check_machine(settings: Settings) -> list[Finding]:
    """The processor and the free space. Blocks."""
    return [_processor(settings), _data_folder(settings.data_dir)]


async def check_speech(service: SpeechService, *, load: bool) -> list[Finding]:
    """With `load`, the models on disk that are not large, and their voices, are made to speak."""
    findings, working = [], set()
    for model in list(service.models.values()):
        findings.append(finding := await _model(service, model) if load else _state(service, model))
        if load and finding.status == "ok" and not _is_large(model):
            working.add(model.name)
        if isinstance(model, PocketModel):
            own = await asyncio.to_thread(list, _pocket(model))
            findings += [each for each in own if each not in findings]  # One token serves all.
    stored = await asyncio.to_thread(service.library.scan)
    menu = await asyncio.to_thread(VoiceMenu, service.models, stored)
    findings += [finding async for finding in _voices(service, menu, working)]
    return findings + await asyncio.to_thread(_lexicon, service)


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


def _state(service: SpeechService, model: Model) -> Finding:
    name = model.name
    now = next(each for each in service.status().models if each.name == name)
    if now.error:
        return from_message("models", "fail", now.error)
    if now.state in {"downloading", "building", "loading"}:
        return Finding("models", "warn", f"{name} is {now.state}.", "Wait until it is done.")
    when = "is loaded" if now.state == "ready" else "loads when it is asked for"
    return Finding("models", "ok", f"{name} {when}.")


async def _model(service: SpeechService, model: Model) -> Finding:
    name = model.name
    try:
        if family := family_of(model):
            family.check_runnable(model)
        if not (size := format_size(model.disk_bytes())):
            if service.settings.local_files_only:
                detail = f"{name} is not downloaded, and --local-files-only forbids it."
                return Finding("models", "fail", detail, f"Run `models download {name}`.")
            cure = f"The server fetches it when it starts. `models download {name}` does it now."
            return Finding("models", "warn", f"{name} is not downloaded.", cure)
        if _is_large(model):
            return Finding("models", "ok", f"{name} is on disk ({size}). It was not loaded.")
        await _try_speaking(service, model=name)
    except ModelError as error:
        cause, _, cure = str(error).rpartition(". ")
        return Finding("models", "fail", f"{cause}." if cause else cure, cure if cause else "")
    except PocketTTSError as error:
        return from_message("models", "fail", f"{name}: {error}")
    return Finding("models", "ok", f"{name} ({size}) loads and makes audio.")


def _is_large(model: Model) -> bool:
    return bool((family := family_of(model)) and family.large)


def _pocket(model: PocketModel) -> Iterator[Finding]:
    if verdict := model.verdict():
        for part, judged in verdict.parts.items():
            detail = f"{model.name}, {part}: {judged.precision}. {judged.reason}"
            yield Finding("precision", "ok", detail)
        if verdict.advice:
            yield from_message("speed", "warn", verdict.advice)
    if refusal := model.refusal(ANY_RECORDING):
        yield from_message("cloning", "warn", refusal)


async def _voices(
    service: SpeechService, menu: VoiceMenu, working: set[str]
) -> AsyncIterator[Finding]:
    problems = {**service.library.problems, **menu.refusals}
    own = [voice for voice in menu.listing() if voice.stored]
    for voice in own:
        try:
            if voice.model in working:
                await _try_speaking(service, voice=voice.name)
        except PocketTTSError as error:
            problems[voice.name] = str(error)
    usable = sum(voice.name not in problems for voice in own)
    yield Finding("voices", "ok", f"Your own, in {service.settings.voices_folder}: {usable}.")
    for name, why in problems.items():
        finding = from_message("voices", "fail", why, "Mend or remove it.")
        yield Finding("voices", "fail", f"{name}: {finding.detail}", finding.cure)
    if wanted := service.settings.voice:
        try:
            menu.find(wanted)
        except PocketTTSError as error:
            yield from_message("voices", "fail", f"--voice: {error}")


def _lexicon(service: SpeechService) -> list[Finding]:
    path = service.settings.lexicon_file
    if problems := service.rules.lexicon.problems():
        return [Finding("lexicon", "fail", each.cause, each.cure) for each in problems]
    return [Finding("lexicon", "ok", f"{path}{'' if path.exists() else ' is not written yet'}.")]


async def _try_speaking(
    service: SpeechService, *, model: str | None = None, voice: str | None = None
) -> None:
    await service.synthesize(
        Request(text="Hello.", model=model, voice=voice, raw=True, max_frames=2)
    )
