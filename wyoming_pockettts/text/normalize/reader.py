"""Walks through a text once, and lets the first rule that fits read each token."""

import re
from functools import cached_property

from .characters import simplify
from .language import ENGLISH_WEEKDAYS, Language, MatchContext, Rule
from .rules import (
    addresses,
    arithmetic,
    codes,
    dates,
    fractions,
    numerals,
    quantities,
    scores,
    short_forms,
    symbols,
    times,
    weather,
)
from .units import UNMISTAKABLE

_TOKEN = re.compile(r"(?P<w>[^\W\d_²³]+)|(?P<d>\d+)|(?P<s>\S)")
# A word is looked at only if one of these follows, or if it is a known short form.
_WORD_GOES_ON = re.compile(r"[\d_@/$°²³+]|![a-z]|[-–:]\S|\.|,? [-–]?\d")
_CANDIDATE = re.compile(f"{weather.POINT.pattern}|{numerals.CANDIDATE.pattern}")
_LAST_DOT = re.compile(r"(?:[.,?]|(?<!\d)!)(?:\s|$)")


class Reader:
    """Holds no state between texts, so that threads can share it."""

    def __init__(self, language: Language) -> None:
        self.language = language

    def read(self, text: str) -> str:
        text = simplify(text)
        pieces: list[str] = []
        copied = position = 0
        number_end = -2
        while token := _TOKEN.search(text, position):
            start, position = token.span()
            if self._is_plain(token):
                continue
            reading = self._first_reading(token, follows_number=start - number_end <= 1)
            if reading is None:
                continue
            spoken, position = reading
            pieces += (self.language.lead_in(text[copied:start], spoken), spoken)
            copied = position
            if token.lastgroup == "d" or text[position - 1].isdigit():
                number_end = position
        return _joined([*pieces, text[copied:]]) if pieces else text

    def _is_plain(self, token: re.Match[str]) -> bool:
        """The fast path: most tokens are ordinary words and punctuation."""
        if token.lastgroup == "s":
            return bool(_LAST_DOT.match(token.string, token.start()))
        word = token[0].lower()
        if token.lastgroup == "d" or word in self._short_words or word.endswith("str"):
            return False
        if _CANDIDATE.fullmatch(token[0]):
            return False
        if _LAST_DOT.match(token.string, token.end()) and token.string[token.end()] == ".":
            return True
        return not _WORD_GOES_ON.match(token.string, token.end())

    def _first_reading(
        self, token: re.Match[str], *, follows_number: bool
    ) -> tuple[str, int] | None:
        for pattern, rule in self._rules[token.lastgroup or "s"]:
            if match := pattern.match(token.string, token.start()):
                context = MatchContext(self.language, match, match.end(), follows_number)
                if (spoken := rule.read(context)) is not None:
                    return spoken, context.end
        return None

    @cached_property
    def _short_words(self) -> frozenset[str]:
        """The first word of each abbreviation."""
        language = self.language
        forms = (
            *language.titles,
            *language.short_forms,
            *language.number_titles,
            *language.short_weekdays,
            *language.month_numbers,
            *ENGLISH_WEEKDAYS,
            *(day[:3] for day in ENGLISH_WEEKDAYS),
            *UNMISTAKABLE,
            *weather.STATE_WORDS,
            "π",
            "UTC",
            "GMT",
        )
        return frozenset(re.split(r"[\W²³]", form.lower())[0] for form in forms)

    @cached_property
    def _rules(self) -> dict[str, list[tuple[re.Pattern[str], Rule]]]:
        ordered = (
            *addresses.RULES,
            *codes.UNMISTAKABLE_RULES,
            *symbols.IN_NAMES,
            *symbols.BEFORE_NUMBERS,
            *dates.RULES,
            *scores.RULES,
            *times.RULES,
            *self.language.rules(),
            *weather.RULES,
            *numerals.RULES,
            *short_forms.RULES,
            *codes.RULES,
            *arithmetic.RULES,
            *symbols.BETWEEN_NUMBERS,
            *fractions.RULES,
            *quantities.RULES,
            *codes.LAST_RESORT,
            *symbols.RULES,
        )
        patterns = self.language.patterns
        compiled = [
            (re.compile(re.sub(r"\{\{(\w+)\}\}", lambda m: patterns[m[1]], rule.pattern)), rule)
            for rule in ordered
        ]
        return {kind: [pair for pair in compiled if kind in pair[1].starts] for kind in "dws"}


def _joined(pieces: list[str]) -> str:
    """The pieces, with a space wherever two words would run together."""
    parts: list[str] = []
    for piece in filter(None, pieces):
        if parts and piece[0].isalpha() and (parts[-1][-1].isalpha() or parts[-1][-1] in ",.;:!?)"):
            parts.append(" ")
        parts.append(piece)
    return re.sub(r"  +", " ", "".join(parts)).strip(" ")
