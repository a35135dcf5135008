"""Finds the unit or currency after a number, and what it is divided by."""

import re
from dataclasses import replace

from wyoming_pockettts.text.normalize.context import MatchContext
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.vocabulary import words

_SLASH = re.compile(r" ?/ ?(?:(100) ?)?(?=[^\W\d_²³]|\()")
_PRODUCT = re.compile(r"\((\w{1,4})·(\w{1,4})\)")
_WORD = re.compile(r"[^\W\d_²³]{1,30}")
_AFTER_MINUTES = words("left remaining timer late")
# These follow a measure, but not the word that "in" or "ha" also is.
_AFTER_MEASURE = words("""
    of de di and or is was by per so today tonight tomorrow overnight yesterday long wide tall deep
    thick high fell expected
""")
# Letters that name a bus or a seat as often as they are a unit, with what shows the unit.
_UNIT_SHOWN_BY: dict[str, tuple[Meaning, ...]] = {
    "A": (Meaning.ELECTRIC,),
    "C": (Meaning.TEMPERATURE,),
    "F": (Meaning.TEMPERATURE,),
}
_WORD_GOES_ON = re.compile(r"-[^\W\d]{2}")
_SHORT_DOT = re.compile(r"\.(?= [a-zà-ÿ]|[,;:)])")


def take_symbol(context: MatchContext) -> str:
    """Extends the match over the symbol of a unit or currency, if one comes next."""
    found = context.language.unit_pattern.match(context.match.string, context.end)
    if not found or not _is_meant(replace(context, end=found.end()), found[2], found[1]):
        return ""
    context.end = found.end()
    symbol, units = found[2], context.language.units
    if symbol.isalpha():
        context.take(_SHORT_DOT)
    elif symbol in units and context.following == units[symbol].many:
        context.end += len(context.following) + 1  # said twice: 21° degrees
    is_minutes = context.following == "ago" or (
        not found[1] and context.following in _AFTER_MINUTES
    )
    return "min" if symbol == "m" and is_minutes else symbol


def has_unit(context: MatchContext) -> bool:
    """Whether a unit follows, as a symbol or as a word."""
    return context.following.lower() in context.language.unit_names or bool(
        take_symbol(replace(context))
    )


def has_clock_word(context: MatchContext) -> bool:
    """Whether a word such as "Uhr" follows."""
    return bool(re.match(rf" ?(?:{context.language.clock_words})\b", context.right))


def take_rate(context: MatchContext) -> str:
    """Extends the match over any `/h` or `/100km`, and gives the words for it."""
    language, spoken = context.language, ""
    per = language.terms["per"]
    for _ in range(3):
        start = context.end
        if not (slash := context.take(_SLASH)):
            break
        if (product := context.take(_PRODUCT)) and all(
            s in language.units for s in product.groups()
        ):
            spoken += "".join(f" {per} {language.units[s].one}" for s in product.groups())
        elif (found := context.take(language.unit_pattern)) and found[2] in language.units:
            unit = language.units[found[2]]
            if slash[1]:
                spoken += f" {per} {language.cardinal(100)} {unit.many}"
            else:
                spoken += " " + language.rates.get(found[2].rstrip("."), f"{per} {unit.one}")
        elif (
            not (product or found or slash[1])
            and (word := context.take(_WORD))
            and (slash[0] == "/" or word[0].lower() in language.unit_names)
        ):
            spoken += " " + language.rates.get(word[0], f"{per} {word[0]}")
        else:
            context.end = start
            break
    return spoken


def _is_meant(context: MatchContext, symbol: str, gap: str) -> bool:
    """Whether letters after a number are a unit, and not a word or part of a name like 4B."""
    language, number = context.language, context[0]
    is_letter = len(symbol) == 1 and symbol.isalpha()
    is_wordlike = symbol in language.wordlike_units
    starts_word = (is_wordlike or (is_letter and gap == " ")) and _WORD_GOES_ON.match(context.right)
    starts_title = context.right.startswith("/") and symbol + context.right[:2] in language.titles
    if starts_word or starts_title:
        return False  # 3 in-laws, 5 T-shirts, 17 t/m 25
    if symbol in {"x", "×", "y"} and re.match(r" ?[-−+=²^]|[²³]", context.right):
        return symbol == "x" and bool(re.match(r"-[^\W\d]", context.right))  # 2x + 3
    if symbol in {"x", "×"}:
        return not re.match(r" ?\d", context.right)
    if is_wordlike and gap:
        ends_phrase = not re.match(r" [\w\"“(]", context.right)
        is_decimal = bool(re.search(r"[.,]\d", number))
        goes_on = context.following in _AFTER_MEASURE
        return (ends_phrase and (is_decimal or symbol != "a")) or (goes_on and symbol != "y")
    return _is_unit_letter(context, symbol, gap) if is_letter and number.isdecimal() else True


def _is_unit_letter(context: MatchContext, letter: str, gap: str) -> bool:
    """The sentence decides, and failing that what the letter usually is."""
    if re.match(r"\.[A-Z]\b", context.right):
        return False  # 120 A.D.
    if letter.isupper() and letter not in "BKSJ" and (not gap or letter in "ACF"):
        shown_by = _UNIT_SHOWN_BY.get(letter, (Meaning.ELECTRIC, Meaning.SIZE, Meaning.PART))
        if not gap and _stands_alone(context) and max(map(context.evidence, shown_by)) < 1 / 6:
            return False
        if likeliest := context.likeliest(Meaning.DESIGNATION, *shown_by):
            return likeliest is not Meaning.DESIGNATION
    return _is_usually_unit(context, letter, gap)


def _stands_alone(context: MatchContext) -> bool:
    """Whether it is "the 38L" by itself, and not "the 2L kettle"."""
    is_verb = context.language.code == "en" and re.fullmatch("[a-z]+[^s]s", context.following)
    return context.beside(Meaning.NAME) and bool(is_verb or not context.language.counted(context))


def _is_usually_unit(context: MatchContext, letter: str, gap: str) -> bool:
    is_label = context.beside(Meaning.LABEL)
    if letter in _UNIT_SHOWN_BY:
        starts_name = context.following.istitle() and context.language.code != "de"
        is_measured = gap or (letter != "A" and context.evidence(Meaning.MEASURE))
        return bool(is_measured) and not (starts_name or is_label)
    if is_label and letter in "BKSJdwy":
        return False
    if letter in "BKSJ":
        return bool(gap) or (letter == "K" and len(context[0]) == 4)
    if gap or letter in "mhu" or letter.isupper():
        return True
    if context.beside(Meaning.DESIGNATION) or (letter == "d" and _stands_alone(context)):
        return context.beside(Meaning.PART)
    return not (letter == "s" and is_label) or bool(context.evidence(Meaning.DURATION))  # iPhone 6s
