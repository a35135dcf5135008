"""What the text rules cost: before the first sentence, and as awkward texts grow.

python -m benchmarks.text
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.text.fuzzing import AWKWARD, awkward_text
from wyoming_pockettts.text.identify import identify_language
from wyoming_pockettts.text.rules import TextRules

FIRST_SENTENCES = {
    "en": "It is **21.5 °C** in the hall, and the alarm is set for 7:05 AM.",
    "de": "Am 3. Mai sind es **21,5 °C**, und der Wecker klingelt um 7:05 Uhr.",
    "fr": "Il fait **21,5 °C** dans le salon, et le réveil sonne à 7h05.",
}
EVERYDAY = Path(__file__).parents[1] / "tests" / "text" / "everyday.jsonl"
SHORT_CHARS = 5_000  # More than the markup ever looks ahead.


def cpu_ms(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain, large = TextRules(Path(folder, "none.txt")), TextRules(Path(folder, "large.txt"))
        words = [f"name{n} = other {n}" for n in range(5000)]
        large.lexicon.write("\n".join(words + [rf"/\bx{n}(\d+)/ = y \1" for n in range(20)]))
        print("A first sentence, warm, in ms of CPU: no lexicon; 5,000 words and 20 patterns")
        for language, text in FIRST_SENTENCES.items():
            costs = [cpu_ms(partial(r.preview, text, language), 201) for r in (plain, large)]
            print(f"  {language}  {costs[0]:.2f}  {costs[1]:.2f}")

        cases = [json.loads(line) for line in EVERYDAY.read_text(encoding="utf-8").splitlines()]
        print(f"{len(cases)} everyday sentences, in ms of CPU: median; slowest")
        for name, work in (
            ("words", lambda case: plain.preview(case["text"], case["language"])),
            ("language", lambda case: identify_language(case["text"], ("en", "de"))),
        ):
            costs = [cpu_ms(partial(work, case), 5) for case in cases]
            print(f"  {name:10}{statistics.median(costs):.2f}  {max(costs):.2f}")

        print(f"Ms of CPU for {SHORT_CHARS:,} characters, for ten times that, and their ratio")
        for name in AWKWARD:
            short, long = (
                cpu_ms(partial(plain.preview, awkward_text(name, length), "en"), 3)
                for length in (SHORT_CHARS, 10 * SHORT_CHARS)
            )
            print(f"  {name:22}{short:8.1f}{long:9.1f}{long / short:6.1f}")


if __name__ == "__main__":
    main()
