"""What a Qwen3 model is and can do, wherever that was read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from types import MappingProxyType

from wyoming_pockettts.system.languages import CODES_BY_ID, NAMES_BY_CODE

SAMPLE_RATE = 24_000
FRAME_SAMPLES = 1920
CODEBOOKS = 16
CODEBOOK_SIZE = 2048

# ISO 639-1 code: the model's name for the language, and its id in the published models.
LANGUAGES = MappingProxyType(
    {code: (NAMES_BY_CODE[code], int(number)) for number, code in CODES_BY_ID.items()}
)


class Kind(StrEnum):
    """How a model is told who speaks. The values are those in its files."""

    BASE = "base"
    CUSTOM_VOICE = "custom_voice"
    VOICE_DESIGN = "voice_design"

    @property
    def label(self) -> str:
        """As in the names of the published models."""
        return self.value.title().replace("_", "")


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The facts about a model that are needed before it is loaded."""

    kind: Kind
    size: str  # "0b6" or "1b7"
    width: int  # Of the talker, and so of a speaker embedding.
    language_ids: Mapping[str, int]
    speaker_ids: Mapping[str, int] = field(default_factory=dict)

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(code for code, (name, _) in LANGUAGES.items() if name in self.language_ids)

    @property
    def follows_instructions(self) -> bool:
        """The small CustomVoice model was not trained on instructions, nor was Base."""
        if self.kind is Kind.CUSTOM_VOICE:
            return self.size != "0b6"
        return self.kind is Kind.VOICE_DESIGN

    def find_speaker(self, name_or_id: str) -> str | None:
        wanted = name_or_id.strip().lower()
        found = (name for name, number in self.speaker_ids.items() if wanted in (name, str(number)))
        return next(found, None)

    def find_language(self, code_name_or_id: str | int) -> str | None:
        """The ISO code for `de`, `de-AT`, `German` or 2053, if the model speaks it."""
        wanted = str(code_name_or_id).strip().lower().replace("_", "-").partition("-")[0]
        for code in self.languages:
            name = LANGUAGES[code][0]
            if wanted in (code, name, str(self.language_ids[name])):
                return code
        return None

    def describe_languages(self) -> str:
        names = {code: LANGUAGES[code][0] for code in self.languages}
        return ", ".join(
            f"{name} ({code}, {self.language_ids[name]})" for code, name in names.items()
        )
