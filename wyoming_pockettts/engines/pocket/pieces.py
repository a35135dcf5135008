"""Prepares text as the model was trained to see it, and cuts it into pieces that it can take."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.errors import ModelError

PIECE_TOKENS = 50
# The reference passes on any stretch without punctuation whole, and loses words. We do up to here.
MAX_PIECE_TOKENS = 80
_SHORT_TEXT_WORDS = 4
_CLOSERS = "\"'”’)]» "
_WEAK_MARKS = ",;:-–—"


def frame_cap(token_count: int) -> int:
    """The most frames for a piece: a second per three tokens, and two to spare."""
    return math.ceil((token_count / 3 + 2) * (1 / FRAME_SECONDS))


class Tokenizer:
    """A `tokenizer.json` or a SentencePiece `tokenizer.model`."""

    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]

    def __init__(self, path: Path, *, is_json: bool) -> None:
        try:
            if is_json:
                import tokenizers

                table = tokenizers.Tokenizer.from_file(str(path))
                # It would remember 10,000 sentences, which rarely come again.
                table.model._resize_cache(0)  # noqa: SLF001
                self.encode, self.decode = lambda text: table.encode(text).ids, table.decode
                self.size: int = table.get_vocab_size()
            else:
                import sentencepiece

                pieces = sentencepiece.SentencePieceProcessor(str(path))
                self.encode, self.decode = pieces.encode, pieces.decode
                self.size = pieces.vocab_size()
        except Exception as error:  # Both libraries raise the bare class.
            raise ModelError(
                f"The tokenizer {path} is damaged ({error}).", "Fetch it again."
            ) from error


@dataclass(frozen=True)
class Prompt:
    """One piece, ready for the backbone."""

    tokens: list[int]
    frames_after_end: int


class PieceMaker:
    """One model's rules for text."""

    def __init__(self, tokenizer: Tokenizer, description: Description) -> None:
        self._tokenizer = tokenizer
        self._rules = description
        self._replacements = str.maketrans(dict(description.replace_characters))
        # The first token of each is the mark that starts a text.
        self._sentence_ends = frozenset(tokenizer.encode(".!...?")[1:])
        self._clause_ends = frozenset(tokenizer.encode(",;:")[1:])

    def split(self, text: str) -> list[str]:
        """Whole sentences where they fit, else clauses, packed up to the model's 50 tokens."""
        parts: list[tuple[int, str]] = []
        for sentence in self._cut(self._prepare(text)[0], self._sentence_ends, keep_decimals=True):
            clauses = (
                self._cut(sentence[1], self._clause_ends) if sentence[0] > PIECE_TOKENS else []
            )
            parts += clauses if len(clauses) > 1 else [sentence]
        pieces: list[str] = []
        room = -1
        for count, part in parts:
            if count > room:
                pieces.append(part)
                room = PIECE_TOKENS - count
            else:
                pieces[-1] += f" {part}"
                room -= count
        return [short for piece in pieces for short in self._halve(piece.strip())]

    def prompt(self, piece: str, *, runs_on: bool = False) -> Prompt:
        text, words = self._prepare(piece)
        if runs_on:
            text = text.removesuffix(".")
        if self._rules.pad_short_texts and len(text.split()) <= _SHORT_TEXT_WORDS:
            text = " " * 8 + text
        frames = self._rules.frames_after_end
        if frames is None:
            frames = 5 if words <= _SHORT_TEXT_WORDS else 3
        return Prompt(self._tokenizer.encode(text), frames)

    def _prepare(self, text: str) -> tuple[str, int]:
        """The text as a sentence, and how many words it had."""
        text = text.strip()
        if self._replacements:
            text = " ".join(text.translate(self._replacements).split())
            text = re.sub(r"(?<=[.!?…])\s*[,;:]", "", text)  # Left by a deleted quotation mark.
        text = re.sub(r"[\r\n]", " ", text).replace("  ", " ")
        if self._rules.remove_semicolons:
            text = text.replace(";", ",")
        words = len(text.split())
        if self._rules.capitalize:
            text = text[:1].upper() + text[1:]
        body = text.rstrip(_CLOSERS)
        if not (self._rules.end_with_punctuation and body) or body[-1] in ".!?…":
            return text, words
        if body[-1] in _WEAK_MARKS:
            return f"{body.rstrip(_WEAK_MARKS + ' ')}.{text[len(body) :].strip()}", words
        return f"{text}.", words

    def _cut(
        self, text: str, marks: frozenset[int], *, keep_decimals: bool = False
    ) -> list[tuple[int, str]]:
        """The token count and text of each stretch that ends in a run of `marks`."""
        if not text.strip():
            return []
        tokens, decode = self._tokenizer.encode(text.strip()), self._tokenizer.decode

        def in_decimal(at: int) -> bool:
            before, after = decode(tokens[max(at - 8, 0) : at]), decode(tokens[at : at + 8])
            return before.endswith(".") and before[-2:-1].isdigit() and after[:1].isdigit()

        cuts = [
            at
            for at, (left, right) in enumerate(pairwise(tokens), 1)
            if left in marks and right not in marks and not (keep_decimals and in_decimal(at))
        ]
        return [(b - a, decode(tokens[a:b])) for a, b in pairwise([0, *cuts, len(tokens)])]

    def _halve(self, piece: str) -> list[str]:
        if not self._prepare(piece)[0]:
            return []
        if len(piece) < 2 or len(self.prompt(piece).tokens) <= MAX_PIECE_TOKENS:
            return [piece]
        middle = len(piece) // 2
        spaces = (match.start() for match in re.finditer(" ", piece))
        at = min(spaces, key=lambda at: abs(at - middle), default=middle)
        return self._halve(piece[:at].strip()) + self._halve(piece[at:].strip())
