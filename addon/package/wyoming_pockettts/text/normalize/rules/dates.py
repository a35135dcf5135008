"""Dates in figures or with a month's name, and timestamps."""

import re

from wyoming_pockettts.text.normalize.language import Place
from wyoming_pockettts.text.normalize.spot import Rule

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


def _timestamp(spot: Place) -> str | None:
    language, day, month = spot.language, int(spot["day"]), int(spot["month"])
    if not is_date(day, month):
        return None
    spoken = language.date(day, month, int(spot["year"]), spot)
    if not spot["hour"]:
        return spoken
    hour = int(spot["hour"])
    time = time_of_day(spot, hour, int(spot["minute"]), int(spot["second"] or 0))
    # Any other offset is taken to be the listener's own.
    zone = " U T C" if spot["zone"] and not spot["zone"].strip("Z+-0:") else ""
    return f"{spoken} {language.at_time(hour)} {time}{zone}"


def _in_figures(spot: Place, year: str) -> str | None:
    day, month = int(spot["first"]), int(spot["second"])
    if spot.language.month_first and spot["mark"] != ".":
        day, month = month, day
    if not is_date(day, month):
        day, month = month, day
    return spot.language.date(day, month, full_year(year), spot) if is_date(day, month) else None


def _with_year(spot: Place) -> str | None:
    padded = len(spot["first"]) == len(spot["second"]) == 2
    cued = spot.previous in spot.language.date_cues
    if len(spot["year"]) == 2 and not (spot["mark"] == "/" or padded or cued):
        return None
    return _in_figures(spot, spot["year"])


def _without_year(spot: Place) -> str | None:
    """3/5 is a date only after a word such as "on", and if it measures nothing."""
    language = spot.language
    padded = spot["first"].startswith("0") or spot["second"].startswith("0")
    if spot["mark"] == ".":
        goes_on = re.match(r"\.(?: [a-zäöü]|[-–,])", spot.right)
        cued = spot.previous in language.date_cues or spot.follows_number
        is_day = is_date(int(spot["first"]), int(spot["second"]))
        if language.code != "de" or not is_day or not (goes_on or cued) or not spot.take(_DOT):
            return None
    elif not padded:
        is_fraction = int(spot["first"]) < int(spot["second"]) <= 4 and (
            language.counted(spot) or spot.following in {"of", "de", "del", "du", "des", "di", "do"}
        )
        if spot.previous not in language.date_cues or is_fraction or spot[0] == "24/7":
            return None
    spoken = None if has_unit(spot) else _in_figures(spot, "")
    return spoken and spoken + spot.full_stop()


def _month(spot: Place) -> int | None:
    """The month that is named, unless the name may be an ordinary word here."""
    language, name = spot.language, spot["month"]
    month = language.month_numbers.get(name.lower())
    if month is None or (language.code in {"en", "de"} and name.islower()):
        return None
    if name.lower() == language.months[month - 1].lower():
        if spot[0].endswith("."):
            spot.end -= 1
    elif name.lower() in language.function_words and not spot["year"]:
        return None
    return month


def _written(spot: Place) -> str | None:
    language, day, month = spot.language, int(spot["day"]), _month(spot)
    if month is None or not is_date(day, month):
        return None
    return language.date(day, month, full_year(spot["year"]), spot) + spot.full_stop()


def _month_and_day(spot: Place) -> str | None:
    return _written(spot) if spot.language.code == "en" and not has_unit(spot) else None


def _month_and_year(spot: Place) -> str | None:
    language, month = spot.language, _month(spot)
    if month is None or has_unit(spot):
        return None
    return f"{language.months[month - 1]} {language.year(int(spot['year']))}"


def _days(spot: Place) -> str | None:
    """March 3-5, or 3-5 March."""
    language, month = spot.language, _month(spot)
    first, last = int(spot["day"]), int(spot["last"])
    if language.code != "en" or not month or not 0 < first < last <= 31 or has_unit(spot):
        return None
    if spot[0][0].isalpha():
        spoken = f"{language.date(first, month, None, spot)} to {language.ordinal(last)}"
        return f"{spoken}, {language.year(int(spot['year']))}" if spot["year"] else spoken
    start = f"{'' if spot.previous == 'the' else 'the '}{language.ordinal(first)}"
    return f"{start} to {language.date(last, month, full_year(spot['year']), spot)}"


def _two_years(spot: Place) -> str | None:
    """The winter of 2025/26, or the month 2026-03."""
    language, year, rest = spot.language, int(spot[1]), int(spot[3])
    if has_unit(spot):
        return None
    if rest == (year + 1) % 100 or (spot[2] != "/" and rest > max(12, year % 100)):
        link = "" if spot[2] == "/" else language.terms["to"]
        return f"{language.year(year)} {link} {language.cardinal(rest)}"
    return f"{language.months[rest - 1]} {language.year(year)}" if 0 < rest <= 12 else None


def _weekday(spot: Place) -> str | None:
    """Most of these are also words, so without its dot a date must follow."""
    months = spot.language.month_numbers.keys()
    before_date = re.match(r",? \d\d?[-./]\d\d?[-./]", spot.right) or months & {*spot.after(1)}
    return spot.language.short_weekdays[spot[1]] if before_date or "." in spot[0] else None


def _weekdays(spot: Place) -> str:
    names = spot.language.short_weekdays
    return f"{names[spot[1]]} {spot.language.terms['to']} {names[spot[2]]}{spot.full_stop()}"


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
