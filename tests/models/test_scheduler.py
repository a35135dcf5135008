import asyncio
import threading
import time

import pytest

from wyoming_pockettts.models.scheduler import Recipient, Scheduler
from wyoming_pockettts.speech.request import Priority

NOW = 100.0


def listener(seconds_left, **traits):
    return Recipient(bytes_per_second=48000, dry_at=NOW + seconds_left, **traits)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(listener(0.02, playing=True), listener(-0.1), id="a gap is prevented"),
        pytest.param(listener(-0.1), listener(0.2, playing=True), id="a newcomer before a lead"),
        pytest.param(listener(-1), listener(0, playing=True), id="nobody starves"),
        pytest.param(
            listener(5, playing=True), listener(-5, priority=Priority.JOB), id="jobs last"
        ),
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


async def test_a_spare_worker_leaves_the_machine_to_a_listener_who_waits():
    log, began, release = [], threading.Event(), threading.Event()

    def slow():
        began.set()
        release.wait(30)
        yield b"."

    def quick(name):
        log.append(name)
        yield b"."

    async def collect(steps, **traits):
        return [c async for c in scheduler.run(steps, Recipient(bytes_per_second=1, **traits))]

    scheduler = Scheduler(workers=2, interleaves=True)
    try:
        first = asyncio.create_task(collect(slow()))
        await asyncio.to_thread(began.wait, 30)
        job = asyncio.create_task(collect(quick("job"), priority=Priority.JOB))
        ahead = asyncio.create_task(collect(quick("ahead"), dry_at=time.monotonic() + 600))
        for _ in range(3):  # Each leaves the spare worker free, and with nothing else to do.
            await collect(name for name in ())
        assert log == []
        release.set()
        assert await asyncio.gather(first, job, ahead) == [[b"."]] * 3
    finally:
        release.set()
        scheduler.close()


@pytest.mark.parametrize("reserved_seconds", [600, 0.01])
async def test_a_job_waits_for_a_replys_next_sentence_but_not_for_ever(
    reserved_seconds, monkeypatch
):
    monkeypatch.setattr("wyoming_pockettts.models.scheduler.RESERVED_SECONDS", reserved_seconds)
    log, began, release = [], threading.Event(), threading.Event()

    def sentence(name):
        log.append(name)
        began.set()
        release.wait(30)
        yield b"."

    async def say(name, **traits):
        async for _ in scheduler.run(sentence(name), Recipient(bytes_per_second=1, **traits)):
            pass

    scheduler = Scheduler(workers=1, interleaves=False)
    try:
        first = asyncio.create_task(say("first"))
        await asyncio.to_thread(began.wait, 30)
        job = asyncio.create_task(say("job", priority=Priority.JOB))
        asyncio.get_running_loop().call_soon(release.set)
        await first
        if reserved_seconds < 1:
            await job
            assert log == ["first", "job"]
        else:
            await say("second")
            job.cancel()
            assert log == ["first", "second"]
    finally:
        release.set()
        scheduler.close()
