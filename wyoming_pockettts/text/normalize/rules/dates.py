"""Dates in figures or with a month's name, and timestamps."""

import re

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import ENGLISH_WEEKDAYS, MatchContext, Rule

from .measures import has_clock_word, has_unit
from .times import time_of_day

_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_DOT = re.compile(r"\.")
_SUFFIX = r"(?:st|nd|rd|th|er|\.?[º°]|\.)?"
_DAYS = (
    r"(?P<day>\d\d?)(?:st|nd|rd|th)?(?: ?[-–] ?| (?P<link>to|through|until|and|or) )"
    r"(?P<last>\d\d?)(?:st|nd|rd|th)?\b(?![.,:]\d)"
)
_DATE_NEXT = r",? (?:\d{1,4}[-./]\d|\d\d?\.? {{month}}\b|{{month}} \d)"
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
    cued = context.beside(Meaning.DATE)
    if len(context["year"]) == 2 and not (context["mark"] == "/" or padded or cued):
        return None
    return _in_figures(context, context["year"])


def _follows_weekday(context: MatchContext) -> bool:
    language, found = context.language, re.search(r"([^\W\d]+)(?:-feira)?\.?,? \(?$", context.left)
    if not found:
        return False
    names = (*language.weekdays, *ENGLISH_WEEKDAYS)
    is_short = found[1] in language.short_weekdays or found[1].lower() in language.short_weekdays
    return is_short or found[1].lower() in {name.lower().removesuffix("-feira") for name in names}


def _is_day_with_slash(context: MatchContext, first: int, second: int) -> bool:
    if context["first"][0] == "0" or context["second"][0] == "0":
        return True
    is_part = context.beside(Meaning.PART) and not re.match(r" \w+ \d", context.right)
    is_label = context.beside(Meaning.LABEL) and not context.beside(Meaning.DATE)
    if context[0] == "24/7" or (is_part and first < second) or is_label:
        return False
    counts = context.language.counted(context) is not None
    if _follows_weekday(context):
        return not (counts and context[0] == "1/2")
    if context.beside(Meaning.DATE):
        return not (counts and first < second <= 4)
    before_time = re.match(rf" {context.language.terms['at']} \d", context.right)
    # "By 10/15" says when, and "by 1/3" how much.
    is_deadline = context.beside(Meaning.TIME) and (second > 10 or first >= second)
    is_shown = context.likeliest(Meaning.DATE, Meaning.SCORE) is Meaning.DATE or (
        is_deadline and not context.near(Meaning.SCORE)
    )
    return bool(before_time) or (is_shown and not counts)


def _is_day_with_dot(context: MatchContext, first: int, second: int) -> bool:
    """15.03 may as well be a time or a template's number."""
    language = context.language
    if language.code == "en" or not is_date(first, second):
        return False
    is_shown = _follows_weekday(context) or context.near(Meaning.DATE) > context.near(Meaning.VALUE)
    if language.code == "de" and context.right.startswith("."):
        goes_on = re.match(r"\.(?: [a-zäöü]|[-–,])", context.right)
        is_sure = goes_on or context.beside(Meaning.DATE) or context.follows_number
        if is_sure or is_shown:
            return bool(context.take(_DOT))
    if len(context["second"]) < 2:
        return False
    if context.likeliest(Meaning.DATE, Meaning.TIME, Meaning.VALUE) is Meaning.DATE:
        is_shown = is_shown or context.beside(Meaning.DATE)
    elif language.code != "de" and context.beside(Meaning.TIME):
        return False
    may_be_time = first <= 24 and second % 5 == 0 and context["first"][0] != "0"
    if may_be_time and (context.beside(Meaning.TIME) or not context.beside(Meaning.DATE)):
        return is_shown and context.near(Meaning.DATE) > context.near(Meaning.TIME)
    return is_shown or (context.beside(Meaning.DATE) and not context.beside(Meaning.VALUE))


def _is_day_with_dash(context: MatchContext, first: int, second: int) -> bool:
    """A range rises and has no leading zero. Only Dutch writes a date as 3-4."""
    is_label = context.beside(Meaning.LABEL) and not context.beside(Meaning.DATE)
    if not first or is_label or context.near(Meaning.SCORE):
        return False
    is_named = _follows_weekday(context) or bool(context.near(Meaning.DATE))
    is_shown = is_named or (context.beside(Meaning.DATE) and not context.near(Meaning.VALUE))
    is_time = context.near(Meaning.TIME) > context.near(Meaning.DATE)
    if context["second"][0] == "0":
        return is_shown or first > 12 or (context["first"][0] == "0" and not is_time)
    if context["first"][0] == "0":
        return is_shown and not is_time
    if context.language.code == "nl":
        counts = context.following.endswith(("en", "s")) and context.language.counted(context)
        is_placed = is_named or context.previous == "op"
        return is_shown and (first > second or (is_placed and not counts))
    return is_shown and first > 12 and context.language.code != "en"


def _without_year(context: MatchContext) -> str | None:
    if has_unit(context) or has_clock_word(context):
        return None
    is_day = {"/": _is_day_with_slash, ".": _is_day_with_dot, "-": _is_day_with_dash}
    if not is_day[context["mark"]](context, int(context["first"]), int(context["second"])):
        return None
    spoken = _in_figures(context, "")
    return spoken and spoken + context.full_stop()


def _month(context: MatchContext) -> int | None:
    """The month that is named, unless the name may be an ordinary word here."""
    language, name = context.language, context["month"]
    month = language.month_numbers.get(name.lower())
    takes_capital = language.code in {"en", "de"} or name.lower() not in language.own_month_numbers
    if month is None or (takes_capital and name.islower()):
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
    """Outside English, only a template puts the month first."""
    language = context.language
    is_english = context["month"].lower() not in language.own_month_numbers
    is_meant = language.code == "en" or is_english or context["year"] or context["day"][0] == "0"
    return _written(context) if is_meant and not has_unit(context) else None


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
    if context.following.lower() in language.month_numbers or context.beside(Meaning.LABEL):
        return None
    link = context["link"] or language.range_link(context.previous).strip()
    if context[0][0].isalpha():
        if re.match(r" (?:[a-z]+[^s]s|people|[ap]\.?m|[AP]\.?M)\b", context.right):
            return None  # May 3 and 5 others
        spoken = f"{language.date(first, month, None, context)} {link} {language.ordinal(last)}"
        return f"{spoken}, {language.year(int(context['year']))}" if context["year"] else spoken
    start = f"{'' if context.previous == 'the' else 'the '}{language.ordinal(first)}"
    return f"{start} {link} {language.date(last, month, full_year(context['year']), context)}"


def _first_of_days(context: MatchContext) -> str | None:
    """The 1 of "du 1 au 5 mai", which is said as the day of a date is."""
    language, day = context.language, int(context["day"])
    month = language.own_month_numbers.get(context["month"].lower())
    links = {"", "au", "al", *(language.terms[name] for name in ("to", "and", "or"))}
    if language.code == "en" or not month or context["link"] not in links:
        return None
    if not 0 < day < int(context["last"]) or context.beside(Meaning.LABEL):
        return None
    spoken = language.date(day, month, None, context).removesuffix(language.months[month - 1])
    return spoken.rstrip().removesuffix(" de")


def _two_years(context: MatchContext) -> str | None:
    """The winter of 2025/26, or the month 2026-03."""
    language, year, rest = context.language, int(context[1]), int(context[3])
    is_old = year < 1900
    if has_unit(context) or (
        is_old and not (rest > year % 100 and language.is_year(year, context))
    ):
        return None
    if rest == (year + 1) % 100 or (context[2] != "/" and rest > max(12, year % 100)):
        link = "" if context[2] == "/" else language.terms["to"]
        return f"{language.year(year)} {link} {language.cardinal(rest)}"
    return f"{language.months[rest - 1]} {language.year(year)}" if 0 < rest <= 12 else None


def _weekday_name(context: MatchContext, short: str) -> str:
    names = context.language.short_weekdays
    return names.get(short) or names[short.lower()]


def _weekday(context: MatchContext) -> str | None:
    """Most of these are also words, so without its dot a date or a cue must be there."""
    language, short = context.language, context[1]
    before_month = language.month_numbers.keys() & {*context.after(1)}
    before_date = re.match(r",? \d\d?[-./]\d\d?(?!\d)", context.right) or (
        before_month and re.match(r",? (?:\d|\w+\.? \d)", context.right)
    )
    is_cued = language.code in {"en", "de"} and context.beside(Meaning.DATE)
    if before_date or "." in context[0] or (is_cued and not context.following.istitle()):
        return _weekday_name(context, short)
    return None


def _weekdays(context: MatchContext) -> str:
    link = context[2].strip(" -–")
    link = f" {link} " if link else context.language.range_link(context.previous)
    return link.join(_weekday_name(context, context[n]) for n in (1, 3)) + context.full_stop()


def _english_weekday(context: MatchContext) -> str | None:
    """What a template wrote, and not the Friday of Black Friday."""
    language = context.language
    in_date = context[2] or (len(context[1]) > 3 and context.previous in language.function_words)
    if language.code == "en" or not in_date or (not context[2] and context.following.istitle()):
        return None
    return language.weekdays[[day[:3] for day in ENGLISH_WEEKDAYS].index(context[1][:3])]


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
        r"(?<!\d[./:])(?P<first>\d\d?)(?P<mark>[-./])(?P<second>\d\d?)(?![.,/:]?\d|\w)",
        _without_year,
    ),
    Rule("d", r"(?P<day>\d\d?)-(?P<month>{{month}})-(?P<year>\d\d)(?![.,:]?\d)", _written),
    Rule(
        "d",
        r"(?<![\w:])(?P<day>\d\d?)"
        + _SUFFIX
        + r"(?: of | de |[ -]|(?<=\.))(?P<month>{{month}})\b\.?"
        r"(?:(?:,| del?)?[ -]" + _YEAR + ")?",
        _written,
    ),
    Rule("d", _YEAR + r"-(?P<month>{{month}})-(?P<day>\d\d?)(?!\d)", _written),
    Rule("d", r"((?:1[1-9]|20)\d\d)([-–/])(\d\d)(?![-./,:]?\d)", _two_years),
    Rule("d", _DAYS + r" (?P<month>{{month}})\b(?: " + _YEAR + ")?", _days),
    Rule(
        "d",
        r"(?<![\w:.,])(?P<day>\d\d?)"
        r"(?=(?:[-–]| (?P<link>\w{1,4}) )(?P<last>\d\d?)\.? (?:de )?(?P<month>{{month}})\b)",
        _first_of_days,
    ),
    Rule("w", r"(?P<month>{{month}})\.? " + _DAYS + r"(?:, " + _YEAR + ")?", _days),
    Rule(
        "w",
        r"(?P<month>{{month}})(?:\.? (?:the )?|[-/])(?P<day>\d\d?)(?:st|nd|rd|th)?(?![.,:]?\d|\w)"
        r"(?:(?:,? |[-/])" + _YEAR + ")?",
        _month_and_day,
    ),
    Rule("w", r"(?P<month>{{month}})\.? " + _YEAR, _month_and_year),
    Rule(
        "w",
        r"({{weekday}})\.?( ?[-–] ?| (?:to|thru|through|and|bis|und) )({{weekday}})\b\.?",
        _weekdays,
    ),
    Rule("w", r"({{weekday}})(?:\.(?=,| [a-zà-ÿ\d])|(?![\w'’-]))", _weekday),
    Rule("w", r"({{english_weekday}})\b" + rf"(?=({_DATE_NEXT})?)", _english_weekday),
)
