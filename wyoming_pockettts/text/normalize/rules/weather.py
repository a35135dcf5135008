"""Home Assistant's weather states and points of the compass, which it writes in English."""

import re

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import words

from .measures import names_road

POINT = re.compile(r"[NSZEWOL]{1,3}")
# The first word of each state.
STATE_WORDS = (
    *("clear", "cloudy", "exceptional", "fog", "hail", "lightning", "partly", "partlycloudy"),
    *("pouring", "rainy", "snowy", "sunny", "windy"),
)
# Beside one of these, which no other of our languages has, a state is part of an English title.
_ENGLISH = words("the that this these those my your our his and with day days")
_NUMBER_BEFORE = re.compile(r"\d{1,4}[ -]?$")


def _state(context: MatchContext) -> str | None:
    """A template may have given it capitals, or spaces for its dash. Sunny is also a name."""
    language, written = context.language, context[0]
    spoken = language.weather.get(re.sub("[-_ ]", "", written.lower()))
    is_english = not _ENGLISH.isdisjoint((context.previous, context.following.lower()))
    if is_english and language.code != "en":
        return None
    if spoken and written.isalpha() and not written.islower() and "partly" not in written.lower():
        is_told = context.near(Meaning.WEATHER) or context.near(Meaning.TEMPERATURE)
        is_told = is_told or context.beside(Meaning.MEASURE) or "°" in context.right
        starts_name = context.following.istitle() and context.following.lower() != "grad"
        return spoken if is_told and not starts_name else None
    return spoken


def _point(context: MatchContext) -> str | None:
    """They look like words (NO, SO) and initials, so they need a road, or a cue such as "wind"."""
    language = context.language
    points, written = language.compass, context[0]
    letters = "".join(language.compass_letters.get(letter, letter) for letter in written)
    number = _NUMBER_BEFORE.search(context.left)
    if number and letters in points and names_road(context, context.left[: number.start()]):
        return points[letters]
    if letters[-2:] not in points or not context.near(Meaning.WIND) or context.left[-1:].isdigit():
        return None
    if len(letters) == 1:
        return language.from_point(letters, context) if _is_lone_point(context) else None
    if len(letters) == 2:
        return None if _is_stressed_word(context) else points[letters]
    return f"{points[letters[0]]}-{points[letters[1:]]}" if letters[0] in letters[1:] else None


def _is_stressed_word(context: MatchContext) -> bool:
    """Whether it is the NO of "NO hay viento". A point ends its phrase, or is led by the wind."""
    language, word = context.language, context.previous
    if context[0] not in language.wordlike_points or not context.following:
        return False
    if context.beside(Meaning.WIND) or context.following in language.units:
        return False
    is_named = Meaning.WIND in language.evidence.meanings("near", word)
    if is_named and Meaning.WIND in language.evidence.meanings("near", context.following.lower()):
        return True  # El viento NO sopla.
    has_speed = re.search(r"\d[^\s,]* ?[^\s,]*,? $", context.left) or re.match(
        r" \w{1,3} \d", context.right
    )
    return not (has_speed or context.led_by(Meaning.WIND, 3))


def _is_lone_point(context: MatchContext) -> bool:
    if context.right.startswith(("-", "'", "’")) or re.match(r"\.[A-Z]", context.right):
        return False
    if context.beside(Meaning.WIND):
        return True
    is_initial = re.match(r"\. [A-Z]", context.right) or context.beside(Meaning.LABEL)
    language, word = context.language, context.previous
    is_named = Meaning.WIND in language.evidence.meanings("near", word)
    is_placed = not word or is_named or word in language.function_words or word in language.units
    return is_placed and context.led_by(Meaning.WIND, 4) and not is_initial


RULES = (
    Rule(
        "w",
        r"(?<![\w-])(?i:partly[-_ ]?cloudy|clear[-_ ]night|(?:lightning|snowy)[-_ ]rainy"
        r"|windy[-_ ]variant|[a-z]{3,11})(?![\w-])",
        _state,
    ),
    Rule("w", rf"(?<![^\W\d]){POINT.pattern}(?!\w)", _point),
)
