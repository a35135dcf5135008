"""The answer to `describe`."""

from dataclasses import dataclass, replace

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_pockettts.version import PROGRAM_NAME, VERSION
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.resolver import FirstUse, VoiceResolver


@dataclass(frozen=True)
class Describer:
    """Everything is `installed`, even during a download: Home Assistant drops what is not."""

    catalog: VoiceCatalog
    first_use: FirstUse
    resolver: VoiceResolver
    streaming: bool

    async def describe(self) -> Info:
        """A pipeline's language must be offered letter for letter, so each has its locales."""
        served = map(self._with_stand_in, await self.catalog.listing())
        voices = [
            TtsVoice(
                name=voice.name,
                description=voice.label,
                languages=[x for code in voice.languages for x in self.first_use.locales(code)],
                attribution=Attribution(name=voice.attribution.name, url=voice.attribution.url),
                installed=True,
                version=None,
            )
            for voice in (*served, *self.first_use.offers())
        ]
        return Info(tts=[_program(voices, streaming=self.streaming)])

    def _with_stand_in(self, voice: Voice) -> Voice:
        """Another maker's voice must not pass for ours."""
        maker = self.resolver.foresee(self.resolver.answer_with(voice)).voice.attribution
        if maker == voice.attribution:
            return voice
        return replace(voice, description=f"{voice.label} (unavailable: {maker.name} stands in)")


def _program(voices: list[TtsVoice], *, streaming: bool) -> TtsProgram:
    return TtsProgram(
        name=PROGRAM_NAME,
        description="Pocket TTS: fast, local text to speech",
        attribution=Attribution(name="Kyutai", url="https://github.com/kyutai-labs/pocket-tts"),
        installed=True,
        version=VERSION,
        voices=voices,
        supports_synthesize_streaming=streaming,
    )
