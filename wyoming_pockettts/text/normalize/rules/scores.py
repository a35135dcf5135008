"""Two numbers that are the result of a match, or a ratio."""

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule

from .arithmetic import is_sum
from .measures import has_clock_word, has_unit


def _is_score(context: MatchContext, first: int, second: int) -> bool:
    sign, language = context["sign"], context.language
    rivals = (Meaning.TIME, Meaning.DURATION, Meaning.RATIO) if sign == ":" else ()
    is_told = context.likeliest(Meaning.SCORE, *rivals) is Meaning.SCORE
    in_game = bool(context.evidence(Meaning.GAME)) and not context.beside(Meaning.TIME)
    if sign == ":":
        # A game starts at a round time, and Portuguese writes its result with an x.
        return language.code != "pt" and (is_told or (in_game and second % 5 > 0))
    if sign in "xX×":
        between_teams = context.previous and context.following.istitle()
        is_shown = is_told or in_game or between_teams or not (first and second)
        return language.code == "pt" and bool(is_shown)
    if first >= second and not context["space"]:
        return first < 100 or is_told  # A range rises.
    # "Won 2-3 games" counts them.
    counts = language.counted(context) and context.following.endswith(("s", "e", "i", "n"))
    return (is_told or (first == 0 and in_game)) and not counts


def _pair(context: MatchContext) -> str | None:
    language, first, second = context.language, int(context["first"]), int(context["second"])
    if has_unit(context) or has_clock_word(context):
        return None
    if is_sum(context) and not (context["sign"] == "×" and context.near(Meaning.SCORE)):
        return None
    if context[0] in {"24-7", "50-50"} and not context.near(Meaning.SCORE):
        link = ""
    elif context["sign"] == ":" and _is_ratio(context, first, second):
        link = language.terms["ratio"]
    elif len(context["second"]) < 4 and _is_score(context, first, second):
        link = language.terms["score"]
    else:
        return None
    return f"{language.cardinal(first)} {link} {language.cardinal(second)}"


def _is_ratio(context: MatchContext, first: int, second: int) -> bool:
    if context.likeliest(Meaning.RATIO, Meaning.TIME, Meaning.DURATION) is Meaning.RATIO:
        return True
    return first == 1 and second >= 60 and not context.near(Meaning.SCORE)


RULES = (
    Rule(
        "d",
        r"(?<![\w:/.,-])(?P<first>0|[1-9]\d{0,2})(?P<space> ?)(?P<sign>[-–:xX×])(?P=space)"
        r"(?P<second>0|[1-9]\d{0,5})(?![-.,:/]?\d|\w| ?(?i:[ap]\.?m)\b)",
        _pair,
    ),
)
