"""Changing the voice library so that what is stored can really be spoken."""

import asyncio
from pathlib import Path

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.speech.stage import Stage
from wyoming_pockettts.threads import in_own_thread
from wyoming_pockettts.voices.menu import Voice, VoiceMenu
from wyoming_pockettts.voices.store.library import StoredVoice, VoiceDetails


async def add_voice(
    stage: Stage, name: str, source: Path | bytes | None, details: VoiceDetails, *, replace: bool
) -> Voice:
    """After an error, an old voice of that name is as it was. So it is if cancelled early."""
    loop, abandoned = asyncio.get_running_loop(), False

    async def rehearse(voice: Voice) -> None:
        async with stage.pool.use(stage.models[voice.model]) as loaded:
            await in_own_thread(lambda: loaded.engine.prepare(voice.source))

    def vet(draft: StoredVoice) -> None:
        voice = VoiceMenu(stage.models, []).cast_stored(draft)[0]
        asyncio.run_coroutine_threadsafe(rehearse(voice), loop).result()
        if abandoned:
            raise asyncio.CancelledError

    try:
        stored = await in_own_thread(
            lambda: stage.library.add(name, source, details, replace=replace, vet=vet)
        )
    finally:
        abandoned = True
    await stage.casting.refresh()
    return stage.casting.menu.find(stored.name)


async def update_voice(stage: Stage, name: str, details: VoiceDetails) -> Voice:
    """Change the details that were given."""
    stored = await asyncio.to_thread(
        stage.library.update,
        name,
        details,
        vet=lambda draft: VoiceMenu(stage.models, []).cast_stored(draft),
    )
    await stage.casting.refresh()
    return stage.casting.menu.find(stored.name)


async def export_voice(stage: Stage, name: str, path: Path) -> None:
    """Write a voice's state in its engine's own format."""
    await stage.casting.refresh()
    voice = stage.casting.menu.find(name)
    async with stage.pool.use(stage.models[voice.model]) as loaded:
        try:
            await in_own_thread(lambda: loaded.engine.export(voice.source, path))
        except OSError as error:
            raise SettingsError(f"Cannot write {path}: {error.strerror}.") from error
