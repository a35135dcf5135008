"""From text that is still arriving to segments."""

import regex

from wyoming_pockettts.text.markup.reader import MarkupReader
from wyoming_pockettts.text.markup.tags import Controls
from wyoming_pockettts.text.segments import Segment
from wyoming_pockettts.text.sentences.splitter import Splitter

_STEP_CHARS = 512  # Keeps the reader's buffer short, however much is fed at once.
_LINE_BREAK = regex.compile(r"\r\n?|[\v\f\x85\u2028\u2029]")


class Segmenter:
    """One text's reader. The segments are the same however the text is cut into chunks.

    `feed` and `finish` raise LimitError for a pause or a nesting over its limit, and nothing else.
    """

    def __init__(self, language: str, *, max_pause: float = 30, max_nesting: int = 32) -> None:
        self._splitter = Splitter(language)
        self._reader = MarkupReader(language, Controls(max_pause, max_nesting), self._splitter)
        self._after_return = False

    def feed(self, text: str) -> list[Segment]:
        """Return the segments that `text` has made certain."""
        for start in range(0, len(text), _STEP_CHARS):
            step = text[start : start + _STEP_CHARS]
            unread = step.removeprefix("\n") if self._after_return else step
            self._after_return = step.endswith("\r")
            self._reader.feed(_LINE_BREAK.sub("\n", unread))
        return self._splitter.take()

    def stalled(self) -> list[Segment]:
        """No text has come for a while: release a sentence that looks finished."""
        self._splitter.stalled()
        return self._splitter.take()

    def finish(self) -> list[Segment]:
        """The text is complete: return the rest."""
        self._reader.finish()
        self._splitter.finish()
        return self._splitter.take()
