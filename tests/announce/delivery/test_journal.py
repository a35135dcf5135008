import json
import shutil

import pytest

from tests.announce.support import LONG, open_home
from tests.support.server import until
from wyoming_pockettts.announce.delivery.journal import MAX_REMEMBERED, Journal, State
from wyoming_pockettts.errors import SettingsError


@pytest.fixture
def settings(make_settings, den):
    return make_settings(target={"den": den.address})


async def test_a_restart_keeps_what_waited_and_repeats_nothing(settings, den):
    async with open_home(settings) as home:
        await home.submit({"text": LONG, "id": "playing"})
        await home.submit({"text": "Waiting", "id": "waiting", "voice": "marius"})
        await home.reaches("playing", "playing")
    assert home.statuses("playing")[-1] == "cancelled"
    assert home.statuses("waiting") == ["queued"]

    async with open_home(settings) as home:
        await home.submit({"text": LONG, "id": "playing"})
        await home.outcome("Later")
        assert home.statuses("playing") == []
        expected = [await home.pcm("Waiting", voice="marius"), await home.pcm("Later")]
        assert den.heard()[1:] == expected
    async with open_home(settings) as home:
        assert home.events == []


async def test_what_waited_for_an_entity_shares_its_queue_with_new_messages(make_settings, ha):
    entity = "assist_satellite.hall"
    ha.add(entity, 1, di="device")
    settings = make_settings(**ha.settings)
    async with open_home(settings) as home:
        await home.announcer.halt()
        await home.submit({"text": "Waiting", "id": "waiting"}, target=entity)

    ha.may_finish.clear()
    async with open_home(settings) as home:
        await home.reaches("waiting", "playing")
        await until(lambda: home.announcer.targets_complete)
        await home.submit("New", target=entity)
        assert (home.target(entity).speaking, home.target(entity).queued) == (True, 1)
        assert await home.stop(target=entity) == 2


async def test_after_a_crash_each_announcement_still_ends_once(settings, den, tmp_path):
    async with open_home(settings) as home:
        path = home.announcer.journal.path
        for key, text in ("playing", LONG), ("waiting", "Hi"), ("stale", "Old"):
            await home.submit({"text": text, "id": key})
        await until(lambda: path.exists() and '"playing":["den"]' in path.read_text())
        crashed = json.loads(path.read_text())
    crashed["unfinished"][2]["deadline"] -= 3600
    path.write_text(json.dumps(crashed))

    async with open_home(settings) as home:
        assert (await home.final("waiting")).status == "done"
        assert home.statuses("playing") == ["cancelled"]
        assert home.statuses("stale") == ["expired"]


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1}', '{"version": "x"}'])
async def test_a_damaged_journal_is_reported_and_replaced(settings, content, caplog):
    async with open_home(settings) as home:
        path = home.announcer.journal.path
    path.parent.mkdir(parents=True)
    path.write_text(content)
    async with open_home(settings) as home:
        await home.submit("Hi")
    assert "cannot be read" in caplog.text
    assert json.loads(path.read_text())["version"] == 2


async def test_a_newer_journal_is_refused(tmp_path):
    (tmp_path / "journal").write_text('{"version": 3}')
    with pytest.raises(SettingsError, match="newer release"):
        await Journal(tmp_path / "journal", list).load()


async def test_announcements_go_on_without_a_journal(settings, caplog):
    async with open_home(settings) as home:
        folder = home.announcer.journal.path.parent
        shutil.rmtree(folder, ignore_errors=True)
        folder.write_text("in the way")
        assert (await home.outcome("Hi")).status == "done"
    assert caplog.text.count("Cannot write") == 1


async def test_memory_of_messages_is_bounded(tmp_path):
    journal = Journal(tmp_path / "journal", lambda: State(unfinished=[]))
    for number in range(10_000):
        journal.remember(str(number), 60)
    journal.remember("lapsed", -1)
    await journal.close()
    assert len(json.loads(journal.path.read_text())["remembered"]) == MAX_REMEMBERED - 1
    assert [journal.knows(key) for key in ("0", "9999", "lapsed")] == [False, True, False]
