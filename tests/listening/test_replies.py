import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from tests.support.commands import run_command
from tests.support.garbling import is_garbled
from tests.support.hearing import HummingModel, PitchReader, read_pitch
from tests.support.server import PATIENCE, until
from tests.support.tools import free_port
from tests.support.voice_files import recording
from wyoming_pockettts.listening import replies, transcriber
from wyoming_pockettts.listening.phrases import Phrases, phrases_of
from wyoming_pockettts.listening.replies import Pace
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.voices.store.details import VoiceDetails

STOCK = phrases_of("en").replies


def garbling():
    return HummingModel(says=lambda said: "blah" if is_garbled(said) else said.text)


@pytest.fixture
def few(monkeypatch):
    """Three stock replies, to save time."""

    def shortened(language):
        own = phrases_of(language)
        return own and Phrases(own.sentences, [own.replies[at] for at in (0, 6, 7)], own.spellings)

    monkeypatch.setattr(replies, "phrases_of", shortened)


@pytest.fixture
def house(make_settings, reader):
    @asynccontextmanager
    async def start(*models, pace=(), **changes):
        settings = make_settings(**{"seed": None, "listener": reader.uri} | changes)
        pace = Pace(**{"quiet_seconds": 0.01, "round_seconds": 0.02, "rest": 0} | dict(pace))
        async with SpeechService(settings, models) as service, Listening(service, pace) as ears:
            await until(lambda: service.status().state == "ready")
            yield service, ears

    return start


async def quiet(listening, rounds=2):
    """Until a whole round has begun and ended."""
    goal = listening.rounds + rounds
    await until(lambda: listening.rounds >= goal)
    return listening.replies()


async def said(service, text, **manner):
    audio = await service.synthesize(Request(text=text, **manner))
    return read_pitch(audio.pcm, audio.sample_rate)


async def test_stock_replies_come_right_from_the_cache_even_after_a_restart(house, reader):
    async with house(model := garbling(), pace={"tries": 12}) as (service, listening):
        status = await quiet(listening)
        assert (status.right, status.waiting, status.misheard) == (len(STOCK), 0, {})
        assert service.metrics.registry.get_sample_value("pockettts_requests_total") == 0
    assert sum(text == "blah" for _, text in reader.clips) > 10
    reader.clips.clear()
    async with house(model := garbling()) as (service, listening):
        assert [await said(service, text, language="en_US") for text in STOCK] == STOCK
        assert (await quiet(listening)).right == len(STOCK)
    assert (model.utterances, reader.clips) == ([], [])


async def test_what_the_house_has_said_is_mended_and_outlives_the_cache(house, reader, few):
    model, manner = HummingModel(says=lambda _: "blah"), {"voice": "marius", "speed": 1.2}
    async with house(model, max_cache_mb=1, pace={"quiet_seconds": 0.2}) as (service, listening):
        assert await said(service, "Coffee is ready.", **manner) == "blah"
        model.says = lambda utterance: utterance.text
        await said(service, "This one has too many words to be checked.")
        await until(lambda: listening.replies().right == 7)  # And three in each voice.
        for minutes in range(10):
            await service.synthesize(Request(text=f"{'la ' * 60} {minutes}."))
        model.says = lambda _: "blah"
        assert await said(service, "Coffee is ready.", **manner) == "Coffee is ready."
        assert await said(service, "Done", voice="marius") == "Done"
        assert await said(service, "This one has too many words to be checked.") == "blah"
    assert not [text for _, text in reader.clips if "too many" in text]


async def test_a_later_sentence_is_checked_in_the_voice_that_its_tag_names(house, few):
    text = "Here is a message for you. [voice marius] Call me."
    async with house(model := HummingModel()) as (service, listening):
        await said(service, text)
        model.utterances.clear()
        await quiet(listening)
    assert [each.source.preset for each in model.utterances if "Call" in each.text] == ["marius"]


async def test_a_reply_that_is_never_right_is_listed_until_the_lexicon_mends_it(house, few):
    turns = iter(["blah", "Dome"])
    faults = {"Unlocking": lambda: "Locking", "Done": lambda: next(turns, "blah")}
    model = HummingModel(says=lambda said: faults.get(said.text, lambda: said.text)())
    async with house(model) as (service, listening):
        listed = (await quiet(listening)).misheard.values()
        assert {one.text: (one.heard, one.kept) for one in listed} == {
            "Done": ("Dome", True),
            "Unlocking": ("Locking", False),  # Its opposite is not kept.
        }
        assert await said(service, "Done") == "Dome"
        tried = len(model.utterances)
        await quiet(listening)
        assert len(model.utterances) == tried
        service.settings.lexicon_file.write_text("Unlocking = un locking\n")
        await until(lambda: listening.replies().right == 2)
        assert [one.text for one in listening.replies().misheard.values()] == ["Done"]


async def test_the_opposite_of_what_the_house_said_is_never_kept(house, few):
    model = HummingModel(says=lambda said: said.text.replace("Gate locked", "Gate unlocked"))
    async with house(model) as (service, listening):
        await said(service, "Gate locked.")
        listed = (await quiet(listening)).misheard.values()
    assert [(one.heard, one.kept) for one in listed] == [("Gate unlocked.", False)]


async def test_a_voice_that_is_deleted_while_it_is_heard_leaves_no_audio(house, reader, few):
    async with house(HummingModel()) as (service, listening):
        await quiet(listening)
        before = set(service.settings.cache_folder.rglob("*.pcm"))

        def delete_meanwhile(text):
            if text == "Call me.":
                service.library.remove("oma")
                service.library.forget_the_departed = lambda: None  # The answer outlasts that.
            return text

        reader.hears = delete_meanwhile
        await service.add_voice("oma", recording(2), VoiceDetails())
        await said(service, "Call me.", voice="oma")
        await until(lambda: ("en", "Call me.") in reader.clips)
        await quiet(listening)
        assert set(service.settings.cache_folder.rglob("*.pcm")) == before


async def test_live_speech_ends_a_check_at_once(house, reader, few):
    reader.fault = "hang"
    async with house(HummingModel(), pace={"quiet_seconds": 0.3}) as (service, listening):
        await until(lambda: reader.connections >= 2 and reader.open)
        assert await said(service, "The door is open now.") == "The door is open now."
        reader.fault = None
        assert (await quiet(listening, 1)).right == 3
        assert service.status().notices == ()


async def test_nothing_is_checked_while_the_house_speaks(house, reader, few):
    go_on = threading.Event()
    model = HummingModel(before_frame=lambda *_: go_on.wait(PATIENCE))
    async with house(model, pace={"quiet_seconds": 0.2}) as (service, listening):
        speaking = asyncio.create_task(said(service, "A long story is being told."))
        await asyncio.wait([speaking], timeout=0.6)
        connections = reader.connections
        go_on.set()
        await speaking
        assert connections == 0
        assert (await quiet(listening, 1)).right == 3


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"seed": 3}, "fixed_seed"),
        ({"cache": False}, "no_cache"),
        ({"listener": None}, "off"),
        ({"listener": "off"}, "off"),
    ],
)
async def test_it_can_be_off(house, reader, changes, state):
    async with house(HummingModel(), **changes) as (service, listening):
        if changes == {"listener": "off"}:
            listening.offer(reader.uri)
        await said(service, "Hello.")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(until(lambda: reader.connections), 0.15)
        assert listening.replies().state == state


async def test_a_days_work_is_bounded_across_restarts(house, reader, monkeypatch):
    for _ in range(2):
        async with house(HummingModel(), pace={"clips_a_day": 5}) as (_, listening):
            status = await quiet(listening)
            assert (status.state, status.waiting, len(reader.clips)) == ("day_spent", 32, 5)
    monkeypatch.setattr(replies, "_today", lambda: "tomorrow")
    async with house(HummingModel(), pace={"seconds_a_day": 1e-6}) as (_, listening):
        await quiet(listening)
    assert len(reader.clips) == 6


async def test_no_model_is_loaded_for_it(house, reader, few):
    german = HummingModel("ton", ("de",), voices=("juergen",))
    async with house(HummingModel(), german) as (service, listening):
        assert ((await quiet(listening)).right, german.loads) == (3, 0)
        await said(service, "Guten Morgen, ihr alle im Haus.", voice="juergen")
        await until(lambda: listening.replies().right == 6)
    assert ("de", "Licht eingeschaltet") in reader.clips


@pytest.mark.parametrize(
    ("options", "fault", "notice"),
    [
        ({}, "hang", "did not answer within 0.2 seconds"),
        ({}, "error", "refused ('Out of memory')"),
        ({}, "close", "hung up without an answer"),
        ({}, "http", "does not speak Wyoming"),
        ({}, "gone", "cannot be reached"),
        ({"languages": ()}, None, "offers no speech-to-text"),
        ({"languages": ("de",)}, None, "does not know the language en, only de"),
        ({"hears": lambda _: "Die Tür ist zu"}, None, "it is set to another language"),
    ],
)
async def test_a_bad_listener_gives_one_notice(house, caplog, monkeypatch, options, fault, notice):
    monkeypatch.setattr(transcriber, "TRANSCRIBE_SECONDS", 0.2 if fault == "hang" else PATIENCE)
    async with PitchReader(**options) as bad:
        bad.fault = fault
        uri = f"tcp://127.0.0.1:{free_port()}" if fault == "gone" else bad.uri
        async with house(HummingModel(), listener=uri) as (service, listening):
            await quiet(listening)
            assert await said(service, "Hello.") == "Hello."
            status = await quiet(listening)
            assert list(service.status().notices) == status.problems
    assert (status.right, status.misheard) == (0, {})
    assert len(caplog.records) == 1
    assert notice in caplog.text
    assert len(bad.clips) <= 3


async def test_clearing_the_cache_forgets_what_was_said(house, few):
    async with house(HummingModel()) as (service, listening):
        await said(service, "Private word.")
        assert (await quiet(listening)).right == 4
        await listening.apply_settings(service.settings.model_copy(update={"listener": "off"}))
        folder = service.settings.data_dir
        assert b"Private" in (folder / "cache/listening/replies.json").read_bytes()
        await asyncio.to_thread(run_command, "cache", "clear", "--data-dir", folder)
        assert not list(folder.rglob("*.pcm"))
        await listening.apply_settings(service.settings)
        assert (await quiet(listening)).right == 3
        assert b"Private" not in (folder / "cache/listening/replies.json").read_bytes()
