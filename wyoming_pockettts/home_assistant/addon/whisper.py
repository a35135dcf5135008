"""The languages in which the Whisper add-on may be asked.

It picks a model by each request's language, and keeps it loaded. Another language than the
household's would cost a download, much memory, and voice commands that hang meanwhile.
"""

import asyncio
from contextlib import suppress

from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, RefusedError
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.system.languages import base_language


async def follow_pipelines(ha: HomeAssistant, listening: Listening, seconds: float) -> None:
    """Home Assistant has no event for a changed pipeline."""
    while True:
        await ha.connected.wait()
        with suppress(HomeAssistantError):  # It is starting, or has no pipelines.
            listening.assist_languages = await whisper_languages(ha)
        await asyncio.sleep(seconds)


async def whisper_languages(ha: HomeAssistant) -> frozenset[str]:
    """Raises HomeAssistantError."""
    entries = await ha.command("config_entries/get", domain="wyoming")
    whispers = [entry for entry in entries if "whisper" in entry["title"].casefold()]
    # An entry's address is not told. One that was added by hand counts if there is no other.
    addon = {e["entry_id"] for e in whispers if e["source"] == "hassio" or len(whispers) == 1}
    languages = set()
    for pipeline in (await ha.command("assist_pipeline/pipeline/list"))["pipelines"]:
        engine, language = pipeline["stt_engine"], pipeline["stt_language"]
        if addon and engine and language:
            with suppress(RefusedError):  # The engine is gone, or is no entity.
                entity = await ha.command("config/entity_registry/get", entity_id=engine)
                if entity["config_entry_id"] in addon:
                    languages.add(base_language(language))
    return frozenset(languages)
