"""The user's own pronunciations."""

from .lexicon import MAX_RESULT_CHARS, Lexicon

__all__ = ["MAX_RESULT_CHARS", "Lexicon"]
