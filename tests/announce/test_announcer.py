import asyncio
import subprocess
import sys
import threading
import time
from itertools import pairwise

import numpy as np
import pytest

from tests.announce.support import LONG, around_now, open_home
from tests.support.server import until
from tests.support.tone import RATE, ToneModel
from tests.support.tools import free_port
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.errors import BusyError, NotFoundError, RequestError


async def test_one_synthesis_serves_every_room(start, den, hall):
    home = await start(target={"den": den.address, "hall": hall.address}, cache=False, seed=1)
    key = await home.submit("Dinner")
    await home.finals(key, 2)
    assert sum("Dinner" in utterance.text for utterance in home.tone.utterances) == 1
    assert den.heard() == hall.heard() == [await home.pcm("Dinner")]
    assert home.statuses(key, "hall") == ["queued", "playing", "done"]


async def test_the_fields_reach_the_speech(start, den):
    home = await start()
    fields = {"voice": "marius", "language": "en", "speed": 2.0, "volume": 0.5}
    await home.outcome({"text": "Dinner is ready", **fields})
    assert den.heard() == [await home.pcm("Dinner is ready", **fields)]
    assert den.heard() != [await home.pcm("Dinner is ready")]


async def test_audio_is_streamed_while_it_is_made(start, den):
    go_on = threading.Event()
    home = await start(ToneModel(before_frame=lambda _, index: index == 20 and go_on.wait(60)))
    await home.submit(LONG)
    await until(lambda: any(den.heard()))
    assert not go_on.is_set()
    go_on.set()


async def test_two_names_for_one_address_never_overlap(start, den):
    home = await start(target={"den": den.address, "study": den.address})
    sent = time.monotonic()
    await home.submit("One", target="den")
    await home.submit({"text": "Two", "targets": ["study", "den"]})
    await home.outcome("Three", "study")
    assert den.heard() == [await home.pcm(text) for text in ("One", "Two", "Three")]
    one, two, three = den.sounds
    assert two.began >= sent + one.seconds
    assert three.began >= sent + one.seconds + two.seconds


async def test_an_urgent_one_interrupts_and_the_other_is_said_again(start, den):
    home = await start()
    text = "Said twice [pause 0.6s] over"
    first = await home.submit(text)
    last = await home.submit("Last")
    await until(lambda: any(den.heard()))
    for alarm in "Fire", "Flood":
        await home.submit({"text": alarm, "priority": "urgent"})
    await home.final(last)
    cut, *rest = den.heard()
    assert rest == [await home.pcm(words) for words in ("Fire", "Flood", text, "Last")]
    assert len(cut) < len(rest[2])
    assert home.statuses(first) == ["queued", "playing", "queued", "playing", "done"]


async def test_a_target_speaks_through_its_pauses_until_the_end(start, den):
    home = await start()
    changes = []
    home.announcer.changed.add(
        lambda: changes.append((home.target("den").speaking, time.monotonic()))
    )
    await home.submit("One [pause 0.3s] two")
    last = await home.submit("Three")
    assert home.target("den").queued == 2
    await home.final(last)
    turns = [now for before, now in pairwise(changes) if now[0] != before[0]]
    assert [speaking for speaking, _ in turns] == [True, False]
    assert turns[0][1] <= den.sounds[0].began
    assert turns[1][1] >= turns[0][1] + sum(sound.seconds for sound in den.sounds) - 0.01


async def test_stop_by_id_by_target_and_for_all(start, den, hall):
    home = await start(target={"den": den.address, "hall": hall.address})
    one, two, three = [await home.submit(LONG) for _ in range(3)]
    assert await home.stop(id=two) == 2
    await home.reaches(one, "playing", "den")
    assert home.target("den").queued == 1
    assert await home.stop(target="den") == 2
    await home.reaches(one, "cancelled", "den")
    await home.reaches(one, "playing", "hall")
    assert (home.target("den").speaking, home.target("hall").speaking) == (False, True)
    assert await home.stop() == 2
    for key in one, two, three:
        assert {e.status for e in (await home.finals(key, 2)).values()} == {"cancelled"}
    assert sum(event.final for event in home.events) == 6
    with pytest.raises(NotFoundError, match="den, hall"):
        await home.stop(target="attic")


async def test_a_stop_wins_over_an_interruption(start):
    home = await start()
    key = await home.submit(LONG)
    await home.reaches(key, "playing")
    alarm = await home.submit({"text": "Fire", "priority": "urgent"})
    await home.stop(id=key)
    await home.final(alarm)
    assert home.statuses(key) == ["queued", "playing", "cancelled"]


async def test_a_message_expires_while_it_waits_but_not_once_it_plays(start):
    home = await start()
    playing = await home.submit({"text": "Wait [pause 1s] here", "expires": 0.9})
    assert (await home.outcome({"text": "Late", "expires": 0.05})).status == "expired"
    assert (await home.outcome({"text": "Old", "expires": "2020-01-01T00:00Z"})).status == "expired"
    assert (await home.final(playing)).status == "done"


async def test_a_message_expires_while_its_model_loads(start, den):
    loaded = threading.Event()
    home = await start(ToneModel(before_load=lambda _: loaded.wait(60)))
    event = await home.outcome({"text": "Hello", "expires": 0.1})
    loaded.set()
    assert (event.status, den.heard()) == ("expired", [])


async def test_a_full_queue_refuses_all_but_urgent_ones(start):
    home = await start(max_announcements=2)
    for _ in range(3):
        await home.submit(LONG)
    with pytest.raises(BusyError, match="max-announcements"):
        await home.submit("One too many")
    assert (home.events[-1].target, home.events[-1].code) == ("den", "busy")
    assert (await home.outcome({"text": "Fire", "priority": "urgent"})).status == "done"


async def test_an_unknown_target_does_not_silence_the_others(start):
    home = await start()
    finals = await home.finals(await home.submit({"text": "Hi", "targets": ["attic", "den"]}), 2)
    assert (finals["attic"].field, finals["den"].status) == ("targets", "done")


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"text": "🙂"}, "text"),
        ({"text": "Hi [pause 5s] there"}, "text"),
    ],
)
async def test_what_cannot_be_spoken_fails_and_the_next_is_spoken(start, fields, field):
    home = await start(max_announcement_seconds=0.5)
    event = await home.outcome({"text": "Hi"} | fields)
    assert (event.status, event.field) == ("failed", field)
    assert (await home.outcome("Next")).status == "done"


async def test_a_chime_comes_first_or_alone(start, den, tmp_path):
    tick = (8000 * np.sin(np.arange(2400) / 5)).astype("<i2").tobytes()
    (tmp_path / "tick.wav").write_bytes(encode(tick, RATE, "wav"))
    home = await start(chimes_dir=tmp_path)
    await home.outcome({"text": "Hi", "chime": "tick"})
    await home.outcome({"chime": "tick"})
    chime = home.chimes.load("tick", RATE)
    assert den.heard() == [chime + await home.pcm("Hi"), chime]
    await home.submit({"chime": True})
    await until(lambda: any(den.heard()[2:]))
    assert home.chimes.load(None, RATE).startswith(den.heard()[2])


async def test_a_message_is_a_duplicate_only_while_the_first_is_open(start, den):
    home = await start()
    ring = {"text": "Door", "id": "bell"}
    first, second = await asyncio.gather(*(home.announcer.submit(ring) for _ in range(2)))
    assert [each.status for each in await home.announcer.outcomes(second)] == ["duplicate"]
    assert not any(event.finished for event in home.events)
    await home.submit(ring | {"text": "Other"})
    await home.announcer.outcomes(first)
    for payload in ring, "Twice", "Twice":
        last = await home.submit(payload)
    await home.outcomes(last)
    expected = "Door", "Other", "Door", "Twice", "Twice"
    assert den.heard() == [await home.pcm(text) for text in expected]


async def test_a_duplicate_still_goes_to_a_room_that_the_first_did_not(start, den, hall):
    home = await start(target={"den": den.address, "hall": hall.address})
    ring = {"text": "Door", "id": "bell"}
    home.announcer.submit(ring, target="den")
    outcomes = await home.announcer.outcomes(await home.announcer.submit(ring))
    assert {each.target: each.status for each in outcomes} == {"den": "duplicate", "hall": "done"}


async def test_a_token_is_said_once_whenever_its_copies_come(make_settings, den, monkeypatch):
    settings = make_settings(target={"den": den.address})
    call = {"text": "Door", "id": "bell", "token": "one"}
    async with open_home(settings) as home:
        first, copy = await asyncio.gather(*(home.announcer.submit(call) for _ in range(2)))
        assert first is copy
        await home.announcer.outcomes(first)
    async with open_home(settings) as home:
        assert [each.status for each in (await home.announcer.submit(call)).outcomes()] == ["done"]
        assert home.events == []
        monkeypatch.setattr("wyoming_pockettts.announce.journal.MAX_FINISHED", 1)
        await home.outcome(call | {"token": "two"})
        assert (await home.announcer.submit(call)).duplicate
    assert len(den.heard()) == 2


async def test_a_copy_that_comes_late_has_aged(start):
    home = await start()
    assert (await home.outcome({"text": "Door", "expires": 30, "age": 31})).status == "expired"


async def test_a_late_stop_spares_what_was_sent_after_it_and_counts_once(start):
    home = await start()
    await home.announcer.halt()
    await home.submit({"text": "Old", "id": "old", "age": 90})
    await home.submit({"text": "Fire", "id": "fire", "age": 30})
    assert await home.announcer.stop({"age": 60, "token": "stop"}) == 1
    assert await home.announcer.stop({"token": "stop"}) == 0
    assert [home.announcer.is_open(key) for key in ("old", "fire")] == [False, True]


async def test_a_stop_ends_what_was_sent_before_it_but_arrives_after_it(start, den, hall):
    home = await start(target={"den": den.address, "hall": hall.address})
    await home.announcer.stop({"targets": "den", "age": 60})
    await home.finals(await home.submit({"text": "Old", "age": 90}), 2)
    await home.finals(await home.submit({"text": "New", "age": 30}), 2)
    assert (len(den.heard()), len(hall.heard())) == (1, 2)


@pytest.mark.parametrize("rooms", [{"targets": []}, {"area_id": None}, {"room": " "}])
async def test_no_targets_means_nobody_unless_it_is_urgent(start, den, rooms):
    home = await start()
    end = await home.outcome({"text": "Hi", **rooms})
    assert (end.status, end.code, end.finished, den.heard()) == (
        "cancelled",
        "no_targets",
        True,
        [],
    )
    assert (await home.outcome({"text": "Hi", "priority": "urgent", **rooms})).status == "done"


@pytest.mark.parametrize("priority", ["normal", "urgent"])
@pytest.mark.parametrize(
    "rooms",
    [
        {"room": "den"},
        {"target": {"entity_id": ["den"]}},
        {"targets": {"room": "den"}},
        {"targets": ["den", None]},
        {"speakers": "den, attic"},
        {"areas": ["attic"]},
    ],
)
async def test_a_message_that_names_a_room_is_not_said_elsewhere(start, den, hall, rooms, priority):
    home = await start(target={"den": den.address, "hall": hall.address})
    await home.announcer.halt()
    await home.announcer.submit({"text": "Hi", "priority": priority, **rooms})
    refused = "areas" in rooms or (rooms == {"targets": ["den", None]} and priority == "normal")
    assert [e.target for e in home.events if e.status == "queued"] == ([] if refused else ["den"])


async def test_a_high_one_interrupts_but_gives_way_to_an_alarm_and_to_quiet(start, den):
    home = await start(quiet_mode="hold")
    text = "Said twice [pause 0.6s] over"
    briefing = await home.submit({"text": text, "expires": 60})
    await until(lambda: any(den.heard()))
    for words, priority in ("Tea", "normal"), ("Door", "high"), ("Bell", "high"):
        home.announcer.submit({"text": words, "priority": priority, "id": words})
    await home.submit({"text": "Fire", "priority": "urgent"})
    await home.outcomes("Tea")
    expected = [await home.pcm(words) for words in ("Fire", "Door", "Bell", text, "Tea")]
    assert den.heard()[-5:] == expected
    assert home.statuses(briefing) == ["queued", "playing", "queued", "playing", "done"]
    home.announcer.quiet = True
    await home.submit({"text": "Door", "priority": "high"})
    assert home.events[-1].code == "quiet_hours"


async def test_one_that_was_interrupted_has_started_in_time(start, den, set_clock):
    home = await start()
    key = await home.submit({"text": "One [pause 0.6s] two", "expires": time.time() + 60})
    await until(lambda: any(den.heard()))
    set_clock(61)
    await home.submit({"text": "Door", "priority": "high"})
    assert (await home.final(key)).status == "done"


async def test_an_unknown_voice_or_chime_is_replaced_with_a_notice(start, den):
    home = await start()
    end = await home.outcome({"text": "Hi", "voice": "nobody", "chime": "../../secret"})
    assert (end.status, end.code) == ("done", "substituted")
    assert ("'nobody'" in end.reason, "secret" in end.reason) == (True, True)
    assert den.heard() == [home.chimes.load(None, RATE) + await home.pcm("Hi")]


async def test_the_last_message_is_said_again_in_a_room_or_where_it_was(start, den, hall):
    home = await start(target={"den": den.address, "hall": hall.address}, quiet_mode="hold")
    assert "no message" in (await home.announcer.again()).refusal.cause
    await home.outcome({"text": "Tea", "voice": "marius", "repeat": 2, "repeat_every": 0.01}, "den")
    await home.outcome({"text": "Fire", "priority": "urgent"}, "hall")
    for payload in "PRESS", {"room": "den", "token": "once"}, {"room": "den", "token": "once"}:
        await home.announcer.outcomes(await home.announcer.again(payload))
    assert den.heard() == [await home.pcm("Tea", voice="marius")] * 3
    assert hall.heard() == [await home.pcm("Fire")] * 2
    home.announcer.quiet = True
    [outcome] = await home.announcer.outcomes(await home.announcer.again(target="hall"))
    assert outcome.status == "done"


async def test_what_was_heard_last_is_said_again_and_not_what_ended_last(start):
    home = await start()
    await home.submit({"text": "Wash", "id": "wash", "repeat": 2, "repeat_every": 3600})
    await home.outcome("Door")
    await home.stop(id="wash")
    assert (await home.announcer.again()).message.words == "Door"
    await home.reaches(await home.submit(LONG), "playing")
    assert (await home.announcer.again()).message.words == LONG


async def test_an_alarm_right_after_its_stop_is_no_duplicate(start):
    home = await start()
    alarm = {"text": LONG, "id": "smoke", "priority": "urgent"}
    await home.reaches(await home.submit(alarm), "playing")
    home.announcer.stop("smoke")
    await home.submit(alarm)
    assert "duplicate" not in home.statuses("smoke")
    await until(lambda: home.statuses("smoke").count("playing") == 2)


async def test_half_a_message_is_not_said_again_after_a_restart(make_settings, den, hall):
    settings = make_settings(target={"den": den.address, "hall": hall.address})
    async with open_home(settings) as home:
        await home.outcome("Hi" + " " * 300 + "there", "den")
        await home.outcome("Short", "hall")
    async with open_home(settings) as home:
        refusals = [(await home.announcer.again(room)).refusal for room in ("den", "hall")]
        assert [refusal is None for refusal in refusals] == [False, True]


async def test_audio_kept_for_a_slow_target_is_limited(start, den, hall, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.announce.queue.MAX_WAITING_AUDIO_BYTES", 100)
    home = await start(target={"den": den.address, "hall": hall.address}, cache=False, seed=1)
    slow = await home.submit(LONG, target="hall")
    key = await home.submit("Both")
    await home.reaches(key, "done", "den")
    await home.stop(id=slow)
    await home.reaches(key, "done", "hall")
    assert sum("Both" in utterance.text for utterance in home.tone.utterances) == 2
    assert hall.heard()[-1] == den.heard()[0]


async def test_a_failing_listener_disturbs_nothing(start):
    home = await start()
    home.announcer.changed.add(lambda: 1 / 0)
    assert (await home.outcome("Hi")).status == "done"


def test_an_unconfigured_announcer_costs_nothing(tmp_path):
    script = """
import asyncio, sys
from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import LiveSettings

async def main():
    settings = Settings(data_dir=sys.argv[1])
    live = LiveSettings(settings)
    async with Announcer(live, Speakers(live, Problems()), None, None) as announcer:
        heavy = {"aiohttp", "aiomqtt", "zeroconf", "av"} & sys.modules.keys()
        print(len(asyncio.all_tasks()), heavy, announcer.targets())

asyncio.run(main())
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert output == "1 set() []\n"
    assert not list(tmp_path.iterdir())


async def test_while_a_message_is_made_it_counts_as_queued(start):
    loaded = threading.Event()
    home = await start(ToneModel(before_load=lambda _: loaded.wait(60)))
    states = []
    key = await home.submit("Hi")
    home.announcer.changed.add(
        lambda: home.announcer.is_open(key) and states.append(home.target("den"))
    )
    states.append(home.announcer.overall())
    loaded.set()
    await home.final(key)
    assert {(state.speaking, state.queued) for state in states} == {(False, 1), (True, 0)}


async def test_only_the_last_event_has_the_outcomes(start, den):
    home = await start(target={"den": den.address, "dead": f"tcp://127.0.0.1:{free_port()}"})
    key = await home.submit({"text": "Hi", "targets": ["attic", "den", "dead"]})
    outcomes = await home.outcomes(key)
    expected = {"attic": "failed", "den": "done", "dead": "failed"}
    assert {outcome.target: outcome.status for outcome in outcomes} == expected
    assert [event for event in home.events if event.finished] == home.events[-1:]


async def test_changed_settings_apply_and_nothing_is_lost(start, den, hall):
    home = await start(target={})
    quiet = {"quiet_hours": around_now(), "quiet_mode": "hold"}
    await home.live.change({"target": {"den": den.address}, **quiet})
    held = await home.submit("Held")
    with pytest.raises(RequestError, match="no target 'attic'"):
        await home.live.change({"speaker_volume": {"attic": 0.5}})
    assert (home.statuses(held), home.target("den").queued) == (["queued"], 1)

    targets = {"den": None, "hall": hall.address, "both": "group:hall"}
    await home.live.change(
        {"target": targets, "speaker_lead_in": {"both": 0.2}, "quiet_hours": None}
    )
    assert (await home.final(held)).status == "done"
    await home.outcome("New")
    assert den.heard() == [await home.pcm("Held")]
    assert hall.heard() == [bytes(2 * RATE // 5) + await home.pcm("New")]


async def test_a_message_that_comes_again_as_an_alarm_is_no_retry(start, den):
    home = await start(quiet_hours=around_now(), quiet_mode="hold")
    await home.submit({"text": "Leak", "id": "a"})
    await home.submit({"text": "Leak", "id": "a", "priority": "urgent"})
    assert home.target("den").queued == 2
    assert (await home.final("a")).status == "done"


async def test_an_alarm_is_said_without_its_wrong_fields(start, den):
    home = await start()
    wrong = {"title": "Smoke", "speaker_volume": 80, "repeat_every": 5, "expires": "soon"}
    key = await home.submit({"text": "Fire", "priority": "urgent"} | wrong)
    await home.outcomes(key)
    assert den.heard() == [await home.pcm("Fire")]
    assert {event.field for event in home.events if event.status == "failed"} == wrong.keys()
