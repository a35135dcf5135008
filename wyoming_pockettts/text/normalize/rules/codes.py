"""Digits that are not quantities: phone numbers, codes, versions, IP and MAC addresses."""

import re

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import Language, MatchContext, Rule

from .arithmetic import is_sum
from .measures import has_clock_word, has_unit, whole_range

_AFTER_STATE = re.compile(r"(?:[a-z],? [A-Z]\.?[A-Z]\.?|[a-z], [A-Z][a-z]+(?: [A-Z][a-z]+)?),? $")
_EMERGENCY = frozenset({"110", "112", "911", "999"})


def phone_number(language: Language, written: str) -> str:
    """Digits in their written groups, with a short pause after each."""
    spoken = ", ".join(map(language.phone_group, re.findall(r"\d+", written)))
    return f"{language.symbols['+']} {spoken}" if written.startswith("+") else spoken


def _characters(language: Language, code: str) -> str:
    return " ".join(language.digits(c) if c.isdecimal() else c.upper() for c in code)


def _digit_count(context: MatchContext) -> int:
    return sum(map(str.isdecimal, context[0]))


def _hardware_address(context: MatchContext) -> str:
    return ", ".join(_characters(context.language, pair) for pair in re.split("[-:]", context[0]))


def _ip_address(context: MatchContext) -> str | None:
    language, parts = context.language, context["host"].split(".")
    thousands = all(len(part) == 3 for part in parts[1:]) and parts[-1] == "000"
    if thousands or max(map(int, parts)) > 255 or context.beside(Meaning.VERSION):
        return None
    say = language.digits if language.code == "en" else language.figure
    spoken = f" {language.symbols['.']} ".join(map(say, parts))
    if context["sign"]:
        spoken += f" {language.symbols[context['sign']]} {language.figure(context['tail'], 2)}"
    return spoken


def _ipv6_address(context: MatchContext) -> str | None:
    if "::" not in context[0] and context[0].count(":") != 7:
        return None
    groups = (_characters(context.language, group) for group in context[0].split(":"))
    return f" {context.language.symbols[':']} ".join(groups)


def _dotted(language: Language, version: str) -> str:
    parts = (
        language.year(int(part)) if re.fullmatch(r"20\d\d", part) else language.figure(part)
        for part in version.split(".")
    )
    return f" {language.terms['version_point']} ".join(parts)


def _named_version(context: MatchContext) -> str | None:
    language = context.language
    is_named = context.beside(Meaning.VERSION)
    if re.fullmatch(r"\d\d?\.\d\d?\.20\d\d", context[0]):
        return None
    if context["v"]:
        word = language.terms["version"]
        spoken = _dotted(language, context["parts"])
        return spoken if context.previous == word.lower() else f"{word} {spoken}"
    if is_named or (
        context.led_by(Meaning.VERSION, 3)
        and not (context.beside(Meaning.DATE) or context.beside(Meaning.TIME))
        and not has_unit(context)
    ):
        return _dotted(language, context["parts"])
    return _dotted(language, context[0]) if re.match(r"20\d\d\.\d\d?\.\d$", context[0]) else None


def _phone(context: MatchContext) -> str | None:
    if _digit_count(context) < 7 or has_unit(context):
        return None
    return phone_number(context.language, context[0])


def _local_phone(context: MatchContext) -> str | None:
    """555-0147 is a phone number, 500-1000 a range."""
    is_range = context[2][0] != "0" and int(context[1]) % 10 == int(context[2]) % 10 == 0
    return None if is_range else _phone(context)


def _cued(context: MatchContext) -> str | None:
    language = context.language
    if _digit_count(context) < 3 or has_unit(context):
        return None
    is_sure = _digit_count(context) > 6 or context[0] in _EMERGENCY or context.beside(Meaning.CODE)
    if not is_sure and language.counted(context):
        return None
    if context.led_by(Meaning.CODE, 7):
        return ", ".join(map(language.digits, re.findall(r"\d+", context[0])))
    if _digit_count(context) > 3 and context.left.endswith("#"):
        return language.digits(re.sub(r"\D", "", context[0]))
    is_year = re.fullmatch(r"(19|20)\d\d", context[0])
    if not is_year and context.led_by(Meaning.PHONE, 7 if is_sure else 2):
        return phone_number(language, context[0])
    return None


def _postal_code(context: MatchContext) -> str | None:
    """Five digits in an address. French says them as a number."""
    language = context.language
    if language.code == "fr" or has_unit(context) or context[0].endswith("000"):
        return None
    if language.code == "en":
        is_placed = _AFTER_STATE.search(context.left) or (
            (context.follows_name or context.beside(Meaning.POSTAL))
            and context.near(Meaning.POSTAL)
        )
        is_code = is_placed and not _counts_things(context)
    else:
        in_address = context.near(Meaning.POSTAL) and context.following.istitle()
        is_code = in_address or context.beside(Meaning.POSTAL)
    return phone_number(language, context[0]) if is_code else None


def _counts_things(context: MatchContext) -> bool:
    """Whether the next word looks like a plural."""
    counted, word = context.language.counted(context), context.following
    if context.language.code == "de":
        return counted is not None
    return counted is not None and word.islower() and word.endswith(("s", "en", "i", "e"))


def _identifier(context: MatchContext) -> str | None:
    """The number of an order or a flight, which is no amount."""
    language, digits = context.language, context[0]
    if has_unit(context) or digits.endswith("000"):
        return None
    is_year = re.fullmatch(r"(19|20)\d\d", digits)
    is_flight = re.search(r"\b[A-Z]{2} $", context.left) and context.led_by(Meaning.DESIGNATION, 2)
    is_plate = re.search(r"\b[A-Z]{1,3}-$", context.left)
    if context.led_by(Meaning.REFERENCE, 3) and len(digits) > 3 and not is_year:
        is_amount = _counts_things(context) or context.near(Meaning.VALUE)
        if not is_amount and not digits.endswith("00"):
            return language.digits(digits)
    ends, whole = whole_range(context, digits)
    place = whole if len(ends[0]) == len(digits) and not has_unit(whole) else context
    is_named = context.beside(Meaning.DESIGNATION) or place.beside(Meaning.DESIGNATION)
    if is_flight or is_plate or (is_named and not is_year):
        return language.designation(digits)
    return None


def _no_range(context: MatchContext) -> str | None:
    """A range rises, and has round ends or something that it measures."""
    language, (first, last) = context.language, context[0].split("-")
    if has_unit(context) or has_clock_word(context) or is_sum(context):
        return None
    low, high = int(first), int(last)
    if not context.beside(Meaning.DESIGNATION) or context.beside(Meaning.RANGE):
        is_round = high < 100 or low % 5 == high % 5 == 0 or 1000 < low < high < 2100
        is_shown = context.beside(Meaning.RANGE) or _counts_things(context)
        if len(context[0]) < 6 or (low < high and (is_round or is_shown)):
            return None
    if _digit_count(context) > 6 or context.led_by(Meaning.REFERENCE, 3):
        return phone_number(language, context[0])
    return f"{language.designation(first)}, {language.designation(last)}"


def _serial(context: MatchContext) -> str:
    return _characters(context.language, context[0])


def _letters(context: MatchContext) -> str:
    return " ".join(context[0])


def _after_letter(context: MatchContext) -> str:
    """The 2 of CO2 and the 2.5 of PM2.5."""
    language = context.language
    spoken = language.figure(context[1])
    return (
        f"{spoken} {language.terms['decimal']} {language.figure(context[2])}"
        if context[2]
        else spoken
    )


def _groups(context: MatchContext) -> str:
    return ", ".join(context.language.figure(part, 2) for part in context[0].split("-"))


UNMISTAKABLE_RULES = (
    Rule(
        "dw",
        r"(?<![\w:-])[\dA-Fa-f]{2}([:-])[\dA-Fa-f]{2}(?:\1[\dA-Fa-f]{2}){4,6}(?!\w)",
        _hardware_address,
    ),
    Rule("dw", r"(?<![\w:])[\da-f]{4}(?::[\da-f]{0,4}){2,7}(?![\w:])", _ipv6_address),
    Rule(
        "d",
        r"(?<!\d\.)(?P<host>\d{1,3}(?:\.\d{1,3}){3})(?!\.?\d)"
        r"(?:(?P<sign>[:/])(?P<tail>\d{1,5})(?!\d))?",
        _ip_address,
    ),
    Rule(
        "dw",
        r"(?<![\w.])(?P<v>[vV])?(?P<parts>\d{1,6}(?:\.\d{1,6}){1,5})(?![.,]?\d)",
        _named_version,
    ),
)

RULES = (
    # Letters and digits that change places often, as in a booking code or a hash.
    Rule(
        "dw",
        r"(?<![^\W_])(?!\d{1,6}x\d)(?:[A-Za-z]{0,4}+\d{1,6}+(?=[A-Za-z])){2}[A-Za-z\d]{1,40}",
        _serial,
    ),
    Rule("w", r"[A-Z]{2,3}(?=\d)(?<!EUR|USD|GBP|CHF)", _letters),
    Rule(
        "d", r"""(?<=[^\W\d_])(?<![\d"″”'′]x)(\d++)(?:[.,](\d{1,2})(?![.,]?\d))?""", _after_letter
    ),
    Rule(
        "s",
        r"\+\d{1,15}(?:[-. ]?\(\d{1,4}\)[-. ]?\d{1,10})?(?:[-. ]\d{1,10}){0,6}(?![.,]?\d)",
        _phone,
    ),
    Rule(
        "ds", r"(?:1[-. ]?)?\(\d{2,5}\)(?: ?[-./] ?| )?\d{2,8}(?:[-. ]\d{2,8}){0,3}(?!\d)", _phone
    ),
    Rule("d", r"(?:1[-. ])?\d{3}([-.])\d{3}\1\d{4}(?!\d)|\d{3} \d{3}[- ]\d{4}(?!\d)", _phone),
    Rule("d", r"0\d{1,14}(?:(?:[-./ ]| / )\d{2,10}){0,5}(?![.,:]?\d)", _phone),
    Rule("d", r"\d{1,20}(?:[- ]\d{1,10}){0,6}(?![.,:/]?\d)", _cued),
    Rule("d", r"\d{2,3}(?:\.\d{3}){2}(?:/\d{4})?-\d\d?(?![.,]?\d)", _phone),  # a tax number
    Rule("d", r"(\d{3})-(\d{4})(?![-.,]?\d)", _local_phone),
    Rule("d", r"(?<![.,])\d{5}(?:-\d{4})?(?![-.,:/]?\d|\w)", _postal_code),
    Rule("d", r"(?<![.,])\d{3,12}(?![-–.,:/ ]?\d|\w)", _identifier),
    Rule("d", r"(?<![.,])\d{1,10}-\d{1,10}(?![-.,:/]?\d|\w)", _no_range),
    Rule("d", r"\d{1,10}(?:-\d{1,10}){2,8}(?!\d)", _groups),
)

LAST_RESORT = (
    Rule(
        "d",
        r"\d{1,6}(?:\.\d{1,6}){2,8}(?!\d)",
        lambda context: _dotted(context.language, context[0]),
    ),
    Rule("d", r"\d+", lambda context: context.language.figure(context[0], 6)),
)
