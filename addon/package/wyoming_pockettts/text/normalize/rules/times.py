"""Times of day and durations."""

import re

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.language import Language, Place
from wyoming_pockettts.text.normalize.spot import Rule
from wyoming_pockettts.text.normalize.vocabulary import table

from .measures import has_unit

_SPANS = table("w=w; d=d; h hr hrs u std=h; m min mins mn=min; s sec secs sek seg=s")
_SPAN = r"(\d{1,4}) ?(w|d|hrs?|h|u|[Ss]td\.?|[Mm]ins?\.?|mn|m|secs?|[Ss]e[kg]\.?|s)(?![^\W\d]|/)"
_HALF_DAY = r"(?P<half>(?i:[ap]\.m\.|[ap]\. m\.|[ap]\.?m\b))"
_HOUR_MARK = re.compile(r" ?h\b")
_LONGEST_FIRST = ("w", "d", "h", "min", "s")


def duration(language: Language, parts: list[tuple[Amount, str]], spot: Place | None = None) -> str:
    """Amounts of time units as a list, without those that are zero."""
    kept = [part for part in parts if part[0].whole] or parts[-1:]
    return language.listed([language.count(n, language.units[unit], spot) for n, unit in kept])


def time_of_day(spot: Place, hour: int, minute: int, second: int, half: str = "") -> str:
    """A clock time. `half` is "A", "P" or empty."""
    language = spot.language
    spoken = language.clock(hour, minute, twelve_hour=bool(half))
    if second:
        spoken += f" {language.terms['and']} {language.count(Amount(second), language.units['s'])}"
    return f"{spoken} {half}M" if half else spoken


def _half_day(spot: Place) -> str:
    # "am" is a German word.
    if spot["half"] == "am" and spot.language.code == "de":
        spot.end = spot.match.start("half")
        return ""
    return spot["half"][:1].upper()


def _is_duration(spot: Place) -> bool:
    language, hour = spot.language, int(spot["hour"])
    if hour > 24:
        is_score = language.code == "de" and not (spot["second"] or spot["unit"])
        return not is_score or _has_duration_cue(spot)
    if spot["half"] or spot.previous in language.time_cues:
        return False
    if spot["clock"]:
        return spot["clock"] in language.unit_names and _has_duration_cue(spot)
    if spot["unit"]:
        return spot["unit"] != "h" or not language.clock_with_h or _has_duration_cue(spot)
    if spot["second"]:
        # Python writes a longer duration as "1 day, 2:03:04".
        return hour == 0 or bool(re.search(r"\d days?, $", spot.left)) or _has_duration_cue(spot)
    spans = {language.units[unit].many for unit in ("h", "min")}
    return spot.following in {"left", "remaining", *spans}


def _has_duration_cue(spot: Place) -> bool:
    return not spot.language.duration_cues.isdisjoint([*spot.before(6), *spot.after(3)])


def _is_said_to_last(spot: Place) -> bool:
    return spot.previous not in spot.language.time_cues and _has_duration_cue(spot)


def _with_colon(spot: Place) -> str | None:
    language = spot.language
    hour, minute, second = int(spot["hour"]), int(spot["minute"]), int(spot["second"] or 0)
    if _is_duration(spot):
        word = spot["unit"] or spot["clock"] or spot.following
        if word == spot.following and word.lower() in language.unit_names:
            spot.end += len(word) + 1
        in_hours = spot["second"] or word.lower().startswith(("h", "st", "or", "u"))
        units = ("h", "min", "s") if in_hours else ("min", "s")
        parts = zip(map(Amount, (hour, minute, second)), units, strict=False)
        return duration(language, list(parts), spot) + spot.full_stop()
    if hour > 24:
        return None
    return time_of_day(spot, hour, minute, second, _half_day(spot)) + spot.full_stop()


def _with_dot(spot: Place) -> str | None:
    """14.30 is a time only with a word that says so."""
    language = spot.language
    if not (spot["half"] or spot["clock"]):
        starts_range = re.match(
            rf" ?(?:[-–]|\w{{1,3}}) ?\d\d?\.\d\d (?:{language.clock_words})", spot.right
        )
        cued = language.code != "en" and spot.previous in language.time_cues - {"à", "a"}
        if cued:
            spot.take(_HOUR_MARK)
        if has_unit(spot) or not (starts_range or cued):
            return None
    elif spot["clock"] in language.unit_names and _is_said_to_last(spot):
        return None
    spoken = time_of_day(spot, int(spot["hour"]), int(spot["minute"]), 0, _half_day(spot))
    return spoken + spot.full_stop()


def _whole_hour(spot: Place) -> str | None:
    if not (half := _half_day(spot)):
        return None
    return time_of_day(spot, int(spot["hour"]), 0, 0, half) + spot.full_stop()


def _first_of_two_hours(spot: Place) -> str | None:
    """The 10 of "10-11 am", so that the dash joins two times."""
    return spot.language.cardinal(int(spot[0])) if spot.language.code == "en" else None


def _with_h(spot: Place) -> str | None:
    """7h30, and the Dutch 7u30."""
    language, hour, minute = spot.language, int(spot["hour"]), int(spot["minute"])
    if has_unit(spot):
        return None
    cued = spot.previous in language.time_cues
    is_clock = language.code == "fr" or (spot["mark"] == "u" and not _has_duration_cue(spot))
    if hour < 25 and (cued or is_clock):
        return language.clock(hour, minute)
    return duration(language, [(Amount(hour), "h"), (Amount(minute), "min")], spot)


def _spans(spot: Place) -> str | None:
    found = re.findall(_SPAN, spot[0])
    parts = [(Amount(int(number)), _SPANS[unit.lower().rstrip(".")]) for number, unit in found]
    ranks = [_LONGEST_FIRST.index(unit) for _, unit in parts]
    if ranks != sorted(set(ranks)):
        return None
    return duration(spot.language, parts, spot) + spot.full_stop()


def _iso_duration(spot: Place) -> str | None:
    units = ("y", "mo", "w", "d", "h", "min", "s")
    parts = [(Amount(int(n)), u) for n, u in zip(spot.match.groups(), units, strict=True) if n]
    is_model_name = "T" not in spot[0] and not spot[0].endswith("D")
    return duration(spot.language, parts, spot) if parts and not is_model_name else None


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
