"""Household sentences against their readings, which are model-labelled.

In a reading, `(a|b)` means either. Only letters are compared, as in tests/cli/speech.jsonl.
"""

import json
import re
from pathlib import Path

import pytest

from wyoming_pockettts.text.normalize import normalize

LINES = Path(__file__).with_name("readings.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


def letters(text, keep=""):
    return "".join(c for c in text.lower() if c.isalnum() or c in keep)


def assert_read_as(reading, spoken):
    assert re.fullmatch(letters(reading, keep="(|)"), letters(spoken)), spoken


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['language']}-{case['kind']}")
def test_sentence_is_read_as_labelled(case):
    spoken = normalize(case["text"], case["language"])
    assert_read_as(case["reading"], spoken)
    if case["kind"] == "plain":
        assert spoken == case["text"]


@pytest.mark.parametrize(
    ("language", "text", "spoken"),
    [
        (
            "en",
            "It is 21.5°C, (or 70°F)!",
            "It is twenty-one point five degrees Celsius, (or seventy degrees Fahrenheit)!",
        ),
        ("en", "Wait 5 min. Then stop.", "Wait five minutes. Then stop."),
        ("en", "Tea, milk, etc.", "Tea, milk, et cetera."),
        ("en", "Ask Dr. Lee.", "Ask Doctor Lee."),
        ("en", "A 10-minute R&B mix… [urgent]", "A ten-minute R and B mix… [urgent]"),
        ("de", "Es dauert ca. 20 Min.", "Es dauert circa zwanzig Minuten."),
        ("de", "Bis zum 3.", "Bis zum dritten."),
        ("fr", "Encore 21 min ?", "Encore vingt et une minutes ?"),
        ("it", "Manca 1 ora all'8%.", "Manca un'ora all'otto per cento."),
        ("es", "¿Son 2 €?", "¿Son dos euros?"),
    ],
)
def test_spaces_and_sentence_punctuation_survive(language, text, spoken):
    assert normalize(text, language) == spoken


@pytest.mark.parametrize("tag", ["de", "DE", "de-AT", "de_DE", "de_DE.UTF-8", "de-Latn-DE"])
def test_language_tag_may_be_written_in_any_usual_way(tag):
    assert normalize("3 °C", tag) == "drei Grad Celsius"


@pytest.mark.parametrize("tag", ["pl", "zh-CN", "", "romance", "../en"])
def test_other_languages_keep_their_text(tag):
    assert normalize("21,5 °C & 3", tag) == "21,5 °C & 3"
