"""Signs between numbers, and whatever signs no other rule has read."""

import re
import unicodedata

from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import table

_PAIRS = table("<==≤; >==≥; !==≠; +/- +-=±; -> =>=→")
_ALWAYS_SPOKEN = "&+=<>@×÷±≤≥≠≈→§∞"
# Unicode counts these as punctuation, but they are no part of a sentence.
_NOT_PUNCTUATION = "#%&*/@\\_§¶†‡•·‰‱′″※‣⁃{}"


def _dash(context: MatchContext) -> str | None:
    if not context.follows_number or context.left.endswith(" ") != context[0].endswith(" "):
        return None
    terms, label = context.language.terms, re.search(r"(\w+) \d+ $", context.left.lower())
    if label and label[1] in context.language.labels:
        return None
    if re.match(r"[\d.,]+ ?=", context.right):
        return terms["minus"]
    return terms["and" if set(terms["between"].split()) & {*context.before(2)} else "to"]


def _operator(context: MatchContext) -> str | None:
    if not context.follows_number:
        return None
    language, sign = context.language, context[0]
    is_sum = re.match(r" ?[\d.,]+ ?(?:=|\?)", context.right)
    if sign == ":":
        is_score = not context.right.startswith(" ") and context.left[-1].isdecimal()
        return language.terms["score"] if is_score else None
    if sign == "/":
        if not is_sum and re.search(r"[A-Z°%] ?$", context.left):
            return ","  # two readings: 21°C/70°F
        return language.symbols["÷" if is_sum else "/"]
    if sign == "x" and not is_sum:
        return language.terms["by"]
    return language.symbols["^" if sign == "^" else "×"]


def _pair(context: MatchContext) -> str:
    return context.language.symbols[_PAIRS.get(context[0], "=")]


def _before_number(context: MatchContext) -> str:
    language = context.language
    if context[0] == "~":
        return language.symbols["≈"]
    return "" if context.previous == language.terms["number"].lower() else language.terms["number"]


def _slash(context: MatchContext) -> str | None:
    """The slash of "steps/day"."""
    language = context.language
    periods = {language.units[unit].one for unit in ("s", "min", "h", "d", "w", "mo", "y")}
    if context[1] not in periods or context.previous in language.unit_names.keys() & periods:
        return None
    return language.rates.get(context[1], f"{language.terms['per']} {context[1]}")


def _symbol(context: MatchContext) -> str | None:
    language, sign = context.language, context[0]
    if sign in "²³":
        return language.terms["squared" if sign == "²" else "cubed"]
    if sign in _ALWAYS_SPOKEN:
        return language.symbols[sign]
    if code := language.currency_codes.get(sign):
        return language.currencies[code].many
    if unit := language.units.get(sign):
        return unit.many
    if sign in _NOT_PUNCTUATION or unicodedata.category(sign)[0] not in "PLM":
        return ""
    return None


BETWEEN_NUMBERS = (
    Rule("s", r"[-–] ?(?=-?{{currency}}?\d)", _dash),
    Rule("ws", r"[x*·^:/](?= ?-?\d)|\*(?= \w)", _operator),
)

RULES = (
    Rule("s", r"([-=+<>~^*#])\1{2,}+", lambda _: ""),  # a line or ornament
    Rule("s", r"<=|>=|!=|\+/?-|[-=]>|==", _pair),
    Rule("s", r"[#~](?= ?-?{{currency}}?\d)", _before_number),
    Rule("s", r"/([^\W\d_²³]{3,10})\b", _slash),
    Rule("s", r"\S", _symbol),
)
