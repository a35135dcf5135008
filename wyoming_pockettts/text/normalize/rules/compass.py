"""Points of the compass. They look like words (NO, SO), so they need a cue such as "wind"."""

import re

from wyoming_pockettts.text.normalize.context import MatchContext, Rule
from wyoming_pockettts.text.normalize.evidence import Meaning

CANDIDATE = re.compile(r"[NSZEWO]{1,3}")


def _point(context: MatchContext) -> str | None:
    points, written = context.language.compass, context[0]
    if written[-2:] not in points or not context.near(Meaning.WIND):
        return None
    if len(written) == 1:
        # One letter may be an initial or a unit.
        is_meant = context.beside(Meaning.WIND) and not context.right.startswith(("-", "'", "’"))
        return points[written] if is_meant else None
    if len(written) == 2:
        return points[written]
    return f"{points[written[0]]}-{points[written[1:]]}" if written[0] in written[1:] else None


RULES = (Rule("w", rf"(?<!\w){CANDIDATE.pattern}(?!\w)", _point),)
