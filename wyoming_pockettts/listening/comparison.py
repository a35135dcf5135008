"""Compares what was said with what was written down, word for word."""

import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher

from wyoming_pockettts.listening.phrases import phrases_of
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.text.normalize import normalize


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A word that became another is both lost and invented, and is one error."""

    words: int
    errors: int  # At most `words`: given noise, a listener may write a page.
    lost: tuple[str, ...]
    invented: tuple[str, ...]
    likeness: float  # Of the letters, from 0 to 1. It only ranks attempts that are all wrong.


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
        likeness=SequenceMatcher(a="".join(left), b="".join(right)).ratio(),
    )


def compare_plan(plan: SentencePlan, heard: str) -> Comparison:
    """A word from the lexicon may be written down as it is spelled, or as it is respelled."""
    language = plan.utterance.language or ""
    meant = dict.fromkeys((plan.sentence.text, plan.utterance.text))
    return min((compare(text, heard, language) for text in meant), key=lambda each: each.errors)


def may_mislead(meant: str, heard: str, found: Comparison, language: str) -> bool:
    """Whether it could pass for another message. An opposite is often the nearest in letters."""
    if not found.errors:
        return False
    if not (found.lost and found.invented) or re.search(r"\d", meant):
        return True  # It may be a "not", or a number.
    phrases = phrases_of(language)
    replies = phrases.replies if phrases else []
    texts = [*replies, *phrases.sentences] if phrases else []
    common = {word for text in texts for word in words_of(text, language)}
    return any(not compare(reply, heard, language).errors for reply in replies) or any(
        {ours, theirs} <= common or ours.endswith(theirs) or theirs.endswith(ours)
        for ours in found.lost
        for theirs in found.invented
    )


def _sound(word: str, language: str) -> str:
    phrases = phrases_of(language)
    for pattern, same in phrases.spellings if phrases else ():
        if match := re.fullmatch(pattern, word):
            word = match.expand(same)
    return _plain(word)


def _plain(word: str) -> str:
    """Without the accents that listeners often leave out. Others, and a last é, change a word."""
    letters = unicodedata.normalize("NFD", word.casefold())
    return unicodedata.normalize("NFC", re.sub("(?!(?<=e)\u0301s?$)[\u0300-\u0302]", "", letters))
