import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.inbox import max_payload_bytes, read_message
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.errors import LimitError, RequestError


def read(payload, limit=100):
    reading = read_message(payload, limit)
    if reading.refusal:
        raise reading.refusal
    return reading.message


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        (b"Dinner is ready\n", "Dinner is ready"),
        (b"42", "42"),
        (b"[chime] Hello", "[chime] Hello"),
        ("\ufeff Grüße".encode(), "Grüße"),
        (b' {"message": "Hello", "voice": null}', "Hello"),
        (b'{"text": "One\nTwo"}', "One\nTwo"),
        (b'{"chime": true}', ""),
        ({"text": "{not json}"}, "{not json}"),
    ],
)
def test_the_words_of_a_payload(payload, words):
    assert read(payload).words == words


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        (b"caf\xe9", "payload"),
        (b'{"text": "Hi"', "payload"),
        (b'{"text": ' + b"[" * 5000, "payload"),
        (b'{"id": ' + b"9" * 5000 + b"}", "payload"),
        (b"  ", "text"),
        (b"{}", "text"),
        (b'{"text": "\\ud800"}', "text"),
        (b'{"text": "Hi", "speed": NaN}', "speed"),
        ({"text": 5}, "text"),
        ({"text": "a", "message": "b"}, "message"),
        *(
            ({"text": "Hi", field: value}, field)
            for field, values in {
                "traget": ["den"],
                "occupied": ["den", [1]],
                "speaker_volume": [60, -0.1, "0.5"],
                "repeat": [0, 1.5, 1001],
                "repeat_every": [0, 5],
                "end_chime": [1],
                "targets": [[1], {"a": 1}, "", ["den"] * 65],
                "voice": [1, ""],
                "language": [["de"]],
                "speed": ["1", True, 0, 4.1],
                "volume": [-1, 50, 10**400],
                "chime": [1],
                "priority": ["low", 1],
                "expires": [0, "soon", "60", "0001-01-01"],
                "id": [1.5, True, "x" * 201],
            }.items()
            for value in values
        ),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_refusal_names_the_field(payload, field):
    with pytest.raises(RequestError) as caught:
        read(payload)
    assert caught.value.field == field
    assert field in str(caught.value)
    assert len(str(caught.value)) < 250


def test_the_longest_text_fits_however_it_is_escaped():
    assert len(read(json.dumps({"text": "🙂" * 20_000}), 20_000).words) == 20_000
    with pytest.raises(LimitError, match="max-text-chars"):
        read("x" * 101)
    with pytest.raises(LimitError, match="payload"):
        read(b" " * (max_payload_bytes(100) + 1))


def test_expiry_is_a_wait_or_a_time():
    def deadline(expires):
        return read({"text": "Hi", "expires": expires}).deadline(age=10)

    assert deadline(None) is None
    assert 15 < deadline(30).remaining() <= 20
    assert deadline(1_900_000_000) == Deadline(1_900_000_000)
    assert deadline("2030-01-01T01:00+01:00") == Deadline(1893456000)


def test_the_id_survives_another_fields_fault():
    assert read_message({"id": 7, "speed": "fast"}, 100).message.key == "7"
    assert read_message({"id": ["no"]}, 100).message.key is None


def test_every_way_of_naming_rooms_adds_to_the_targets():
    rooms = {"area_id": "kitchen, Living room", "floors": [1], "target": {"label_id": "label:x"}}
    message = read({"text": "Hi", "targets": "den", "device_id": "4f", **rooms})
    expected = ["den", "device:4f", "area:kitchen", "area:Living room", "floor:1", "label:x"]
    assert message.targets == expected


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=3,
)
objects = st.dictionaries(
    st.sampled_from([*Message.model_fields, "x", "area", "target"]), json_values
)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.binary() | objects.map(json.dumps))
def test_any_payload_is_refused_or_can_be_stored(payload):
    try:
        message = read(payload)
    except RequestError as error:
        assert str(error).isprintable()  # noqa: PT017
    else:
        assert read(message.model_dump_json()) == message


@pytest.mark.parametrize("where", [{"targets": ["hall"]}, {"occupied": True}])
def test_an_alarm_for_rooms_loses_its_link_and_sounds(where):
    alarm = {"text": "Fire.", "priority": "urgent", **where}
    reading = read_message(alarm | {"link": "mp3"}, 100)
    assert (reading.refusal, reading.message) == (None, read(alarm))
    assert [fault.field for fault in reading.faults] == ["link"]
