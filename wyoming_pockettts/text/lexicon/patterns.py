"""Users' regular expressions, bounded in time and memory both to compile and to run."""

import re
import time
import warnings
from dataclasses import dataclass

import regex

MAX_PATTERN_SIZE = 2000  # Elements, with repeats written out, which is how `regex` compiles them.

_ELEMENT = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d*),?\d*\}|.")
_UNSUPPORTED = re.compile(r"\(\?#|\(\?[a-zA-Z]*x|\[:\^?[A-Za-z_=]+:\]")
_GROUP_REFERENCE = re.compile(r"\\(?:([0-9]{1,2})|g<(\w+)>)")


@dataclass(frozen=True)
class PatternRule:
    """A pattern and what to say for it."""

    pattern: regex.Pattern[str]
    template: tuple[str | int, ...]  # Text, and the numbers of groups.

    @classmethod
    def compile(cls, source: str, replacement: str, *, ignore_case: bool) -> "PatternRule":
        """Raise ValueError with the reason if the rule cannot be used."""
        if _UNSUPPORTED.search(source):
            raise ValueError("the pattern has a comment, verbose mode or a POSIX class. Remove it")
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(source)  # Python's own syntax has no recursion to run away with.
            if _written_out_size(source) > MAX_PATTERN_SIZE:
                raise OverflowError  # noqa: TRY301
            pattern = regex.compile(source, regex.I if ignore_case else 0, cache_pattern=False)
        except (re.error, regex.error, ValueError) as error:
            raise ValueError(f"the pattern is not valid: {error}") from error
        except (OverflowError, RecursionError) as error:
            raise ValueError("the pattern repeats or nests too much. Simplify it") from error
        return cls(pattern, _template(replacement, pattern))

    def apply(self, text: str, *, seconds: float, max_chars: int) -> str:
        """Raise TimeoutError past `seconds`, and OverflowError past `max_chars`."""
        parts: list[str] = []
        end, length = 0, len(text)
        deadline = time.thread_time() + seconds
        for found in self.pattern.finditer(text, timeout=seconds):
            if time.thread_time() > deadline:  # Many matches may each stay under the timeout.
                raise TimeoutError
            if not found[0]:
                continue
            said = "".join(p if isinstance(p, str) else found[p] or "" for p in self.template)
            length += len(said) - len(found[0])
            if length > max_chars:
                raise OverflowError
            parts += text[end : found.start()], said
            end = found.end()
        return "".join(parts) + text[end:]


def _written_out_size(source: str) -> int:
    totals = [0]  # One for each open group.
    last = 0
    for found in _ELEMENT.finditer(source):
        if found[0] == "(":
            totals.append(0)
            continue
        if found[0] == ")" and len(totals) > 1:
            last = totals.pop() + 1
        elif found[0] == "+" or found[1]:
            last *= int(found[1] or 1)
        else:
            last = 1
        totals[-1] += last
    return sum(totals)


def _template(replacement: str, pattern: regex.Pattern[str]) -> tuple[str | int, ...]:
    parts: list[str | int] = []
    end = 0
    for found in _GROUP_REFERENCE.finditer(replacement):
        name = found[1] or found[2]
        group = int(name) if name.isdecimal() else pattern.groupindex.get(name)
        if group is None or group > pattern.groups:
            raise ValueError(f"the pattern has no group {name}. Put that part in parentheses")
        parts += replacement[end : found.start()], group
        end = found.end()
    return (*parts, replacement[end:])
