import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.voices.store.details import VoiceDetails, format_details, read_details

WRITTEN = 'version = 1\nbase = "alba"\ndescription = "Zoë at night"\nlicence = "CC0"\nspeed = 0.8\n'


@pytest.mark.parametrize(
    "content",
    [
        WRITTEN.encode(),
        WRITTEN.replace("\n", "\r\n").encode("utf-8-sig"),
        WRITTEN.replace(" ", "\xa0").encode(),
        WRITTEN.replace("version = 1", "# Mine").encode(),
        WRITTEN.replace("licence", "License").replace("0.8", '" 0.8"').encode(),
        WRITTEN.replace("ë", "e\u0308").replace("= 1", '= "1"').encode() + b'language = ""',
    ],
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "night.toml").write_bytes(content)
    assert read_details(tmp_path / "night.toml") == VoiceDetails(
        base="alba", description="Zoë at night", licence="CC0", speed=0.8
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("speed = 0,8", "line 2.*decimal point"),
        ("base = “alba”", "line 2.*straight quotes"),
        ("sped = 0.8", "Did you mean speed"),
        ("speed = 80", "speed cannot be 80.* 4"),
        ("speed = nan", "speed cannot be nan"),
        ("speed = true", "speed cannot be True"),
        ("speed = 1\nSpeed = 2", "twice"),
        ('language = "the one from Berlin"', "such as en, de"),
        ("version = 0", "version = 1"),
        ("[voice]\nspeed = 1", "no detail named 'voice'"),
    ],
)
def test_a_mistake_is_named(tmp_path, line, message):
    (tmp_path / "night.toml").write_text(f"# Mine\n{line}\n")
    with pytest.raises(VoiceError, match=message):
        read_details(tmp_path / "night.toml")


def test_a_language_may_be_named():
    assert VoiceDetails.parse({"language": "German"}).language == "de"


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(max_size=60), st.floats(0.25, 4))
def test_what_is_written_is_read_back(tmp_path_factory, text, speed):
    path = tmp_path_factory.getbasetemp() / "round-trip.toml"
    details = VoiceDetails(transcript=text, speed=speed)
    path.write_bytes(format_details(details))
    assert read_details(path) == details
