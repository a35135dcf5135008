"""Times of day and durations."""

import re

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.language import Language
from wyoming_pockettts.text.normalize.vocabulary import table

from .measures import has_unit

_SPANS = table("w=w; d=d; h hr hrs u std=h; m min mins mn=min; s sec secs sek seg=s")
_SPAN = r"(\d{1,4}) ?(w|d|hrs?|h|u|[Ss]td\.?|[Mm]ins?\.?|mn|m|secs?|[Ss]e[kg]\.?|s)(?![^\W\d]|/)"
_HALF_DAY = r"(?P<half>(?i:[ap]\.m\.|[ap]\. m\.|[ap]\.?m\b))"
_HOUR_MARK = re.compile(r" ?h\b")
_LONGEST_FIRST = ("w", "d", "h", "min", "s")


def duration(
    language: Language, parts: list[tuple[Amount, str]], context: MatchContext | None = None
) -> str:
    """Amounts of time units as a list, without those that are zero."""
    kept = [part for part in parts if part[0].whole] or parts[-1:]
    return language.listed([language.count(n, language.units[unit], context) for n, unit in kept])


def time_of_day(context: MatchContext, hour: int, minute: int, second: int, half: str = "") -> str:
    """A clock time. `half` is "A", "P" or empty."""
    language = context.language
    spoken = language.clock(hour, minute, twelve_hour=bool(half))
    if second:
        spoken += f" {language.terms['and']} {language.count(Amount(second), language.units['s'])}"
    return f"{spoken} {half}M" if half else spoken


def _half_day(context: MatchContext) -> str:
    # "am" is a German word.
    if context["half"] == "am" and context.language.code == "de":
        context.end = context.match.start("half")
        return ""
    return context["half"][:1].upper()


def _is_duration(context: MatchContext) -> bool:
    language, hour = context.language, int(context["hour"])
    if hour > 24:
        is_score = language.code == "de" and not (context["second"] or context["unit"])
        return not is_score or _has_duration_cue(context)
    if context["half"] or context.previous in language.time_cues:
        return False
    if context["clock"]:
        return context["clock"] in language.unit_names and _has_duration_cue(context)
    if context["unit"]:
        return context["unit"] != "h" or not language.clock_with_h or _has_duration_cue(context)
    if context["second"]:
        # Python writes a longer duration as "1 day, 2:03:04".
        return (
            hour == 0 or bool(re.search(r"\d days?, $", context.left)) or _has_duration_cue(context)
        )
    spans = {language.units[unit].many for unit in ("h", "min")}
    return context.following in {"left", "remaining", *spans}


def _has_duration_cue(context: MatchContext) -> bool:
    return not context.language.duration_cues.isdisjoint([*context.before(6), *context.after(3)])


def _is_said_to_last(context: MatchContext) -> bool:
    return context.previous not in context.language.time_cues and _has_duration_cue(context)


def _with_colon(context: MatchContext) -> str | None:
    language = context.language
    hour, minute, second = int(context["hour"]), int(context["minute"]), int(context["second"] or 0)
    if _is_duration(context):
        word = context["unit"] or context["clock"] or context.following
        if word == context.following and word.lower() in language.unit_names:
            context.end += len(word) + 1
        in_hours = context["second"] or word.lower().startswith(("h", "st", "or", "u"))
        units = ("h", "min", "s") if in_hours else ("min", "s")
        parts = zip(map(Amount, (hour, minute, second)), units, strict=False)
        return duration(language, list(parts), context) + context.full_stop()
    if hour > 24:
        return None
    return time_of_day(context, hour, minute, second, _half_day(context)) + context.full_stop()


def _with_dot(context: MatchContext) -> str | None:
    """14.30 is a time only with a word that says so."""
    language = context.language
    if not (context["half"] or context["clock"]):
        starts_range = re.match(
            rf" ?(?:[-–]|\w{{1,3}}) ?\d\d?\.\d\d (?:{language.clock_words})", context.right
        )
        cued = language.code != "en" and context.previous in language.time_cues - {"à", "a"}
        if cued:
            context.take(_HOUR_MARK)
        if has_unit(context) or not (starts_range or cued):
            return None
    elif context["clock"] in language.unit_names and _is_said_to_last(context):
        return None
    spoken = time_of_day(
        context, int(context["hour"]), int(context["minute"]), 0, _half_day(context)
    )
    return spoken + context.full_stop()


def _whole_hour(context: MatchContext) -> str | None:
    if not (half := _half_day(context)):
        return None
    return time_of_day(context, int(context["hour"]), 0, 0, half) + context.full_stop()


def _first_of_two_hours(context: MatchContext) -> str | None:
    """The 10 of "10-11 am", so that the dash joins two times."""
    return context.language.cardinal(int(context[0])) if context.language.code == "en" else None


def _with_h(context: MatchContext) -> str | None:
    """7h30, and the Dutch 7u30."""
    language, hour, minute = context.language, int(context["hour"]), int(context["minute"])
    if has_unit(context):
        return None
    cued = context.previous in language.time_cues
    is_clock = language.code == "fr" or (context["mark"] == "u" and not _has_duration_cue(context))
    if hour < 25 and (cued or is_clock):
        return language.clock(hour, minute)
    return duration(language, [(Amount(hour), "h"), (Amount(minute), "min")], context)


def _spans(context: MatchContext) -> str | None:
    found = re.findall(_SPAN, context[0])
    parts = [(Amount(int(number)), _SPANS[unit.lower().rstrip(".")]) for number, unit in found]
    ranks = [_LONGEST_FIRST.index(unit) for _, unit in parts]
    if ranks != sorted(set(ranks)):
        return None
    return duration(context.language, parts, context) + context.full_stop()


def _iso_duration(context: MatchContext) -> str | None:
    units = ("y", "mo", "w", "d", "h", "min", "s")
    parts = [(Amount(int(n)), u) for n, u in zip(context.match.groups(), units, strict=True) if n]
    is_model_name = "T" not in context[0] and not context[0].endswith("D")
    return duration(context.language, parts, context) if parts and not is_model_name else None


RULES = (
    Rule(
        "d",
        r"(?<!\d:)(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d{1,9})?)?"
        r"(?!:?\d)(?: ?(?:"
        + _HALF_DAY
        + r"|(?P<clock>{{clock}})\b|(?P<unit>h|hrs?|[Mm]in|Std)\b))?",
        _with_colon,
    ),
    Rule(
        "d",
        r"(?<![\d.,]\.)(?P<hour>[01]?\d|2[0-4])\.(?P<minute>[0-5]\d)(?![.,]?\d)"
        r"(?: ?(?:" + _HALF_DAY + r"|(?P<clock>{{clock}})\b))?",
        _with_dot,
    ),
    Rule("d", r"(?P<hour>0?[1-9]|1[0-2]) ?" + _HALF_DAY, _whole_hour),
    Rule("d", r"\d\d?(?=[-–]\d\d? ?(?i:[ap]\.?m)\b)", _first_of_two_hours),
    Rule("d", rf"(?<![^\W_]){_SPAN}(?:,? ?{_SPAN}){{1,4}}(?!\d)", _spans),
    Rule("d", r"(?P<hour>\d\d?)( ?)(?P<mark>[hHu])\2(?P<minute>[0-5]\d)(?![.,]?\d|\w)", _with_h),
    Rule(
        "w",
        r"P(?:(\d{1,4})Y)?(?:(\d{1,4})M)?(?:(\d{1,4})W)?(?:(\d{1,4})D)?"
        r"(?:T(?:(\d{1,4})H)?(?:(\d{1,4})M)?(?:(\d{1,6})S)?)?\b",
        _iso_duration,
    ),
)
