"""Reads markdown, emoji and tags out of text that is still arriving."""

import html
from contextlib import suppress

import regex

from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.text.lookahead import Lookahead, Undecided
from wyoming_pockettts.text.markup import latex, syntax
from wyoming_pockettts.text.markup.tags import Controls, Tag
from wyoming_pockettts.text.segments import PARAGRAPH_GAP, SENTENCE_GAP, Style
from wyoming_pockettts.text.sentences import cues
from wyoming_pockettts.text.sentences.boundaries import Space
from wyoming_pockettts.text.sentences.splitter import Splitter

MAX_TAG_CHARS = 2000  # A longer tag or link is text.
MAX_DOUBTFUL_CHARS = 4000  # How far a block that may be a slip of the pen is held back.
_MAX_CLOSER_CHARS = _MAX_EMPHASIS_CHARS = 64
_RATINGS = frozenset("12345")  # A 5* hotel. After a price, an asterisk is a footnote's.
_TAIL_CHARS = 24
_MAX_RULE_CHARS = 500
_MAX_CITATION_CHARS = _MAX_FORMULA_CHARS = 600


class MarkupReader:
    """Hands a splitter the text, and what the markup says about it.

    A `_read` method is simply run again when the lookahead was undecided, so it does nothing
    before its last question that cannot be done twice.
    """

    def __init__(self, language: str, controls: Controls, splitter: Splitter) -> None:
        self._language = language
        self._controls = controls
        self._splitter = splitter
        self._ahead = Lookahead()
        self._hidden_until: regex.Pattern[str] | None = None
        self._line = _Line(controls, splitter)
        self._counting = False  # A numbered list has begun.
        self._emphasised = False  # An asterisk has been dropped, so another may close it.

    def feed(self, text: str) -> None:
        """Read `text`, whose only line break is the line feed."""
        self._ahead.add(text)
        self._read()

    def finish(self) -> None:
        self._ahead.close()
        self._read()

    def _read(self) -> None:
        with suppress(Undecided):
            while self._ahead:
                if self._hidden_until:
                    self._ahead.skip_past(self._hidden_until, _MAX_CLOSER_CHARS)
                    self._hidden_until = None
                elif not (self._line.is_empty and self._read_line_start()):
                    self._read_inline()

    def _read_line_start(self) -> bool:
        ahead = self._ahead
        if ahead.take(syntax.INDENT):
            return True
        if ahead.peek().isalpha():
            return False
        if found := ahead.match(syntax.RULE, _MAX_RULE_CHARS):
            self._line.end_phrase(SENTENCE_GAP if "|" in found[0] else PARAGRAPH_GAP)
            ahead.skip(len(found[0]))
        elif found := ahead.match(syntax.HEADING):
            self._line.begin_phrase(PARAGRAPH_GAP)
            ahead.skip(len(found[0]))
        elif found := ahead.match(syntax.BULLET) or ahead.match(syntax.CHECKBOX):
            self._line.begin_phrase(SENTENCE_GAP)
            ahead.skip(len(found["mark"]))
        elif found := ahead.match(syntax.QUOTE):
            ahead.skip(1)
        elif (found := ahead.match(syntax.NUMBERED)) and self._is_item(found):
            self._line.begin_phrase(SENTENCE_GAP)
            self._line.write(f"{found['number']}, ")
            self._counting = True
            ahead.skip(len(found[0]))
        else:
            return False
        return True

    def _base_language(self) -> str:
        return base_language(self._controls.style.language or self._language)

    def _is_item(self, start: regex.Match[str]) -> bool:
        """The end of a wrapped sentence starts a line as a list item does, and so does "3. Mai"."""
        is_german = self._base_language() == "de"
        if start["mark"] != ".":
            return True
        if int(start["number"]) != 1 and not self._counting:
            return not (is_german or self._splitter.is_unfinished)
        found = self._ahead.match(syntax.NUMBERED_WORD) if is_german else None
        return found is None or found["word"].lower() not in cues.AFTER_GERMAN_ORDINAL

    def _read_inline(self) -> None:
        ahead = self._ahead
        if text := ahead.take(syntax.PLAIN):
            self._line.write(text)
        elif ahead.peek() in "★⭐" and self._follows_rating(ahead.peek()):
            self._line.write("★")
            ahead.skip(1)
        elif ahead.take(syntax.EMOJI):
            self._line.write_space(Space.EMOJI)
        elif not ahead.take(syntax.INVISIBLE) and not self._read_mark(ahead.peek()):
            self._line.write(ahead.peek())
            ahead.skip(1)

    def _follows_rating(self, star: str) -> bool:
        """4.5★. After a space, the coloured one is only an ornament."""
        return (self._line.last_mark if star == "★" else self._line.previous).isdigit()

    def _read_mark(self, mark: str) -> bool:
        """Read the markup that starts with `mark`, if it is any."""
        if mark in ":【\ue200" and self._skip(syntax.MODEL_CITATION):
            return True
        if mark in "【\ue200":
            return self._skip(syntax.STRAY_CITATION_START)
        if mark in "!:;":
            return self._line.previous.isspace() and (self._read_link() or self._read_smiley())
        reader = {
            "\n": self._read_line_end,
            "*": self._read_emphasis,
            "_": self._read_emphasis,
            "~": self._read_tildes,
            "`": self._read_code,
            "|": self._read_cell_border,
            "#": self._read_heading_end,
            "\\": self._read_escape,
            "$": self._read_formula,
            "&": self._read_entity,
            "[": self._read_bracket,
            "<": self._read_angle,
        }[mark]
        return reader()

    def _read_line_end(self) -> bool:
        self._ahead.skip(1)
        self._line.end()
        return True

    def _read_emphasis(self) -> bool:
        """Drop the marks without pairing them, except in living_room, 3*4 and 3 * 4."""
        found = self._ahead.match(syntax.EMPHASIS, _MAX_EMPHASIS_CHARS)
        if not found:
            self._ahead.skip(_MAX_EMPHASIS_CHARS)
            return True
        marks, before, after = found["marks"], self._line.previous, found["after"]
        if marks[0] == "_":
            is_text = before.isalnum() and after.isalnum()
        else:
            between_digits = (before.isdigit() or before == ")") and (
                after.isdigit() or after == "("
            )
            spaced = before.isspace() and after == " " and not self._line.is_empty
            is_key = marks == "*" and self._line.last_word.lower() in cues.BEFORE_KEY
            is_text = (
                between_digits
                or (spaced and marks == "*")
                or bool(is_key and self._ahead.match(syntax.KEYS))
            )
            is_rating = marks == "*" and before.isdigit() and self._line.last_word in _RATINGS
            if is_rating and not (is_text or self._emphasised):
                self._line.write("★")
            else:
                self._emphasised |= not is_text
        if is_text:
            self._line.write(marks)
        self._ahead.skip(len(marks))
        return True

    def _read_tildes(self) -> bool:
        if self._line.is_empty and self._read_fence():
            return True
        return self._skip(syntax.STRIKE)

    def _read_code(self) -> bool:
        """Inline code is read, as it stands: it is mostly a name or a value."""
        if self._read_fence():
            return True
        if found := self._ahead.match(syntax.INLINE_CODE):
            self._line.write(_without_pictures(found["code"]))
        self._ahead.skip(len(found[0]) if found else 1)
        return True

    def _read_fence(self) -> bool:
        if not (found := self._ahead.match(syntax.FENCE)):
            return False
        self._splitter.end_phrase(PARAGRAPH_GAP)  # Now, so that it need not wait for the block.
        sure = self._line.is_empty and syntax.CODE_LANGUAGE.fullmatch(found["info"]) is not None
        closer = syntax.fence_closer(found["fence"])
        self._hide(len(found[0]), closer, len(found["fence"]), doubtful=not sure)
        return True

    def _hide(
        self, opener: int, closer: regex.Pattern[str], marker: int, *, doubtful: bool
    ) -> None:
        """Skip a block. If a `doubtful` one is never closed, skip only its `marker` characters."""
        if doubtful and self._ahead.ends_without(closer, opener, MAX_DOUBTFUL_CHARS):
            self._ahead.skip(marker)
        else:
            self._ahead.skip(opener)
            self._hidden_until = closer

    def _read_cell_border(self) -> bool:
        ticked = self._ahead.match(syntax.TICKED_CELL)
        if ticked and (answers := cues.YES_AND_NO.get(self._base_language())):
            self._ahead.replace(len(ticked[0]), f"| {answers[not ticked['yes']]} |")
        if not self._skip(syntax.EMPTY_CELL):
            self._ahead.skip(1)
        if self._line.is_empty:
            self._line.begin_phrase(SENTENCE_GAP)
        else:
            self._line.begin_cell()
        return True

    def _read_heading_end(self) -> bool:
        in_heading = self._line.gap == PARAGRAPH_GAP and self._line.previous == " "
        return in_heading and self._skip(syntax.HEADING_END)

    def _read_smiley(self) -> bool:
        if found := self._skip(syntax.SMILEY) or self._skip(syntax.SHORTCODE):
            self._line.write_space(Space.EMOJI)
        return found

    def _read_formula(self) -> bool:
        if self._line.previous.isalnum() or not (
            found := self._ahead.match(syntax.MATH, _MAX_FORMULA_CHARS)
        ):
            return False
        self._line.write(_without_pictures(latex.plain_text(found["formula"])))
        self._ahead.skip(found.end("end") - found.start())
        return True

    def _read_escape(self) -> bool:
        if self._read_formula():
            return True
        if self._ahead.match(syntax.TYPED_LINE_BREAK):
            self._ahead.replace(2, "\n")
            return True
        if found := self._ahead.match(syntax.ESCAPE):
            if found["mark"] == "\n":
                self._ahead.skip(1)
            else:
                self._line.write(found["mark"])
                self._ahead.skip(2)
        return found is not None

    def _read_entity(self) -> bool:
        if found := self._ahead.match(syntax.ENTITY):
            self._line.write(_without_pictures(html.unescape(found[0])))
            self._ahead.skip(len(found[0]))
        return found is not None

    def _read_hidden_block(self) -> bool:
        if found := self._ahead.match(syntax.HIDDEN_BLOCK):
            closer = syntax.HIDDEN_BLOCK_CLOSERS[(found.lastindex or 1) - 1]
            self._hide_from_speech(len(found[0]), closer)
        return found is not None

    def _hide_from_speech(self, opener: int, closer: regex.Pattern[str]) -> None:
        # In mid-sentence it may only be talked about. Elsewhere, it is a reply cut short.
        self._hide(opener, closer, opener, doubtful=self._line.last_mark.isalnum())
        self._line.write_space(Space.BLANK)
        self._splitter.stalled()  # No words will come for a while.

    def _read_citation(self) -> bool:
        """A bare number in brackets is text where the sentence needs it: "Press [1]"."""
        ahead = self._ahead
        found = ahead.match(syntax.CITATION_IN_SERIES, _MAX_CITATION_CHARS) or ahead.match(
            syntax.CITATION, _MAX_CITATION_CHARS
        )
        if not found:
            return False
        word = self._line.last_word.lower()
        is_needed = (
            self._line.is_empty
            or word.endswith((":", "="))
            or word in cues.BEFORE_KEY
            or word in cues.LINKS.get(self._base_language(), ())
        )
        if found["number"] and is_needed:
            return False
        ahead.skip(len(found["mark"]))
        return True

    def _read_bracket(self) -> bool:
        if self._read_hidden_block() or self._read_citation():
            return True
        found = self._ahead.match(syntax.SHORT_TAG)
        value = (found["value"] or "").strip() if found else ""
        if not found or (meaning := self._controls.short_tag(found["name"].lower(), value)) is None:
            return self._skip(syntax.FOOTNOTE) or self._read_link()
        if isinstance(meaning, Style):
            self._controls.style = meaning
        else:
            self._splitter.add_sound(meaning)
        self._ahead.skip(len(found[0]))
        return True

    def _read_link(self) -> bool:
        if found := self._ahead.match(syntax.LINK, MAX_TAG_CHARS):
            self._ahead.replace(len(found[0]), found["label"])
        return found is not None

    def _read_angle(self) -> bool:
        ahead = self._ahead
        # After a short word, a raised number is a power: m<sup>2</sup>.
        is_cited = len(self._line.last_word) > 2 and not self._line.last_mark.isdigit()
        if self._read_hidden_block() or (is_cited and self._skip(syntax.RAISED_CITATION)):
            return True
        if found := ahead.match(syntax.TAG, MAX_TAG_CHARS):
            self._read_tag(Tag.parse(found["name"], found[0]), found["name"], len(found[0]))
        elif found := ahead.match(syntax.COMMENT):
            self._hide(len(found[0]), syntax.COMMENT_END, len(found[0]), doubtful=True)
        elif found := ahead.match(syntax.ADDRESS, MAX_TAG_CHARS) or ahead.match(
            syntax.CDATA, MAX_TAG_CHARS
        ):
            self._line.write(_without_pictures(found["text"]))
            ahead.skip(len(found[0]))
        else:
            return self._skip(syntax.DECLARATION)
        return True

    def _read_tag(self, tag: Tag, written_name: str, length: int) -> None:
        opens = not tag.closing and not tag.empty
        if opens and tag.name in syntax.HIDDEN_ELEMENTS:
            self._hide_from_speech(length, syntax.element_closer(tag.name))
            return
        if opens and tag.name in {"sub", "say-as"} and self._read_replaced(tag):
            return
        self._ahead.skip(length)
        if tag.name in syntax.STYLE_ELEMENTS:
            self._controls.enter_or_leave(tag)
        if tag.name == "break":
            if not tag.closing:
                self._splitter.add_sound(self._controls.pause_of(tag))
        elif tag.name in syntax.PHRASE_ELEMENTS:
            self._line.end_phrase(syntax.PHRASE_ELEMENTS[tag.name])
        elif tag.name in {"td", "th"}:
            self._line.begin_cell()
        elif opens and not (tag.attributes or self._is_known(tag.name)):
            self._line.write(written_name)  # Press <Enter>

    def _is_known(self, name: str) -> bool:
        return name in syntax.SILENT_ELEMENTS or ":" in name or self._controls.in_ssml

    def _read_replaced(self, tag: Tag) -> bool:
        """Read a `sub` or `say-as` element in one step. An unclosed one leaves its text as is."""
        found = self._ahead.match(syntax.SHORT_ELEMENT, MAX_TAG_CHARS)
        if not found:
            return False
        if tag.name == "sub" and "alias" in tag.attributes:
            self._line.write(_without_pictures(tag.attributes["alias"]))
        elif tag.name == "say-as" and (kind := tag.attributes.get("interpret-as")):
            if text := " ".join(_without_pictures(html.unescape(found["text"])).split()):
                self._line.write_say_as(text, kind.lower(), tag.attributes.get("format"))
        else:
            return False
        self._ahead.skip(len(found[0]))
        return True

    def _skip(self, pattern: regex.Pattern[str]) -> bool:
        """Drop the pattern's `mark` group, if the pattern matches."""
        if found := self._ahead.match(pattern):
            self._ahead.skip(len(found["mark"]))
        return found is not None


class _Line:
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


def _without_pictures(text: str) -> str:
    return syntax.INVISIBLE.sub("", syntax.EMOJI.sub(" ", text))
