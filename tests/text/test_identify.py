import subprocess
import sys
from pathlib import Path

import pytest

from wyoming_pockettts.text.identify import identify_language
from wyoming_pockettts.text.normalize import LANGUAGES

LINES = Path(__file__).with_name("messages.txt").read_text(encoding="utf-8").splitlines()[1:]
MESSAGES = [(line[:2], message) for line in LINES for message in line[3:].split(" | ")]


def score(candidates):
    """The shares of the candidates' messages that are told rightly, and wrongly."""
    told = [
        (language, identify_language(message, candidates))
        for language, message in MESSAGES
        if language in candidates
    ]
    right = sum(language == answer for language, answer in told)
    wrong = sum(answer not in {language, None} for language, answer in told)
    return right / len(told), wrong / len(told)


@pytest.mark.parametrize("other", ["de", "fr", "es", "it", "pt"])
def test_english_is_told_from_another_language(other):
    right, wrong = score(("en", other))
    assert right >= 0.95
    assert wrong <= 0.02


@pytest.mark.parametrize("candidates", [("en", "nl"), LANGUAGES])
def test_languages_that_share_many_words_are_mostly_told_apart(candidates):
    right, wrong = score(candidates)
    assert right >= 0.9
    assert wrong <= 0.05


@pytest.mark.parametrize("text", ["", "21.5 °C", "OK", "Anna!", "[chime doorbell] 🔔", "\ud800"])
def test_too_little_text_gives_no_answer(text):
    assert identify_language(text, ["en", "de"]) is None


def test_the_answer_is_the_first_fitting_candidate_as_it_was_given():
    assert identify_language("Die Tür ist offen.", ["en_US", "de_DE", "de"]) == "de_DE"


def test_tags_and_entity_ids_do_not_count():
    text = '<prosody rate="slow">[voice the_house] binary_sensor.front_door ist geöffnet</prosody>'
    assert identify_language(text, ["en", "de"]) == "de"


@pytest.mark.parametrize(
    ("text", "language"), [("Pračka právě doprala.", "cs"), ("洗衣机已经洗完了。", "zh")]
)
def test_languages_without_text_rules_are_told_too(text, language):
    assert identify_language(text, ["en", "de", "cs", "zh"]) == language


def test_a_candidate_that_the_model_does_not_know_gives_no_answer():
    assert identify_language("The door is open.", ["en", "de", "tlh"]) is None


def test_one_language_loads_no_model():
    program = """if True:
        import sys
        from wyoming_pockettts.text.identify import identify_language
        print(identify_language("The door is open.", ["en", "en_GB"]), "py3langid" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None False\n"
