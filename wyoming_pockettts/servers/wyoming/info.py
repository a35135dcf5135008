"""The answer to `describe`."""

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.version import PROGRAM_NAME, VERSION


async def describe(service: SpeechService) -> Info:
    """Everything is `installed`, even during a download: Home Assistant drops what is not."""
    voices = [
        TtsVoice(
            name=voice.name,
            description=voice.description,
            languages=list(voice.languages),
            attribution=Attribution(name=voice.attribution.name, url=voice.attribution.url),
            installed=True,
            version=None,
        )
        for voice in await service.voices()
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
