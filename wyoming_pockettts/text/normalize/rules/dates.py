"""Dates in figures or with a month's name, and timestamps."""

import re

from wyoming_pockettts.text.normalize.context import MatchContext, Rule

from .measures import has_unit
from .times import time_of_day

_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_DOT = re.compile(r"\.")
_SUFFIX = r"(?:st|nd|rd|th|er|\.?[º°]|\.)?"
_DAYS = r"(?P<day>\d\d?)[-–](?P<last>\d\d?)\b"
_YEAR = r"(?P<year>(?:1[5-9]|2[01])\d\d)(?![.,:]?\d)"


def is_date(day: int, month: int) -> bool:
    """Whether there is such a day in any year."""
    return 1 <= month <= 12 and 1 <= day <= _DAYS_IN_MONTH[month - 1]


def full_year(written: str) -> int | None:
    """The year that two or four digits mean."""
    if len(written) == 2:
        return int(written) + (2000 if int(written) < 70 else 1900)
    return int(written) if written else None


def _timestamp(context: MatchContext) -> str | None:
    language, day, month = context.language, int(context["day"]), int(context["month"])
    if not is_date(day, month):
        return None
    spoken = language.date(day, month, int(context["year"]), context)
    if not context["hour"]:
        return spoken
    hour = int(context["hour"])
    time = time_of_day(context, hour, int(context["minute"]), int(context["second"] or 0))
    # Any other offset is taken to be the listener's own.
    zone = " U T C" if context["zone"] and not context["zone"].strip("Z+-0:") else ""
    return f"{spoken} {language.at_time(hour)} {time}{zone}"


def _in_figures(context: MatchContext, year: str) -> str | None:
    day, month = int(context["first"]), int(context["second"])
    if context.language.month_first and context["mark"] != ".":
        day, month = month, day
    if not is_date(day, month):
        day, month = month, day
    return (
        context.language.date(day, month, full_year(year), context) if is_date(day, month) else None
    )


def _with_year(context: MatchContext) -> str | None:
    padded = len(context["first"]) == len(context["second"]) == 2
    cued = context.previous in context.language.date_cues
    if len(context["year"]) == 2 and not (context["mark"] == "/" or padded or cued):
        return None
    return _in_figures(context, context["year"])


def _without_year(context: MatchContext) -> str | None:
    """3/5 is a date only after a word such as "on", and if it measures nothing."""
    language = context.language
    padded = context["first"].startswith("0") or context["second"].startswith("0")
    if context["mark"] == ".":
        goes_on = re.match(r"\.(?: [a-zäöü]|[-–,])", context.right)
        cued = context.previous in language.date_cues or context.follows_number
        is_day = is_date(int(context["first"]), int(context["second"]))
        if language.code != "de" or not is_day or not (goes_on or cued) or not context.take(_DOT):
            return None
    elif not padded:
        is_fraction = int(context["first"]) < int(context["second"]) <= 4 and (
            language.counted(context)
            or context.following in {"of", "de", "del", "du", "des", "di", "do"}
        )
        if context.previous not in language.date_cues or is_fraction or context[0] == "24/7":
            return None
    spoken = None if has_unit(context) else _in_figures(context, "")
    return spoken and spoken + context.full_stop()


def _month(context: MatchContext) -> int | None:
    """The month that is named, unless the name may be an ordinary word here."""
    language, name = context.language, context["month"]
    month = language.month_numbers.get(name.lower())
    if month is None or (language.code in {"en", "de"} and name.islower()):
        return None
    if name.lower() == language.months[month - 1].lower():
        if context[0].endswith("."):
            context.end -= 1
    elif name.lower() in language.function_words and not context["year"]:
        return None
    return month


def _written(context: MatchContext) -> str | None:
    language, day, month = context.language, int(context["day"]), _month(context)
    if month is None or not is_date(day, month):
        return None
    return language.date(day, month, full_year(context["year"]), context) + context.full_stop()


def _month_and_day(context: MatchContext) -> str | None:
    return _written(context) if context.language.code == "en" and not has_unit(context) else None


def _month_and_year(context: MatchContext) -> str | None:
    language, month = context.language, _month(context)
    if month is None or has_unit(context):
        return None
    return f"{language.months[month - 1]} {language.year(int(context['year']))}"


def _days(context: MatchContext) -> str | None:
    """March 3-5, or 3-5 March."""
    language, month = context.language, _month(context)
    first, last = int(context["day"]), int(context["last"])
    if language.code != "en" or not month or not 0 < first < last <= 31 or has_unit(context):
        return None
    if context[0][0].isalpha():
        spoken = f"{language.date(first, month, None, context)} to {language.ordinal(last)}"
        return f"{spoken}, {language.year(int(context['year']))}" if context["year"] else spoken
    start = f"{'' if context.previous == 'the' else 'the '}{language.ordinal(first)}"
    return f"{start} to {language.date(last, month, full_year(context['year']), context)}"


def _two_years(context: MatchContext) -> str | None:
    """The winter of 2025/26, or the month 2026-03."""
    language, year, rest = context.language, int(context[1]), int(context[3])
    if has_unit(context):
        return None
    if rest == (year + 1) % 100 or (context[2] != "/" and rest > max(12, year % 100)):
        link = "" if context[2] == "/" else language.terms["to"]
        return f"{language.year(year)} {link} {language.cardinal(rest)}"
    return f"{language.months[rest - 1]} {language.year(year)}" if 0 < rest <= 12 else None


def _weekday(context: MatchContext) -> str | None:
    """Most of these are also words, so without its dot a date must follow."""
    months = context.language.month_numbers.keys()
    before_date = re.match(r",? \d\d?[-./]\d\d?[-./]", context.right) or months & {
        *context.after(1)
    }
    return context.language.short_weekdays[context[1]] if before_date or "." in context[0] else None


def _weekdays(context: MatchContext) -> str:
    names, link = context.language.short_weekdays, context.language.terms["to"]
    return f"{names[context[1]]} {link} {names[context[2]]}{context.full_stop()}"


RULES = (
    Rule(
        "d",
        r"(?P<year>[12]\d{3})([-/])(?P<month>\d\d?)\2(?P<day>\d\d?)(?!\d)"
        r"(?:[T ](?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d)"
        r"(?::(?P<second>[0-5]\d)(?:\.\d{1,9})?)?"
        r"(?! ?(?i:[ap]\.?m)\b)(?P<zone>Z|[-+](?:0\d|1[0-4]):?[034][05])?"
        r"(?![\d:])(?: {{clock}}\b)?)?",
        _timestamp,
    ),
    Rule(
        "d",
        r"(?<!\d[-./])(?P<first>\d\d?)(?P<mark>[-./])(?P<second>\d\d?)(?P=mark)"
        r"(?P<year>[12]\d{3}|\d\d)(?![./]?\d)",
        _with_year,
    ),
    Rule(
        "d",
        r"(?<!\d[./])(?P<first>\d\d?)(?P<mark>[./])(?P<second>\d\d?)(?![.,/]?\d)",
        _without_year,
    ),
    Rule(
        "d",
        r"(?<![\w:])(?P<day>\d\d?)"
        + _SUFFIX
        + r"(?: of | de |[ -]|(?<=\.))(?P<month>{{month}})\b\.?"
        r"(?:(?:,| del?)?[ -]" + _YEAR + ")?",
        _written,
    ),
    Rule("d", r"((?:19|20)\d\d)([-–/])(\d\d)(?![-./,:]?\d)", _two_years),
    Rule("d", _DAYS + r" (?P<month>{{month}})\b(?: " + _YEAR + ")?", _days),
    Rule("w", r"(?P<month>{{month}})\.? " + _DAYS + r"(?:, " + _YEAR + ")?", _days),
    Rule(
        "w",
        r"(?P<month>{{month}})\.? (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?(?![.,:]?\d|\w)"
        r"(?:,? " + _YEAR + ")?",
        _month_and_day,
    ),
    Rule("w", r"(?P<month>{{month}})\.? " + _YEAR, _month_and_year),
    Rule("w", r"({{weekday}})\.? ?[-–] ?({{weekday}})\b\.?", _weekdays),
    Rule("w", r"({{weekday}})(?:\.(?=,| [a-zà-ÿ\d])|\.?(?=,? (?:\d|{{month}}\.? \d)))", _weekday),
)
