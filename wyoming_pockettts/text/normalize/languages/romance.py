"""The grammar that French, Spanish, Italian and Portuguese have in common."""

import re
from collections.abc import Mapping
from dataclasses import replace

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.gender import gender_of
from wyoming_pockettts.text.normalize.language import Language, MatchContext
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

    neutral_adjectives: frozenset[str]  # the noun after these decides
    articles: frozenset[str]  # also those that are joined to a preposition
    parts: Mapping[str, Noun]  # fractions that are not named by an ordinal
    half: Mapping[str, str]  # by gender

    def singular(self, word: str) -> str:
        """What `word` would be the plural of. Only languages in which plurals agree need it."""
        return word

    def gender(self, word: str) -> str:
        return gender_of(word, self.code)

    def counted(self, context: MatchContext) -> Noun | None:
        if (among := _AMONG.match(context.right)) and not context.beside(Meaning.LABEL):
            is_feminine = (
                among["feminine"] or self.gender(self.singular(among["noun"].lower())) == "f"
            )
            return Noun("", "", "f") if is_feminine else None
        counted = super().counted(context)
        word, second = context.next_words
        if not counted or word.lower() in self.unit_names:
            return counted
        noun = (second if second and word in self.neutral_adjectives else word).lower()
        # A template writes "1 minuteurs", but "1 souris" and "1 crisis" are no plurals.
        is_singular = noun.endswith("is") and re.search(r"(?<![\d.,])1$", context[0])
        return Noun(word, word, self.gender(noun if is_singular else self.singular(noun)))

    def counted_by(self, amount: Amount, context: MatchContext) -> Noun | None:
        """After a noun or a name, a number is a name too, unless a verb asks for an amount."""
        counted, word = self.counted(context), context.following.lower()
        if not counted or word in self.unit_names or word in self.neutral_adjectives:
            return counted
        if amount.whole > 1 and counted.one:
            return counted if word.endswith(("s", "x", "z")) else None
        if context.previous in {"", *self.function_words} or context.is_asked_for(7):
            return counted
        follows_noun = not self.articles.isdisjoint(context.before(2)[1:])
        return None if follows_noun or context.follows_name else counted

    def ordinal_before(self, number: int, context: MatchContext) -> str | None:
        """La II guerra mondiale. One letter needs a noun that is often numbered."""
        counted, word = self.counted(context), context.following.lower()
        is_numbered = Meaning.RANK in self.evidence.meanings("after", word)
        is_placed = context.previous in self.articles and (len(context[0]) > 1 or is_numbered)
        if not counted or not (is_placed or (is_numbered and len(context[0]) > 1)):
            return None
        if counted.gender == "f" or context.previous in {"la", "della", "alla", "nella"}:
            return self.ordinal(number, "f")
        return self.masculine_ordinal(number, before_noun=True)

    def agreeing(self, number: int, counted: Noun, context: MatchContext | None) -> str:  # noqa: ARG002
        gender = "feminine" if counted.gender == "f" else "masculine"
        return self.spell(number, f"spellout-cardinal-{gender}")

    def millions_of(self, millions: str, name: str) -> str:
        return f"{millions} {self.terms['of']} {name}"

    def fraction(self, top: int, bottom: int) -> str:
        part = self.parts.get(str(bottom))
        if part is None:
            part = self.part(bottom)
        return self.count(Amount(top), part)

    def part(self, bottom: int) -> Noun:
        name = self.ordinal(bottom)
        return Noun(name, name[:-1] + "i" if self.code == "it" else name + "s")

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
        number, mark = int(context["number"]), context["mark"]
        if mark in {"ª", "ᵃ", "a"}:
            is_label = mark == "a" and (
                context.beside(Meaning.LABEL) or context.beside(Meaning.DESIGNATION)
            )
            return None if is_label else self.ordinal(number, "f")
        if mark in "º°" and "." not in context[0]:
            if len(take_symbol(replace(context, end=context.match.start("mark")))) > 1:
                return None  # 21 °C
            is_usual = mark == "º" and number <= 12  # That is the ordinal's own mark.
            is_likely = context.near(Meaning.RANK) or is_usual
            if not context.beside(Meaning.RANK) and (
                context.evidence(Meaning.TEMPERATURE) or not is_likely
            ):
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
