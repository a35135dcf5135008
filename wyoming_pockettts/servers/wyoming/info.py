"""The answer to `describe`."""

import re

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.version import PROGRAM_NAME, VERSION
from wyoming_pockettts.voices.menu import Voice


async def describe(service: SpeechService) -> Info:
    """Everything is `installed`, even during a download: Home Assistant drops what is not.

    A pipeline's language must be offered letter for letter, so each comes with its locales.
    """
    first_use = service.first_use
    voices = [
        TtsVoice(
            name=voice.name,
            description=_label(voice),
            languages=[name for code in voice.languages for name in first_use.locales(code)],
            attribution=Attribution(name=voice.attribution.name, url=voice.attribution.url),
            installed=True,
            version=None,
        )
        for voice in (*await service.voices(), *first_use.offers())
    ]
    program = TtsProgram(
        name=PROGRAM_NAME,
        description="Pocket TTS: fast, local text to speech",
        attribution=Attribution(name="Kyutai", url="https://github.com/kyutai-labs/pocket-tts"),
        installed=True,
        version=VERSION,
        voices=voices,
        supports_synthesize_streaming=service.settings.streaming,
    )
    return Info(tts=[program])


def _label(voice: Voice) -> str:
    """Home Assistant's menu shows nothing else, so it must say which voice this is."""
    name = voice.name.partition("@")[0]
    wanted, shown = (re.findall(r"[^\W_]+", text.casefold()) for text in (name, voice.description))
    is_named = shown[: len(wanted)] == wanted if voice.stored else set(wanted) <= set(shown)
    return (
        voice.description
        if (wanted and is_named) or voice.description == name
        else f"{name}: {voice.description}"
    )
