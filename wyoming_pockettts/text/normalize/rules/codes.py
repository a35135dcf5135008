"""Digits that are not quantities: phone numbers, codes, versions, IP and MAC addresses."""

import re

from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.language import Language

from .measures import has_unit

_EMERGENCY = frozenset({"110", "112", "911", "999"})


def phone_number(language: Language, written: str) -> str:
    """Digits in their written groups, with a short pause after each."""
    spoken = ", ".join(map(language.phone_group, re.findall(r"\d+", written)))
    return f"{language.symbols['+']} {spoken}" if written.startswith("+") else spoken


def _characters(language: Language, code: str) -> str:
    return " ".join(language.digits(c) if c.isdecimal() else c.upper() for c in code)


def _digit_count(context: MatchContext) -> int:
    return sum(map(str.isdecimal, context[0]))


def _is_cued(context: MatchContext, cues: frozenset[str], reach: int = 7) -> bool:
    """Whether one of `cues` comes shortly before. German and Dutch cues also end compounds."""
    earlier = re.findall(r"[^\W\d_]+", re.split(r"[\d,;!?]", context.left.lower())[-1])[-reach:]
    endings = tuple(cue for cue in cues if len(cue) > 3 and context.language.code in {"de", "nl"})
    return any(word in cues or word.endswith(endings) for word in earlier)


def _hardware_address(context: MatchContext) -> str:
    return ", ".join(_characters(context.language, pair) for pair in re.split("[-:]", context[0]))


def _ip_address(context: MatchContext) -> str | None:
    language, parts = context.language, context["host"].split(".")
    thousands = all(len(part) == 3 for part in parts[1:]) and parts[-1] == "000"
    if thousands or max(map(int, parts)) > 255 or context.previous in language.version_cues:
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
    is_named = context.previous in language.version_cues
    if re.fullmatch(r"\d\d?\.\d\d?\.20\d\d", context[0]):
        return None
    if context["v"]:
        word = language.terms["version"]
        spoken = _dotted(language, context["parts"])
        return spoken if context.previous == word.lower() else f"{word} {spoken}"
    if is_named or (
        language.version_cues.intersection(context.before(3))
        and context.before(1)[0] not in language.date_cues | language.time_cues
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
    is_sure = (
        _digit_count(context) > 6
        or context[0] in _EMERGENCY
        or context.previous in language.code_cues
    )
    if not is_sure and language.counted(context):
        return None
    if _is_cued(context, language.code_cues):
        return ", ".join(map(language.digits, re.findall(r"\d+", context[0])))
    if _digit_count(context) > 3 and context.left.endswith("#"):
        return language.digits(re.sub(r"\D", "", context[0]))
    is_year = re.fullmatch(r"(19|20)\d\d", context[0])
    if not is_year and _is_cued(context, language.phone_cues, 7 if is_sure else 2):
        return phone_number(language, context[0])
    return None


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
    Rule("d", r"(?<=[^\W\d_])(?<!\dx)(\d++)(?:[.,](\d{1,2})(?![.,]?\d))?", _after_letter),
    Rule(
        "s", r"\+\d{1,15}(?:[-. ]?\(\d{1,4}\) ?\d{1,10})?(?:[-. ]\d{1,10}){0,6}(?![.,]?\d)", _phone
    ),
    Rule("s", r"\(\d{2,5}\) ?\d{2,8}(?:[-. ]\d{2,8}){0,3}(?!\d)", _phone),
    Rule("d", r"(?:1[-. ])?\d{3}([-.])\d{3}\1\d{4}(?!\d)|\d{3} \d{3}[- ]\d{4}(?!\d)", _phone),
    Rule("d", r"0\d{1,14}(?:(?:[-./ ]| / )\d{2,10}){0,5}(?![.,:]?\d)", _phone),
    Rule("d", r"\d{1,20}(?:[- ]\d{1,10}){0,6}(?![.,:/]?\d)", _cued),
    Rule("d", r"(\d{3})-(\d{4})(?![-.,]?\d)", _local_phone),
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
