"""The user's own pronunciations, from a file that may change at any time."""

import hashlib
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import regex

from wyoming_pockettts.errors import LimitError, RequestError, SettingsError
from wyoming_pockettts.system.files import MAX_USER_FILE_BYTES, read_user_text, write_atomically
from wyoming_pockettts.text.lexicon_file import (
    EVERY_LANGUAGE,
    TEMPLATE,
    TOKEN,
    Contents,
    LineError,
    Pattern,
    Rule,
    language_key,
    parse,
    plain,
)

# On one sentence: for a pattern, and for all of them.
PATTERN_SECONDS, ALL_PATTERNS_SECONDS = 0.1, 0.25
MAX_RESULT_CHARS = 4000  # What a sentence may grow to.
_KEPT_LANGUAGES = 16


def rules_of(text: str) -> list[Rule]:
    """The good lines of a lexicon, in their order."""
    return parse(text).rules


class Lexicon:
    """Every method blocks, is thread-safe, and sees the file as it is now.

    `mark` is a digest of the rules as they were last read. Comments do not change it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mark = _mark([])
        self._lock = threading.Lock()
        self._stamp: object = None
        self._contents = Contents()
        self._rules: dict[str, tuple[_Words, list[tuple[int, Pattern]]]] = {}

    def read(self) -> str:
        """The file's text, or a commented start for one. Raises SettingsError."""
        return TEMPLATE if self._current_stamp() is None else read_user_text(self.path)

    def write(self, text: str) -> None:
        """Replace the file, bad lines and all: `problems` names them."""
        if regex.search(r"[\0\p{Cs}]", text):
            raise RequestError("The lexicon has characters that are not text.", "Remove them.")
        # Without a last line break, a line that is appended later would join the last rule.
        content = (text.removesuffix("\n") + "\n" if text else "").encode()
        if len(content) > MAX_USER_FILE_BYTES:
            raise LimitError(
                f"The lexicon is over {MAX_USER_FILE_BYTES // 2**20} MiB.", "Shorten it."
            )
        try:
            write_atomically(self.path.resolve(), content)
        except OSError as error:
            raise SettingsError(
                f"Cannot write {self.path}: {error.strerror}.",
                "Check the free space, and that the server may write there.",
            ) from error

    def problems(self) -> list[SettingsError]:
        """What is wrong with the file. That of a single line is a LineError."""
        with self._lock:
            self._refresh()
            return list(self._contents.problems)

    def apply(self, text: str, language: str) -> str:
        """Run the patterns in the file's order, and then replace words."""
        with self._lock:
            self._refresh()
            if not self._contents.rules:
                return text
            words, patterns = self._rules_for(language_key(language))
            return words.replace(self._apply_patterns(text, patterns))

    def _current_stamp(self) -> object:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            return error.errno
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _refresh(self) -> None:
        stamp = self._current_stamp()
        if stamp == self._stamp:
            return
        try:
            self._contents = parse("" if stamp is None else read_user_text(self.path))
        except SettingsError as error:
            self._contents = Contents(problems=[error])
        self._stamp = stamp
        self._rules.clear()
        self.mark = _mark(self._contents.rules)

    def _rules_for(self, language: str) -> "tuple[_Words, list[tuple[int, Pattern]]]":
        if language not in self._rules:
            if len(self._rules) >= _KEPT_LANGUAGES:
                self._rules.clear()
            scopes = (EVERY_LANGUAGE, language.partition("-")[0], language)  # The last wins.
            rules = self._contents.rules
            words = _Words(
                rule
                for scope in scopes
                for rule in rules
                if scope in rule.languages and not rule.pattern
            )
            patterns = [
                (rule.line, rule.pattern)
                for rule in rules
                if rule.pattern and rule.languages.intersection(scopes)
            ]
            self._rules[language] = words, patterns
        return self._rules[language]

    def _apply_patterns(self, text: str, patterns: list[tuple[int, Pattern]]) -> str:
        spent: dict[int, float] = {}
        total = 0.0
        for line, pattern in patterns:
            start = time.thread_time()
            fault = None
            try:
                text = pattern.apply(text, seconds=PATTERN_SECONDS, max_chars=MAX_RESULT_CHARS)
            except (OverflowError, MemoryError):
                fault = "makes a sentence too long"
            except TimeoutError:
                # The timeout counts other threads' work too, so it alone proves nothing.
                if time.thread_time() - start > PATTERN_SECONDS / 20:
                    fault = "takes too long"
            seconds = time.thread_time() - start
            total += seconds
            if fault:
                self._switch_off(line, fault)
            else:
                spent[line] = seconds
            if total > ALL_PATTERNS_SECONDS:
                if not fault:
                    self._switch_off(max(spent, key=spent.__getitem__), "takes too long")
                break
        return text

    def _switch_off(self, line: int, reason: str) -> None:
        cause = f"The pattern {reason}, and is off until the file changes."
        self._contents.problems.append(LineError(line, cause, "Simplify it."))
        self._contents.rules = [rule for rule in self._contents.rules if rule.line != line]
        self._rules.clear()


class _Words:
    """Finds whole words and phrases, at a cost that does not grow with their number."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._exact: dict[str, str] = {}
        self._any_case: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}  # In tokens, by the first token.
        for rule in rules:
            written = rule.written
            self._exact[written] = rule.said
            if not written.isupper():  # US is not us.
                self._any_case[written.casefold()] = rule.said
            if tokens := TOKEN.findall(written):
                self._lengths.setdefault(tokens[0].casefold(), set()).add(len(tokens))

    def replace(self, text: str) -> str:
        tokens = list(TOKEN.finditer(text))
        parts: list[str] = []
        done, room = 0, MAX_RESULT_CHARS - len(text)
        for index, token in enumerate(tokens):
            if token.start() < done:
                continue
            for length in sorted(self._lengths.get(plain(token[0]).casefold(), ()), reverse=True):
                end = tokens[min(index + length, len(tokens)) - 1].end()
                written = plain(text[token.start() : end])
                said = self._exact.get(written, self._any_case.get(written.casefold()))
                if said is not None and len(said) - len(written) <= room:
                    room -= len(said) - len(written)
                    parts += text[done : token.start()], _set_apart(said, text, token.start(), end)
                    done = end
                    break
        return "".join(parts) + text[done:]


def _mark(rules: list[Rule]) -> str:
    meant = [(sorted(rule.languages), rule.key, rule.said) for rule in rules]
    return hashlib.sha256(ascii(meant).encode()).hexdigest()[:16]


def _set_apart(said: str, text: str, start: int, end: int) -> str:
    """A symbol may touch a word, and its reading must not: C++11, 5★."""
    before = " " if text[start - 1 : start].isalnum() and not text[start].isalnum() else ""
    after = " " if text[end : end + 1].isalnum() and not text[end - 1].isalnum() else ""
    return before + said + after
