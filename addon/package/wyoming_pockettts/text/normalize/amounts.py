"""Reads a written number: which mark is the decimal one, and where a float's noise begins."""

import re
from dataclasses import dataclass
from decimal import Context, Decimal

MAX_DIGITS = 15

_FLOAT_NOISE = re.compile(r"0{4}|9{4}")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{2}){0,3}(?:[.,]\d{3})+")


@dataclass(frozen=True, slots=True)
class Amount:
    """A number as it is to be spoken: `decimals` are the digits after the mark."""

    whole: int
    decimals: str = ""
    negative: bool = False


def parse_amount(written: str, decimal_mark: str, *, dot_groups: bool) -> Amount | None:
    """The value of `written`, or None if it is not one number of a size that can be spoken.

    Either mark can be the decimal one, because templates write a point in every language. Only
    a single mark before three digits is in doubt, and there the language's custom decides.
    """
    negative = written[0] in "-–"
    text = re.sub(r"[-–'’ ]", "", written)
    whole, decimals = text, ""
    if marks := re.findall(r"[.,]", text):
        mark = marks[-1]
        head, _, tail = text.rpartition(mark)
        # A template never ends a float with a zero.
        may_group = mark != decimal_mark and (mark == "," or dot_groups or tail.endswith("0"))
        groups = marks.count(mark) > 1 or (len(marks) == 1 and may_group)
        if not (groups and _GROUPED.fullmatch(text)):
            whole, decimals = head or "0", tail
            if mark in whole or not (whole.isdigit() or _GROUPED.fullmatch(whole)):
                return None
    whole = re.sub(r"[.,]", "", whole)
    if len(whole) > MAX_DIGITS:
        return None
    if len(decimals) > 6:
        whole, decimals = _without_noise(whole, decimals)
    return Amount(int(whole), decimals, negative and bool((whole + decimals).strip("0")))


def _without_noise(whole: str, decimals: str) -> tuple[str, str]:
    zeros = 0 if int(whole) else len(decimals) - len(decimals.lstrip("0"))
    if noise := _FLOAT_NOISE.search(decimals, zeros, zeros + 10):
        places = noise.start()
    elif len(whole + decimals) - zeros >= 12:  # the result of a division, such as 21.333...
        places = zeros + 2
    else:
        return whole, decimals
    rounded = Context(prec=80).quantize(Decimal(f"{whole}.{decimals}"), Decimal(10) ** -places)
    whole, _, decimals = f"{rounded:f}".partition(".")
    return whole, decimals.rstrip("0")
