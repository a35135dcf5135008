import random

import pytest

from wyoming_pockettts.listening.comparison import compare, words_of
from wyoming_pockettts.listening.sentences import SENTENCES
from wyoming_pockettts.text.normalize import LANGUAGES


@pytest.mark.parametrize(
    ("language", "meant", "heard"),
    [
        ("en", "It is twenty-one degrees.", " it is 21 degrees"),
        ("en", "The battery is at 35%.", "The battery is at thirty five percent!"),
        ("en", "Color set", "Colour set."),
        ("en", "Timer cancelled", "Timer canceled."),
        ("en", "Okay.", "OK"),
        ("en", "I don't know", "I don’t know."),
        ("en", "Good night.", "Goodnight."),
        ("de", "Es sind 21 Grad.", "es sind einundzwanzig Grad"),
        ("de", "Stumm geschaltet", "Stummgeschaltet."),
        ("de", "schließen", "schliessen"),
        ("fr", "Allumé", "Allumez !"),
        ("fr", "Ventilateurs éteints", "Ventilateur éteint."),
        ("fr", "Éteint", "E\u0301teins."),
        ("es", "Sí", "Si."),
        ("it", "Ho spento 12 luci.", "ho spento dodici luci"),
    ],
)
def test_spellings_of_one_sound_are_equal(language, meant, heard):
    assert compare(meant, heard, language).errors == 0


@pytest.mark.parametrize(
    ("language", "meant", "heard", "lost", "invented"),
    [
        ("en", "The door is locked.", "The door is unlocked.", "locked", "unlocked"),
        ("en", "The door is locked.", "The door is un-locked.", "", "un"),
        ("en", "Unlocking", "I'm locking.", "unlocking", "i m locking"),
        ("en", "Turned off the light", "Turned on the light", "off", "on"),
        ("en", "It is 15 degrees", "It is 50 degrees", "fifteen", "fifty"),
        ("en", "It is -4 °C", "It is 4 °C", "minus", ""),
        ("en", "Done", "Done done", "", "done"),
        ("en", "Done", "", "done", ""),
        ("de", "schön", "schon", "schön", "schon"),
        ("fr", "Verrouillé", "Déverrouillé", "verrouillé", "déverrouillé"),
        ("fr", "Fermé", "Ferme", "fermé", "ferme"),
    ],
)
def test_another_word_is_never_equal(language, meant, heard, lost, invented):
    found = compare(meant, heard, language)
    assert found.errors
    assert (" ".join(found.lost), " ".join(found.invented)) == (lost, invented)


def test_a_page_of_invented_words_counts_as_one_lost_phrase():
    assert compare("Volume set", "thank you " * 50, "en").errors == 2


@pytest.mark.parametrize("language", LANGUAGES)
def test_any_dropped_word_is_found(language):
    chance = random.Random(language)
    for sentence in SENTENCES[language]:
        words = words_of(sentence, language)
        assert compare(sentence, " ".join(words), language).errors == 0
        dropped = words.pop(chance.randrange(len(words)))
        assert compare(sentence, " ".join(words), language).lost == (dropped,)
