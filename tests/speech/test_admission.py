"""Who is let in, and how many pieces are in progress at once."""

import asyncio
import threading
from contextlib import AsyncExitStack, contextmanager

import pytest

from tests.support.server import open_parts, until
from tests.support.tone import ToneModel
from wyoming_pockettts.errors import BusyError
from wyoming_pockettts.speech.request import Priority, Request

PLACES = 8
LONG = "word " * 40 + "end."


class CountingModel(ToneModel):
    """Counts the pieces that are open or expected."""

    piece_bytes = 20 * 2**20

    def __init__(self):
        super().__init__()
        self.held, self.most = [], 0

    @contextmanager
    def expect(self, utterance):
        self.held.append(id(utterance))
        self.most = max(self.most, len(set(self.held)))
        try:
            yield
        finally:
            self.held.remove(id(utterance))

    def synthesize(self, utterance):
        with self.expect(utterance):
            yield from super().synthesize(utterance)


@pytest.fixture
def tone():
    return CountingModel()


@pytest.fixture
def settings(make_settings):
    return make_settings(memory_budget_mb=1024)


async def test_a_crowd_takes_turns_and_all_are_served(make_settings, tone):
    request = Request(text="The first is here. The second | is in two pieces. The third is last.")
    async with open_parts(
        make_settings(memory_budget_mb=1024, cache=False, seed=1), [tone]
    ) as parts:
        alone = await parts.service.synthesize(request)
        crowd = await asyncio.gather(*(parts.service.synthesize(request) for _ in range(30)))
    assert set(crowd) == {alone}
    assert 1 < tone.most <= PLACES + PLACES // 2  # Those that are only expected come on top.


async def test_readers_that_stopped_give_up_their_places(service, tone):
    request = Request(text=" | ".join([LONG * 2] * 3), raw=True)
    async with AsyncExitStack() as stack:
        for _ in range(2 * PLACES):
            speech = await stack.enter_async_context(service.speak(request))
            assert await asyncio.wait_for(anext(aiter(speech)), 20)
        assert len(tone.utterances) == 2 * PLACES
    assert tone.most == PLACES


async def test_an_alarm_goes_first_though_every_place_is_taken(service, parts, tone):
    order, full, proceed = [], threading.Event(), threading.Event()

    def note(utterance, _):
        order.append(utterance.text)
        if len(tone.held) == PLACES:
            full.set()
            proceed.wait(20)

    tone.before_frame = note
    crowd = asyncio.gather(
        *(service.synthesize(Request(text=LONG * 9, raw=True)) for _ in range(PLACES + 2))
    )
    await until(full.is_set)
    before = len(order)
    alarm = asyncio.create_task(
        service.synthesize(Request(text="Fire in the hall!", priority=Priority.ALARM))
    )
    await until(lambda: parts.metrics.registry.get_sample_value("pockettts_cache_misses_total"))
    proceed.set()
    await asyncio.gather(crowd, alarm)
    assert order[before : before + 4] == ["Fire in the hall!"] * 4


async def test_a_stream_is_counted_when_its_text_comes(make_settings, tone):
    asked, go = asyncio.Event(), asyncio.Event()

    async def late():
        asked.set()
        await go.wait()
        yield "Hello."

    async with open_parts(make_settings(max_requests=1), [tone]) as parts:
        stream = asyncio.create_task(parts.service.synthesize(Request(text=late())))
        await asked.wait()
        async with parts.service.speak(Request(text="Hello.")):
            go.set()
            with pytest.raises(BusyError, match="max-requests"):
                await stream
            assert (
                await parts.service.synthesize(Request(text="Fire!", priority=Priority.ALARM))
            ).pcm
            assert (
                await parts.service.synthesize(
                    Request(text="Dinner.", priority=Priority.ANNOUNCEMENT)
                )
            ).pcm


async def test_streams_whose_texts_come_together_do_not_pass_the_limit(make_settings, tone):
    opened, go = [], asyncio.Event()

    async def late():
        opened.append(True)
        await go.wait()
        yield "Hello."

    async with open_parts(make_settings(max_requests=2), [tone]) as parts:
        streams = []
        for count in range(1, 7):
            streams.append(asyncio.create_task(parts.service.synthesize(Request(text=late()))))
            await until(lambda count=count: len(opened) == count)
        go.set()
        outcomes = await asyncio.gather(*streams, return_exceptions=True)
    assert sum(isinstance(outcome, BusyError) for outcome in outcomes) == 4
