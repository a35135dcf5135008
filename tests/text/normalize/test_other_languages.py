import random

import pytest
from unicode_rbnf import RbnfEngine

from tests.text.normalize.test_properties import jumble
from wyoming_pockettts.text.normalize import LANGUAGES, normalize


@pytest.mark.parametrize(
    ("language", "text", "tidied"),
    [
        ("pl", "Jest 20.299999999999997 °C.", "Jest 20,3 °C."),
        ("sv", "Det är 21.333333333333332 grader.", "Det är 21,33 grader."),
        ("cs_CZ", "Je -4.5 °C a 14.30 %.", "Je -4,5 °C a 14,30 %."),
        ("ru", "Сейчас 19.999999999999996.", "Сейчас 20."),
        ("zh", "现在是20.299999999999997度。", "现在是20.3度。"),
        ("und", "0.30000000000000004", "0.3"),
    ],
)
def test_a_templates_float_is_rounded_and_gets_the_languages_mark(language, text, tidied):
    assert normalize(text, language) == tidied


@pytest.mark.parametrize("text", ["klo 14.30", "15.3. kello", "1.250 kr", "192.168.1.10", "v1.2"])
def test_a_point_that_may_be_no_decimal_mark_stays(text):
    assert normalize(text, "fi") == text


@pytest.mark.parametrize(
    ("language", "text", "spoken"),
    [
        ("pl", "Jest 21.5 stopnia.", "Jest dwadzieścia jeden przecinek pięć stopnia."),
        ("cs", "Je -3 a 1 200 lidí.", "Je minus tři a tisíc dvě stě lidí."),
        ("sv", "Kl. 14:05, 2-3 dagar.", "Kl. fjorton noll fem, två-tre dagar."),
        ("nb", "Det er 0,125.", "Det er null komma én to fem."),
        ("tlh", "21.5", "21,5"),
    ],
)
def test_numbers_are_written_out_for_a_model_that_reads_no_digits(language, text, spoken):
    assert normalize(text, language, keep_digits=False) == spoken


def test_every_language_of_the_number_library_takes_any_text():
    chance = random.Random(0)
    for language in RbnfEngine.get_supported_languages():
        if language[:2] not in LANGUAGES:
            for text in ("-21.5 0 007 999999999999", *(jumble(chance) for _ in range(20))):
                normalize(text, language, keep_digits=False)
            assert "2" not in normalize("21", language, keep_digits=False), language
