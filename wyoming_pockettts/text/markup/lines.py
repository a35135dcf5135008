"""The current line: what is on it so far, and whether it is a phrase of its own."""

from wyoming_pockettts.text.markup.tags import Controls
from wyoming_pockettts.text.sentences.boundaries import Space
from wyoming_pockettts.text.sentences.splitter import Splitter

_TAIL_CHARS = 24


class LineWriter:
    """Passes text to the splitter in the current style, and remembers what markup depends on."""

    def __init__(self, controls: Controls, splitter: Splitter) -> None:
        self.is_empty = True
        self.gap: float | None = None  # The silence around a heading, an item or a row.
        self.previous = "\n"  # The last character of text.
        self.last_mark = "\n"  # The same, but for spaces.
        self._tail = ""  # The last few characters of text.
        self._controls = controls
        self._splitter = splitter
        self._new_cell = False

    @property
    def last_word(self) -> str:
        return "".join(self._tail.split()[-1:])

    def write(self, text: str) -> None:
        if text:
            self._note(text)
            self._splitter.add_text(text, self._controls.style)

    def write_say_as(self, text: str, kind: str, form: str | None) -> None:
        self._note(text)
        self._splitter.add_say_as(text, kind, form, self._controls.style)

    def write_space(self, space: Space) -> None:
        self._splitter.add_space(space)
        self.previous = " "
        self._tail = f"{self._tail} "[-_TAIL_CHARS:]

    def begin_cell(self) -> None:
        self._new_cell = True  # The comma waits for a cell that has something in it.

    def begin_phrase(self, gap: float) -> None:
        """Make the rest of the line a phrase of its own."""
        self._splitter.end_phrase(gap)
        self.gap = max(gap, self.gap or 0)

    def end_phrase(self, gap: float) -> None:
        self._splitter.end_phrase(gap)
        self.previous = self.last_mark = "\n"
        self.gap, self._new_cell = None, False

    def end(self) -> None:
        if self.gap is not None:
            self.end_phrase(self.gap)
        self.write_space(Space.LINE)
        self.is_empty, self.last_mark, self._new_cell = True, "\n", False

    def _note(self, text: str) -> None:
        if bare := text.rstrip():
            if self._new_cell:
                comma = "" if self.last_mark in ".,;:!?\n" else " ,"
                self._splitter.add_text(f"{comma} ", self._controls.style)
            self.is_empty = self._new_cell = False
            self.last_mark = bare[-1]
        self.previous = text[-1]
        self._tail = (self._tail + text)[-_TAIL_CHARS:]
