"""From a sentence to the words that a model is given."""

import unicodedata
from pathlib import Path

import regex

from wyoming_pockettts.text.lexicon import Lexicon
from wyoming_pockettts.text.normalize import normalize, say_as
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import Sentence

_MARKED_NUMBER = regex.compile(r"""\d["”'’]""")
_BRACKETS = r"()\[\]"
_ELLIPSIS = r"(?:…|\.{3,})"
_OPTIONAL_ENDING = regex.compile(r"(?<=\p{L})\((\p{Ll}{1,3})\)")  # light(s)
_BREAK = regex.compile(rf"(?:[{_BRACKETS}]|{_ELLIPSIS})(?:[ ,]*+(?:[{_BRACKETS}]|{_ELLIPSIS}))*+ *")
_MARKS = tuple(",.;:!?—–-¿¡")


class TextRules:
    """The lexicon, then normalisation. Blocking and thread-safe."""

    def __init__(self, lexicon_file: Path) -> None:
        self.lexicon = Lexicon(lexicon_file)

    def spoken(self, sentence: Sentence, language: str, *, keep_digits: bool = True) -> str:
        """The words to say, or "" if there are none."""
        parts = []
        done = 0
        for span in sentence.say_as:
            parts.append(self._pronounced(sentence.text[done : span.start], language))
            reading = say_as(sentence.text[span.start : span.end], span.kind, language, span.format)
            parts.append(
                f" {reading} " if _touches_word(sentence.text, span.start, span.end) else reading
            )
            done = span.end
        parts.append(self._pronounced(sentence.text[done:], language))
        # A mark after a number closes an open quotation. Else it would be read as inches or feet.
        opened = sentence.quoted if _MARKED_NUMBER.search(sentence.text) else ""
        normalized = normalize(opened + "".join(parts), language, keep_digits=keep_digits)
        normalized = normalized.removeprefix(opened)
        words = " ".join(_with_pauses(normalized).split())
        return words if any(map(str.isalnum, words)) else ""

    def preview(
        self, text: str, language: str, *, max_pause: float = 30, max_nesting: int = 32
    ) -> str:
        """All that would be said for `text`, on one line. Raises LimitError as a request would."""
        segmenter = Segmenter(language, max_pause=max_pause, max_nesting=max_nesting)
        sentences = (
            self.spoken(segment, segment.style.language or language)
            for segment in segmenter.feed(text) + segmenter.finish()
            if isinstance(segment, Sentence)
        )
        return " ".join(filter(None, sentences))

    def _pronounced(self, text: str, language: str) -> str:
        return self.lexicon.apply(unicodedata.normalize("NFC", text), language)


def _touches_word(text: str, start: int, end: int) -> bool:
    return text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()


def _with_pauses(text: str) -> str:
    """A comma for each bracket or ellipsis between two words: a model knows no other pause."""
    parts: list[str] = []
    text, done = _OPTIONAL_ENDING.sub(r"\1", text), 0
    for found in _BREAK.finditer(text):
        if before := text[done : found.start()].rstrip():
            parts.append(before)
        done = found.end()
        goes_on = regex.match(r"[\"'“‘«„¿¡]? ?[\p{L}\p{N}]", text, pos=done)
        if goes_on and parts:
            parts.append(" " if parts[-1].endswith(_MARKS) else ", ")
        elif not goes_on:
            parts.append(regex.sub(rf"[{_BRACKETS} ]", "", found[0]))  # A last ellipsis stays.
    return "".join(parts) + text[done:]
