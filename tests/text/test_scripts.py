import pytest

from wyoming_pockettts.text.scripts import readable


@pytest.mark.parametrize(
    ("text", "languages", "kept", "script"),
    [
        ("Now playing 夜に駆ける by Yoasobi.", ["en"], "Now playing by Yoasobi.", "Chinese"),
        ("A message from Иван Петров.", ["de_DE"], "A message from.", "Cyrillic"),
        ("مرحبا, Anna.", ["en"], "Anna.", "Arabic"),
        ("नमस्ते!", ["fr"], "", "Devanagari"),
        ("Привет, 안녕, Anna.", ["ru"], "Привет, Anna.", "Hangul"),
    ],
)
def test_other_writing_is_left_out_with_a_notice(text, languages, kept, script):
    left, notice = readable(text, languages)
    assert left == kept
    assert script in notice


@pytest.mark.parametrize(
    ("text", "languages"),
    [
        ("Žluťoučký kůň, Nguyễn, 3ª, µ.", ["en"]),
        ("夜に駆ける, Привет, hello", ["en", "ja", "ru"]),
        ("Привет", []),
    ],
)
def test_writing_that_the_voice_may_know_stays(text, languages):
    assert readable(text, languages) == (text, None)
