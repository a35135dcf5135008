"""Gives brackets and ellipses a reader's pause, which a model knows only as a comma."""

import regex

_BRACKETS = r"()\[\]"
_ELLIPSIS = r"(?:…|\.{3,})"
_OPTIONAL_ENDING = regex.compile(r"(?<=\p{L})\((\p{Ll}{1,3})\)")  # light(s)
_BREAK = regex.compile(rf"(?:[{_BRACKETS}]|{_ELLIPSIS})(?:[ ,]*+(?:[{_BRACKETS}]|{_ELLIPSIS}))*+ *")
_MARKS = tuple(",.;:!?—–-¿¡")


def with_pauses(text: str) -> str:
    """`text` with a comma for each bracket or ellipsis that stands between two words."""
    parts: list[str] = []
    text, done = _OPTIONAL_ENDING.sub(r"\1", text), 0
    for found in _BREAK.finditer(text):
        if before := text[done : found.start()].rstrip():
            parts.append(before)
        done = found.end()
        goes_on = regex.match(r"[\"'“‘«„¿¡]? ?[\p{L}\p{N}]", text, pos=done)
        if goes_on and parts:
            parts.append(" " if parts[-1].endswith(_MARKS) else ", ")
        elif not goes_on:
            parts.append(regex.sub(rf"[{_BRACKETS} ]", "", found[0]))  # A last ellipsis stays.
    return "".join(parts) + text[done:]
