"""The lexicon file: its lines, and what is wrong with them."""

import time
import unicodedata
from dataclasses import dataclass, field

import regex

from wyoming_pockettts.system.languages import is_language
from wyoming_pockettts.text.lexicon.patterns import PatternRule

VERSION = 1
EVERY_LANGUAGE = "all"
MAX_LINE_CHARS = 500
MAX_LINES = 100_000
MAX_WORDS = 20_000
MAX_PATTERNS = 200
MAX_PROBLEMS = 100
MAX_PHRASE_TOKENS = 24
COMPILE_SECONDS = 3.0  # Of CPU, for all patterns. Ordinary ones take a millisecond each.

TEMPLATE = f"""\
[version {VERSION}]
# One pronunciation a line: what is written = what to say.
#
# Siobhan = shiv awn
# /\\bRm (\\d+)/ = room \\1
#
# Lines below a heading such as [de] or [en, fr] are for those languages only.
"""

# Scripts without spaces have no whole words to find, so there each character is one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
TOKEN = regex.compile(rf"(?V1)[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|\S")

_VERSION = regex.compile(r"\[\s*version[\s=:]*([0-9]{1,9})\s*\]", regex.IGNORECASE)
_COMMENT = regex.compile(r"\s#(?:\s.*)?$")
_PATTERN_LINE = regex.compile(r"/(?P<source>.+?)/(?P<flags>i?)\s*=\s*(?P<said>.*)")
_WORD_LINE = regex.compile(r"(?P<written>(?:\\.|[^\\=]|\\$)*+)=(?P<said>.*)")
_ESCAPE = regex.compile(r"\\([=#/\[\\])")
_QUOTED = regex.compile(r"""["“„]([^"“”]*)["”“]""")
_INVISIBLE = regex.compile(r"[\ufeff\u200b\xad]")


@dataclass(frozen=True)
class WordRule:
    """A word or phrase and what to say for it."""

    written: str
    said: str


@dataclass(frozen=True)
class Entry:
    """A good line."""

    line: int
    languages: frozenset[str]
    rule: WordRule | PatternRule


@dataclass
class Contents:
    """A parsed file."""

    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def language_key(language: str) -> str:
    """Spell pt_BR and pt-br alike."""
    return language.lower().replace("_", "-")


def parse(text: str) -> Contents:
    """Read every good line, and name the bad ones."""
    if text.count("\n") > MAX_LINES:
        return Contents(problems=[f"The file has over {MAX_LINES:,} lines. Shorten it."])
    contents = Contents()
    languages = frozenset({EVERY_LANGUAGE})
    words = patterns = 0
    deadline = time.thread_time() + COMPILE_SECONDS
    for number, raw in enumerate(text.split("\n"), start=1):
        line = _INVISIBLE.sub("", raw).strip()
        if not line or line.startswith("#"):
            continue
        try:
            line = _tidied(line)
            if version := _VERSION.fullmatch(line):
                if int(version[1]) > VERSION:
                    return Contents(problems=[_too_new(number, version[1])])
            elif line.startswith("[") and "=" not in line:
                languages = frozenset()  # A bad heading's lines must not go to another language.
                languages = _languages(line)
            elif line.startswith("/"):
                _check_room(patterns, MAX_PATTERNS, "patterns")
                patterns += 1
                contents.entries.append(Entry(number, languages, _pattern_rule(line, deadline)))
            else:
                _check_room(words, MAX_WORDS, "words")
                contents.entries.append(Entry(number, languages, _word_rule(line)))
                words += 1
        except ValueError as error:
            if len(contents.problems) < MAX_PROBLEMS:
                contents.problems.append(f"Line {number}: {error}.")
    return contents


def _too_new(number: int, version: str) -> str:
    return (
        f"Line {number}: the file has version {version}, and this program knows only version "
        f"{VERSION}, so none of it is used. Update the program."
    )


def _tidied(line: str) -> str:
    if len(line) > MAX_LINE_CHARS:
        raise ValueError(f"it is over {MAX_LINE_CHARS} characters. Shorten it")
    return unicodedata.normalize("NFC", _COMMENT.sub("", line)).rstrip()


def _check_room(count: int, limit: int, what: str) -> None:
    if count >= limit:
        raise ValueError(f"the lexicon is full at {limit} {what}. Remove some")


def _languages(line: str) -> frozenset[str]:
    codes = line[1:].removesuffix("]").replace(",", " ").split()
    if not line.endswith("]") or not codes or not all(map(is_language, codes)):
        raise ValueError(
            "this is not a language heading, so the lines below it are not used. "
            "Write it like [de], [pt-BR], [en, fr] or [all]"
        )
    return frozenset(map(language_key, codes))


def _pattern_rule(line: str, deadline: float) -> PatternRule:
    if time.thread_time() > deadline:
        raise ValueError("the lines above took too long to load. Simplify their patterns")
    found = _PATTERN_LINE.fullmatch(line)
    if not found:
        raise ValueError("write a pattern as /pattern/ = what to say, or /pattern/i for any case")
    said = _unquoted(found["said"])
    return PatternRule.compile(found["source"], said, ignore_case=found["flags"] == "i")


def _word_rule(line: str) -> WordRule:
    found = _WORD_LINE.fullmatch(line)
    if not found:
        raise ValueError("there is no = sign. Write it as: word = what to say")
    written = " ".join(_ESCAPE.sub(r"\1", _unquoted(found["written"])).split())
    if not written:
        raise ValueError("there is no word before the = sign")
    if len(TOKEN.findall(written)) > MAX_PHRASE_TOKENS:
        raise ValueError(f"the left side has over {MAX_PHRASE_TOKENS} words and marks. Shorten it")
    return WordRule(written, " ".join(_unquoted(found["said"]).split()))


def _unquoted(text: str) -> str:
    found = _QUOTED.fullmatch(text.strip())
    return found[1] if found else text.strip()
