"""Text to the model's tokens and back, from either kind of tokenizer file."""

from collections.abc import Callable
from pathlib import Path

from wyoming_pockettts.errors import ModelError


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
