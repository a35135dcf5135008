"""Tells which of several languages a message is in."""

import copy
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import regex

from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.text.sentences import cues

_MAX_CHARS = 300  # More would only take longer.
_MIN_WORDS = 2  # One word is often a name, or the same in many languages.
_ENOUGH_WORDS, _AMPLE_WORDS = 4, 12  # With a sentence's end among them, and without.
# In the model's units, the natural logarithm of odds: how far the best language must lead, and
# what a word such as "the" adds. Letter statistics alone are misled by names in a short message.
_MIN_LEAD = 1.5
_COMMON_WORD = 4.0

_TAG = regex.compile(r"<[^<>]*>|\[[^\[\]]*\]")
# Words whose language is named say nothing of the others'.
_NAMED_LANGUAGE = regex.compile(r"<lang\b.*?(?:</lang>|$)|\[language\b.*", regex.I | regex.S)
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}\n]")
_ADDRESS = regex.compile(r"(?<!\S)\S*(?:[_/@]|\w\.\w)\S*")
_WORD = regex.compile(r"[\p{L}\p{M}]+")


def identify_language(text: str, candidates: Iterable[str]) -> str | None:
    """The one of `candidates`, such as "en" or "de_DE", that `text` is in, or None if unsure.

    A first sentence is enough. Of candidates that differ only in region, the first is returned.
    The first call loads a model and blocks for a moment, unless `prepare_identification` has.
    """
    by_code: dict[str, str] = {}
    for candidate in candidates:
        by_code.setdefault(base_language(candidate), candidate)
    words = _words(text)
    prose = " ".join(words)
    if len(by_code) < 2 or (len(words) < _MIN_WORDS and prose.isascii()):
        return None
    if (model := _model_for(frozenset(by_code))) is None:
        return None
    lower = prose.lower()
    (best, code), (second, _), *_ = sorted(
        (
            (score + _COMMON_WORD * len(_common_words(code).intersection(lower.split())), code)
            for code, score in model.rank(f" {lower if prose.isupper() else prose} ")
        ),
        reverse=True,
    )
    return by_code[code] if best - second >= _MIN_LEAD else None


def is_enough_to_identify(text: str, *, stalled: bool) -> bool:
    """Whether to wait no longer for a text that is arriving. Its first sentence needs as much."""
    if len(text) >= _MAX_CHARS:
        return True
    count, ended = len(_words(text)), _SENTENCE_END.search(text)
    return count >= _AMPLE_WORDS or bool(ended and (stalled or count >= _ENOUGH_WORDS))


def _words(text: str) -> list[str]:
    own = _NAMED_LANGUAGE.sub(" ", text[:_MAX_CHARS])
    return _WORD.findall(_ADDRESS.sub(" ", _TAG.sub(" ", own)))


def prepare_identification() -> None:
    """Load the model, which blocks for about a tenth of a second and takes 10 MB."""
    _full_model()


@cache
def _full_model() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    return LanguageIdentifier.from_pickled_model(MODEL_FILE)


@lru_cache(maxsize=8)
def _model_for(codes: frozenset[str]) -> Any:
    """None if a language is unknown to it: that one's text would be given to another."""
    if not codes.issubset(_full_model().nb_classes):
        return None
    model = copy.copy(_full_model())
    model.set_languages(sorted(codes))
    model.nb_pc = model.nb_pc * 0  # No language is more likely than another beforehand.
    return model


@lru_cache(maxsize=32)
def _common_words(code: str) -> frozenset[str]:
    return cues.STARTERS.get(code, frozenset()) | cues.LINKS.get(code, frozenset())
