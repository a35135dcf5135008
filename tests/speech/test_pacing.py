"""Holding back, on a clock that only the engine's work moves."""

import asyncio
import logging
import random
import threading
from types import SimpleNamespace

import pytest

from tests.support.server import until
from tests.support.tone import RATE
from wyoming_pockettts.speech import pacing, rendering, stream
from wyoming_pockettts.speech.pacing import MAX_HELD_SECONDS, Pacer
from wyoming_pockettts.speech.request import Playing, Request

FRAME = b"\1\1" * 1920
CLAUSES = "The washing is finished, the back door is open, and it is going to rain."


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


async def play(lengths, speed, *, believed, forecast=lambda seconds: seconds, fills=False):
    """Sentences of so many seconds, to a player that plays what it gets at once."""
    clock = Clock()
    pacer = Pacer(RATE, fills=fills, clock=clock)
    heard = SimpleNamespace(pacer=pacer, gaps=0, starts=[], pcm=bytearray(), times=[0.0])
    dry_at = 0.0

    async def engine(seconds):
        for index in range(round(seconds / 0.08)):
            if index % 3 == 0:
                clock.now += 3 * 0.08 / speed
            yield FRAME

    for seconds in lengths:
        begun = False
        audio = pacer.sentence(engine(seconds), seconds=forecast(seconds), cost=1 / believed)
        async for chunk in audio:
            heard.gaps += begun and clock.now > dry_at
            if any(chunk) and not begun:
                begun = True
                heard.starts.append(clock.now)
            dry_at = max(dry_at, clock.now) + len(chunk) / 2 / RATE
            heard.pcm += chunk
            heard.times.append(clock.now)
            pacer.sent(chunk)
    return heard


async def test_no_sentence_has_a_gap_though_speed_and_length_are_a_little_off():
    chance = random.Random(1)
    for _ in range(60):
        speed = chance.uniform(0.3, 2)
        lengths = [0.08 * chance.randint(8, 150) for _ in range(3)]
        short = chance.uniform(0.95, 1.5)
        heard = await play(
            lengths,
            speed,
            believed=speed * chance.uniform(0.7, 1.1),
            forecast=lambda seconds, short=short: seconds * short,
        )
        assert heard.gaps == heard.pacer.gaps == 0
        assert heard.pcm == FRAME * round(sum(lengths) / 0.08)


@pytest.mark.parametrize("speed", [0.5, 0.8])
async def test_little_more_is_held_than_is_needed_and_waits_fall_between_sentences(speed):
    heard = await play([8, 8], speed, believed=speed)
    least = 8 / speed - 8
    assert least < heard.starts[0] < least + 2.5
    assert (heard.gaps, heard.pacer.waits) == (0, 1)


async def test_a_fast_machine_holds_nothing_back():
    heard = await play([4, 4], 3, believed=3, fills=True)
    assert heard.starts[0] == pytest.approx(0.08)
    assert (heard.pacer.held_seconds, heard.pacer.waits) == (0, 0)
    assert heard.pcm == FRAME * 100


async def test_a_machine_that_has_just_become_slow_has_few_gaps_and_counts_them():
    heard = await play([8], 0.5, believed=10)
    assert 1 <= heard.pacer.gaps <= heard.gaps <= 2


async def test_a_long_wait_is_filled_before_the_sentence_and_not_inside_it():
    heard = await play([8], 0.25, believed=0.25, fills=True)
    assert max(b - a for a, b in zip(heard.times, heard.times[1:], strict=False)) < 5
    assert heard.pcm.lstrip(b"\0") == FRAME * 100 != heard.pcm
    assert heard.gaps == 0


async def test_what_is_held_has_a_limit():
    heard = await play([200], 0.5, believed=0.5)
    assert heard.starts[0] == pytest.approx(MAX_HELD_SECONDS / 0.5, abs=1)


@pytest.fixture
def throttle(monkeypatch, tone):
    """Sets the speed that the service measures, which takes no time."""
    clock = Clock()
    monkeypatch.setattr(rendering, "time", SimpleNamespace(perf_counter=clock))
    monkeypatch.setattr(
        stream, "Pacer", lambda rate, fills: Pacer(rate, fills=fills, clock=Clock())
    )

    def set_speed(speed):
        tone.before_frame = lambda *_: setattr(clock, "now", clock.now + 0.08 / speed)

    return set_speed


async def said(service, tone, text, **options):
    tone.utterances.clear()
    await service.synthesize(Request(text=text, **options))
    return [utterance.text for utterance in tone.utterances]


async def test_only_a_slow_satellite_reply_is_cut_at_clauses(service, tone, throttle):
    live = {"playing": Playing.REPLY}
    throttle(0.4)
    await said(service, tone, "One slow sentence may be chance.")
    assert await said(service, tone, CLAUSES, seed=2, **live) == [CLAUSES]
    assert await said(service, tone, CLAUSES, seed=2, **live) == []  # It is cached whole.
    assert await said(service, tone, CLAUSES, seed=3, **live) == [
        "The washing is finished,",
        "the back door is open,",
        "and it is going to rain.",
    ]
    assert await said(service, tone, CLAUSES, seed=3, **live) == []
    assert await said(service, tone, CLAUSES, seed=4) == [CLAUSES]
    assert await said(service, tone, CLAUSES, seed=5, playing=Playing.STREAM) == [CLAUSES]
    short_ends = "Well, the washing machine in the cellar has finished its longest cycle, Anna."
    assert await said(service, tone, short_ends, **live) == [short_ends]
    throttle(5)
    await said(service, tone, "The machine is free again.")
    assert await said(service, tone, CLAUSES, seed=6, **live) == [CLAUSES]


async def test_slowness_is_told_once_with_its_cure_and_then_passes(
    service, parts, tone, throttle, caplog
):
    caplog.set_level(logging.WARNING)
    throttle(0.5)
    for seed in range(3):
        await said(service, tone, "The door is open.", seed=seed, playing=Playing.STREAM)
    status = parts.monitor.status()
    assert (status.pace.speed, status.pace.slow, status.models[0].speed) == (0.5, True, 0.5)
    assert "0.5 times real time" in status.pace.advice
    assert "english_18m_2026-10" in status.pace.advice
    await until(lambda: parts.problems.of("speed"))
    assert caplog.messages == [str(problem) for problem in parts.problems]
    throttle(8)
    for seed in range(3, 5):
        await said(service, tone, "The door is open.", seed=seed, playing=Playing.STREAM)
    assert parts.monitor.status().pace.advice is None
    await until(lambda: not list(parts.problems))


async def test_an_engine_that_gives_nothing_is_filled_for_and_can_be_left(
    service, tone, monkeypatch
):
    monkeypatch.setattr(pacing, "FILL_AFTER_SECONDS", 0.01)
    proceed = threading.Event()
    tone.before_frame = lambda *_: proceed.wait(20)
    async with service.speak(Request(text=CLAUSES, playing=Playing.REPLY)) as speech:
        assert await anext(aiter(speech)) == bytes(RATE)
    proceed.set()
    assert await asyncio.wait_for(service.synthesize(Request(text="Hello.")), 20)
    assert sum(utterance.text == CLAUSES for utterance in tone.utterances) <= 1
    assert tone.frames_made <= 3
