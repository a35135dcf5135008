"""Finds writing that a voice cannot read, which it would spell out or turn into noise."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from types import MappingProxyType

import regex

from wyoming_pockettts.system.languages import base_language

# Every other language is taken to be written in Latin letters, which every model has seen.
_LANGUAGES_BY_SCRIPT = MappingProxyType(
    {
        "Arabic": "ar fa ku ps sd ug ur",
        "Armenian": "hy",
        "Bengali": "as bn",
        "Bopomofo": "zh",
        "Cyrillic": "be bg kk ky mk mn ru sr tg tt uk uz",
        "Devanagari": "hi mr ne sa",
        "Ethiopic": "am ti",
        "Georgian": "ka",
        "Greek": "el",
        "Gujarati": "gu",
        "Gurmukhi": "pa",
        "Han": "ja ko yue zh",
        "Hangul": "ko",
        "Hebrew": "he yi",
        "Hiragana": "ja",
        "Kannada": "kn",
        "Katakana": "ja",
        "Khmer": "km",
        "Lao": "lo",
        "Malayalam": "ml",
        "Myanmar": "my",
        "Oriya": "or",
        "Sinhala": "si",
        "Tamil": "ta",
        "Telugu": "te",
        "Thai": "th",
        "Tibetan": "bo",
    }
)


def readable(text: str, languages: Iterable[str]) -> tuple[str, str | None]:
    """`text` without the writing that none of `languages` uses, and a notice if it had any.

    Nothing is left out for a voice whose languages are unknown.
    """
    codes = frozenset(map(base_language, languages))
    if text.isascii() or not codes or not codes.isdisjoint({"und", "mul"}):
        return text, None
    pattern = _unreadable(codes)
    if not (found := pattern.search(text)):
        return text, None
    script = unicodedata.name(found["first"], "unknown").split()[0].title()
    kept = regex.sub(r",? (?=[,.;:!?])", "", " ".join(pattern.sub(" ", text).split()))
    notice = (
        f"Text in {'Chinese' if script == 'Cjk' else script} writing was left out, because this "
        "voice cannot read it. Use a voice for that language, or add the words to the lexicon."
    )
    return kept.lstrip(",.;:!? ") if any(map(str.isalnum, kept)) else "", notice


@lru_cache(maxsize=16)
def _unreadable(codes: frozenset[str]) -> regex.Pattern[str]:
    used = (
        name for name, users in _LANGUAGES_BY_SCRIPT.items() if codes.intersection(users.split())
    )
    known = "".join(rf"\p{{Script={name}}}" for name in ("Latin", "Common", *used))
    letter = rf"[^\P{{L}}{known}]"
    # With the marks and the full-width punctuation that belong to it.
    return regex.compile(rf"(?P<first>{letter})(?:{letter}|[\p{{M}}ー々、。・！？，：])*")
