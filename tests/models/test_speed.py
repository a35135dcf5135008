"""The running measure of a model."""

from dataclasses import replace

from wyoming_pockettts.models.pool import SpeedMeasure
from wyoming_pockettts.speech.request import Request


def test_a_slowdown_counts_at_once_and_a_recovery_by_degrees():
    measure, speeds = SpeedMeasure(), []
    assert measure.speed is None
    for work in (0.4, 8, 0.4, 0.4, 0.4):
        measure.note(chars=60, audio_seconds=4, work_seconds=work)
        speeds.append(measure.speed)
        assert not measure.stays_slow
    assert speeds[:2] == [10, 0.5]
    assert 0.5 < speeds[2] < speeds[3] < speeds[4] < 10


def test_a_drawn_out_word_does_not_lengthen_the_forecast_for_sentences():
    measure = SpeedMeasure()
    assert measure.longest_seconds(60) > 60 / 15
    for seconds in (3.6, 4.4, 4, 3.8, 4, 4.1):
        measure.note(chars=60, audio_seconds=seconds, work_seconds=1)
        measure.note(chars=5, audio_seconds=2, work_seconds=1)
    assert round(measure.longest_seconds(60), 2) == 4.4
    assert round(measure.longest_seconds(5), 2) == 2


async def test_a_sentence_that_was_made_ahead_does_not_flatter_the_speed(parts, tone):
    synthesize = tone.synthesize
    await parts.service.synthesize(Request(text="The first sentence is timed."))
    measured = parts.monitor.status().pace.speed
    tone.synthesize = lambda piece: (replace(f, made_ahead=True) for f in synthesize(piece))
    await parts.service.synthesize(
        Request(text="A later one was ready before its turn, and is not.")
    )
    assert measured
    assert parts.monitor.status().pace.speed == measured
