import json
from pathlib import Path

import pytest

from tests.text.fuzzing import segment
from tests.text.normalize.test_readings import assert_read_as
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.text.segmenter import Segmenter
from wyoming_pockettts.text.segments import Sentence

FOLDER = Path(__file__).parent
CASES = [
    json.loads(line)
    for name in ("replies", "misread", "variants", "everyday")
    for line in (FOLDER / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
]


@pytest.fixture
def rules(tmp_path):
    return TextRules(tmp_path / "lexicon.txt")


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['language']}-{case.get('kind')}")
def test_a_message_is_read_as_labelled_however_it_arrives(rules, case):
    """These readings are model-labelled too."""
    text, language = case["text"], case["language"]
    assert_read_as(case["reading"], rules.preview(text, language))
    assert segment(text, language) == segment([text], language)


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("The hall (upstairs) is cold.", "The hall, upstairs, is cold."),
        ("It is warm (21 °C).", "It is warm, twenty-one degrees Celsius."),
        ("[urgent] Leak (again), sorry.", "urgent, Leak, again, sorry."),
        ("Well... maybe… not.", "Well, maybe, not."),
        ("Tea, (or coffee) [hot] now", "Tea, or coffee, hot, now"),
        ("Turned off 2 light(s).", "Turned off two lights."),
        ("Let me see…", "Let me see…"),
    ],
)
def test_a_bracket_or_ellipsis_in_a_sentence_gets_a_commas_pause(rules, text, spoken):
    assert rules.preview(text, "en") == spoken


def test_a_price_does_not_hold_its_sentence_back_as_a_formula_would():
    (first,) = Segmenter("en").feed("It costs $5 today. Then ")
    assert first.text == "It costs $5 today."


def test_a_citation_in_private_characters_is_silent(rules):
    text = "It is open.\ue200cite\ue202turn0search1\ue201 Go\ue200 now."
    assert rules.preview(text, "en") == "It is open. Go now."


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
