"""What needs no Home Assistant to test."""

import random
from importlib import resources
from pathlib import Path

import pytest

from tests.home_assistant.home import ROOT
from wyoming_pockettts.announce.inbox import ROOM_FIELDS
from wyoming_pockettts.announce.message import Message, Selection
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.home_assistant.blueprint import Blueprint, Choices
from wyoming_pockettts.home_assistant.notifications import as_markdown
from wyoming_pockettts.home_assistant.script_fields import translated

SHIPPED = resources.files("wyoming_pockettts.home_assistant") / "blueprints"


@pytest.mark.parametrize("name", ["say.yaml", "announce.yaml"])
def test_the_files_that_people_import_are_the_shipped_ones(name):
    """They are copies, as the address of a link on GitHub gives only the link's target."""
    assert (ROOT / "blueprints" / name).read_text() == (SHIPPED / name).read_text()


def test_every_file_that_was_ever_offered_is_known_as_unchanged():
    files = [*(ROOT / "blueprints").iterdir(), *Path(__file__).with_name("released").iterdir()]
    for file in files:
        blueprint = Blueprint.parse(file.read_text())
        assert blueprint.is_unchanged, f"Add {blueprint.fingerprint} of {file} to _RELEASED."
        assert not Blueprint.parse(file.read_text().replace("mode: ", "mode: x")).is_unchanged


@pytest.mark.parametrize("name", ["say", "stop", "again", "ask", "announce"])
def test_any_name_of_a_voice_stays_text_and_an_edit_is_noticed(name):
    voices = ("no", "1.0", "Zoë 😀", "a: [b", "!input when", "\x85")
    blueprint = Blueprint.shipped(name, Choices(voices, ("en",), ("ding",), 30.5))
    saved = Blueprint.parse(blueprint.text())
    assert (saved.body, saved.is_unchanged) == (blueprint.body, True)
    assert saved.fingerprint == blueprint.fingerprint
    assert not Blueprint.parse(blueprint.text().replace("name: Areas", "name: Rooms")).is_unchanged


@pytest.mark.parametrize(("name", "kind"), [("say", Message), ("stop", Selection)])
def test_the_script_passes_on_every_field(name, kind):
    gathering = Blueprint.shipped(name).body["sequence"][0]["variables"]["request"]
    fields = {*kind.model_fields, *ROOM_FIELDS} - {"token", "age"}
    assert {field for field in fields if f" {field}={field}" not in gathering} == set()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"chime_path": "/config/a/gong.mp3", "end_chime_path": ""}, {"chime": "gong"}),
        ({"chime_path": "/media/a/b.mp3"}, {"chime": "media-source://media_source/local/a/b.mp3"}),
        ({"tts_speed": "150", "volume_level": 0.3}, {"speed": 1.5, "speaker_volume": 0.3}),
        ({"cache": True, "tts_pitch": 0, "join_players": False, "title": "Hi"}, {}),
        ({"options": "voice: alba", "language": "en"}, {"voice": "alba", "language": "en"}),
        (
            {"message": "Hi.", "chime_path": "ding", "offset": 450, "final_delay": 100},
            {"message": "[pause 450ms] Hi. [pause 100ms]", "chime": "ding"},
        ),
        (
            {"message": "- type: tts\n  message: Hi.\n  speed: 50\n- {type: delay, length: 20}"},
            {"message": "[speed 0.5] Hi. [speed 1] [pause 20ms]"},
        ),
        ({"message": "[{'chime': 'ding', 'repeat': 2}]"}, {"message": "[chime ding] [chime ding]"}),
        ({"message": "delay: the train is late"}, {"message": "delay: the train is late"}),
        ({"message": "[chime] [pause 1s]"}, {"message": "[chime] [pause 1s]"}),
        ({"message": "- milk: 2\n- eggs"}, {"message": "- milk: 2\n- eggs"}),
        ({"message": "[{tts: &a Hi}, *a]"}, {"message": "[{tts: &a Hi}, *a]"}),
        ({"message": ["milk", "eggs"]}, {"message": ["milk", "eggs"]}),
    ],
)
def test_the_names_of_chime_tts_work(theirs, ours):
    assert translated(theirs) == ours


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"volume_level": {"media_player.a": 1}}, "speaker_volume"),
        ({"offset": -200}, "pause"),
        ({"options": {"gender": "male"}}, "voice"),
        ({"audio_conversion": "Alexa"}, "volume"),
        ({"message": [{"tts": "Hi.", "pitch": 2}]}, "another voice"),
        ({"message": [{"item": "milk"}]}, "one text"),
    ],
)
def test_what_cannot_be_done_is_refused_with_our_way_but_an_alarm_goes_on(fields, cure):
    with pytest.raises(RequestError) as refusal:
        translated(fields)
    assert (refusal.value.field in fields, cure in refusal.value.cure) == (True, True)
    alarm = translated({"priority": "urgent", "message": "Hi."} | fields)
    assert alarm.keys() == {"priority", "message"}
    assert "{" not in alarm["message"]


def test_a_users_words_do_not_format_a_notification():
    words = "# _a_ ~~b~~ `c` in_time"
    assert as_markdown(words) == r"\# \_a\_ \~\~b\~\~ \`c\` in_time"


def test_no_mix_of_fields_fails_unexpectedly_or_is_read_aloud_as_python():
    chance = random.Random(1)
    names = "type tts chime delay path length message repeat speed offset voice options"
    names += " chime_path tts_speed volume_level final_delay"

    def value(depth):
        plain = [None, True, 0, -1, 2.5, 1e308, "nan", "inf", "", "tts", "chime", "- tts: [", "x"]
        if depth and chance.random() < 0.4:
            return chance.choice([fields(depth - 1), [fields(depth - 1), value(depth - 1)]])
        return chance.choice(plain)

    def fields(depth):
        return {name: value(depth) for name in chance.sample(names.split(), chance.randint(1, 3))}

    for _ in range(3000):
        alarm = translated(fields(2) | {"message": [fields(1)], "priority": "urgent"})
        assert "{" not in alarm["message"]
