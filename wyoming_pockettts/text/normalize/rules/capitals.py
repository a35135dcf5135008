"""Capitals that are no acronym: points of the compass and Roman numerals.

Both look like other things (NO, SO, XL, Malcolm X), so a word nearby must say what they are.
"""

import re

from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import table, words

_POINT = r"[NSZEWO]{1,3}"
_NUMERAL = r"(?=[IVX])(X{0,3})(IX|IV|V?I{0,3})"
CANDIDATE = re.compile(rf"{_POINT}|{_NUMERAL}(?:e|ème|er)?")

_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_WIND = re.compile(
    r"wind(?!ow)|\b(?:gust|breeze|böen|vents?\b|vi?ent[oi]|rafale|racha|raffic|rajada|waai)"
)
# One letter may be an initial or a unit, unless it follows one of these.
_FROM = words("the from mph aus de du del da do het uit")
_CENTURY = words("siglo siglos século séculos secolo")
_NUMBERED = words("war part act phase teil akt partie acte parte acto atto ato fase deel")
_RULERS = table("""
    charles edward george henry james john louis paul philip richard william benedict leo pius=m
    friedrich heinrich karl ludwig otto wilhelm benedikt françois henri napoléon philippe léon=m
    alfonso carlos felipe fernando león pablo carlo emanuele federico leone luigi paolo umberto=m
    afonso joão leão manuel paulo pedro filips karel lodewijk willem=m
    elizabeth elisabeth élisabeth elisabetta isabel katharina catherine maria=f
""")


def _compass_point(context: MatchContext) -> str | None:
    points, written = context.language.compass, context[0]
    if written[-2:] not in points or not _WIND.search(context.left.lower()):
        return None
    if len(written) == 1:
        is_meant = context.previous in _FROM and not context.right.startswith(("-", "'", "’"))
        return points[written] if is_meant else None
    if len(written) == 2:
        return points[written]
    return f"{points[written[0]]}-{points[written[1:]]}" if written[0] in written[1:] else None


def _roman_numeral(context: MatchContext) -> str | None:
    language, previous = context.language, context.previous
    number = 10 * len(context[1]) + _ONES.index(context[2])
    is_century = context.following.lower() in {"secolo", "siècle", "siècles"}
    if context[3]:  # Le XVIIIe, but not the word "Ver".
        is_ordinal = language.code == "fr" and (is_century or len(context[1] + context[2]) > 1)
        return language.ordinal(number) if is_ordinal else None
    if previous in _CENTURY or context.following.lower() == "secolo":
        return language.in_succession(number, "m", context)
    if is_century:
        return language.ordinal(number)
    if len(context[0]) == 1 and not context.left.endswith("World War "):
        return None
    if previous in _RULERS:
        if language.code == "de" and context.right.startswith("."):
            context.end += 1
        return language.in_succession(number, _RULERS[previous], context) + context.full_stop()
    is_numbered = previous in _NUMBERED or previous in language.labels
    return language.cardinal(number) if is_numbered else None


RULES = (
    Rule("w", rf"(?<!\w){_POINT}(?!\w)", _compass_point),
    Rule("w", rf"(?<!\w){_NUMERAL}(e|ème|er)?(?![\w'’])", _roman_numeral),
)
