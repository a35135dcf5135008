"""Roman numerals. They look like other things (XL, Malcolm X), so each use has its evidence."""

import re

from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule

_NUMERAL = r"(?=[IVXL])(?P<tens>XC|XL|L?X{0,3})(?P<ones>IX|IV|V?I{0,3})"
CANDIDATE = re.compile(rf"{_NUMERAL}(?P<suffix>e|ème|er|è?re)?")

_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_TENS = ("", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC")
_SIZES = frozenset({"L", "XL", "XX", "XXX"})


def _numeral(context: MatchContext) -> str | None:
    language = context.language
    number = 10 * _TENS.index(context["tens"]) + _ONES.index(context["ones"])
    if context["suffix"]:
        return _french_ordinal(context, number) if language.code == "fr" else None
    if context.beside(Meaning.CENTURY) and (context[0] != "I" or context.previous):
        is_french = language.code == "fr"
        return (
            language.ordinal(number) if is_french else language.in_succession(number, "m", context)
        )
    if gender := _ruler_gender(context):
        if language.code == "de" and context.right.startswith("."):
            context.end += 1
        return language.in_succession(number, gender, context) + context.full_stop()
    if _is_day(context, number):
        return language.cardinal(number) if number > 1 else language.ordinal(number)
    if "L" not in context[0] and (ordinal := language.ordinal_before(number, context)):
        return ordinal
    return language.cardinal(number) if _is_sequel(context) else None


def _french_ordinal(context: MatchContext, number: int) -> str | None:
    """Le XVIIIe and François Ier, but not the words "Le" and "Ver"."""
    numeral, suffix = context["tens"] + context["ones"], context["suffix"]
    if "r" in suffix:
        is_meant = number == 1 and bool(context.previous)
    else:
        is_meant = numeral not in {"I", "L"} and bool(len(numeral) > 1 or context.previous)
    gender = "f" if suffix.endswith("re") else "m"
    return context.language.ordinal(number, gender) if is_meant else None


def _last_word(context: MatchContext) -> str:
    """The word before as it is written, if only a space stands between."""
    return found[1] if (found := re.search(r"([^\W\d_]{2,40}) $", context.left)) else ""


def _may_be_letter(context: MatchContext) -> bool:
    """Whether one letter is an initial, part of a word such as X-ray, or the English "I"."""
    if len(context[0]) > 1:
        return False
    if re.match(r"\. [A-Z]|-", context.right):
        return True
    return context[0] == "I" and context.language.code == "en" and context.following.islower()


def _ruler_gender(context: MatchContext) -> str:
    """The gender of the ruler whose name stands before, or nothing."""
    name, is_royal = _last_word(context), context.near(Meaning.RULER)
    if not name.istitle() or "L" in context[0] or name.lower() in context.language.function_words:
        return ""
    # "Tell James I called" has a verb before the name.
    is_subject = {*context.before(2)[1:]} <= context.language.function_words
    if _may_be_letter(context) and not (context.following.islower() and (is_royal or is_subject)):
        return ""
    if context.beside(Meaning.QUEEN):
        return "f"
    if context.beside(Meaning.SEQUEL):
        return ""
    return "m" if context.beside(Meaning.RULER) or (is_royal and len(context[0]) > 1) else ""


def _is_day(context: MatchContext, number: int) -> bool:
    """Streets are named after days: via XX Settembre."""
    word, second = (word.lower() for word in context.next_words)
    month = second if word == "de" else word
    language = context.language
    return language.code != "en" and number <= 31 and month in language.months


def _is_sequel(context: MatchContext) -> bool:
    written, word = context[0], _last_word(context)
    if context.beside(Meaning.SEQUEL):
        return written != "L" and (word.istitle() or not _may_be_letter(context))
    if written in _SIZES or "L" in written or word.lower() in context.language.function_words:
        return False
    if len(written) == 1:
        is_film = written == "V" and context.near(Meaning.SEQUEL) and word[:1].isupper()
        return bool(is_film) and not _may_be_letter(context)
    return word[:1].isupper() or context.beside(Meaning.LABEL)


RULES = (Rule("w", rf"(?<!\w){CANDIDATE.pattern}(?!\w|['’](?!s\b))", _numeral),)
