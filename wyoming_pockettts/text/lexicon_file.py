"""The lexicon file: its lines, and what is wrong with them."""

import re
import time
import unicodedata
import warnings
from dataclasses import dataclass, field

import regex

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.system.languages import is_language

VERSION = 1
EVERY_LANGUAGE = "all"
MAX_LINE_CHARS = 500
MAX_LINES = 100_000
MAX_WORDS = 20_000
MAX_PATTERNS = 200
MAX_PATTERN_SIZE = 2000  # Elements, with repeats written out, which is how `regex` compiles them.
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
_ELEMENT = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(\d*),?\d*\}|.")
_UNSUPPORTED = re.compile(r"\(\?#|\(\?[a-zA-Z]*x|\[:\^?[A-Za-z_=]+:\]")
_GROUP_REFERENCE = re.compile(r"\\(?:([0-9]{1,2})|g<(\w+)>)")


class LineError(SettingsError):
    """A line that is not used. `reason` is the cause without the line's number."""

    def __init__(self, line: int, reason: str, cure: str) -> None:
        super().__init__(f"Line {line} of the lexicon is not used. {reason}", cure)
        self.line, self.reason = line, reason


@dataclass(frozen=True)
class Pattern:
    """A regular expression and what to say for it, bounded in time and memory."""

    pattern: regex.Pattern[str]
    template: tuple[str | int, ...]  # Text, and the numbers of groups.

    @classmethod
    def compile(cls, source: str, replacement: str, *, ignore_case: bool) -> "Pattern":
        """Raises SettingsError if the rule cannot be used."""
        if _UNSUPPORTED.search(source):
            raise SettingsError(
                "The pattern has a comment, verbose mode or a POSIX class.", "Remove it."
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(source)  # Python's own syntax has no recursion to run away with.
            if _written_out_size(source) > MAX_PATTERN_SIZE:
                raise OverflowError  # noqa: TRY301
            pattern = regex.compile(source, regex.I if ignore_case else 0, cache_pattern=False)
        except (re.error, regex.error, ValueError) as error:
            raise SettingsError(f"The pattern is not valid: {error}.", "Correct it.") from error
        except (OverflowError, RecursionError) as error:
            raise SettingsError("The pattern repeats or nests too much.", "Simplify it.") from error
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


@dataclass(frozen=True)
class Rule:
    """A good line. `written` is a word or phrase, or else the pattern between its slashes."""

    line: int
    languages: frozenset[str]
    written: str
    said: str
    pattern: Pattern | None = None

    @property
    def key(self) -> tuple[bool, str]:
        """Equal for the rules of one word or pattern."""
        return bool(self.pattern), self.written


@dataclass
class Contents:
    """A parsed file."""

    rules: list[Rule] = field(default_factory=list)
    problems: list[SettingsError] = field(default_factory=list)


def language_key(language: str) -> str:
    """Spell pt_BR and pt-br alike."""
    return language.lower().replace("_", "-")


def plain(text: str) -> str:
    """With one kind of space and of apostrophe."""
    return " ".join(text.replace("’", "'").split())


def parse(text: str) -> Contents:
    """Read every good line, and name the bad ones."""
    if text.count("\n") > MAX_LINES:
        too_long = SettingsError(f"The lexicon has over {MAX_LINES:,} lines.", "Shorten it.")
        return Contents(problems=[too_long])
    rules: list[Rule] = []
    problems: list[LineError] = []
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
                    return Contents(problems=[_too_new(version[1])])
            elif line.startswith("[") and "=" not in line:
                languages = frozenset()  # A bad heading's lines must not go to another language.
                languages = _languages(line)
            elif line.startswith("/"):
                _check_room(patterns, MAX_PATTERNS, "patterns")
                patterns += 1
                rules.append(Rule(number, languages, *_pattern(line, deadline)))
            else:
                _check_room(words, MAX_WORDS, "words")
                rules.append(Rule(number, languages, *_word(line)))
                words += 1
        except SettingsError as error:
            if len(problems) < MAX_PROBLEMS:
                problems.append(LineError(number, error.cause, error.cure))
    problems += _overruled(rules)
    return Contents(rules, [*sorted(problems, key=lambda each: each.line)[:MAX_PROBLEMS]])


def _overruled(rules: list[Rule]) -> list[LineError]:
    """The words that a later line says differently, in each of their languages."""
    words = [rule for rule in rules if rule.languages and not rule.pattern]
    last = {(rule.written, language): rule for rule in words for language in rule.languages}
    errors = []
    for rule in words:
        winners = [last[rule.written, language] for language in sorted(rule.languages)]
        if all(winner.said != rule.said for winner in winners):
            reason = f"Line {winners[0].line} has another rule for “{rule.written}”, which wins."
            errors.append(LineError(rule.line, reason, "Remove one of the two."))
    return errors


def _too_new(version: str) -> SettingsError:
    return SettingsError(
        f"The lexicon has version {version}, and this program knows only version {VERSION}, "
        "so none of it is used.",
        "Update the program.",
    )


def _tidied(line: str) -> str:
    if len(line) > MAX_LINE_CHARS:
        raise SettingsError(f"It is over {MAX_LINE_CHARS} characters.", "Shorten it.")
    return unicodedata.normalize("NFC", _COMMENT.sub("", line)).rstrip()


def _check_room(count: int, limit: int, what: str) -> None:
    if count >= limit:
        raise SettingsError(f"The lexicon is full at {limit} {what}.", "Remove some.")


def _languages(line: str) -> frozenset[str]:
    codes = line[1:].removesuffix("]").replace(",", " ").split()
    if not line.endswith("]") or not codes or not all(map(is_language, codes)):
        raise SettingsError(
            "It is not a language heading, so the lines below it are not used either.",
            "Write it like [de], [pt-BR], [en, fr] or [all].",
        )
    return frozenset(map(language_key, codes))


def _pattern(line: str, deadline: float) -> tuple[str, str, Pattern]:
    if time.thread_time() > deadline:
        raise SettingsError("The lines above took too long to load.", "Simplify their patterns.")
    found = _PATTERN_LINE.fullmatch(line)
    if not found:
        raise SettingsError(
            "It begins like a pattern, and is not one.",
            "Write /pattern/ = what to say, or /pattern/i for any case.",
        )
    source, flags, said = found["source"], found["flags"], _unquoted(found["said"])
    return f"/{source}/{flags}", said, Pattern.compile(source, said, ignore_case=flags == "i")


def _word(line: str) -> tuple[str, str]:
    found = _WORD_LINE.fullmatch(line)
    if not found:
        raise SettingsError("There is no = sign.", "Write it as: word = what to say")
    written = plain(_ESCAPE.sub(r"\1", _unquoted(found["written"])))
    if not written:
        raise SettingsError("There is no word before the = sign.", "Add one.")
    if len(TOKEN.findall(written)) > MAX_PHRASE_TOKENS:
        raise SettingsError(
            f"The left side has over {MAX_PHRASE_TOKENS} words and marks.", "Shorten it."
        )
    return written, " ".join(_unquoted(found["said"]).split())


def _unquoted(text: str) -> str:
    found = _QUOTED.fullmatch(text.strip())
    return found[1] if found else text.strip()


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
            raise SettingsError(
                f"The pattern has no group {name}.", "Put that part in parentheses."
            )
        parts += replacement[end : found.start()], group
        end = found.end()
    return (*parts, replacement[end:])
