from contextlib import suppress

from tests.announce.support import around_now, open_home
from wyoming_pockettts.announce.delivery.rows import MAX_FINISHED, MAX_TEXT_CHARS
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


async def test_a_flood_of_refusals_drops_no_open_row(start):
    home = await start(quiet_hours=around_now(), quiet_mode="hold")
    await home.submit("Held " * 100)
    for _ in range(MAX_FINISHED + 5):
        with suppress(RequestError):
            await home.submit("{")
    held, *finished = home.announcer.rows()
    assert (held.open, len(held.text), len(finished)) == (True, MAX_TEXT_CHARS, MAX_FINISHED)
