"""A noun's gender, from its ending.

Each file in genders/ lists endings by gender. The longest that fits wins, `^` marks the start of
a word, and a word that none fits is masculine.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("genders")


def gender_of(word: str, code: str) -> str:
    """The gender "m", "f" or "n" of a singular noun in lower case."""
    endings, word = _endings(code), f"^{word}"
    return next((endings[word[at:]] for at in range(len(word)) if word[at:] in endings), "m")


@cache
def _endings(code: str) -> Mapping[str, str]:
    listed = tomllib.loads((_FOLDER / f"{code}.toml").read_text(encoding="utf-8"))
    return {ending: gender for gender, endings in listed.items() for ending in endings.split()}
