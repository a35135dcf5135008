"""The grammar that French, Spanish, Italian and Portuguese have in common."""

import re
from collections.abc import Mapping
from dataclasses import replace

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.context import MatchContext
from wyoming_pockettts.text.normalize.language import Language
from wyoming_pockettts.text.normalize.rules.measures import take_symbol
from wyoming_pockettts.text.normalize.vocabulary import Noun

# One of the lights, two of 3 lights.
_AMONG = re.compile(
    r" (?:(?P<feminine>de las|das|delle)|des|(?:de|sur|su|di) \d+)(?: \d+)? (?P<noun>[^\W\d]{3,})"
)


class Romance(Language):
    """Numbers and ordinals agree with a masculine or feminine noun."""

    clock_with_h = True
    ordinal_rules = "spellout-ordinal-{}"

    feminine: frozenset[str]  # nouns that their ending does not give away, in the singular
    masculine: frozenset[str]
    feminine_endings: tuple[str, ...]
    neutral_adjectives: frozenset[str]  # the noun after these decides
    ordered_nouns: frozenset[str]  # a ° before one of these is an ordinal's mark
    articles: frozenset[str]
    parts: Mapping[str, Noun]  # fractions that are not named by an ordinal
    half: Mapping[str, str]  # by gender

    def singulars(self, word: str) -> tuple[str, ...]:
        """What `word` may be the plural of."""
        return word, word.removesuffix("s"), word.removesuffix("es")

    def gender(self, word: str) -> str:
        forms = self.singulars(word)
        if not self.masculine.isdisjoint(forms):
            return "m"
        listed = not self.feminine.isdisjoint(forms)
        return "f" if listed or any(form.endswith(self.feminine_endings) for form in forms) else "m"

    def counted(self, context: MatchContext) -> Noun | None:
        if (among := _AMONG.match(context.right)) and context.previous not in self.labels:
            is_feminine = among["feminine"] or self.gender(among["noun"].lower()) == "f"
            return Noun("", "", "f") if is_feminine else None
        counted = super().counted(context)
        word, second = context.next_words
        if counted and second and word in self.neutral_adjectives:
            return Noun(word, word, self.gender(second.lower()))
        return counted

    def agreeing(self, number: int, counted: Noun, context: MatchContext | None) -> str:  # noqa: ARG002
        gender = "feminine" if counted.gender == "f" else "masculine"
        return self.spell(number, f"spellout-cardinal-{gender}")

    def millions_of(self, millions: str, name: str) -> str:
        return f"{millions} {self.terms['of']} {name}"

    def fraction(self, top: int, bottom: int) -> str:
        part = self.parts.get(str(bottom))
        if part is None:
            name = self.ordinal(bottom)
            part = Noun(name, name[:-1] + "i" if self.code == "it" else name + "s")
        return self.count(Amount(top), part)

    def fraction_of(
        self, whole: int, top: int, bottom: int, counted: Noun, context: MatchContext
    ) -> str:
        part = self.half[counted.gender] if bottom == 2 else self.fraction(top, bottom)
        if whole:
            return f"{self.count(Amount(whole), counted, context)} {self.terms['and']} {part}"
        return f"{part} {counted.one}" if bottom == 2 else self.millions_of(part, counted.one)

    def mixed_fraction(self, whole: int, top: int, bottom: int) -> str:
        part = self.half["m"] if bottom == 2 else self.fraction(top, bottom)
        return f"{self.cardinal(whole)} {self.terms['and']} {part}"

    def marked_ordinal(self, context: MatchContext) -> str | None:
        """3º and 3ª. Keyboards mix up º and °, so the context tells ordinals from degrees."""
        number, mark, word = int(context["number"]), context["mark"], context.following.lower()
        if mark in {"ª", "ᵃ", "a"}:
            is_label = mark == "a" and context.previous in self.labels
            return None if is_label else self.ordinal(number, "f")
        if mark in "º°" and "." not in context[0] and word not in self.ordered_nouns:
            probe = replace(context, end=context.match.start("mark"))
            is_scale = len(take_symbol(probe)) > 1
            is_placed = context.previous in self.articles or context.previous in self.ordered_nouns
            counts = bool(self.counted(context))
            if is_scale or not (is_placed or (counts and mark == "º" and number <= 10)):
                return None
        return self.masculine_ordinal(number, before_noun=bool(self.counted(context)))

    def masculine_ordinal(self, number: int, *, before_noun: bool) -> str:  # noqa: ARG002
        return self.ordinal(number)

    def day(self, day: int, context: MatchContext | None) -> str:  # noqa: ARG002
        return self.ordinal(1) if day == 1 else self.cardinal(day)

    def date(self, day: int, month: int, year: int | None, context: MatchContext | None) -> str:
        link = " de " if self.code in {"es", "pt"} else " "
        parts = [self.day(day, context), self.months[month - 1]]
        return link.join(parts if year is None else [*parts, self.year(year)])


def is_marked_first(context: MatchContext | None) -> bool:
    """Whether a day is written as 1º."""
    return bool(context and re.match(r"1\.?[º°]", context[0]))
