"""Which number formats suit a processor with the given features."""

from collections.abc import Sequence


def weight_levels(found: Sequence[str]) -> int:
    """The largest int8 weight that is safe: without VNNI, x86 sums pairs in 16 bits."""
    wide_sums = found[0] in {"aarch64", "arm64"} or any("vnni" in flag for flag in found)
    return 127 if wide_sums else 63


def has_float16(found: Sequence[str]) -> bool:
    """Whether it multiplies 16-bit floats itself, as a Pi 5 and a Green do."""
    return "asimdhp" in found
