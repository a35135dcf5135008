import json
import shutil
import time
from pathlib import Path

import pytest

from tests.announce.support import LONG, open_home
from tests.support.server import until
from wyoming_pockettts.announce.announcement import timestamp
from wyoming_pockettts.announce.journal import MAX_REMEMBERED, VERSION, Journal
from wyoming_pockettts.errors import SettingsError


@pytest.fixture
def settings(make_settings, den):
    return make_settings(target={"den": den.address})


async def test_a_restart_keeps_what_waited_and_repeats_nothing(settings, den):
    async with open_home(settings) as home:
        await home.submit({"text": LONG, "id": "playing", "token": "once"})
        await home.submit({"text": "Waiting", "id": "waiting", "voice": "marius"})
        await home.reaches("playing", "playing")
    assert home.statuses("playing")[-1] == "cancelled"
    assert home.statuses("waiting") == ["queued"]

    async with open_home(settings) as home:
        await home.submit({"text": LONG, "id": "playing", "token": "once"})
        await home.outcome("Later")
        assert home.statuses("playing") == []
        expected = [await home.pcm("Waiting", voice="marius"), await home.pcm("Later")]
        assert den.heard()[1:] == expected
    async with open_home(settings) as home:
        assert home.events == []


@pytest.mark.parametrize("crash", [False, True])
async def test_an_alarm_that_a_restart_has_cut_starts_again(settings, crash):
    async with open_home(settings) as home:
        await home.submit({"text": LONG, "id": "smoke", "priority": "urgent"})
        await home.reaches("smoke", "playing")
        await home.announcer.journal.saved()
        playing = (path := home.announcer.journal.path).read_text()
    if crash:
        path.write_text(playing)
    async with open_home(settings) as home:
        await until(lambda: len(home.statuses("smoke")) == 2)
        assert home.statuses("smoke") == ["queued", "playing"]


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
        await until(lambda: home.speakers.complete)
        await home.submit("New", target=entity)
        assert (home.target(entity).speaking, home.target(entity).queued) == (True, 1)
        assert await home.stop(target=entity) == 2


async def test_after_a_crash_each_announcement_still_ends_once(settings, den, tmp_path):
    async with open_home(settings) as home:
        path = home.announcer.journal.path
        for key, text in ("playing", LONG), ("waiting", "Hi"), ("stale", "Old"):
            await home.submit({"text": text, "id": key})
        await until(lambda: path.exists() and '"status": "playing"' in path.read_text())
        crashed = json.loads(path.read_text())
    crashed["open"][2]["deliveries"][0]["deadline"] -= 3600
    path.write_text(json.dumps(crashed))
    shutil.rmtree(settings.cache_folder / "announcements")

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
    assert "are lost" in caplog.text
    assert json.loads(path.read_text())["version"] == VERSION


def store(settings, fields):
    path = Journal(settings).path
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(fields))


async def test_a_newer_journal_is_refused(settings):
    store(settings, {"version": VERSION + 1})
    with pytest.raises(SettingsError, match="later release"):
        await Journal(settings).load()


async def test_a_journal_of_version_2_opens_whole(settings):
    now = time.time()
    wash = {"id": "wash", "message": {"text": "Wash", "repeat": 5, "repeat_every": 600.0}}
    wash |= {"deadline": now + 900, "waiting": ["den"], "playing": [], "serial": "abc"}
    wash["repeats"] = {"den": {"left": 2, "due": now + 300, "deadline": now + 900, "said": 2}}
    row = {"row": "x", "text": "Fire", "chime": "alert", "target": "den", "status": "failed"}
    row |= {
        "reason": "Gone.",
        "urgent": True,
        "repeats_left": 0,
        "open": False,
        "time": timestamp(),
    }
    state = {"unfinished": [wash], "finished": [row], "quiet": True, "remembered": {"k": now + 99}}
    store(settings, {"version": 2, **state})
    for _ in range(2):
        async with open_home(settings) as home:
            waiting, ended = home.announcer.rows()
            assert (waiting.id, waiting.times_said, waiting.repeats_left) == ("wash", 2, 3)
            assert (ended.text, ended.chime, ended.reason, ended.urgent) == (
                "Fire",
                "alert",
                "Gone.",
                True,
            )
            assert (home.announcer.quiet, home.announcer.journal.knows("k")) == (True, True)
        assert "Fire" not in home.announcer.journal.path.read_text()


async def test_finished_text_lies_only_in_the_cache_and_for_a_day(settings, set_clock, monkeypatch):
    def files_with_it():
        files = filter(Path.is_file, settings.data_dir.rglob("*.json"))
        return [file for file in files if "Secret" in file.read_text()]

    monkeypatch.setattr("wyoming_pockettts.announce.journal._SWEEP_SECONDS", 0.02)
    async with open_home(settings) as home:
        await home.outcome("Secret")
        await home.announcer.journal.saved()
        assert [file.parent.parent for file in files_with_it()] == [settings.cache_folder]
        set_clock(86_400)
        await until(lambda: not home.events)
        assert [(row.text, row.status) for row in home.announcer.rows()] == [("", "done")]
    assert files_with_it() == []


async def test_announcements_go_on_without_a_journal(settings, caplog):
    async with open_home(settings) as home:
        folder = home.announcer.journal.path.parent
        shutil.rmtree(folder, ignore_errors=True)
        folder.write_text("in the way")
        assert (await home.outcome("Hi")).status == "done"
    assert caplog.text.count("Cannot write") == 1


async def test_memory_of_messages_is_bounded(settings):
    journal = Journal(settings)
    for number in range(10_000):
        journal.remember(str(number))
    await journal.close()
    assert len(json.loads(journal.path.read_text())["remembered"]) == MAX_REMEMBERED
    assert [journal.knows(key) for key in ("0", "9999")] == [False, True]
