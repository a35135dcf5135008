"""A window on text that is still arriving."""

import regex


class Undecided(Exception):  # noqa: N818 - a signal, not an error
    """The answer depends on text that has not arrived. Ask again when it has."""


class Lookahead:
    """Answers questions about the unread text as it would if the whole text were there.

    A reader that asks before it acts therefore does the same however the text was cut. Each
    question looks a bounded way ahead, which bounds both the buffer and the work per character.
    """

    def __init__(self) -> None:
        self._text = ""
        self._position = 0
        self._closed = False

    def __bool__(self) -> bool:
        return self._position < len(self._text)

    def add(self, text: str) -> None:
        self._text = self._text[self._position :] + text
        self._position = 0

    def close(self) -> None:
        """No more text will come. A last line break lets patterns end as they do elsewhere."""
        self.add("\n")
        self._closed = True

    def peek(self) -> str:
        return self._text[self._position]

    def skip(self, count: int) -> None:
        self._position += count

    def replace(self, count: int, text: str) -> None:
        """Read `text` in place of the next `count` characters."""
        self._text = text + self._text[self._position + count :]
        self._position = 0

    def take(self, pattern: regex.Pattern[str]) -> str:
        """Consume as much of a run as has arrived."""
        found = pattern.match(self._text, self._position)
        run = found[0] if found else ""
        self.skip(len(run))
        return run

    def match(self, pattern: regex.Pattern[str], limit: int = 256) -> regex.Match[str] | None:
        """Match within `limit` characters. The pattern must include what ends it."""
        end = self._position + limit
        found = pattern.match(self._text, self._position, end, partial=True)
        if not found or not found.partial:
            return found
        if self._closed or len(self._text) >= end:
            return None
        raise Undecided

    def ends_without(self, closer: regex.Pattern[str], start: int, limit: int) -> bool:
        """Whether the text ends within `limit` characters, with no `closer` after `start`."""
        end = self._position + limit
        if len(self._text) >= end or closer.search(self._text, self._position + start, end):
            return False
        if self._closed:
            return True
        raise Undecided

    def skip_past(self, closer: regex.Pattern[str], longest: int) -> None:
        """Drop everything up to the end of `closer`, which has at most `longest` characters."""
        if found := closer.search(self._text, self._position):
            self._position = found.end()
        elif self._closed:
            self._position = len(self._text)
        else:
            self._position = max(self._position, len(self._text) - longest)
            raise Undecided
