import time
from itertools import pairwise

from tests.announce.support import open_home
from tests.support.server import until
from tests.support.tools import free_port


async def test_a_message_is_said_so_many_times_in_all(start, den):
    home = await start()
    starts = []
    home.announcer.subscribe(lambda e: e.status == "playing" and starts.append(time.monotonic()))
    key = await home.submit({"text": "Hi", "repeat": 3, "repeat_every": 0.4})
    assert (await home.final(key)).finished
    assert den.heard() == [await home.pcm("Hi")] * 3
    assert all(later - earlier >= 0.39 for earlier, later in pairwise(starts))
    assert [e.repeats_left for e in home.events if e.status == "done"] == [2, 1, 0]


async def test_others_are_said_between_repeats_and_a_stop_ends_them(start, den):
    home = await start()
    await home.submit({"text": "Wash", "id": "wash", "repeat": 9, "repeat_every": 3600})
    assert (await home.outcome("Other")).status == "done"
    assert not home.target("den").speaking
    assert await home.stop(id="wash") == 1
    assert home.statuses("wash") == ["queued", "playing", "done", "queued", "cancelled"]
    assert not home.announcer.is_open("wash")


async def test_nothing_starts_just_before_an_alarm_is_repeated(start, den):
    home = await start()
    await home.submit({"text": "Fire", "priority": "urgent", "repeat": 2, "repeat_every": 0.5})
    await home.outcome("Other")
    assert den.heard() == [await home.pcm(text) for text in ("Fire", "Fire", "Other")]


async def test_a_dead_speaker_is_tried_each_time_and_a_wrong_message_once(start, den):
    home = await start(target={"den": den.address, "dead": f"tcp://127.0.0.1:{free_port()}"})
    often = {"text": "Hi", "repeat": 3, "repeat_every": 0.01}
    dead = await home.outcome(often, "dead")
    wrong = await home.outcome(often | {"voice": "nobody"}, "den")
    assert [home.statuses(event.id).count("failed") for event in (dead, wrong)] == [3, 1]


async def test_a_time_of_expiry_ends_the_repeats(start, den, set_clock):
    home = await start()
    key = await home.submit(
        {"text": "Hi", "repeat": 9, "repeat_every": 99, "expires": time.time() + 60}
    )
    await home.reaches(key, "done")
    set_clock(61)
    assert ((await home.final(key)).status, len(den.heard())) == ("expired", 1)


async def test_repeats_go_on_after_a_restart(make_settings, den):
    settings = make_settings(target={"den": den.address})
    message = {"text": "One [pause 0.3s] two", "id": "a", "repeat": 3, "repeat_every": 0.05}
    async with open_home(settings) as home:
        await home.submit(message)
        await until(lambda: den.sounds)
    async with open_home(settings) as home:
        await home.final("a")
        assert len(den.sounds) == 3
