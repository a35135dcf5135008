"""Finds the unit or currency after a number, and what it is divided by."""

import re
from dataclasses import replace

from wyoming_pockettts.text.normalize.characters import open_quotes
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext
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
_NAME_BEFORE = re.compile(r"(?<![\w-])([^\W\d]{1,30})(-|\.? ?)$")
_ARTICLE = re.compile(r"(?i)\b(?:(?:the|der|die|de|la|na|sulla) |(?:sul)?l['’])$")
_CODE_BEFORE = re.compile(r"(?<![\w-])[A-Z]{1,3}-$")
_KIND_OF_ROOM = re.compile(r"(?i)(?:ing|laundry|utility|family|guest|server) room $")
_MARK = re.compile(r"""(?P<double>["″”]|''|′′|’’)|['′’]""")
_QUOTE_CHARS = 600  # The longest sentence.
_RANGE_END = r"\d{1,9}(?:[.,]\d{1,9})?"
_LINK = r" (?P<link>[^\W\d]{1,7}) (?:[€$£] ?|R\$ ?)?"
_END_AHEAD = re.compile(rf"{_LINK}(?P<end>{_RANGE_END})(?![-.,:/]?\d)")
_END_BEHIND = re.compile(rf"(?<![\w.,:/-])(?:[€$£] ?|R\$ ?)?(?P<end>{_RANGE_END}){_LINK}$")


def whole_range(context: MatchContext, number: str) -> tuple[list[str], MatchContext]:
    """The ends of "1872 to 1875", and a context around both, so that each is read like the other.

    For a `number` that no such word joins to another, these are itself and its own context.
    """
    text, start, terms = context.match.string, context.match.start(), context.language.terms
    links = {terms["to"], terms["and"], terms["or"], "until", "till", "through"}
    if (found := _END_AHEAD.match(text, context.end)) and found["link"] in links:
        return [number, found["end"]], MatchContext(
            context.language, context.match, found.end(), context.follows_number
        )
    if (found := _END_BEHIND.search(text, max(start - 40, 0), start)) and found["link"] in links:
        return [found["end"], number], MatchContext(
            context.language, found, context.end, follows_number=False
        )
    return [number], context


def names_road(context: MatchContext, left: str) -> bool:
    """Whether a number after `left` is that of a road: Route 66, I-80, or an A7 with traffic."""
    if not (found := _NAME_BEFORE.search(left)):
        return False
    name, gap = found.groups()
    if name in {"I", "US", "SR"}:
        return True
    if name.isupper() and len(name) <= 3:
        is_code = gap in {"", "-"} or (len(name) == 1 and context.language.code != "en")
        is_usual = name in {*"ABDEMN"} and _ARTICLE.search(left, 0, found.start())
        return is_code and bool(is_usual or context.near(Meaning.ROAD))
    return Meaning.ROAD in context.language.evidence.meanings("before", name.lower())


def take_symbol(context: MatchContext) -> str:
    """Extends the match over the symbol of a unit or currency, if one comes next."""
    if mark := _take_mark(context):
        return mark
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


def _take_mark(context: MatchContext) -> str:
    """The unit that ' or " stands for: feet and inches, or else minutes and seconds."""
    language, found = context.language, _MARK.match(context.match.string, context.end)
    if not found:
        return ""
    past, is_double = replace(context, end=found.end()), bool(found["double"])
    # Neither the 80's nor 21'5, but 8"x10", 24"W and 1'30".
    goes_on = re.match(r"""(?!x\d|[A-Z]\b|\d\d?(?:[.,]\d+)?(?:["″”]|''))\w""", past.right)
    if goes_on or (found[0][0] not in "′″" and _closes_quote(past, is_double=is_double)):
        return ""
    context.end = past.end
    is_time = bool(re.search(r"° ?(?:\d\d?['′’] ?)?$", context.left))
    if language.code != "en" and not context.near(Meaning.LENGTH):
        is_told = context.beside(Meaning.SECONDS) or re.search(r"\d['′’] ?$", context.left)
        is_time = is_time or not is_double or bool(is_told)
    return (("ft", "in"), ("min", "s"))[is_time][is_double]


def _closes_quote(past: MatchContext, *, is_double: bool) -> bool:
    text, start = past.match.string, past.match.start()
    if "'\""[is_double] not in open_quotes(text[max(start - _QUOTE_CHARS, 0) : start]):
        return False
    return not (is_double and re.match(r"""[^"“„”]*\w[.!?]?["”](?!\w)""", past.right))


def _is_designation(context: MatchContext, symbol: str) -> bool:
    """Whether the number names a road, a gate or the like, so that `symbol` measures nothing."""
    is_word = symbol in context.language.wordlike_units
    is_letter = len(symbol) == 1 and symbol.isalpha() and symbol not in "mhsx"
    is_code = _CODE_BEFORE.search(context.left) and context.near(Meaning.ELECTRIC) < 1
    if is_code or names_road(context, context.left):
        return is_word or is_letter or bool(symbol == "km" and re.match(r" \d", context.right))
    is_measured = context.beside(Meaning.SIZE) or context.near(Meaning.ELECTRIC) >= 1 / 3
    is_measured = is_measured or bool(_KIND_OF_ROOM.search(context.left))
    is_measured = is_measured or (symbol in "VW" and bool(re.fullmatch(r"\d\d+0", context[0])))
    return is_letter and context.beside(Meaning.NUMBERED) and not is_measured


def _is_meant(context: MatchContext, symbol: str, gap: str) -> bool:
    """Whether letters after a number are a unit, and not a word or part of a name like 4B."""
    language, number = context.language, context[0]
    is_letter = len(symbol) == 1 and symbol.isalpha()
    is_wordlike = symbol in language.wordlike_units
    starts_word = (is_wordlike or (is_letter and gap == " ")) and _WORD_GOES_ON.match(context.right)
    starts_title = context.right.startswith("/") and symbol + context.right[:2] in language.titles
    if starts_word or starts_title or (number.isdecimal() and _is_designation(context, symbol)):
        return False  # 3 in-laws, 5 T-shirts, 17 t/m 25, I-80 W
    if symbol in {"x", "×", "y"} and re.match(r" ?[-−+=²^]|[²³]", context.right):
        return symbol == "x" and bool(re.match(r"-[^\W\d]", context.right))  # 2x + 3
    if symbol in {"x", "×"}:
        return not re.match(r" ?\d", context.right)
    if is_wordlike and gap:
        ends_phrase = not re.match(r" [\w\"“($€£¥]", context.right)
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
