"""Signs between numbers, and whatever signs no other rule has read."""

import re
import unicodedata

from wyoming_pockettts.text.normalize.language import Place
from wyoming_pockettts.text.normalize.spot import Rule
from wyoming_pockettts.text.normalize.vocabulary import table

_PAIRS = table("<==≤; >==≥; !==≠; +/- +-=±; -> =>=→")
_ALWAYS_SPOKEN = "&+=<>@×÷±≤≥≠≈→§∞"
# Unicode counts these as punctuation, but they are no part of a sentence.
_NOT_PUNCTUATION = "#%&*/@\\_§¶†‡•·‰‱′″※‣⁃{}"


def _dash(spot: Place) -> str | None:
    if not spot.follows_number or spot.left.endswith(" ") != spot[0].endswith(" "):
        return None
    terms, label = spot.language.terms, re.search(r"(\w+) \d+ $", spot.left.lower())
    if label and label[1] in spot.language.labels:
        return None
    if re.match(r"[\d.,]+ ?=", spot.right):
        return terms["minus"]
    return terms["and" if set(terms["between"].split()) & {*spot.before(2)} else "to"]


def _operator(spot: Place) -> str | None:
    if not spot.follows_number:
        return None
    language, sign = spot.language, spot[0]
    is_sum = re.match(r" ?[\d.,]+ ?(?:=|\?)", spot.right)
    if sign == ":":
        is_score = not spot.right.startswith(" ") and spot.left[-1].isdecimal()
        return language.terms["score"] if is_score else None
    if sign == "/":
        if not is_sum and re.search(r"[A-Z°%] ?$", spot.left):
            return ","  # two readings: 21°C/70°F
        return language.symbols["÷" if is_sum else "/"]
    if sign == "x" and not is_sum:
        return language.terms["by"]
    return language.symbols["^" if sign == "^" else "×"]


def _pair(spot: Place) -> str:
    return spot.language.symbols[_PAIRS.get(spot[0], "=")]


def _before_number(spot: Place) -> str:
    language = spot.language
    if spot[0] == "~":
        return language.symbols["≈"]
    return "" if spot.previous == language.terms["number"].lower() else language.terms["number"]


def _slash(spot: Place) -> str | None:
    """The slash of "steps/day"."""
    language = spot.language
    periods = {language.units[unit].one for unit in ("s", "min", "h", "d", "w", "mo", "y")}
    if spot[1] not in periods or spot.previous in language.unit_names.keys() & periods:
        return None
    return language.rates.get(spot[1], f"{language.terms['per']} {spot[1]}")


def _symbol(spot: Place) -> str | None:
    language, sign = spot.language, spot[0]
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
