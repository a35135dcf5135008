"""Numbers that count or measure: with signs, ranges, fractions, units and money."""

import re
from collections.abc import Container
from dataclasses import replace

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.vocabulary import Noun

from .arithmetic import is_sum
from .measures import has_unit, take_rate, take_symbol, whole_range

_SCALE = re.compile(r" ?([^\W\d_²³]{1,12})(\.?)")
_NO_CENTS = re.compile(r"[.,][-–]{1,2}(?!\w)")
# Nothing at home is measured in thousands of these, so 21.375 °C has a decimal point.
_SMALL_UNIT = re.compile(
    r" ?(?:[°%]|€/|μg|(?:bar|A|V|[kM](?:Wp?|VA|var)|MWh|Hz|[GT]i?B|km/[hu]|m/s|mm/h|mph|psi)\b)"
)
# Sensors give these to three places, and people write thousands of them.
_METERED_UNIT = re.compile(r" ?(?:kWh|m³|km|kg|[Ll]|€)(?!\w)")
_TEMPLATE_FLOAT = re.compile(r"(?<![\w.,])\d+\.(?:\d|\d{4,}|\d\d(?= ?[°%€k]))(?![.\d])")
_THREE_PLACES = re.compile(r"-?\d+[.,]\d{3}")
_PER_LITRE = (
    r"(?:/ ?|\b(?:per|pro|je|par|por|a|à|al|au|de|de[nr]|el|il|le|o|u[mn]|ein|een|the|one) )"
    r"(?:l|ltr|lit(?:er|re|ro)|gal|gallon)\b|\bliterpr"
)
_LITRE_AHEAD = re.compile(rf"(?i)\D{{0,30}}?(?:{_PER_LITRE})")
_LITRE_BEHIND = re.compile(rf"(?i)(?:{_PER_LITRE})(?:\D|\b[EB]\d\d?\b){{0,50}}$")
_GERMAN_PETROL = re.compile(r"\bSuper(?: Plus| E\d+)?:?(?: [a-zü]+){0,3} $")
# In the others, a litre may well cost a thousand.
_STRONG_CURRENCIES = ("EUR", "USD", "GBP", "CHF", "BRL", "SEK", "PLN")


def _amounts(context: MatchContext) -> list[Amount]:
    """The number, or the two ends of a range. Empty if the digits are something else."""
    language, first = context.language, context["first"]
    after_label = context.beside(Meaning.LABEL)
    # A space is a thousands mark, except after a label: zone 2 100 W.
    if after_label and re.search(" [1-9]", first):
        return []
    if re.search(r"\d,$", context.left) and re.match(r"\d\d?,", first):
        return []  # a list: 1,2,3
    written = [first]
    if context["last"] and not (is_sum(context) or (after_label and " " in context["dash"])):
        written.append(context["last"])
    else:
        context.end = context.match.end("first")
    if any(map(_THREE_PLACES.fullmatch, written)) and _has_three_places(context, written):
        written = [re.sub("[.,]", language.decimal_mark, part) for part in written]
    written[0] = context["sign"] + context["inner_sign"] + written[0]
    amounts = [amount for part in written if (amount := language.parse(part))]
    return amounts if len(amounts) == len(written) else []


def _ends(context: MatchContext, written: list[str]) -> tuple[list[str], MatchContext]:
    """The number or its range, whether a dash or a word joins that, and the context around it."""
    return (written, context) if len(written) > 1 else whole_range(context, written[0])


def _has_three_places(context: MatchContext, written: list[str]) -> bool:
    """Whether 1.125 has decimals: its unit or a number nearby must say so."""
    ends, whole = _ends(context, written)
    if len(written) == 1 and not all(re.search("[.,]", end) for end in ends):
        ends, whole = written, context
    ends = [end for end in ends if _THREE_PLACES.fullmatch(end)]
    if _is_fuel_price(whole, ends):
        return True
    if any("," in end or end.endswith("0") for end in ends):
        return False  # No template wrote that.
    nearby = f"{whole.left} {whole.right}"
    is_metered = _METERED_UNIT.match(whole.right) and _TEMPLATE_FLOAT.search(nearby)
    return bool(is_metered or _SMALL_UNIT.match(whole.right))


def _is_fuel_price(context: MatchContext, ends: list[str]) -> bool:
    language, past = context.language, replace(context)
    if any(len(end) > 6 for end in ends):
        return False
    named = language.unit_names.get(context.following.lower())
    symbol = re.split(r"\d", context[0])[0].strip() or take_symbol(past)
    if symbol in language.currency_codes:
        named = named or language.currencies[language.currency_codes[symbol]]
    elif symbol or (not named and language.counted(context)):
        return False
    if named and named not in [language.currencies[code] for code in _STRONG_CURRENCIES]:
        return False
    is_fuel = context.near(Meaning.FUEL) or _GERMAN_PETROL.search(context.left)
    if is_fuel and all(re.fullmatch(r"[12]\.\d\d9", end) for end in ends):
        return True
    behind = _LITRE_BEHIND.search(context.left)
    if named and behind and not re.search(r"\d ?\S{0,6} ?$", context.left[: behind.start()]):
        return True  # Unless that litre has its own price already.
    return bool(_LITRE_AHEAD.match(past.right)) and bool(named or context.near(Meaning.VALUE))


def _quantity(context: MatchContext) -> str | None:
    language = context.language
    if not (amounts := _amounts(context)):
        return None
    context.take(_NO_CENTS)
    if all(amount.whole < 1000 for amount in amounts) and _take_thousands(context):
        amounts = [_in_thousands(amount) for amount in amounts]
    scale = _take_scale(context)
    symbol = (
        context["currency"] or take_symbol(context) or _take_currency_name(context, amounts[-1])
    )
    if not symbol:
        return (
            _counted(context, amounts, scale) + context.full_stop()
            if scale
            else _bare(context, amounts)
        )
    if context["currency"] and context.following in language.currency_codes:
        take_symbol(context)  # $5 USD
    elif context["currency"]:
        symbol = _take_currency_word(context) or symbol  # $20 pesos
    rate = take_rate(context)
    currency = language.currency_codes.get(symbol)
    unit = language.currencies[currency] if currency else language.units[symbol]
    if scale:
        spoken = language.millions_of(
            _counted(context, amounts, scale), language.noun_form(Amount(2), unit, context)
        )
    elif currency and len(amounts) == 1:
        spoken = _money(context, amounts[0], currency)
    else:
        # "Per cent" is no noun, except in German.
        spoken = _counted(context, amounts, unit, agrees=symbol != "%" or language.code == "de")
    return spoken + rate + context.full_stop()


def _is_price(context: MatchContext, scale: re.Match[str]) -> bool:
    language, rest = context.language, context.right[scale.end() :].lstrip()
    named = language.unit_names.get(rest.partition(" ")[0].rstrip(".,").lower())
    is_named = len(scale[1]) > 1 and named in language.currencies.values()
    return bool(context["currency"]) or is_named or rest.startswith(("€", "$", "£"))


def _take_scale_word(context: MatchContext, found: re.Match[str], known: Container[str]) -> str:
    """The word as `known` spells it, with its dot or without, or else nothing."""
    for written in (found[1] + found[2], found[1]):
        if written in known:
            context.end += found.start(1) + len(written)
            return written
    return ""


def _take_thousands(context: MatchContext) -> bool:
    """Thousand is part of the number's word, where a million is a noun: 3 mil €, 30 k€."""
    found = _SCALE.match(context.right)
    if not (found and _is_price(context, found)):
        return False
    return bool(_take_scale_word(context, found, context.language.thousands))


def _in_thousands(amount: Amount) -> Amount:
    whole = amount.whole * 1000 + int(amount.decimals[:3].ljust(3, "0"))
    return replace(amount, whole=whole, decimals=amount.decimals[3:])


def _take_scale(context: MatchContext) -> Noun | None:
    found = _SCALE.match(context.right)
    if not found:
        return None
    language, word, rest = context.language, found[1], context.right[found.end(1) :]
    is_price = _is_price(context, found) and not re.match(r"[-²³\d]\w?", rest)
    # One letter is a scale only in a price, or if it counts things: $5M, 10k, 2M views.
    counts = found[0] == "k" or re.match(r"[MB] (?:[a-z]+s|people)\b", context.right)
    if len(word) == 1 and not (counts or is_price):
        return None
    scales = language.scales
    if is_price or (len(word) > 1 and rest.startswith(f" {language.terms.get('of')} ")):
        scales = {**language.price_scales, **scales}
    return scales.get(_take_scale_word(context, found, scales))


def _take_currency_name(context: MatchContext, amount: Amount) -> str:
    """12,50 Euro is a price."""
    return _take_currency_word(context) if len(amount.decimals) == 2 else ""


def _take_currency_word(context: MatchContext) -> str:
    """Pounds are left alone: they may be a weight."""
    word = context.following
    for code in ("EUR", "USD", "BRL", "CHF", "MXN"):
        currency = context.language.currencies[code]
        if word in {currency.one, currency.many}:
            context.end += len(word) + 1
            return code
    return ""


def _joined(context: MatchContext, first: str, last: str) -> str:
    return first + context.language.range_link(context.previous) + last


def _counted(
    context: MatchContext, amounts: list[Amount], unit: Noun, *, agrees: bool = True
) -> str:
    language = context.language
    *start, last = map(_without_empty_decimals, amounts)
    spoken = (
        language.count(last, unit, context) if agrees else f"{language.amount(last)} {unit.one}"
    )
    if not start:
        return spoken
    first = _range_start(context, start[0], unit if agrees else None)
    return _joined(context, first, spoken)


def _range_start(context: MatchContext, amount: Amount, counted: Noun | None) -> str:
    # Away from its noun, a masculine number keeps its full form: de uno a dos días.
    keeps_form = counted and counted.gender != "f" and context.language.code != "de"
    if counted and context.language.code == "it":
        counted = Noun("", "", counted.gender)  # una, not un'
    return context.language.amount(amount, None if keeps_form else counted, context)


def _without_empty_decimals(amount: Amount) -> Amount:
    return amount if amount.decimals.strip("0") else replace(amount, decimals="")


def _money(context: MatchContext, amount: Amount, currency: str) -> str:
    language, amount = context.language, _without_empty_decimals(amount)
    unit = language.currencies[currency]
    if not 0 < len(amount.decimals) <= 2 or currency in {"JPY", "KRW", "BTC"}:
        return language.count(amount, unit, context)
    cent = language.cents.get(currency, language.cents["*"])
    cents = int(amount.decimals.ljust(2, "0"))
    if not amount.whole:
        return language.count(Amount(cents, negative=amount.negative), cent, context)
    return language.price(language.count(replace(amount, decimals=""), unit, context), cents, cent)


def _bare(context: MatchContext, amounts: list[Amount]) -> str:
    """One number or a range with no symbol after it."""
    language, first = context.language, context["first"]
    written = [first, context["last"]][: len(amounts)]
    if context.following.lower() in language.unit_names:
        amounts = [_without_empty_decimals(amount) for amount in amounts]
    elif not context["sign"] and all(part.isdecimal() for part in written):
        if any(len(part) > 1 and part[0] == "0" for part in written) or (
            len(first) > 9 and not first.endswith("000")
        ):
            return ", ".join(map(language.digits, written))
        if len(first) == 4 and _are_years(context, written):
            return language.range_link(context.previous).join(map(language.year, map(int, written)))
    elif language.decimal_mark == "." and re.fullmatch(r"\d\d?,\d\d?", first) and len(amounts) == 1:
        return ", ".join(language.figure(part) for part in first.split(","))
    return (len(amounts) == 1 and _as_other_end(context, amounts[0])) or _before_word(
        context, amounts
    )


def _are_years(context: MatchContext, written: list[str]) -> bool:
    """Both ends of a range are years, or neither is."""
    language, (ends, whole) = context.language, _ends(context, written)
    if len(ends) > 1:
        low, high = (int(end) if end.isdecimal() else 0 for end in ends)
        if 1000 < low < high < 2100 and not has_unit(whole):
            # Odd numbers that lie within one lifetime: 1756-1791.
            is_odd = (low % 50 or high % 50) and high - low < 120 and not whole.near(Meaning.VALUE)
            if language.is_year(low, whole) or language.is_year(high, whole):
                return True
            if is_odd and not (language.counted(whole) or whole.beside(Meaning.LABEL)):
                return True
        is_range = whole.beside(Meaning.RANGE) or (low < high and not whole.beside(Meaning.YEAR))
        if is_range and min(map(len, ends)) > 2:
            return False
    return all(len(part) == 4 and language.is_year(int(part), context) for part in written)


def _before_word(context: MatchContext, amounts: list[Amount]) -> str:
    """One number or a range, in the form that the next word needs."""
    language = context.language
    counted = language.counted_by(amounts[-1], context)
    spoken = language.amount(amounts[-1], counted, context)
    if counted and context.following == counted.one and not context.right.startswith("-"):
        # A number can change or join its noun: un'ora. Otherwise the word is left for the
        # other rules, as it may be an abbreviation or the start of a name.
        past_noun = replace(context, end=context.end + len(counted.one) + 1)
        together = language.count(amounts[-1], counted, past_noun)
        if together != f"{spoken} {counted.one}":
            spoken, context.end = together, past_noun.end
    if len(amounts) == 1:
        return spoken
    return _joined(context, _range_start(context, amounts[0], counted), spoken)


def _as_other_end(context: MatchContext, amount: Amount) -> str | None:
    """The first number of "1 to 2 hours" counts the same noun, and either end may be a price."""
    language, (ends, whole) = context.language, whole_range(context, context["first"])
    if len(ends) == 1 or whole.beside(Meaning.LABEL):
        return None
    symbol = re.split(r"\d", whole[0])[0].strip() or take_symbol(replace(whole))
    if whole.end == context.end and language.counted(context):
        return None
    if all(re.search(r"[.,]\d\d$", end) for end in ends):
        symbol = symbol or _take_currency_word(replace(whole))
        if currency := language.currency_codes.get(symbol):
            return _money(context, amount, currency)
    counted = language.units.get(symbol) or language.counted(whole)
    if whole.end == context.end or not counted:
        return None
    is_measure = symbol or whole.following.lower() in language.unit_names
    return _range_start(context, _without_empty_decimals(amount) if is_measure else amount, counted)


def _exponent(context: MatchContext) -> str | None:
    """1.5e-05, which is how a template writes a very small float."""
    language, mantissa, power = (
        context.language,
        context.language.parse(context[1]),
        int(context[2]),
    )
    if mantissa is None:
        return None
    exponent = language.amount(Amount(abs(power), negative=power < 0))
    times, raised = language.symbols["×"], language.symbols["^"]
    spoken = f"{language.amount(mantissa)} {times} {language.cardinal(10)} {raised} {exponent}"
    unit = language.units.get(take_symbol(context))
    return f"{spoken} {unit.many}{take_rate(context)}" if unit else spoken


RULES = (
    Rule("d", r"(\d(?:\.\d{1,20})?)e([-+]\d{1,3})(?!\d)", _exponent),
    Rule(
        "dws",
        r"(?:(?<![^\W_])(?P<sign>[-–]))?(?:(?P<currency>{{currency}}) ?(?P<inner_sign>-)?)?"
        r"(?!(?<=[\w.])\.)(?P<first>{{number}})"
        r"(?:(?P<dash>[-–~]| [-–] |\.\.\.?|…)(?:(?P=currency) ?)?"
        r"(?P<last>-?{{number}})(?![:/]\d))?",
        _quantity,
    ),
)
