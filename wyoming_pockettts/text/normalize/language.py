"""What a rule is given: the place where it matched, and the language's words and grammar."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal

from .amounts import Amount, parse_amount
from .evidence import Evidence, Meaning
from .units import CURRENCY_KIN, CURRENCY_SIGNS, all_units
from .vocabulary import Noun, any_of, series, table, words

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

# Templates write these in every language, because Python's strftime does.
ENGLISH_MONTHS = series("""
    January February March April May June July August September October November December
""")
ENGLISH_WEEKDAYS = series("Monday Tuesday Wednesday Thursday Friday Saturday Sunday")

# A rule sees this many characters to each side, so that time stays linear in the text's length.
_WINDOW = 80
_BESIDE = 2.0  # What a cue directly beside a match weighs. One n words away weighs 1/n.
_PAST_HEDGE = frozenset({Meaning.DURATION, Meaning.SECONDS, Meaning.SCORE})
_WORD = re.compile(r"[^\W\d_²³]+")
_NEXT_WORDS = re.compile(r"[ -]([^\W\d_²³]{1,40})(?: ([^\W\d_²³]{1,40}))?")
_CLAUSE_START = re.compile(r"[\d,;!?]")
_NAME_BEFORE = re.compile(r"[\w,] [^\W\d_]{2,40} $")
_END = re.compile(r"""[ "'”’»)\]]{0,8}(?:\n|$)""")


@dataclass(slots=True)
class MatchContext:
    """A match with its surroundings. A rule that reads more or less than it matched sets `end`."""

    language: "Language"
    match: re.Match[str]
    end: int
    follows_number: bool
    """Whether a number, time or date was read just before."""
    _nearby: dict[Meaning, float] | None = field(default=None, repr=False)

    def __getitem__(self, group: int | str) -> str:
        return self.match[group] or ""

    @property
    def left(self) -> str:
        start = self.match.start()
        return self.match.string[max(0, start - _WINDOW) : start]

    @property
    def right(self) -> str:
        return self.match.string[self.end : self.end + _WINDOW]

    @property
    def previous(self) -> str:
        """The word before, in lower case, unless punctuation or a number stands between."""
        return self.before(1)[0] if self.left.rstrip(" '’")[-1:].isalpha() else ""

    @property
    def following(self) -> str:
        """The word after, as it is written, unless punctuation or a number stands between."""
        return self.next_words[0]

    @property
    def next_words(self) -> tuple[str, str]:
        found = _NEXT_WORDS.match(self.right)
        return (found[1], found[2] or "") if found else ("", "")

    @property
    def ends_text(self) -> bool:
        return bool(_END.match(self.match.string, self.end))

    def before(self, count: int) -> list[str]:
        """Up to `count` earlier words in lower case, the nearest first."""
        return _WORD.findall(self.left.lower())[: -count - 1 : -1]

    def after(self, count: int) -> list[str]:
        return _WORD.findall(self.right.lower())[:count]

    def beside(self, meaning: Meaning) -> bool:
        """Whether the word directly before or after is a cue for `meaning` there."""
        meanings = self.language.evidence.meanings
        return (
            meaning in meanings("before", self.previous)
            or meaning in meanings("after", self.following.lower())
            or (meaning in _PAST_HEDGE and meaning in meanings("before", self.before_hedge))
        )

    @property
    def before_hedge(self) -> str:
        """The word before, or the one before that if it is a word such as "about"."""
        nearest, earlier = [*self.before(2), "", ""][:2]
        is_hedge = Meaning.HEDGE in self.language.evidence.meanings("before", nearest)
        return earlier if is_hedge else self.previous

    def near(self, meaning: Meaning) -> float:
        """The weight of the nearest cue for `meaning` that may stand anywhere, or 0."""
        if self._nearby is None:
            self._nearby = {}
            for side in (self.before(_WINDOW), self.after(_WINDOW)):
                for distance, word in enumerate(side, 1):
                    for found in self.language.evidence.meanings("near", word):
                        self._nearby[found] = max(self._nearby.get(found, 0), 1 / distance)
        return self._nearby.get(meaning, 0)

    def led_by(self, meaning: Meaning, reach: int) -> bool:
        """Whether such a cue is among the last `reach` words, with no number or comma since."""
        earlier = _WORD.findall(_CLAUSE_START.split(self.left.lower())[-1])[-reach:]
        return any(meaning in self.language.evidence.meanings("near", word) for word in earlier)

    def is_asked_for(self, reach: int) -> bool:
        """Whether a verb that takes an amount is among the last `reach` words."""
        return self.led_by(Meaning.COUNT, reach) or self.led_by(Meaning.OBJECT, reach)

    def evidence(self, meaning: Meaning) -> float:
        """How strongly the sentence speaks for `meaning`: 0 if not at all."""
        return _BESIDE * self.beside(meaning) + self.near(meaning)

    def likeliest(self, *meanings: Meaning) -> Meaning | None:
        """The meaning with the most evidence, unless none has any or two have the same."""
        weights = [self.evidence(meaning) for meaning in meanings]
        best = max(weights)
        return meanings[weights.index(best)] if best and weights.count(best) == 1 else None

    @property
    def follows_name(self) -> bool:
        """Whether the word before has a capital, and not for starting the sentence."""
        return bool(_NAME_BEFORE.search(self.left)) and self.left.split()[-1][0].isupper()

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Extends the match over `pattern`, if that comes next."""
        found = pattern.match(self.match.string, self.end)
        if found:
            self.end = found.end()
        return found

    def full_stop(self) -> str:
        """The dot that the match ends with, if it also ends the sentence."""
        if self.match.string[self.end - 1] != ".":
            return ""
        word = self.following
        starts_sentence = word.istitle() and word.lower() in self.language.function_words
        return "." if starts_sentence or self.ends_text else ""


@dataclass(frozen=True, slots=True)
class Rule:
    """`read` gives the words for a match of `pattern`, or None to let later rules try.

    `starts` has a letter for each kind of token that the pattern can begin with: d for digits,
    w for a word, s for a symbol. `{{name}}` stands for one of the language's `patterns`.
    A pattern that may fail must look at a bounded stretch of text.
    """

    starts: Literal["d", "w", "s", "ds", "dw", "ws", "dws"]
    pattern: str
    read: Callable[..., str | None]


@dataclass(frozen=True, slots=True)
class Abbreviations:
    """Words in lower case with their dots. `titles` never end a sentence; `others` may."""

    titles: frozenset[str]
    others: frozenset[str]
    before_number: frozenset[str] = frozenset()  # Those of the others that a number follows.


def _dotted(forms: Iterable[str]) -> frozenset[str]:
    """The forms that end in a dot, also with spaces inside: z.b. and z. b."""
    dotted = {form.lower() for form in forms if form.endswith(".")}
    return frozenset(dotted | {form.replace(".", ". ").rstrip() for form in dotted})


@lru_cache(maxsize=1024)  # The library is slow, and a home's numbers recur.
def _spelled(engine: "RbnfEngine", number: int, rules: str) -> str:
    return "".join(engine.iter_format_number(number, rules)).replace("\xad", "")


class Language:
    """Word lists as attributes, grammar as methods. One instance serves one region."""

    code: str
    decimal_mark = ","
    dot_groups = True  # 12.480 is twelve thousand and more
    whole_decimals = 2  # this many decimals are read as one number, more one by one
    month_first = False
    clock_with_h = False  # 7h30 and 7:30 h are times of day, not durations
    clock_words = "(?!)"  # a pattern for what may follow a time and is then part of it
    street = ""  # what "str." means at the end of a name
    counting_rules = "spellout-numbering"
    ordinal_rules = "spellout-ordinal"

    terms: Mapping[str, str]  # the small words that the rules put between numbers
    symbols: Mapping[str, str]
    months: tuple[str, ...]
    short_months: tuple[str, ...]  # with commas between the spellings of one month
    short_weekdays: Mapping[str, str]
    titles: Mapping[str, str]  # abbreviations that lead up to something
    short_forms: Mapping[str, str]  # abbreviations that may end a sentence
    number_titles: Mapping[str, str]  # abbreviations only if a number follows
    base_units: Mapping[str, Noun]
    unit_spellings: Mapping[str, str]
    prefixes: Mapping[str, str] = table("")
    powers: Mapping[str, Noun]
    rates: Mapping[str, str] = table("")  # "per hour", where it is not made of those two words
    currencies: Mapping[str, Noun]
    cents: Mapping[str, Noun]  # "*" is for all currencies that are not named
    scales: Mapping[str, Noun]  # million and its like
    price_scales: Mapping[str, Noun]  # the same for what has that meaning only in a price
    thousands = words("")  # these multiply a price: R$ 3 mil
    compass: Mapping[str, str]  # the eight main points
    compass_letters: Mapping[str, str] = table("")  # our letter, where the English one differs
    wordlike_points = words("")  # points that are also common words
    weather: Mapping[str, str]  # Home Assistant's states, without their dashes

    wordlike_units = words("in")  # symbols that are also common words
    function_words: frozenset[str]  # a number before one of these counts nothing

    def __init__(self, region: str = "") -> None:
        self.region = region

    def rules(self) -> tuple[Rule, ...]:
        """The language's own rules, which are tried before the shared ones for numbers."""
        return ()

    # Tables, made on first use.

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.code)

    @cached_property
    def units(self) -> Mapping[str, Noun]:
        units = all_units(self.base_units, self.prefixes, self.powers, self.terms["per"])
        return units | {key: units[symbol] for key, symbol in self.unit_spellings.items()}

    @cached_property
    def unit_names(self) -> Mapping[str, Noun]:
        """Units and currencies by their written-out names, in lower case."""
        named = (*self.units.values(), *self.currencies.values())
        return {name.lower(): unit for unit in named for name in (unit.one, unit.many)}

    @cached_property
    def currency_codes(self) -> Mapping[str, str]:
        codes = {code: code for code in self.currencies}
        return (
            codes
            | {code.lower(): code for code in ("EUR", "USD", "GBP", "CHF", "BRL")}
            | {
                sign: CURRENCY_KIN.get(code, code)
                for sign, code in {**CURRENCY_KIN, **CURRENCY_SIGNS}.items()
            }
        )

    @cached_property
    def month_numbers(self) -> Mapping[str, int]:
        """The language's own names of the months, and the English ones, in lower case."""
        english = {
            spelling.lower(): number
            for number, name in enumerate(ENGLISH_MONTHS, 1)
            for spelling in (name, name[:3])
        }
        return english | dict(self.own_month_numbers)

    @cached_property
    def weekdays(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.short_weekdays.values()))

    @cached_property
    def own_month_numbers(self) -> Mapping[str, int]:
        spellings = zip(self.months, self.short_months, strict=True)
        return {
            name.lower(): number
            for number, (full, short) in enumerate(spellings, 1)
            for name in (full, *short.split(","))
        }

    @cached_property
    def patterns(self) -> Mapping[str, str]:
        """What `{{name}}` stands for in a rule's pattern."""
        return {
            "month": f"(?i:{any_of(self.month_numbers)})",
            "weekday": any_of({*self.short_weekdays, *map(str.title, self.short_weekdays)}),
            "english_weekday": any_of({*ENGLISH_WEEKDAYS, *(day[:3] for day in ENGLISH_WEEKDAYS)}),
            "currency": any_of(self.currency_codes),
            "clock": f"(?:{self.clock_words})",
            "number": r"(?:[1-9]\d{0,2}(?:[ '’]\d{3}(?!\d)){1,4}(?:[.,]\d{1,40})?"
            r"|\d{1,20}(?:[.,]\d{1,40}){0,6}|\.\d{1,40})(?!\d)",
        }

    @cached_property
    def unit_pattern(self) -> re.Pattern[str]:
        symbol = any_of({*self.units, *self.currency_codes})
        return re.compile(rf"([ -]?)({symbol})(?:(?<![^\W_])|(?![^\W_]|['’]\w))")

    def dotted_words(self) -> Abbreviations:
        calendar = [*",".join(self.short_months).split(","), *self.short_weekdays]
        others = {*self.short_forms, *self.number_titles, *self.unit_spellings, "a.m.", "p.m."}
        others |= self.price_scales.keys()
        others |= {*self.scales, *(symbol for symbol in self.base_units if " " not in symbol)}
        others |= {f"{name}." for name in calendar if name not in self.months}
        titles = _dotted(self.titles)
        return Abbreviations(titles, _dotted(others) - titles, _dotted(self.number_titles))

    # Numbers.

    @cached_property
    def _engine(self) -> "RbnfEngine":
        from unicode_rbnf import RbnfEngine

        regional = f"{self.code}_{self.region}"
        known = regional in {"de_CH", "fr_BE", "fr_CH", "pt_PT"}
        return RbnfEngine.for_language(regional if known else self.code)

    @cached_property
    def _digit_names(self) -> Mapping[str, str]:
        return {str(digit): self.cardinal(digit) for digit in range(10)}

    def parse(self, written: str) -> Amount | None:
        return parse_amount(written, self.decimal_mark, dot_groups=self.dot_groups)

    def spell(self, number: int, rules: str) -> str:
        """`number` by one of CLDR's rule sets."""
        return _spelled(self._engine, number, rules)

    def cardinal(self, number: int) -> str:
        return self.spell(number, self.counting_rules)

    def ordinal(self, number: int, gender: str = "m") -> str:
        rules = self.ordinal_rules.format("feminine" if gender == "f" else "masculine")
        return self.spell(number, rules)

    def in_succession(self, number: int, gender: str, context: MatchContext) -> str:  # noqa: ARG002
        """The number of a ruler or a century."""
        return self.ordinal(number, gender)

    def year(self, number: int) -> str:
        return self.cardinal(number)

    def digits(self, digits: str) -> str:
        return " ".join(self._digit_names[digit] for digit in digits)

    def figure(self, digits: str, longest: int = 3) -> str:
        """A short run of digits as one number; a long or zero-padded one digit by digit."""
        if len(digits) > longest or digits.startswith("0"):
            return self.digits(digits)
        return self.cardinal(int(digits))

    def designation(self, digits: str) -> str:
        """The number of a flight, a room or a model."""
        return self.figure(digits, 4 if digits.endswith("00") else 3)

    def decade(self, digits: str) -> str:
        """The 80 or 1980 of "80s"."""
        return self.year(int(digits))

    def phone_group(self, digits: str) -> str:
        return self.digits(digits)

    def amount(
        self, amount: Amount, counted: Noun | None = None, context: MatchContext | None = None
    ) -> str:
        """`amount` in words, in the form that the `counted` noun needs."""
        if amount.decimals:
            decimals = self.figure(amount.decimals, self.whole_decimals)
            spoken = f"{self.cardinal(amount.whole)} {self.terms['decimal']} {decimals}"
        elif counted:
            spoken = self.agreeing(amount.whole, counted, context)
        else:
            spoken = self.cardinal(amount.whole)
        return f"{self.terms['minus']} {spoken}" if amount.negative else spoken

    # Agreement.

    def agreeing(self, number: int, counted: Noun, context: MatchContext | None) -> str:  # noqa: ARG002
        return self.cardinal(number)

    def noun_form(self, amount: Amount, unit: Noun, context: MatchContext | None) -> str:  # noqa: ARG002
        return unit.one if amount.whole == 1 and not amount.decimals else unit.many

    def count(self, amount: Amount, unit: Noun, context: MatchContext | None = None) -> str:
        """`amount` with its unit."""
        number, name = self.amount(amount, unit, context), self.noun_form(amount, unit, context)
        if amount.whole and amount.whole % 1_000_000 == 0 and not amount.decimals:
            return self.millions_of(number, name)
        return f"{number} {name}"

    def millions_of(self, millions: str, name: str) -> str:
        return f"{millions} {name}"

    def gender(self, word: str) -> str:  # noqa: ARG002
        return "m"

    def counted(self, context: MatchContext) -> Noun | None:
        """The word after a number, if the number counts it."""
        word = context.following
        lower = word.lower()
        if len(word) < 2 or lower in self.function_words or lower in self.month_numbers:
            return None
        if unit := self.unit_names.get(lower):
            return Noun(word, word, unit.gender)
        is_label = context.beside(Meaning.LABEL) and not (
            context.beside(Meaning.PLACE) and context.is_asked_for(5)
        )
        return None if is_label else Noun(word, word, self.gender(lower))

    def counted_by(self, amount: Amount, context: MatchContext) -> Noun | None:  # noqa: ARG002
        """The same for a number that may as well be a name, as in "sensor 1 detects"."""
        return self.counted(context)

    def ordinal_before(self, number: int, context: MatchContext) -> str | None:  # noqa: ARG002
        """A Roman numeral as an ordinal, if it stands where the language puts one."""
        return None

    def is_year(self, number: int, context: MatchContext) -> bool:  # noqa: ARG002
        """Whether a number of four digits with no unit is read differently, as a year."""
        return False

    # Phrases.

    def listed(self, parts: list[str]) -> str:
        *first, last = parts
        return f"{', '.join(first)} {self.terms['and']} {last}" if first else last

    def range_link(self, leading: str) -> str:
        """What joins the ends of a range that comes after the word `leading`, spaces included."""
        return f" {self.terms['and' if leading in self.terms['between'].split() else 'to']} "

    def from_point(self, letter: str, context: MatchContext) -> str:  # noqa: ARG002
        """One of the four main points, as where the wind comes from."""
        return self.compass[letter]

    def lead_in(self, before: str, spoken: str) -> str:  # noqa: ARG002
        """The text `before` a reading, in the form that the reading needs."""
        return before

    def price(self, whole: str, cents: int, cent: Noun) -> str:
        return f"{whole} {self.terms['and']} {self.count(Amount(cents), cent)}"

    def fraction(self, top: int, bottom: int) -> str:
        raise NotImplementedError

    def fraction_of(
        self, whole: int, top: int, bottom: int, counted: Noun, context: MatchContext
    ) -> str:
        """A fraction, with any whole number before it, and the noun that it counts."""
        raise NotImplementedError

    def mixed_fraction(self, whole: int, top: int, bottom: int) -> str:
        return f"{self.cardinal(whole)} {self.terms['and']} {self.fraction(top, bottom)}"

    def clock(self, hour: int, minute: int, *, twelve_hour: bool = False) -> str:
        raise NotImplementedError

    def at_time(self, hour: int) -> str:  # noqa: ARG002
        """What joins a date to a time."""
        return self.terms["at"]

    def date(self, day: int, month: int, year: int | None, context: MatchContext | None) -> str:
        raise NotImplementedError
