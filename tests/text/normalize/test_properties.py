import random
import subprocess
import sys
import unicodedata

import pytest

from wyoming_pockettts.text.normalize import LANGUAGES, normalize, say_as

TAGS = [*LANGUAGES, "en-GB", "de-CH", "fr-BE", "fr-CH", "es-MX", "pt-PT"]
KINDS = ["characters", "digits", "telephone", "ordinal", "cardinal", "date", "time", "duration"]
PIECES = [
    *"0 00 1 2 05 12 21 31 59 100 000 1998 2026 1000000 999999999999999 0.00000001".split(),  # noqa: SIM905
    *"h min s m kWh km °C Uhr am PM de of May Mai mayo sept St. Dr. No. v P T Z e x th er".split(),  # noqa: SIM905
    *"EUR R$ Mio. code call version la le sensor. www. http:// .com 1/2 2026-03-02".split(),  # noqa: SIM905
    *"II IV XL L I Ier ª 3ª feira 80s won Friday October A C ! √ ⁄ − π e é 0s".split(),  # noqa: SIM905
    *"UTC I- W NE sunny and between 1872 1.649 /l Route ★ ↑ ′ ” — ₺".split(),  # noqa: SIM905
    *".,:/-" * 4,
    *"–+%€$£°ºª²³½⁻⁴@#&_()'\"<>=~*^×…\n",
    *" " * 25,
]


def jumble(chance):
    """Fragments of what the rules look for, in any order, and now and then any character."""
    return "".join(
        chr(chance.randrange(chance.choice((0x3400, 0x110000))))
        if chance.random() < 0.05
        else chance.choice(PIECES)
        for _ in range(chance.randint(1, 14))
    )


def unspeakable(text):
    return [c for c in text if unicodedata.category(c)[0] in "NS" or c in "#%&*/@\\_"]


@pytest.mark.parametrize("language", TAGS)
def test_no_jumble_leaves_a_digit_or_symbol(language):
    chance = random.Random(language)
    for _ in range(1500):
        text = jumble(chance)
        assert not unspeakable(normalize(text, language)), text
    for _ in range(300):
        text, layout = jumble(chance), chance.choice([None, "dmy", "md", "y", "ms"])
        assert not unspeakable(say_as(text, chance.choice(KINDS), language, layout)), text


def test_every_digit_and_symbol_of_unicode_is_read_or_dropped():
    every = unspeakable(map(chr, range(0x110000)))
    assert not unspeakable(normalize(" a".join(every), "en"))


@pytest.mark.parametrize("language", LANGUAGES)
def test_different_numbers_never_sound_the_same(language):
    chance = random.Random(language)
    numbers = {*range(1000), *(chance.randrange(10 ** chance.randint(4, 9)) for _ in range(1000))}
    assert len({normalize(f"{number} W", language) for number in numbers}) == len(numbers)


@pytest.mark.parametrize("language", LANGUAGES)
def test_float_noise_is_not_heard(language):
    chance = random.Random(language)
    for _ in range(200):
        noisy = chance.randrange(1, 2000) * 0.1 + chance.randrange(100) * 0.01
        assert normalize(f"{noisy} °C", language) == normalize(f"{round(noisy, 2)} °C", language)


def test_an_endless_number_is_read_digit_by_digit():
    assert normalize("7" * 20_000, "en").split() == ["seven"] * 20_000


def test_only_what_is_needed_is_imported():
    program = """if True:
        import sys
        from wyoming_pockettts.text.normalize import abbreviations, normalize
        abbreviations("en"), normalize("It's on, Dr. Lee.", "en")
        print([name for name in sys.modules if "rbnf" in name or ".languages." in name])
    """
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == "['wyoming_pockettts.text.normalize.languages.en']"
