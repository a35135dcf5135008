"""Abbreviations, and units that stand without a number."""

import re

from wyoming_pockettts.text.normalize.language import MatchContext, Rule
from wyoming_pockettts.text.normalize.units import UNMISTAKABLE

from .measures import take_rate

_NUMBER_NEXT = re.compile(r" ?\d")


def _abbreviation(context: MatchContext) -> str | None:
    language, matched = context.language, context[0]
    # The longest stretch first: "z. B." before "z.".
    ends = [found.end() for found in re.finditer(r"[./°]|[^\W\d_²³]+", matched)]
    for end in reversed(ends):
        context.end = context.match.start() + end
        written = matched[:end].replace(" ", "")
        if written.endswith("/") and context.right[:1].isalnum():
            continue
        if context.left.endswith(("'", "’")) and len(written) < 3:
            continue  # it's.
        for form in _spellings(context, written):
            # A title leads up to something. At the end, "Max." is a name.
            title = None if context.ends_text else language.titles.get(form)
            spoken = title or language.short_forms.get(form)
            if not spoken and _NUMBER_NEXT.match(context.right):
                spoken = language.number_titles.get(form)
            if spoken:
                capital = (
                    spoken[0].upper() if written[0].isupper() and form[0].islower() else spoken[0]
                )
                return capital + spoken[1:] + ("" if title else context.full_stop())
    return None


def _spellings(context: MatchContext, written: str) -> list[str]:
    """How the tables may list a form. Before a name, a title may lack its capital or its dot."""
    forms = [written, written[0].lower() + written[1:]]
    if len(written) > 2 and len(context.following) > 2 and context.following.istitle():
        if written.endswith("."):
            forms.append(written.capitalize())
        elif written.istitle() and context.language.titles.get(f"{written}."):
            forms.append(f"{written}.")
    return forms


def _street(context: MatchContext) -> str | None:
    return (
        f"{context[1]}{context.language.street}{context.full_stop()}"
        if context.language.street
        else None
    )


def _lone_unit(context: MatchContext) -> str | None:
    language, start = context.language, context.match.start()
    if context[0] not in UNMISTAKABLE:
        return None
    context.end = start
    found = context.take(language.unit_pattern)
    if not found or found[2] not in language.units:
        return None
    unit = language.units[found[2]]
    is_one = context.previous in {language.terms["per"], "le", "el", "al"}
    is_one = is_one or (found[2] == "km" and bool(_NUMBER_NEXT.match(context.right)))  # km 23
    return (unit.one if is_one else unit.many) + take_rate(context)


RULES = (
    Rule("w", r"([^\W\d_²³]{2,30})str\.", _street),
    Rule("w", r"(?<![\w.])[^\W\d_²³]{1,12}+(?:[./] ?[^\W\d_²³]{1,4}+){0,3}[./°]?", _abbreviation),
    Rule("ws", r"(?:°|(?<!\w))[^\W\d_²³]{1,4}+(?:/[^\W\d_²³]{1,2}+)?(?!\w)", _lone_unit),
    Rule("w", r"(?<!\w)[^\W\d_²³]{2,4}(?=/)", _lone_unit),
)
