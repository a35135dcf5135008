"""Abbreviations, and units that stand without a number."""

import re

from wyoming_pockettts.text.normalize.language import Place
from wyoming_pockettts.text.normalize.spot import Rule
from wyoming_pockettts.text.normalize.units import UNMISTAKABLE

from .measures import take_rate

_NUMBER_NEXT = re.compile(r" ?\d")


def _abbreviation(spot: Place) -> str | None:
    language, matched = spot.language, spot[0]
    # The longest stretch first: "z. B." before "z.".
    ends = [found.end() for found in re.finditer(r"[./°]|[^\W\d_²³]+", matched)]
    for end in reversed(ends):
        spot.end = spot.match.start() + end
        written = matched[:end].replace(" ", "")
        if written.endswith("/") and spot.right[:1].isalnum():
            continue
        for form in dict.fromkeys((written, written[0].lower() + written[1:])):
            # A title leads up to something. At the end, "Max." is a name.
            title = None if spot.ends_text else language.titles.get(form)
            spoken = title or language.short_forms.get(form)
            if not spoken and _NUMBER_NEXT.match(spot.right):
                spoken = language.number_titles.get(form)
            if spoken:
                capital = spoken[0].upper() if form != written else spoken[0]
                return capital + spoken[1:] + ("" if title else spot.full_stop())
    return None


def _street(spot: Place) -> str | None:
    return f"{spot[1]}{spot.language.street}{spot.full_stop()}" if spot.language.street else None


def _lone_unit(spot: Place) -> str | None:
    language, start = spot.language, spot.match.start()
    if spot[0] not in UNMISTAKABLE:
        return None
    spot.end = start
    found = spot.take(language.unit_pattern)
    if not found or found[2] not in language.units:
        return None
    unit = language.units[found[2]]
    name = unit.one if spot.previous in {language.terms["per"], "le", "el", "al"} else unit.many
    return name + take_rate(spot)


RULES = (
    Rule("w", r"([^\W\d_²³]{2,30})str\.", _street),
    Rule("w", r"(?<![\w.'’])[^\W\d_²³]{1,12}+(?:[./] ?[^\W\d_²³]{1,4}+){0,3}[./°]?", _abbreviation),
    Rule("ws", r"(?:°|(?<!\w))[^\W\d_²³]{1,4}+(?:/[^\W\d_²³]{1,2}+)?(?!\w)", _lone_unit),
    Rule("w", r"(?<!\w)[^\W\d_²³]{2,4}(?=/)", _lone_unit),
)
