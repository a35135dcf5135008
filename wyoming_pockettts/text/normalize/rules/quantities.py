"""Numbers that count or measure: with signs, ranges, fractions, units and money."""

import re
from collections.abc import Container
from dataclasses import replace

from wyoming_pockettts.text.normalize.amounts import Amount
from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.evidence import Meaning
from wyoming_pockettts.text.normalize.vocabulary import Noun

from .arithmetic import is_sum
from .measures import take_rate, take_symbol

_SCALE = re.compile(r" ?([^\W\d_²³]{1,12})(\.?)")
_NO_CENTS = re.compile(r"[.,][-–]{1,2}(?!\w)")
# Nothing at home is measured in thousands of these, so 21.375 °C has a decimal point.
_SMALL_UNIT = re.compile(
    r" ?(?:[°%]|€/|μg|(?:bar|A|V|[kM](?:Wp?|VA|var)|MWh|Hz|[GT]i?B|km/[hu]|m/s|mm/h|mph|psi)\b)"
)
# Sensors give these to three places, and people write thousands of them.
_METERED_UNIT = re.compile(r" ?(?:kWh|m³|km|kg|[Ll]|€)(?!\w)")
_TEMPLATE_FLOAT = re.compile(r"(?<![\w.,])\d+\.(?:\d|\d{4,}|\d\d(?= ?[°%€k]))(?![.\d])")
_LINK = re.compile(r" (\w{1,4}) (?=\d)")
_OTHER_END = re.compile(r"\d{1,9}(?:[.,]\d{1,9})?")


def _amounts(context: MatchContext) -> list[Amount]:
    """The number, or the two ends of a range. Empty if the digits are something else."""
    language, first = context.language, context["first"]
    after_label = context.beside(Meaning.LABEL)
    # A space is a thousands mark, except after a label: zone 2 100 W.
    if after_label and re.search(" [1-9]", first):
        return []
    if re.search(r"\d,$", context.left) and re.match(r"\d\d?,", first):
        return []  # a list: 1,2,3
    if re.fullmatch(r"\d+\.\d\d[1-9]", first) and _has_three_places(context):
        first = first.replace(".", language.decimal_mark)
    written = [context["sign"] + context["inner_sign"] + first]
    if context["last"] and not (is_sum(context) or (after_label and " " in context["dash"])):
        written.append(context["last"])
    else:
        context.end = context.match.end("first")
    amounts = [amount for part in written if (amount := language.parse(part))]
    return amounts if len(amounts) == len(written) else []


def _has_three_places(context: MatchContext) -> bool:
    """Whether 1.125 is a template's float: its unit or a number nearby must say so."""
    if _SMALL_UNIT.match(context.right):
        return True
    nearby = f"{context.left} {context.right}"
    return bool(_METERED_UNIT.match(context.right) and _TEMPLATE_FLOAT.search(nearby))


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
        if all(len(part) == 4 and language.is_year(int(part), context) for part in written):
            return language.range_link(context.previous).join(map(language.year, map(int, written)))
    elif language.decimal_mark == "." and re.fullmatch(r"\d\d?,\d\d?", first) and len(amounts) == 1:
        return ", ".join(language.figure(part) for part in first.split(","))
    if len(amounts) == 1 and (shared := _shared_noun(context)):
        return _range_start(context, amounts[0], shared)
    return _before_word(context, amounts)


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


def _shared_noun(context: MatchContext) -> Noun | None:
    """The noun that the first number of "1 to 2 hours" counts."""
    language, ahead = context.language, replace(context)
    link = ahead.take(_LINK)
    links = {language.terms[name] for name in ("to", "and", "or")}
    if not link or link[1] not in links or not ahead.take(_OTHER_END):
        return None
    if context.beside(Meaning.LABEL):
        return None
    return language.units.get(take_symbol(replace(ahead))) or language.counted(ahead)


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
