"""Language codes, however people write them."""

import re
from types import MappingProxyType

CODES_BY_NAME = MappingProxyType(
    {
        "chinese": "zh",
        "dutch": "nl",
        "english": "en",
        "french": "fr",
        "german": "de",
        "italian": "it",
        "japanese": "ja",
        "korean": "ko",
        "portuguese": "pt",
        "russian": "ru",
        "spanish": "es",
    }
)


def language_tag(language: str) -> str:
    """`German` is `de`; a code keeps its region."""
    return CODES_BY_NAME.get(language.strip().lower(), language.strip())


def base_language(language: str) -> str:
    """`pt-BR`, `pt_BR` and `Portuguese` are all `pt`."""
    return re.split(r"[-_]", language_tag(language), maxsplit=1)[0].lower()
