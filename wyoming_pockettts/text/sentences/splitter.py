"""Gathers text without markup into sentences."""

import regex

from wyoming_pockettts.text.lookahead import Undecided
from wyoming_pockettts.text.normalize import open_quotes
from wyoming_pockettts.text.segments import (
    CLAUSE_GAP,
    NO_GAP,
    PARAGRAPH_GAP,
    SENTENCE_GAP,
    Chime,
    Pause,
    SayAs,
    Segment,
    Sentence,
    Style,
)
from wyoming_pockettts.text.sentences.boundaries import (
    CLOSERS,
    WIDE_COMMAS,
    WIDE_STOPS,
    Boundaries,
    NextWord,
    Space,
    boundaries_of,
    ends_in_comma,
    ends_in_stop,
    lacks_space,
)

# Lengths from which a sentence is cut: at a comma if it is the first, at a comma, between words,
# and anywhere.
FIRST_CLAUSE_CHARS = 60
LONG_CLAUSE_CHARS = 250
LONG_SENTENCE_CHARS = 400
MAX_SENTENCE_CHARS = 600
_DECIDING_CHARS = 40  # How much of a word can bear on the space before it.

_TRAILING = frozenset(f".,;:!?…{CLOSERS}{WIDE_STOPS}{WIDE_COMMAS}")
_SINGLE = regex.escape("".join(sorted(_TRAILING)))
_PIECE = regex.compile(rf"\s|[{_SINGLE}]|[^\s{_SINGLE}]+")
_AUDIBLE = regex.compile(r"[\p{L}\p{N}\p{S}%&@]")
_VALUE = regex.compile(r"[-−+]?[0-9][0-9.,:]*(?<=[0-9])")
_NO_BREAK_SPACES = "\u00a0\u202f\u2009"  # Kept, because they may group digits.


class Splitter:
    """Decides at each space, once enough of the next word is known, whether a sentence ends."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._ready: list[Segment] = []
        self._first = True
        self._quoted = ""
        self._listing = False  # Since a line that ended in a colon, no sentence has had a stop.

        self._text = ""  # The sentence so far.
        self._style = Style()
        self._gap = NO_GAP
        self._say_as: list[SayAs] = []
        self._line_start = 0  # Where its last line begins.

        self._space = Space.NONE  # What came after it.
        self._separator = " "
        self._word = ""  # And after that, while it is open which sentence this belongs to.
        self._word_style = Style()

    @property
    def is_unfinished(self) -> bool:
        """Whether the last line ended in mid-sentence, as far as its words tell."""
        return self._space is Space.LINE and self._boundaries().leads_on(self._text)

    def take(self) -> list[Segment]:
        ready, self._ready = self._ready, []
        return ready

    def add_text(self, text: str, style: Style) -> None:
        for piece in _PIECE.findall(text):
            if piece == "\n":
                self.add_space(Space.LINE)
            elif piece.isspace():
                self.add_space(Space.BLANK, piece if piece in _NO_BREAK_SPACES else " ")
            else:
                self._add_piece(piece, style)

    def add_space(self, space: Space, separator: str = " ") -> None:
        self._place_word()
        if self._space is Space.NONE:
            self._separator = separator
        if space is Space.LINE and self._space >= Space.LINE:
            space = Space.PARAGRAPH
        self._listing |= space is Space.EMOJI and self._space is Space.LINE  # It is a bullet.
        self._space = max(self._space, space)

    def add_say_as(self, text: str, kind: str, form: str | None, style: Style) -> None:
        """Add text that is read as one and never cut."""
        self._place_word()
        if self._space or style != self._style or not self._text:
            self._begin_word(NextWord(text.partition(" ")[0], complete=True), style)
        if len(self._text) + len(text) > MAX_SENTENCE_CHARS:
            self._release(NO_GAP)
        self._say_as.append(SayAs(len(self._text), len(self._text) + len(text), kind, form))
        self._text += text

    def add_sound(self, segment: Pause | Chime) -> None:
        self._place_word()
        self._release(SENTENCE_GAP)
        self._ready.append(segment)
        self._gap = SENTENCE_GAP

    def end_phrase(self, gap: float) -> None:
        """End a heading, an item or a paragraph, whatever its last word is."""
        self._place_word()
        self._end_sentence(gap)

    def stalled(self) -> None:
        if self._word and ends_in_stop(self._word):
            # "It is on. Bye." Only a dot that may still be part of the word leaves a doubt.
            if not self._boundaries().looks_finished(self._word, Space.NONE):
                return
            self._place_word()
        if self._text and self._boundaries().looks_finished(self._text, self._space):
            self._end_sentence(SENTENCE_GAP)

    def finish(self) -> None:
        self._place_word()
        self._release(SENTENCE_GAP)

    def _add_piece(self, piece: str, style: Style) -> None:
        trailing = piece in _TRAILING
        if (
            self._word
            and not trailing
            and (style != self._word_style or lacks_space(self._word, piece))
        ):
            self._place_word()
        if not self._word:
            same_word = trailing or (style == self._style and not lacks_space(self._text, piece))
            if self._text and not self._space and same_word:
                self._extend(piece)
                return
            self._word_style = style
        self._word += piece
        try:
            self._place_word(complete=len(self._word) >= _DECIDING_CHARS)
        except Undecided:
            return

    def _place_word(self, *, complete: bool = True) -> None:
        word = self._word
        if not word:
            return
        head = word[:_DECIDING_CHARS]
        if not _TRAILING.issuperset(head):
            self._begin_word(NextWord(head, complete=complete), self._word_style)
        elif not complete:
            raise Undecided
        elif not self._trails(head):
            self._begin_word(NextWord(head, complete=True), self._word_style)
        elif self._text:
            self._space = Space.NONE
        else:
            word = word[_DECIDING_CHARS:]  # What it would have ended has gone out already.
        self._word = ""
        self._extend(word)

    def _trails(self, marks: str) -> bool:
        """Whether marks that stand alone belong to the word before: "Bonjour !", not "3 : 1"."""
        if marks == ":":
            return not self._text[-1:].isdigit()
        return marks not in {"«", "‹", "“", "‘"}

    def _begin_word(self, word: NextWord, style: Style) -> None:
        """Release the sentence if `word` starts another. Nothing changes if that is undecided."""
        after_plain_word = self._space is Space.BLANK and self._text[-1:].isalpha()
        if after_plain_word and style is self._style and len(self._text) < LONG_SENTENCE_CHARS:
            self._text += self._separator  # The fast path: nothing ends between two such words.
        elif self._text:
            space = self._space_before(word, style)
            if self._boundaries().ends_sentence(self._text, space, word, listing=self._listing):
                self._end_sentence(SENTENCE_GAP)
            elif self._ends_clause(word):
                self._release(CLAUSE_GAP)
            elif style != self._style:
                gap = CLAUSE_GAP if ends_in_comma(self._text) else NO_GAP
                self._release(gap, runs_on=not ends_in_stop(self._text))
            elif self._is_too_long():
                self._release(NO_GAP)
            elif self._space:
                self._join(word)
        if not self._text:
            self._style = style
            if self._space is Space.PARAGRAPH and self._gap >= SENTENCE_GAP:
                self._gap = PARAGRAPH_GAP
        self._space = Space.NONE

    def _space_before(self, word: NextWord, style: Style) -> Space:
        """After a line that is only a template's value, a capital alone starts no sentence."""
        is_value = self._line_start and _VALUE.fullmatch(self._text, self._line_start)
        if self._space is Space.LINE and is_value and not (self._listing or word.is_number):
            return Space.EMOJI
        return self._space if style == self._style else max(self._space, Space.BLANK)

    def _join(self, word: NextWord) -> None:
        if self._space is not Space.LINE:
            self._text += self._separator
            return
        # Numbers on two lines must not become one, nor a list of amounts lose its pauses.
        line = self._text[self._line_start :]
        is_apart = any(map(str.isdigit, line)) and not self._boundaries().leads_on(self._text)
        if word.is_number and is_apart and not (ends_in_comma(line) or ends_in_stop(line)):
            self._text += ","
        self._listing |= line.endswith(":")
        self._text += " "
        self._line_start = len(self._text)

    def _ends_clause(self, word: NextWord) -> bool:
        if len(self._text) < (FIRST_CLAUSE_CHARS if self._first else LONG_CLAUSE_CHARS):
            return False
        if not ends_in_comma(self._text):
            return False
        if word.first.isdigit() and self._text[:-1].rstrip()[-1:].isdigit():
            return False  # May 3, 2026; 10 - 15
        return not self._space or not ends_in_stop(word.whole)  # One word is too short a rest.

    def _is_too_long(self) -> bool:
        if len(self._text) < LONG_SENTENCE_CHARS:
            return False
        text = self._text
        bad_place = text[-1].isdigit() or text[-1] == "." or self._boundaries().leads_on(text)
        return not bad_place or len(text) >= (LONG_SENTENCE_CHARS + MAX_SENTENCE_CHARS) // 2

    def _extend(self, text: str) -> None:
        while len(text) > (room := MAX_SENTENCE_CHARS - len(self._text)):
            self._text += text[:room]
            text = text[room:]
            self._release(NO_GAP)
        self._text += text

    def _end_sentence(self, gap: float) -> None:
        stopped = ends_in_stop(self._text)
        self._listing = self._text.endswith(":") or (self._listing and not stopped)
        marked = stopped or ends_in_comma(self._text)
        if not marked and 0 < len(self._text) < MAX_SENTENCE_CHARS:
            self._text += "."  # Without it, a model's voice stays up.
        self._release(gap)

    def _release(self, gap_after: float, *, runs_on: bool = False) -> None:
        if self._say_as or _AUDIBLE.search(self._text):
            text, spans = self._text.rstrip(), tuple(self._say_as)
            self._ready.append(Sentence(text, self._style, self._gap, spans, runs_on, self._quoted))
            self._quoted = open_quotes(f"{self._quoted}{text} ")
            self._gap = gap_after
            self._first = False
        elif not self._first:
            self._gap = max(self._gap, gap_after)
        self._text, self._line_start = "", 0
        self._say_as.clear()

    def _boundaries(self) -> Boundaries:
        return boundaries_of(self._style.language or self._language)
