"""What Kyutai publishes: models at pinned revisions, and preset voices."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from types import MappingProxyType
from typing import Any

from wyoming_pockettts.engines.base import Preset
from wyoming_pockettts.system.languages import CODES_BY_NAME

GATED_REPO = "kyutai/pocket-tts"
OPEN_REPO = "kyutai/pocket-tts-without-voice-cloning"

DEFAULT_VOICES = MappingProxyType(
    {
        "en": "alba",
        "de": "juergen",
        "es": "lola",
        "fr": "estelle",
        "it": "giovanni",
        "nl": "daan",
        "pt": "rafael",
    }
)
_OTHER_ENGLISH_VOICES = (
    *("anna", "azelma", "bill_boerst", "caro_davy", "charles", "cosette", "eponine", "eve"),
    *("fantine", "george", "jane", "javert", "jean", "marius", "mary", "michael", "paul"),
    *("peter_yearsley", "stuart_bell", "vera"),
)
VOICE_LANGUAGES = MappingProxyType(
    {voice: language for language, voice in DEFAULT_VOICES.items()}
    | dict.fromkeys(_OTHER_ENGLISH_VOICES, "en")
)
# The words by which community models name their languages.
_COMMUNITY_LANGUAGES = MappingProxyType(
    {"czech": "cs", "estonian": "et", "farsi": "fa", "greek": "el", "hindi": "hi", "polish": "pl"}
    | {"cymraeg": "cy", "indonesian": "id", "persian": "fa", "turkish": "tr", "welsh": "cy"}
    | {"ja": "ja", "zh": "zh"}
)
_LICENCES = MappingProxyType(
    dict.fromkeys(("alba", *_OTHER_ENGLISH_VOICES), "CC BY 4.0")
    | dict.fromkeys(("marius", "javert", "estelle"), "CC0")
    | dict.fromkeys(("bill_boerst", "caro_davy", "peter_yearsley", "stuart_bell"), "CC0")
    | dict.fromkeys(("cosette", "jean"), "CC BY-NC 4.0")
)


@dataclass(frozen=True, kw_only=True)
class Release:
    """Where one model's files are."""

    name: str
    gated: str
    open: str
    tokenizer: str
    tokenizer_revision: str
    voices_revision: str
    description: Mapping[str, Any] = field(default_factory=dict)

    @property
    def weights(self) -> str:
        return f"languages/{self.name}/model.safetensors"

    def voice(self, name: str) -> str:
        return f"languages/{self.name}/embeddings/{name}.safetensors"


@cache
def releases() -> Mapping[str, Release]:
    """Every published model, by name."""
    table = tomllib.loads(
        resources.files(__package__).joinpath("published.toml").read_text("utf-8")
    )
    return {
        name: Release(name=name, voices_revision=table["voices_revision"], **entry)
        for name, entry in table["models"].items()
    }


def language_in(name: str) -> str | None:
    """`german_24l` is in `de`."""
    words = re.findall("[a-z]+", name.lower())
    own = (_COMMUNITY_LANGUAGES[word] for word in words if word in _COMMUNITY_LANGUAGES)
    usual = (code for word, code in CODES_BY_NAME.items() if word in name.lower())
    return next(own, None) or next(usual, None)


def preset(name: str, language: str) -> Preset:
    """A voice of a model in `language`. One that Kyutai does not publish is native to it."""
    native = VOICE_LANGUAGES.get(name, language)
    licence = _LICENCES.get(name, "")
    title = name.replace("_", " ").title() + (" (non-commercial)" if "-NC" in licence else "")
    return Preset(name=name, language=native, description=title, licence=licence)
