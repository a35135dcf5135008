import json
from pathlib import Path

import pytest

from tests.text.normalize.test_readings import assert_read_as
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.text.segments import Sentence

REPLIES = Path(__file__).with_name("replies.jsonl").read_text(encoding="utf-8").splitlines()


@pytest.fixture
def rules(tmp_path):
    return TextRules(tmp_path / "lexicon.txt")


@pytest.mark.parametrize("case", [json.loads(line) for line in REPLIES])
def test_a_reply_with_markup_is_read_as_labelled(rules, case):
    """These readings are model-labelled too."""
    spoken = rules.preview(case["text"], case["language"])
    assert_read_as(case["reading"], spoken)


def test_the_lexicon_comes_first_and_its_result_is_normalised(rules):
    rules.lexicon.write("R2 = robot 7\nZoë = zo ee")
    assert rules.preview("R2 and Zoe\u0308", "en") == "robot seven and zo ee"


def test_punctuation_is_kept_for_the_model(rules):
    text = "Well, is it 5? Yes: it's late; go!"
    assert rules.preview(text, "en") == "Well, is it five? Yes: it's late; go!"


def test_say_as_and_language_tags(rules):
    text = 'Code <say-as interpret-as="digits">42</say-as>. <lang xml:lang="de">42</lang>'
    assert rules.preview(text, "en") == "Code four two. zweiundvierzig"


def test_nothing_to_say(rules):
    rules.lexicon.write("beep =")
    assert rules.spoken(Sentence("Beep!"), "en") == ""
    assert rules.preview("🎉 [pause 1s] <think>x</think> ...", "en") == ""


def test_another_language_keeps_its_digits_and_loses_its_markup(rules):
    assert rules.preview("**Det** är 5 grader.", "sv") == "Det är 5 grader."
