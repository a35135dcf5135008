"""Fuzz the markup, the splitter, the text rules and the lexicon.

    python -m benchmarks.fuzz_text --seconds 300 [--seed N]

Each case has its own seed, which a finding prints: `--seed N --seconds 0` runs just that one.
"""

import argparse
import logging
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.text import fuzzing
from wyoming_pockettts.text.lexicon import Lexicon
from wyoming_pockettts.text.normalize import LANGUAGES
from wyoming_pockettts.text.rules import TextRules

SLOW_SECONDS = 5.0
MAX_FINDINGS = 10


def run_case(seed: int, rules: TextRules, lexicon: Lexicon) -> None:
    rng = random.Random(seed)
    text = fuzzing.random_text(rng)
    start = time.process_time()
    fuzzing.check_segmenter(text, seed)
    fuzzing.check_spoken(rules, text, rng.choice(LANGUAGES))
    fuzzing.check_lexicon(lexicon, fuzzing.random_lexicon(rng), text)
    if (spent := time.process_time() - start) > SLOW_SECONDS:
        raise TimeoutError(f"{spent:.1f} s for {text!r:.300}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Fuzz the text parsers.")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=random.randrange(2**40))
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = findings = 0
    deadline = time.monotonic() + args.seconds
    with tempfile.TemporaryDirectory() as folder:
        rules, lexicon = TextRules(Path(folder, "none.txt")), Lexicon(Path(folder, "lexicon.txt"))
        while not cases or (time.monotonic() < deadline and findings < MAX_FINDINGS):
            try:
                run_case(args.seed + cases, rules, lexicon)
            except Exception:  # noqa: BLE001 - any exception is a finding
                findings += 1
                print(f"Seed {args.seed + cases}:\n{traceback.format_exc(limit=-2):.1500}")
            cases += 1
    print(f"{cases} cases from seed {args.seed}, {findings} findings")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
