"""How much text goes to the model at once, and how many frames it may take for that."""

import re

from wyoming_pockettts.system.surrogates import without_surrogates

# In bytes of UTF-8, which follow speaking time across scripts better than characters do.
MAX_PIECE_BYTES = 300
_BREAKS = (r"[.!?…]+\s|[。！？]", r"[,;:]\s|[，、；：]", r"\s")


def split_text(text: str) -> list[str]:
    """Cut at the strongest break in the later part of each piece."""
    pieces = []
    text = text.strip()
    while text:
        head = text[:MAX_PIECE_BYTES].encode()[:MAX_PIECE_BYTES].decode(errors="ignore")
        end = len(head) if len(head) == len(text) else _last_break(head)
        pieces.append(head[:end].strip())
        text = text[end:].lstrip()
    return pieces


def frame_cap(text: str) -> int:
    """The caps of `qts`: about twice what the longest text of each step takes."""
    size = len(text.encode())
    return 256 if size <= 60 else 384 if size <= 120 else 512


def as_plain_text(text: str) -> str:
    """Keep users' text from being read as the model's control tokens, such as `<|im_end|>`."""
    return without_surrogates(text).replace("<|", "< |")  # Styles and transcripts come here too.


def _last_break(head: str) -> int:
    for pattern in _BREAKS:
        ends = [match.end() for match in re.finditer(pattern, head)]
        if ends and ends[-1] > len(head) // 3:
            return ends[-1]
    return len(head)
