"""Times of day and durations."""

import re
from dataclasses import replace

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import Language, MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import table

from .measures import has_clock_word, has_unit, take_rate

_SPANS = table("w=w; d=d; h hr hrs u std=h; m min mins mn=min; s sec secs sek seg=s")
_SPAN = r"(\d{1,4}) ?(w|d|hrs?|h|u|[Ss]td\.?|[Mm]ins?\.?|mn|m|secs?|[Ss]e[kg]\.?|s)(?![^\W\d]|/)"
_HALF_DAY = r"(?P<half>(?i:[ap]\.m\.|[ap]\. m\.|[ap]\.?m\b))"
_HOUR_MARK = re.compile(r" ?h\b")
_PACE = re.compile(
    r" ?(?:[Mm]in)?(?=/[^\W\d]| a mile| (?:per|pro|par|por|al) (?:km|[Kk]il|quil|chil|mi))"
)
_DOTTED = r"(?:[01]?\d|2[0-4])\.[0-5]\d"
_RANGE_END = re.compile(rf" ?(?:[-–]|[^\W\d]{{1,5}}) ?({_DOTTED})(?![.,]?\d)")
_RANGE_START = re.compile(rf"(?<![\d.,€$£])({_DOTTED}) ?(?:[-–]|[^\W\d]{{1,5}}) ?$")
_OTHER_DURATION = re.compile(r"(?: ?[-–] ?| [^\W\d]{1,4} )\d:[0-5]\d")
_LONGEST_FIRST = ("w", "d", "h", "min", "s")


def duration(
    language: Language, parts: list[tuple[Amount, str]], context: MatchContext | None = None
) -> str:
    """Amounts of time units as a list, without those that are zero."""
    kept = [part for part in parts if part[0].whole or part[0].decimals] or parts[-1:]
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


def _lasts(context: MatchContext) -> bool:
    return context.likeliest(Meaning.DURATION, Meaning.TIME) is Meaning.DURATION


def _is_duration(context: MatchContext) -> bool:
    language, hour = context.language, int(context["hour"])
    if context["part"] or _PACE.match(context.match.string, context.match.end("minute")):
        return True
    if hour > 24:
        return (
            language.code != "de" or bool(context["second"] or context["unit"]) or _lasts(context)
        )
    if context["half"] or context.beside(Meaning.TIME):
        return context.following in {"Stunden", "Minuten"}  # bis 2:00 Stunden
    if context["clock"]:
        return context["clock"] in language.unit_names and _lasts(context)
    if context["unit"]:
        return context["unit"] != "h" or not language.clock_with_h or _lasts(context)
    return _is_unmarked_duration(context, hour)


def _counted_word(context: MatchContext) -> str:
    """The word after it, or after the range that it begins: 1:30 to 2:00 hours."""
    ahead = replace(context)
    if not context.language.clock_with_h:  # There, "heures" also follows a time of day.
        ahead.take(_OTHER_DURATION)
    return ahead.following


def _is_unmarked_duration(context: MatchContext, hour: int) -> bool:
    if context["second"]:
        # Python writes a longer duration as "1 day, 2:03:04".
        return hour == 0 or bool(re.search(r"\d days?, $", context.left)) or _lasts(context)
    if _counted_word(context) in {context.language.units[unit].many for unit in ("h", "min")}:
        return True
    is_told = context.beside(Meaning.DURATION) or context.near(Meaning.DURATION) >= 1 / 2
    if context["minute"] == "00" and not (is_told or _units_of_duration(context, "")):
        return False
    # Late hours are more often times of day than a word such as "still" is about how long.
    is_short = hour < 10 or context.beside(Meaning.DURATION) or context.near(Meaning.MINUTES)
    return bool(is_short) and _lasts(context)


def _units_of_duration(context: MatchContext, word: str) -> tuple[str, ...]:
    """What the fields count. Empty if nothing tells 1:30 hours from 1:30 minutes."""
    if context["second"]:
        return "h", "min", "s"
    if word:
        return ("h", "min") if word.lower().startswith(("h", "st", "or", "u")) else ("min", "s")
    scale = context.likeliest(Meaning.HOURS, Meaning.MINUTES)
    if scale is Meaning.HOURS and not context["part"]:
        return "h", "min"
    is_countdown = context.following in {"left", "remaining"} or int(context["hour"]) > 24
    is_pace = _PACE.match(context.right)
    return ("min", "s") if scale or is_countdown or is_pace or context["part"] else ()


def _duration_with_colon(context: MatchContext) -> str:
    language, word = context.language, context["unit"] or context["clock"]
    spans = {language.units[unit] for unit in ("h", "min")}
    if not word and language.unit_names.get(_counted_word(context).lower()) in spans:
        word = _counted_word(context)
        context.end += (len(word) + 1) * (word == context.following)
    if not (units := _units_of_duration(context, word)):
        return _plainly(context)
    amounts = (
        Amount(int(context["hour"])),
        Amount(int(context["minute"]), context["part"]),
        Amount(int(context["second"] or 0)),
    )
    spoken = duration(language, list(zip(amounts, units, strict=False)), context)
    return spoken + take_rate(context) + context.full_stop()


def _plainly(context: MatchContext) -> str:
    language, minute = context.language, context["minute"]
    if language.code == "en" and minute[0] == "0" != minute[1]:
        return f"{language.cardinal(int(context['hour']))} oh {language.cardinal(int(minute))}"
    return f"{language.cardinal(int(context['hour']))} {language.figure(minute)}"


def _is_time_of_day(context: MatchContext) -> bool:
    """The shape is evidence enough, except that little happens at 1:15 at night."""
    if context.match.end() > context.match.end("minute"):
        return True
    if context.likeliest(Meaning.VERSE, Meaning.TIME) is Meaning.VERSE:
        return False
    if context["hour"] not in {"1", "2"} or context["minute"] == "00":
        return True
    follows_noun = context.previous not in {"", *context.language.function_words}
    return not follows_noun or bool(context.evidence(Meaning.TIME))


def _with_colon(context: MatchContext) -> str | None:
    hour, minute, second = int(context["hour"]), int(context["minute"]), int(context["second"] or 0)
    if _is_duration(context):
        return _duration_with_colon(context)
    if hour > 24:
        return None
    if not _is_time_of_day(context):
        return _plainly(context)
    return time_of_day(context, hour, minute, second, _half_day(context)) + context.full_stop()


def _is_range_of_times(context: MatchContext) -> bool:
    """Whether this is one end of 9.00-17.30."""
    after = replace(context)
    if found := after.take(_RANGE_END):
        start, end = context[0], found[1]
    elif found := _RANGE_START.search(context.left):
        start, end = found[1], context[0]
    else:
        return False
    if has_clock_word(after) or re.match(" ?" + _HALF_DAY, after.right):
        return True
    if not after.take(_HOUR_MARK) and has_unit(after):
        return False
    if context.near(Meaning.TIME) != context.near(Meaning.VALUE):
        return context.near(Meaning.TIME) > context.near(Meaning.VALUE)
    # A template would not end a number with a zero.
    is_round = {start[-2:], end[-2:]} <= {"00", "15", "30", "45"} and "0" in start[-1] + end[-1]
    return is_round and float(start) + (1 if float(start) < 6 else 0.1) <= float(end)


def _is_time_with_dot(context: MatchContext) -> bool:
    """14.30 is a decimal number unless something says that it is a time."""
    language, is_padded = (
        context.language,
        context["hour"].startswith("0") and context["hour"] != "0",
    )
    if context["half"] or context["clock"]:
        return not (context["clock"] in language.unit_names and _lasts(context))
    in_range = _is_range_of_times(context)
    if language.code != "en" and context.take(_HOUR_MARK):
        is_round = context[0][-1] == "0" and int(context["hour"]) > 5  # No template's float.
        is_shown = in_range or is_padded or context.evidence(Meaning.TIME) or is_round
        return bool(is_shown) and not _lasts(context)
    if has_unit(context) or context.right.startswith("/"):
        return False
    if in_range or (context.beside(Meaning.TIME) and not context.beside(Meaning.VALUE)):
        return True
    if context.near(Meaning.TIME) > context.near(Meaning.VALUE):
        return context.beside(Meaning.TIME) or not language.counted(context)
    # "At 7.30" is the British way to write a time.
    is_british = language.code == "en" and not language.month_first and context[0][-1] in "05"
    return is_british and context.beside(Meaning.TIME) and not context.near(Meaning.VALUE)


def _with_dot(context: MatchContext) -> str | None:
    if not _is_time_with_dot(context):
        return None
    hour, minute = int(context["hour"]), int(context["minute"])
    return time_of_day(context, hour, minute, 0, _half_day(context)) + context.full_stop()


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
    cued = context.beside(Meaning.TIME)
    is_clock = language.code == "fr" or (context["mark"] == "u" and not _lasts(context))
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


def _decade(context: MatchContext) -> str | None:
    """80s is seconds only with evidence, or if it is a usual length of time."""
    digits = context[1]
    if len(digits) == 2 and not (context[2] or context.left.endswith(("'", "’"))):
        lasts = max(map(context.evidence, (Meaning.DURATION, Meaning.SECONDS)))
        beside_name = context.following.istitle() if context.following else context.follows_name
        in_title = beside_name and context.language.code != "de"
        lead = lasts - context.evidence(Meaning.DECADE) - 2 * in_title
        in_series = re.search(r"0s\W{1,3}(?:\w{1,4} )?$", context.left) or re.match(
            r"(?:[-–/]|, | \w{1,3} )\d0s\b", context.right
        )
        is_usual_length = digits in {"10", "20", "30", "60"} and not in_series
        if lead > 0 or (lead == 0 and is_usual_length):
            return None
    return context.language.decade(digits)


def _iso_duration(context: MatchContext) -> str | None:
    units = ("y", "mo", "w", "d", "h", "min", "s")
    parts = [(Amount(int(n)), u) for n, u in zip(context.match.groups(), units, strict=True) if n]
    is_model_name = "T" not in context[0] and not context[0].endswith("D")
    return duration(context.language, parts, context) if parts and not is_model_name else None


RULES = (
    Rule(
        "d",
        r"(?<!\d:)(?P<hour>\d{1,3}):(?P<minute>[0-5]\d)"
        r"(?::(?P<second>[0-5]\d)(?:\.\d{1,9})?|[.,](?P<part>\d{1,3})(?![.:]?\d))?"
        r"(?!:?\d| =)(?: ?(?:"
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
    Rule("d", r"(?<![\w.,])(\d0|1[1-9]\d0|20\d0)(['’]?)s\b", _decade),
    Rule("d", r"(?P<hour>\d\d?)( ?)(?P<mark>[hHu])\2(?P<minute>[0-5]\d)(?![.,]?\d|\w)", _with_h),
    Rule(
        "w",
        r"P(?:(\d{1,4})Y)?(?:(\d{1,4})M)?(?:(\d{1,4})W)?(?:(\d{1,4})D)?"
        r"(?:T(?:(\d{1,4})H)?(?:(\d{1,4})M)?(?:(\d{1,6})S)?)?\b",
        _iso_duration,
    ),
)
