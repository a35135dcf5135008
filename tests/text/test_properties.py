import itertools
import random
import re
import sys
import tracemalloc

import pytest

from tests.text import fuzzing
from wyoming_pockettts.text.lexicon import Lexicon
from wyoming_pockettts.text.normalize import LANGUAGES
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.text.segmenter import Segmenter


def test_any_chunking_gives_the_same_segments():
    for seed in range(300):
        fuzzing.check_segmenter(fuzzing.random_text(random.Random(seed)), seed)


def test_no_word_is_lost_to_stray_marks():
    marks = [*'*_`~#|\\&[]<>()!.,-="', " ", " ", "\n", "```", "<think", "[pause", "😀"]
    rng = random.Random(0)
    for _ in range(300):
        words = [f"ẅ{number}ẅ" for number in range(20)]
        text = "".join(f"{''.join(rng.choices(marks, k=3))}, {word} " for word in words)
        if "<think>" not in text and text.count("```") + text.count("~~~") < 2:
            found = [getattr(segment, "text", "") for segment in fuzzing.segment([text])]
            assert re.findall(r"ẅ\d+ẅ", " ".join(found)) == words, text


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_text_gives_no_exception_and_no_digit(language, tmp_path):
    rules, rng = TextRules(tmp_path / "none.txt"), random.Random(language)
    texts = [fuzzing.random_text(rng) for _ in range(100)]
    texts += ["".join(fuzzing.random_character(rng) for _ in range(30)) for _ in range(100)]
    texts.append(" ".join(filter(str.isnumeric, map(chr, range(0x20000)))))
    within_limits = [fuzzing.check_spoken(rules, text, language) for text in texts]
    assert sum(within_limits) > 180


def test_any_lexicon_can_be_loaded_and_used(tmp_path):
    rng = random.Random(0)
    for _ in range(200):
        lexicon = Lexicon(tmp_path / "lexicon.txt")
        fuzzing.check_lexicon(lexicon, fuzzing.random_lexicon(rng), fuzzing.random_text(rng))


def stream(text):
    segmenter = Segmenter("en")
    for start in range(0, len(text), 100):
        segmenter.feed(text[start : start + 100])
    segmenter.finish()


def calls(text):
    counter = itertools.count()
    sys.setprofile(lambda *_: next(counter))
    try:
        stream(text)
    finally:
        sys.setprofile(None)
    return next(counter)


def peak_bytes(text):
    tracemalloc.start()
    try:
        stream(text)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", fuzzing.AWKWARD)
def test_ten_times_the_text_is_about_ten_times_the_calls(name):
    short, long = (fuzzing.awkward_text(name, length) for length in (700, 7000))
    stream(short)
    assert calls(long) < 13 * calls(short)


@pytest.mark.parametrize(
    "name", [name for name in fuzzing.AWKWARD if name.startswith(("endless", "unclosed", "spaces"))]
)
def test_no_buffer_grows_with_the_text(name):
    """So the calls, too, cannot each take longer as the text goes on."""
    short, long = (fuzzing.awkward_text(name, length) for length in (4500, 13_500))
    stream(short)
    least = min(peak_bytes(short), peak_bytes(short))
    # The peak is the whole process's, so another thread can add to one measurement.
    assert any(peak_bytes(long) < least + 4000 for _ in range(3))
