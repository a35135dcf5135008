"""Signs between numbers, and whatever signs no other rule has read."""

import re
import unicodedata

from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.units import UNMISTAKABLE
from wyoming_pockettts.text.normalize.vocabulary import table

from .measures import take_rate

_PAIRS = table("<==≤; >==≥; !==≠; +/- +-=±; -> =>=→")
_ALWAYS_SPOKEN = "&+=<>@×÷±≤≥≠≈→§∞"
# Unicode counts these as punctuation, but they are no part of a sentence.
_NOT_PUNCTUATION = "#%&*/@\\_§¶†‡•·‰‱′″※‣⁃{}"


def _dash(context: MatchContext) -> str | None:
    if not context.follows_number or context.left.endswith(" ") != context[0].endswith(" "):
        return None
    language, label = context.language, re.search(r"(\w+) \d+ $", context.left.lower())
    if label and Meaning.LABEL in language.evidence.meanings("before", label[1]):
        return None
    links = [language.range_link(word) for word in context.before(2)]
    usual = language.range_link("")
    return next((link for link in links if link != usual), usual)


def _operator(context: MatchContext) -> str | None:
    """A sign between numbers that are no sum."""
    if not (context.follows_number or re.search(r"\d\) ?$", context.left)):
        return None
    language, sign = context.language, context[0]
    if sign == ":":
        is_ratio = not context.right.startswith(" ") and context.left[-1].isdecimal()
        return language.terms["score"] or language.terms["ratio"] if is_ratio else None
    if sign == "/":
        # Two readings, or two decades: 21°C/70°F.
        return "," if re.search(r"(?:[A-Z°%]|0s) ?$", context.left) else language.symbols["/"]
    return language.terms["by"] if sign == "x" else language.symbols["×"]


def _pair(context: MatchContext) -> str:
    return context.language.symbols[_PAIRS.get(context[0], "=")]


def _before_number(context: MatchContext) -> str:
    language = context.language
    if context[0] == "~":
        return language.symbols["≈"]
    return "" if context.previous == language.terms["number"].lower() else language.terms["number"]


def _slash(context: MatchContext) -> str | None:
    """The slash of "steps/day" and "62/min". In "day/night" and "S/L" it is no rate."""
    language, word = context.language, context["word"]
    periods = {language.units[unit].one.lower() for unit in ("s", "min", "h", "d", "w", "mo", "y")}
    is_named = word.lower() in periods or Meaning.RATE in language.evidence.meanings(
        "after", word.lower()
    )
    is_unit = word in language.units or word.lower() in language.unit_names
    if re.search(r"\d(?: [^\W\d_]{2,30})? ?$", context.left):
        may_be_size = word.isupper() and len(word) == 1 and not re.search(r"[.,]\d+$", context.left)
        is_rate = is_named or (is_unit and not may_be_size)
    else:
        is_rate = word in UNMISTAKABLE or (word.lower() in periods and " " not in context[0])
        is_rate = is_rate and context.previous not in language.unit_names
    context.end = context.match.start()
    spoken = take_rate(context).lstrip() if is_rate else ""
    return spoken + context.full_stop() if spoken else None


def _stylized_name(context: MatchContext) -> str | None:
    """A$AP, Ke$ha and P!nk."""
    written = context[0]
    if written.upper() in context.language.currency_codes or re.fullmatch(r"[A-Z]{1,3}\$", written):
        return None
    if "!" in written:
        return written.replace("!", "i")
    if not any(map(str.isalpha, written)):
        return None
    if re.fullmatch(r"\$[A-Z]+", written):
        return written[1:]  # A share or a variable.
    name = written.replace("$", "S" if written.isupper() else "s")
    return name.capitalize() if written[0] == "$" else name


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


IN_NAMES = (
    Rule("ws", r"(?<![\w$])[^\W\d_²³]{0,20}+(?:\$[^\W\d_²³]{0,20}+){1,4}+(?! ?\d)", _stylized_name),
    Rule("w", r"(?<!\w)[A-Z]![a-z]{2,20}\b", _stylized_name),
)

BETWEEN_NUMBERS = (
    Rule("s", r"[-–] ?(?=-?{{currency}}?\d)", _dash),
    Rule("ws", r"(?!/100 ?(?:g|m[lL]|km)\b)[x*·:/](?= ?-?\d)|[*·](?= ?\()|\*(?= \w)", _operator),
)

RULES = (
    Rule("s", r"([-=+<>~^*#])\1{2,}+", lambda _: ""),  # a line or ornament
    Rule("s", r"<=|>=|!=|\+/?-|[-=]>|==", _pair),
    Rule("s", r"[#~](?= ?-?{{currency}}?\d)", _before_number),
    Rule("s", r"/ ?(?:100 ?)?(?P<word>[^\W\d_]{1,20})(?![^\W\d])", _slash),
    Rule("s", r"\S", _symbol),
)
