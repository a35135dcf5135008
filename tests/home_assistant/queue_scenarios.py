"""Messages that have to wait, in a real Home Assistant with speakers of every make."""

import asyncio
import os
import time
import wave
from collections import Counter
from itertools import product
from random import Random

import pytest
import pytest_asyncio

from tests.home_assistant.home import eventually, home_assistant
from tests.support.server import running, until
from tests.support.tone import ToneModel
from wyoming_pockettts.announce import queue
from wyoming_pockettts.announce.audio import PART_SECONDS
from wyoming_pockettts.home_assistant import playing
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

pytestmark = pytest.mark.asyncio(loop_scope="module")
each_test = pytest_asyncio.fixture(loop_scope="module")

VOICE_PE = "assist_satellite.voice_pe"
SONOS, CAST, HOMEPOD, HEOS, DLNA, HOMEMADE, ASSISTANT = PLAYERS = [
    f"media_player.{name}"
    for name in ("sonos", "left", "homepod", "heos", "dlna", "homemade", "assistant")
]
BRIEFING = " ".join(
    f"This is item {word} of the morning's briefing, read out at ease."
    for word in ("one", "two", "three", "four", "five", "six", "seven") * 3 + ("eight",)
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def home(tmp_path_factory):
    async with home_assistant(tmp_path_factory.mktemp("home")) as started:
        await started.command("furnish", every_make=True)
        yield started


@each_test
async def app(home, tmp_path):
    await home.command("reset")
    access = {"ha_url": "http://127.0.0.1:8123", "ha_token": home.token}
    settings = Settings(
        data_dir=tmp_path, standby=False, seed=1, http=False, zeroconf=False, **access
    )
    async with running(settings, [ToneModel()]) as started:
        await until(lambda: started.announcer.speakers.complete)
        yield started


async def say(home, **fields):
    await home.post("events/pockettts_say", **fields)


async def ended(app, count):
    """The last event of each message, by its id."""

    def last():
        return {event.id: event for event in app.announcer.events if event.finished}

    async with asyncio.timeout(200):
        while len(last()) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
    return last()


async def pcm_of(app, text):
    return (await app.service.synthesize(Request(text=text))).pcm


def is_whole(start, end):
    return end["whole"] or end["at"] > start["at"] + start["seconds"]


def was_given_its_time(start, end):
    """The server knows when a clip was asked for, but not how late its sound began."""
    start_up = 0 if end["vanished"] else playing.START_UP_SECONDS
    return is_whole(start, end) or end["at"] >= start["asked"] + start["seconds"] + start_up


async def clips(home, player, judge=is_whole):
    """What it began to play: when, the audio, and the verdict on how it ended."""
    notes = [note for note in await home.command("log") if note.get("player") == player]
    ends = {note["file"]: note for note in notes if note["what"] == "end"}
    found = []
    for note in notes:
        if note["what"] == "start":
            end = ends.get(note["file"])
            whole = end and judge(note, end)
            with wave.open(note["file"]) as file:
                found.append((note["at"], file.readframes(file.getnframes()), bool(whole)))
    return found


async def test_a_message_waits_for_another_announcement_and_for_a_conversation(home, app):
    began = time.time()
    await home.command("tell", entity_id=VOICE_PE, method="announce_for", seconds=20)
    await say(home, message="After the announcement.", targets=VOICE_PE)
    await ended(app, 1)

    await home.command("tell", entity_id=VOICE_PE, method="become", state="listening")
    await say(home, message="After the conversation.", targets=VOICE_PE, id="second")
    await until(lambda: any(e.id == "second" and e.code for e in app.announcer.events))
    for state in "processing", "responding":
        await home.command("tell", entity_id=VOICE_PE, method="become", state=state)
        await asyncio.sleep(1)  # As long as a person's turn may take.
    talked = time.time()
    await home.command("tell", entity_id=VOICE_PE, method="become", state="idle")
    assert {event.status for event in (await ended(app, 2)).values()} == {"done"}

    (first, one, _), (second, two, _) = await clips(home, VOICE_PE)
    assert [one, two] == [
        await pcm_of(app, f"After the {w}.") for w in ("announcement", "conversation")
    ]
    assert first > began + 20
    assert second > talked
    assert "conversation cut" not in [note["what"] for note in await home.command("log")]


async def test_a_doorbell_comes_at_each_speakers_next_chance_in_a_briefing(home, app):
    briefing, bell = await pcm_of(app, BRIEFING), await pcm_of(app, "Door.")
    assert len(briefing) / 48_000 > 30
    in_parts, stoppable = [SONOS, VOICE_PE], [CAST, HEOS, DLNA, HOMEPOD]
    targets = [*in_parts, *stoppable, ASSISTANT]
    await say(home, message=BRIEFING, targets=targets)

    async def all_playing():
        return all([await clips(home, player) for player in targets])

    await eventually(all_playing)
    rang = time.time()
    await say(home, message="Door.", targets=targets, priority="high", speaker_volume=0.5)
    for event in (await ended(app, 2)).values():
        assert [outcome.status for outcome in event.outcomes] == ["done"] * len(targets)

    waits = {}
    for player in targets:
        (began, first, whole), (at, heard, heard_whole), *rest = await clips(home, player)
        assert (heard == bell, heard_whole, whole) == (True, True, player not in stoppable), player
        if player == ASSISTANT:  # It cannot be stopped, and parts would restart its music.
            assert (first == briefing, rest) == (True, [])
        else:
            assert b"".join(pcm for _, pcm, whole in rest if whole) == briefing, player
        assert player not in in_parts or len(first) / 48_000 <= PART_SECONDS
        waits[player] = round(at - (began + len(first) / 48_000 if whole else rang), 2)
    print("Seconds from each speaker's next chance to the doorbell:", waits)  # noqa: T201
    assert max(waits.values()) < 5


async def send_amid_faults(home, texts, speakers):
    """Returns the speaker of each text, and a note for each time that one vanished."""
    random = Random(24)
    gone, sent, vanished = {}, {}, []
    for number, text in enumerate(texts):
        if number % 5 == 0:
            speaker, fault = random.choice(speakers), random.random()
            if fault < 0.7:
                how = {"refuse" if fault < 0.5 else "stall": 1}
                await home.command("tell", entity_id=speaker, method="misbehave", **how)
            else:
                await home.command("tell", entity_id=speaker, method="vanish")
                vanished.append({"what": "vanished", "player": speaker})
                gone[speaker] = number + random.choice([5, 10, 40])
        for speaker in [name for name, back in gone.items() if back <= number or number == 299]:
            await home.command("tell", entity_id=speaker, method="vanish", gone=False)
            del gone[speaker]
        sent[text] = random.choice(speakers)
        priority = random.choices(["normal", "high", "urgent"], [16, 3, 1])[0]
        level = random.choice([None, 0.4, 0.6])
        await say(
            home, id=text, message=text, targets=sent[text], priority=priority, speaker_volume=level
        )
        await asyncio.sleep(0.18)  # About what the speakers can take.
    return sent, vanished


async def test_300_messages_to_speakers_that_refuse_stall_and_vanish(home, app, monkeypatch):
    for name, seconds in ("AWAY_SECONDS", 2.5), ("FIRST_RETRY_SECONDS", 0.1):
        monkeypatch.setattr(queue, name, seconds)
    monkeypatch.setattr(playing, "START_UP_SECONDS", 0.2)
    monkeypatch.setattr(playing, "POLL_SECONDS", 0.1)
    speakers = [*PLAYERS, VOICE_PE]
    texts = [
        "Please go to " + "".join(letters)
        for letters in product("bdfgklmnprstvz", "aeiou", "bdkmt")
    ]
    by_audio = {await pcm_of(app, text): text for text in texts}  # A few are hummed alike.
    texts = list(by_audio.values())[:300]
    sent, vanished = await send_amid_faults(home, texts, speakers)
    ends = await ended(app, 300)
    heard, given = Counter(), Counter()
    for speaker in speakers:
        for count, judge in (heard, is_whole), (given, was_given_its_time):
            for _, pcm, whole in await clips(home, speaker, judge):
                assert sent[by_audio[pcm]] == speaker
                count[by_audio[pcm]] += whole
    log = await home.command("log") + vanished
    true_reasons = {
        "is unavailable": "vanished",
        "could not run": "refused",
        "never fetched": "stalled",
    }
    for text, end in ends.items():
        assert heard[text] <= (end.status == "done") <= given[text], end
        if end.status != "done":
            [fault] = [what for words, what in true_reasons.items() if words in end.reason]
            assert any((note["what"], note.get("player")) == (fault, sent[text]) for note in log), (
                end
            )
    outcomes = Counter(end.status for end in ends.values())
    faults = Counter(n["what"] for n in log if n["what"] in true_reasons.values())
    print("Outcomes:", outcomes, "Whole:", heard.total(), "Faults:", faults)  # noqa: T201
    assert outcomes["failed"] > 0
    assert len(faults) == 3

    async def all_put_back():
        states = [await home.state(player) for player in PLAYERS]
        return all(state["attributes"].get("volume_level") == 0.2 for state in states)

    await eventually(all_put_back)
