"""Two numbers with a slash that are no date: fractions, ratings and pairs of readings."""

from dataclasses import replace

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule

from .arithmetic import is_sum
from .measures import has_unit, take_rate, take_symbol

_USUAL_PARTS = frozenset({2, 3, 4, 8, 16})


def _is_fraction(context: MatchContext, top: int, bottom: int) -> bool:
    if context["mark"] == "⁄" or context["suffix"]:
        return bottom > 1
    if not 0 < top < bottom or context.beside(Meaning.LABEL):
        return False
    if bottom in _USUAL_PARTS or (top == 1 and bottom in {5, 6, 10, 100}):
        return True
    if context.near(Meaning.SCORE):
        return False
    is_measure = has_unit(context) and (top == 1 or bottom in {32, 64})
    return is_measure or (context.beside(Meaning.PART) and (top == 1 or bottom <= 20))


def _fraction(context: MatchContext) -> str | None:
    language = context.language
    whole, top, bottom = int(context["whole"] or 0), int(context["top"]), int(context["bottom"])
    if not _is_fraction(context, top, bottom):
        return None
    is_proper = top < bottom
    if is_proper and (symbol := take_symbol(context)):
        code = language.currency_codes.get(symbol)
        unit = language.currencies[code] if code else language.units[symbol]
        return language.fraction_of(whole, top, bottom, unit, context) + take_rate(context)
    counted = language.counted(context)
    if is_proper and counted and context.following == counted.one:
        context.end += len(counted.one) + 1
        return language.fraction_of(whole, top, bottom, counted, context)
    return language.mixed_fraction(whole, top, bottom) if whole else language.fraction(top, bottom)


def _ratio(context: MatchContext) -> str | None:
    """3/5 stars, or a blood pressure of 120/80."""
    language, top, bottom = context.language, int(context[1]), int(context[2])
    if is_sum(context):
        return None
    if context[0] in {"24/7", "50/50"}:
        return f"{language.cardinal(top)} {language.cardinal(bottom)}"
    context.end = context.match.start(2)
    return f"{language.cardinal(top)} {language.terms['out_of' if top <= bottom else 'over']}"


def _rating(context: MatchContext) -> str | None:
    """The 4.5 of 4.5/5."""
    language, amount = context.language, context.language.parse(context[1])
    is_price = has_unit(replace(context, end=context.match.end(2)))  # 2.20/100 g
    if amount is None or amount.whole >= int(context[2]) or is_price:
        return None
    return f"{language.amount(amount)} {language.terms['out_of']}"


RULES = (
    Rule(
        "d",
        r"(?<!/)(?:(?P<whole>\d{1,3})(?:  ?|-))?(?P<top>\d\d?)(?P<mark>[/⁄])(?P<bottom>\d{1,4})"
        r"(?![./,]?\d)(?P<suffix>(?:rd|th|nd|e|ème|s?tel|de|ste)s?\b| avos\b)?",
        _fraction,
    ),
    Rule("d", r"(?<!/)([1-9]\d{0,3}|0)[/⁄]([1-9]\d{0,3})(?![./,]?\d)", _ratio),
    Rule("d", r"(?<![/.,])(\d\d?[.,]\d\d?)/(?=(5|10|20|100)(?![./,]?\d))", _rating),
)
