import pytest

from wyoming_pockettts.text.normalize import LANGUAGES, abbreviations, say_as


@pytest.mark.parametrize(
    ("text", "kind", "layout", "language", "spoken"),
    [
        ("ab12", "characters", None, "en", "A B one two"),
        ("a-b@c", "spell-out", None, "de", "A Bindestrich B at C"),
        ("1998", "digits", None, "en", "one nine nine eight"),
        ("1998", "cardinal", None, "en", "one thousand nine hundred ninety-eight"),
        ("-1,5", "number", None, "de", "minus eins Komma fünf"),
        ("3", "ordinal", None, "it", "terzo"),
        ("0612", "telephone", None, "fr", "zéro six, douze"),
        ("03/05/2027", "date", "dmy", "en", "May third, twenty twenty-seven"),
        ("03/05/2027", "date", "mm/dd/yyyy", "es", "cinco de marzo de dos mil veintisiete"),
        ("05-2027", "date", "my", "en", "May twenty twenty-seven"),
        ("1492", "date", None, "en", "fourteen ninety-two"),
        ("14.30", "time", None, "nl", "veertien uur dertig"),
        ("1:30", "duration", None, "en", "one hour and thirty minutes"),
        ("1:30", "duration", "ms", "pt", "um minuto e trinta segundos"),
        ("3 kg", "ordinal", None, "en", "three kilograms"),
        ("45/45", "date", "dm", "en", "forty-five out of forty-five"),
        ("3 kg", "unheard-of", None, "en", "three kilograms"),
        ("12", "digits", None, "pl", "12"),
    ],
)
def test_say_as_follows_the_kind_or_falls_back(text, kind, layout, language, spoken):
    assert say_as(text, kind, language, layout) == spoken


@pytest.mark.parametrize("language", LANGUAGES)
def test_abbreviations_are_in_lower_case_with_dots(language):
    known = abbreviations(language)
    assert "dr." in known.titles
    assert "etc." in known.others
    assert not known.titles & known.others
    assert all(word.islower() and word.endswith(".") for word in known.titles | known.others)
