"""The sentences and replies of each language that can be checked."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from wyoming_pockettts.system.languages import base_language


@dataclass(frozen=True)
class Phrases:
    """phrases.toml explains the fields."""

    sentences: list[str]
    replies: list[str]
    spellings: list[list[str]]


def phrases_of(language: str) -> Phrases | None:
    """None for a language whose numbers we cannot spell out, and so cannot compare."""
    return _all_phrases().get(base_language(language))


@cache
def _all_phrases() -> dict[str, Phrases]:
    content = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))
    return {language: Phrases(**table) for language, table in content.items()}
