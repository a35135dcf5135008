"""Signs between numbers, and whatever signs no other rule has read."""

import re
import unicodedata

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.units import UNMISTAKABLE
from wyoming_pockettts.text.normalize.vocabulary import table

from .arithmetic import is_sum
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
    if sign in "'’":
        is_decimal = context.left[-1].isdigit() and context.right[0].isdigit()  # 21'5 in Spain
        return language.terms["decimal"] if is_decimal and language.code != "en" else None
    if sign == "/":
        # Two readings, or two decades: 21°C/70°F.
        return "," if re.search(r"(?:[A-Z°%]|0s) ?$", context.left) else language.symbols["/"]
    return language.terms["by"] if sign == "x" else language.symbols["×"]


def _offset(context: MatchContext) -> str | None:
    """UTC-7. With spaces, after a time, the dash joins that to another time."""
    language = context.language
    if context["gap"] and context.follows_number:
        return None
    sign = language.symbols["+"] if context["sign"] == "+" else language.terms["minus"]
    minutes = language.cardinal(int(context["minutes"])) if context["minutes"].strip("0") else ""
    return f"{context['zone']} {sign} {language.cardinal(int(context['hours']))} {minutes}".rstrip()


def _loose_minus(context: MatchContext) -> str | None:
    """A minus before degrees that has lost or gained a space, or is written with a long dash."""
    if context.follows_number or re.search(r"\d\S{0,3} ?$", context.left):
        return None
    is_long_dash = context[0] == "—" and not context.left[-1:].isalpha()
    # In "Today - 21 °C" it only separates.
    is_minus = is_long_dash or context.beside(Meaning.MEASURE)
    return context.language.terms["minus"] if is_minus else None


def _times(context: MatchContext) -> str | None:
    """Lemons x3, but not the x86 processor or the x1 of an equation."""
    number = re.match(r" ?([\d.,]*\d)( ?[-+=*/^] ?\w)?", context.right)
    if context.follows_number or is_sum(context) or not number or number[2]:
        return None
    if context[0] == "X" and not _is_listed_item(context):
        return None
    if context.right[0] == " " and re.match(r" \w", context.right[number.end() :]):
        return None  # Series x 1 TB
    return None if number[1] in {"64", "86", "264", "265"} else context.language.symbols["×"]


def _is_listed_item(context: MatchContext) -> bool:
    """Anywhere but on a shopping list, a capital X starts the name of a model."""
    is_model = context.beside(Meaning.DESIGNATION) or context.beside(Meaning.LABEL)
    is_model = is_model or (context.follows_name and context.language.code != "de")
    is_item = context.previous and context.previous not in context.language.function_words
    return bool(is_item and context.near(Meaning.SHOPPING)) and not is_model


def _countdown(context: MatchContext) -> str | None:
    """T-5 minutes, where the T-800 is a name."""
    language = context.language
    unit = language.units.get(context["unit"]) or language.unit_names.get(context["unit"].lower())
    is_time = unit in [language.units[symbol] for symbol in ("s", "min", "h", "d", "w")]
    return f"{context['event']} {language.terms['minus']} " if is_time else None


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
    is_punctuation = sign not in _NOT_PUNCTUATION and unicodedata.category(sign)[0] in "PLM"
    return None if is_punctuation else _beside_number(context)


def _beside_number(context: MatchContext) -> str:
    """The name of a sign that is silent anywhere else."""
    sign = context[0]
    if not (re.search(r"\d[%°]? ?$", context.left) or re.match(r" ?\d", context.right)):
        return ""
    touches = context.left[-1:].isdigit() or context.right[:1].isdigit()
    if sign in "↑↓" or (sign in "#*" and touches):
        return context.language.symbols[sign]
    is_currency = unicodedata.category(sign) == "Sc"  # One that the tables lack.
    return unicodedata.name(sign, "").lower().removesuffix(" sign") if is_currency else ""


IN_NAMES = (
    Rule("ws", r"(?<![\w$])[^\W\d_²³]{0,20}+(?:\$[^\W\d_²³]{0,20}+){1,4}+(?! ?\d)", _stylized_name),
    Rule("w", r"(?<!\w)[A-Z]![a-z]{2,20}\b", _stylized_name),
)

BEFORE_NUMBERS = (
    Rule(
        "w",
        r"(?<!\w)(?P<zone>UTC|GMT|CES?T|MES?Z|[ECMP][SD]T) ?(?P<sign>[-–−+])(?P<gap> ?)"
        r"(?P<hours>1[0-4]|0?\d)(?::?(?P<minutes>00|30|45))?(?![.,:]?\d)",
        _offset,
    ),
    Rule(
        "s",
        r"[-–—] ?(?=\d{1,3}(?:[.,]\d{1,9})? ?(?:[°º]|(?i:degrees|grad|degrés|grau)))",
        _loose_minus,
    ),
    Rule("w", r"(?<![\w-])[xX](?= ?[1-9]\d{0,2}(?:[.,]\d\d?)?(?!\w))", _times),
    Rule("w", r"(?<![\w-])(?P<event>[TDHJ])[-–](?=\d{1,3} (?P<unit>[^\W\d]{2,12})\b)", _countdown),
)

BETWEEN_NUMBERS = (
    Rule("s", r"[-–] ?(?=-?{{currency}}?\d)", _dash),
    Rule("ws", r"(?!/100 ?(?:g|m[lL]|km)\b)[x*·:/'’](?= ?-?\d)|[*·](?= ?\()|\*(?= \w)", _operator),
)

RULES = (
    Rule("s", r"([-=+<>~^*#])\1{2,}+", lambda _: ""),  # a line or ornament
    Rule("s", r"<=|>=|!=|\+/?-|[-=]>|==", _pair),
    Rule("s", r"(?<=\d)[-–](?=[.!?]?$)", lambda context: context.language.terms["minus"]),
    Rule("s", r"[#~](?= ?-?{{currency}}?\d)", _before_number),
    Rule("s", r"/ ?(?:100 ?)?(?P<word>[^\W\d_]{1,20})(?![^\W\d])", _slash),
    Rule("s", r"\S", _symbol),
)
