"""The words that show what a number means.

A reading that adds meaning needs one of these cues in its sentence. They are data: cues/ has a
file for each language, and `all.toml` for every language. Under a meaning's name, `before` and
`after` list words that count directly beside the number, and `near` those that count anywhere
around it. Words are in lower case; `*` stands for any letters, and `lap(s)` for both forms.
"""

import re
import tomllib
from collections import defaultdict
from enum import StrEnum, auto
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

Position = Literal["before", "after", "near"]

_FOLDER = Path(__file__).with_name("cues")
_KEPT_WORDS = 4096


class Meaning(StrEnum):
    """What the words around a number can say of it."""

    HEDGE = auto()  # about 5: a cue may stand before this word
    COUNT = auto()  # buy 1 apple
    OBJECT = auto()  # the same, in the German accusative
    LABEL = auto()  # zone 1
    DESIGNATION = auto()  # seat 23A, flight 1549
    NUMBERED = auto()  # gate 12 A: one that is never measured, as a house or a car may be
    ROAD = auto()  # route 66 W
    NAME = auto()  # take the 38L
    PLACE = auto()  # a label that also holds things: put in the box 1 apple
    REFERENCE = auto()  # order 48213
    CODE = auto()
    PHONE = auto()
    POSTAL = auto()
    VERSION = auto()

    DATE = auto()
    YEAR = auto()
    DECADE = auto()
    CENTURY = auto()
    TIME = auto()
    DURATION = auto()
    HOURS = auto()  # 1:30 of a flight
    MINUTES = auto()  # 1:30 of a song
    SECONDS = auto()  # for 90s
    VERSE = auto()  # Psalm 23:10

    VALUE = auto()  # a price or a sensor's state
    MEASURE = auto()  # it is 22C
    ELECTRIC = auto()
    TEMPERATURE = auto()
    LENGTH = auto()  # 3" of snow
    FUEL = auto()
    SHOPPING = auto()  # lemons X3
    SIZE = auto()  # a 2 L bottle
    RATE = auto()  # 20/person
    PART = auto()  # 1/20 of
    RANGE = auto()
    RATIO = auto()
    SCORE = auto()
    GAME = auto()
    RANK = auto()
    SUM = auto()
    QUESTION = auto()  # what is 9 - 4?
    RESULT = auto()  # 9 - 4 makes 5

    WEATHER = auto()
    WIND = auto()
    SEQUEL = auto()  # part II
    RULER = auto()
    QUEEN = auto()


class Evidence:
    """One language's cues."""

    def __init__(self, code: str) -> None:
        self._words: dict[tuple[str, str], set[Meaning]] = defaultdict(set)
        self._shapes: dict[str, list[tuple[str, Meaning]]] = {p: [] for p in get_args(Position)}
        for name in ("all", code):
            tables = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
            for meaning, positions in tables.items():
                for position, listed in positions.items():
                    self._add(Meaning(meaning), position, listed)
        self.meanings = lru_cache(maxsize=_KEPT_WORDS)(self._meanings)

    def _add(self, meaning: Meaning, position: str, listed: str) -> None:
        shapes = self._shapes[position]
        for cue in listed.split():
            if "*" in cue:
                shapes.append((cue, meaning))
            else:
                for form in (re.sub(r"\(.*\)", "", cue), re.sub(r"[()]", "", cue)):
                    self._words[position, form].add(meaning)

    def _meanings(self, position: Position, word: str) -> frozenset[Meaning]:
        """What `word` is a cue for, if it stands there."""
        shaped = (meaning for shape, meaning in self._shapes[position] if _fits(word, shape))
        return frozenset((*self._words.get((position, word), ()), *shaped))


def _fits(word: str, shape: str) -> bool:
    if shape[0] != "*":
        return word.startswith(shape[:-1])
    return shape[1:-1] in word if shape[-1] == "*" else word.endswith(shape[1:])
