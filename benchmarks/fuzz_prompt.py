"""Fuzz the parser of Qwen3 clone prompts.

    python -m benchmarks.fuzz_prompt --seconds 300 [--seed N]

Each case has its own seed, which a finding prints: `--seed N --seconds 0` runs just that one.
"""

import argparse
import itertools
import random
import struct
import sys
import time
import traceback

import numpy as np

from wyoming_pockettts.engines.qwen.prompt import parse_prompt, serialize_prompt
from wyoming_pockettts.errors import VoiceError

EDGES = (0, 1, 2, 3, 15, 16, 17, 750, 751, 2047, 2048, 2**31 - 1, 2**31, 2**32 - 1, 2**64 - 1)
FLOATS = (0.0, -0.0, 1e-45, 9999.0, 1e4, 3e38, float("inf"), float("nan"))


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def make_case(rng: random.Random) -> bytes:
    """A valid prompt with a few wrong values, wrong fields and wrong bytes."""

    def number(right: int) -> int:
        return rng.choice(EDGES) if rng.random() < 0.04 else right

    def tensor(shape: list[int], values: bytes) -> bytes:
        return field(1, b"".join(varint(number(size)) for size in shape)) + field(2, values)

    frames, width, in_context = rng.randint(1, 3), rng.randint(1, 8), rng.random() < 0.6
    floats = [rng.choice(FLOATS) if rng.random() < 0.02 else rng.gauss() for _ in range(width)]
    fields = [
        field(1, number(2)),
        field(3, b"model"),
        field(6 if in_context else 5, number(1)),
        field(9, tensor([width], struct.pack(f"<{width}f", *floats))),
    ]
    if in_context:
        codes = [number(2), *(2 * rng.randrange(2048) for _ in range(frames * 16 - 1))]
        fields.append(
            field(7, rng.choice([b"Hello.", "你好".encode(), b" ", b"\xff", b"a" * 1501]))
        )
        fields.append(field(8, tensor([frames, 16], b"".join(map(varint, codes)))))
    while rng.random() < 0.3:
        stray = field(rng.randint(1, 12), rng.choice([rng.choice(EDGES), rng.choice(fields)]))
        fields.append(rng.choice([stray, rng.choice(fields), b"\x5b" * rng.randint(1, 5000)]))
    rng.shuffle(fields)
    content = bytearray(b"".join(fields))
    while rng.random() < 0.4:
        start = rng.randrange(len(content) + 1)
        content[start : start + rng.randint(0, 4)] = rng.randbytes(rng.randint(0, 4))
    return bytes(content)


def is_accepted(content: bytes) -> bool:
    """What is accepted must be safe for the model, and survive being written again."""
    try:
        prompt = parse_prompt(content)
    except VoiceError:
        return False
    assert prompt.embedding.ndim == 1
    assert np.isfinite(prompt.embedding).all()
    if context := prompt.context:
        assert context.text.strip()
        assert context.codes.shape[1:] == (16,)
        assert 0 <= context.codes.min() <= context.codes.max() < 2048
    written = serialize_prompt(prompt)
    assert serialize_prompt(parse_prompt(written)) == written
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    deadline, accepted, findings = time.monotonic() + args.seconds, 0, 0
    for seed in itertools.count(args.seed):
        try:
            accepted += is_accepted(make_case(random.Random(seed)))
        except Exception:  # noqa: BLE001
            findings += 1
            print(f"Seed {seed}: {traceback.format_exc()}")
        if time.monotonic() > deadline or findings == 10:
            break
    print(f"{seed - args.seed + 1} cases, {accepted} accepted, {findings} findings")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
