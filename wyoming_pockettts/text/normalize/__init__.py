"""Turns digits, symbols and abbreviations into the words that a person would say.

cues/ has the words that show a number's meaning, languages/ each language's units, abbreviations
and grammar, and rules/ how a shape is read in all of them. script/noun_genders.py writes genders/,
but for the Spanish file. Number words come from Unicode's CLDR, through `unicode-rbnf`. With each
change, add a sentence and its reading to tests/text/variants.jsonl.
"""

import re
from functools import lru_cache
from importlib import import_module

from wyoming_pockettts.system.languages import base_language

from .characters import open_quotes
from .language import Abbreviations, Language
from .other_languages import tidy_decimals, write_numbers_out
from .reader import Reader

__all__ = ["LANGUAGES", "Abbreviations", "abbreviations", "normalize", "open_quotes", "say_as"]

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")


def normalize(text: str, language: str, *, keep_digits: bool = True) -> str:
    """`text` as it is spoken in a language such as "de", "pt-BR" or "en_GB".

    In a language that is not in `LANGUAGES`, only decimals are tidied. Its engine reads the digits
    in their right form; for one that cannot, turn `keep_digits` off.
    """
    if reader := _reader(language):
        return reader.read(text)
    code = base_language(language) or "und"
    text = tidy_decimals(text, code)
    return text if keep_digits else write_numbers_out(text, code)


def say_as(text: str, kind: str, language: str, format: str | None = None) -> str:  # noqa: A002
    """`text` read as SSML's `interpret-as` asks, or as usual if it is not of that kind."""
    from .interpret import interpret

    reader = _reader(language)
    return interpret(reader, text, kind, format or "") if reader else text


def abbreviations(language: str) -> Abbreviations:
    """The words whose dot need not end a sentence."""
    reader = _reader(language)
    return reader.language.dotted_words() if reader else Abbreviations(frozenset(), frozenset())


@lru_cache(maxsize=16)
def _reader(tag: str) -> Reader | None:
    code, *rest = re.split(r"[-_.@]", tag.strip().lower())
    if code not in LANGUAGES:
        return None
    region = next((part.upper() for part in rest if len(part) == 2 or part == "419"), "")
    language: Language = import_module(f"{__name__}.languages.{code}").LANGUAGE(region)
    return Reader(language)
