from contextlib import suppress

from tests.announce.support import LONG, around_now, open_home
from tests.support.satellite import SoundService
from tests.support.server import until
from tests.support.tools import free_port
from wyoming_pockettts.announce.journal import MAX_FINISHED
from wyoming_pockettts.announce.message import START_CHARS
from wyoming_pockettts.errors import RequestError


def shown(home):
    return [(row.row, row.text, row.target, row.status) for row in home.announcer.rows()]


async def test_rows_are_the_same_after_a_restart(make_settings, den, hall):
    targets = {"den": den.address, "hall": hall.address}
    settings = make_settings(target=targets, quiet_hours=around_now(), quiet_mode="hold")
    async with open_home(settings) as home:
        await home.outcome({"text": "Fire", "priority": "urgent"}, "den")
        await home.submit("Held")
        before = shown(home)
    assert [row[1:] for row in before] == [
        ("Held", "hall", "queued"),
        ("Held", "den", "queued"),
        ("Fire", "den", "done"),
    ]
    async with open_home(settings) as home:
        assert shown(home) == before
        assert home.announcer.stop_row(before[0][0]) == 1
        assert [row[2:] for row in shown(home)[:2]] == [("den", "queued"), ("hall", "cancelled")]


async def test_a_stop_names_one_message_and_is_harmless_twice(start, den, hall):
    home = await start(target={"den": den.address, "hall": hall.address})
    for _ in range(2):
        await home.submit(LONG)
    await until(lambda: den.sounds and hall.sounds)
    playing = home.announcer.rows()[-1].message
    assert [home.announcer.stop_row(playing) for _ in range(2)] == [2, 0]
    await until(lambda: sum(row.open for row in home.announcer.rows()) == 2)
    ended = {(row.message, row.reason) for row in home.announcer.rows() if not row.open}
    assert ended == {(playing, "It was stopped.")}


async def test_a_repeated_row_tells_its_failure_and_the_times_said(start):
    port = free_port()
    home = await start(target={"shed": f"tcp://127.0.0.1:{port}"})
    key = await home.submit({"text": "Hi", "repeat": 2, "repeat_every": 1.5})
    await home.reaches(key, "failed")
    async with SoundService(port=port):
        [row] = home.announcer.rows()
        assert (row.status, row.repeats_left, row.times_said) == ("queued", 1, 0)
        assert str(port) in row.reason
        await home.final(key)
    [row] = home.announcer.rows()
    assert (row.status, row.partial, row.reason) == ("done", True, "It was said 1 of 2 times.")


async def test_a_flood_of_refusals_drops_no_open_row(start):
    home = await start(quiet_hours=around_now(), quiet_mode="hold")
    await home.submit("Held " * 100)
    for _ in range(MAX_FINISHED + 5):
        with suppress(RequestError):
            await home.submit("{")
    held, *finished = home.announcer.rows()
    assert (held.open, len(held.text), len(finished)) == (True, START_CHARS, MAX_FINISHED)
