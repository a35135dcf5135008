"""The compact notation in which the languages list their words."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType


@dataclass(frozen=True, slots=True)
class Noun:
    """Something that is counted. `gender` is "m", "f" or "n"."""

    one: str
    many: str
    gender: str = "m"


def words(text: str) -> frozenset[str]:
    """The words of a list with spaces between them."""
    return frozenset(text.split())


def series(text: str) -> tuple[str, ...]:
    """The same, in their order."""
    return tuple(text.split())


def table(text: str) -> Mapping[str, str]:
    """Reads entries such as `e.g. eg.=for example; etc.=et cetera`. Keys may share a value."""
    entries = (entry.strip().rpartition("=") for entry in re.split(r"[;\n]", text))
    return MappingProxyType({key: value for keys, _, value in entries for key in keys.split()})


def noun(text: str) -> Noun:
    """Reads `hour(s)`, `foot|feet` or, with a gender, `Stunde(n):f`."""
    forms, _, gender = text.partition(":")
    one, _, many = forms.partition("|")
    plural = many or one.replace("(", "").replace(")", "")
    return Noun(re.sub(r"\(\w+\)", "", one), plural, gender or "m")


def nouns(text: str) -> Mapping[str, Noun]:
    """A table whose values are nouns."""
    return MappingProxyType({key: noun(value) for key, value in table(text).items()})


def any_of(choices: Iterable[str]) -> str:
    """A pattern that matches the longest of `choices`."""
    ordered = sorted(choices, key=lambda choice: (-len(choice), choice))
    return f"(?:{'|'.join(map(re.escape, ordered)) or '(?!)'})"
