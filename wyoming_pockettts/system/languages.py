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
NAMES_BY_CODE = MappingProxyType({code: name for name, code in CODES_BY_NAME.items()})
# The numbers that some models have for languages. They are accepted wherever a language is named.
CODES_BY_ID = MappingProxyType(
    {"2050": "en", "2053": "de", "2054": "es", "2055": "zh", "2058": "ja"}
    | {"2061": "fr", "2064": "ko", "2069": "ru", "2070": "it", "2071": "pt"}
)


def language_tag(language: str) -> str:
    """`German` and `2053` are `de`; a code keeps its region."""
    language = language.strip()
    return CODES_BY_NAME.get(language.lower()) or CODES_BY_ID.get(language, language)


def base_language(language: str) -> str:
    """`pt-BR`, `pt_BR` and `Portuguese` are all `pt`."""
    return re.split(r"[-_]", language_tag(language), maxsplit=1)[0].lower()


def is_language(code: str) -> bool:
    """Whether `code` has the shape of a language code, such as de or pt-BR."""
    return re.fullmatch(r"[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{2,8}){0,3}", code) is not None
