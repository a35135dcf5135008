"""Compares what was said with what was written down, word for word."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher

from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.text.normalize import normalize

# A pattern for a whole word in lower case, and what it sounds the same as.
_SPELLINGS = {
    "en": (
        (r"(\w{3,})our(s|ed|ite)?", r"\1or\2"),
        (r"(\w{3,}e)ll(ed|ing)", r"\1l\2"),
        (r"(\w{2,})tre(s?)", r"\1ter\2"),
        ("dun|dunn", "done"),
        ("know", "no"),
    ),
    "fr": (
        (r"(\w{3,})(?:ée?s?|er|ez)", r"\1é"),
        (r"(\w{2,}[iu])e?s?", r"\1"),
        (r"(\w{2,}[^\Ws])s", r"\1"),
        (r"(\w+ein)t", r"\1"),
    ),
    "es": ((r"h(\w+)", r"\1"),),
    "it": ((r"h(\w+)", r"\1"),),
    "pt": ((r"h(\w+)", r"\1"),),
    "nl": (
        ("oké", "okay"),
        (r"(\w{2,}?)dt?", r"\1t"),
    ),
}


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A word that became another is both lost and invented, and is one error."""

    words: int
    errors: int  # At most `words`: given noise, a listener may write a page.
    lost: tuple[str, ...]
    invented: tuple[str, ...]


def words_of(text: str, language: str) -> list[str]:
    """As we would speak them, in lower case."""
    spoken = normalize(unicodedata.normalize("NFC", text), language)
    return re.findall(r"[^\W_]+", spoken.lower())


def compare(meant: str, heard: str, language: str) -> Comparison:
    """Only spellings of one sound are equal: 21 and twenty-one, but never locked and unlocked."""
    ours, theirs = words_of(meant, language), words_of(heard, language)
    left, right = ([_sound(word, language) for word in words] for words in (ours, theirs))
    lost: list[str] = []
    invented: list[str] = []
    errors = 0
    for _, start, end, first, last in SequenceMatcher(a=left, b=right).get_opcodes():
        # Where a compound is split is a matter of spelling too.
        if "".join(left[start:end]) != "".join(right[first:last]) and (
            _plain("".join(ours[start:end])) != _plain("".join(theirs[first:last]))
        ):
            lost += ours[start:end]
            invented += theirs[first:last]
            errors += max(end - start, last - first)
    return Comparison(
        words=len(ours),
        errors=min(errors, max(len(ours), 1)),
        lost=tuple(lost),
        invented=tuple(invented),
    )


def compare_plan(plan: SentencePlan, heard: str) -> Comparison:
    """A word from the lexicon may be written down as it is spelled, or as it is respelled."""
    language = plan.utterance.language or ""
    meant = dict.fromkeys((plan.sentence.text, plan.utterance.text))
    return min((compare(text, heard, language) for text in meant), key=lambda each: each.errors)


def _sound(word: str, language: str) -> str:
    for pattern, same in (("ok", "okay"), *_SPELLINGS.get(base_language(language), ())):
        if match := re.fullmatch(pattern, word):
            word = match.expand(same)
    return _plain(word)


def _plain(word: str) -> str:
    """Without the accents that listeners often leave out. Others, and a last é, change a word."""
    letters = unicodedata.normalize("NFD", word.casefold())
    return unicodedata.normalize("NFC", re.sub("(?!(?<=e)\u0301s?$)[\u0300-\u0302]", "", letters))
