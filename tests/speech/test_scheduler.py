import pytest

from wyoming_pockettts.speech.scheduler import Listener

NOW = 100.0


def listener(seconds_left, **traits):
    return Listener(bytes_per_second=48000, dry_at=NOW + seconds_left, **traits)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(listener(0.02, playing=True), listener(-0.1), id="a gap is prevented"),
        pytest.param(listener(-0.1), listener(0.2, playing=True), id="a newcomer before a lead"),
        pytest.param(listener(-1), listener(0, playing=True), id="nobody starves"),
        pytest.param(listener(5, playing=True), listener(-5, background=True), id="jobs last"),
    ],
)
def test_who_is_served_first(first, second):
    assert first.rank(NOW) < second.rank(NOW)


def test_a_listener_plays_from_its_first_sample():
    waiting = listener(0)
    waiting.give(0)
    assert not waiting.playing
    waiting.give(2)
    assert waiting.playing
