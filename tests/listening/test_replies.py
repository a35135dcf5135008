import asyncio
import threading
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from tests.listening.conftest import sources_of
from tests.support.hearing import HummingModel, PitchReader, read_pitch
from tests.support.server import PATIENCE, open_parts, until
from tests.support.tools import free_port
from tests.support.voice_files import recording
from wyoming_pockettts.listening import service as module
from wyoming_pockettts.listening import transcriber
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.listening.verification import Report
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.sentences import AudioCache
from wyoming_pockettts.voices.store.details import VoiceDetails


class House:
    def __init__(self, parts, listening):
        self.parts, self.listening = parts, listening

    async def says(self, text, **manner):
        audio = await self.parts.service.synthesize(Request(text=text, **manner))
        return read_pitch(audio.pcm, audio.sample_rate)

    async def has_heard(self, right, misheard=0):
        def counts():
            status = self.listening.replies()
            return status.right, len(status.misheard), status.waiting

        await until(lambda: counts() == (right, misheard, 0))
        return self.listening.replies()


@pytest.fixture
def house(make_settings, reader, monkeypatch):
    monkeypatch.setattr(module, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(module, "REST", 0)
    monkeypatch.setattr(module, "RETRY_SECONDS", (0.01, 0.01))

    @asynccontextmanager
    async def start(*models, found=None, **changes):
        named = {} if found else {"listener": reader.uri}
        settings = make_settings(**{"seed": None, "standby": False} | named | changes)
        async with open_parts(settings, models) as parts:
            await parts.live.add_found({"listener": found} if found else {})
            async with Listening(sources_of(parts), parts.problems) as listening:
                parts.live.follow(listening.apply_settings)
                yield House(parts, listening)

    return start


def garbling(*first_takes):
    """A model whose first takes say these, whatever the text is."""
    takes = iter(first_takes)
    return HummingModel(says=lambda said: next(takes, said.text))


async def test_a_right_take_is_heard_once_and_never_made_again(house, reader):
    async with house(model := HummingModel()) as home:
        await home.says("Done.")
        await home.has_heard(1)
        await home.says("Done.")
        await home.says("This one has too many words to be checked.")
        await home.says("Okay.")
        assert (await home.has_heard(2)).remade == 0
    assert reader.clips == [("en", "Done."), ("en", "Okay.")]
    assert len(model.utterances) == 3


async def test_a_wrong_take_is_made_again_and_home_assistant_is_to_be_told(house, reader):
    manner = {"voice": "marius", "speed": 1.2}
    async with house(garbling("Gate unlocked.", "blah")) as home:
        assert await home.says("Gate locked.", **manner) == "Gate unlocked."
        assert (await home.has_heard(1)).remade == 1
        (change,) = await home.parts.marks.given.take()
        assert await home.parts.marks.is_stale(change)
        assert await home.says("Gate locked.", **manner) == "Gate locked."
    assert [text for _, text in reader.clips] == ["Gate unlocked.", "blah", "Gate locked."]
    async with house(model := garbling("blah")) as home:
        assert await home.says("Gate locked.", **manner) == "Gate locked."
    assert model.utterances == []


async def test_a_new_take_of_a_reply_that_left_the_cache_is_heard_too(house):
    async with house(garbling("Done.", "blah")) as home:
        await home.says("Done.")
        await home.has_heard(1)
        await home.parts.attempts.forget_all()
        assert await home.says("Done.") == "blah"
        await until(lambda: home.listening.replies().remade)
        assert await home.says("Done.") == "Done."


async def test_a_take_too_faulty_to_cache_is_made_again_and_a_cleared_one_is_not(house, reader):
    async with house(model := HummingModel(), found=reader.uri) as home:
        await home.says("Private word.")
        await asyncio.to_thread(AudioCache(home.parts.live.current).clear)  # As the command does.
        whole = model.synthesize
        model.synthesize = lambda said: (replace(frame, capped=True) for frame in whole(said))
        await home.says("Done.")
        del model.synthesize
        home.listening.assist_languages = frozenset({"en"})
        await until(lambda: home.listening.replies().remade)
        await home.has_heard(1)
    assert reader.clips == [("en", "Done.")]


async def test_a_later_sentence_is_made_again_in_the_voice_that_its_tag_names(house):
    async with house(model := garbling("Here is a message for you.", "blah")) as home:
        await home.says("Here is a message for you. [voice marius] Call me.")
        await home.has_heard(1)
    voices = [each.source.preset for each in model.utterances if "Call" in each.text]
    assert voices == ["marius", "marius"]


async def test_a_reply_that_is_never_right_stays_and_is_listed_until_it_is_respelled(house, reader):
    async with house(garbling("Dome", *["Gone"] * module.NEW_TAKES)) as home:
        await home.says("Done")
        ((key, listed),) = (await home.has_heard(0, misheard=1)).misheard.items()
        assert (listed.text, listed.heard) == ("Done", "Dome")
        assert read_pitch((await home.listening.audio_of(key)).pcm) == "Dome"
        assert await home.says("Done") == "Dome"
        home.parts.rules.lexicon.write("Done = dunn")
        await home.says("Done")
        await home.has_heard(1)
    assert len(reader.clips) == 1 + module.NEW_TAKES + 1


async def test_what_was_said_is_never_written_down_and_can_be_forgotten(house, reader):
    async with house(garbling(*["blah"] * 6)) as home:
        await home.says("Private word.")
        await home.has_heard(0, misheard=1)
        folder = home.parts.live.current.data_dir
        assert not [f for f in folder.rglob("*") if f.is_file() and b"rivate" in f.read_bytes()]
        reader.fault = "hang"
        await home.says("Another word.")
        await until(lambda: home.listening.replies().waiting and reader.open)
        assert await home.listening.forget_speech() == 2
        await home.has_heard(0)
        assert not list(folder.rglob("*.pcm"))
        reader.fault = None
        await home.says("Hello.")
        await home.has_heard(1)


async def test_a_voice_that_is_deleted_while_it_is_heard_leaves_no_audio(house, reader):
    async with house(garbling("blah")) as home:
        library = home.parts.library

        def delete_meanwhile(text):
            if text == "Call me.":
                library.remove("oma")
                library.forget_the_departed = lambda: None  # The answer outlasts that.
            return text

        reader.hears = delete_meanwhile
        await home.parts.editor.add("oma", recording(2), VoiceDetails())
        await home.says("Call me.", voice="oma")
        await home.has_heard(1)
        assert not list(home.parts.live.current.cache_folder.rglob("*.pcm"))


async def test_nothing_is_heard_while_the_house_speaks(house, reader, monkeypatch):
    go_on = threading.Event()
    go_on.set()
    monkeypatch.setattr(module, "QUIET_SECONDS", PATIENCE)
    async with house(HummingModel(before_frame=lambda *_: go_on.wait(PATIENCE))) as home:
        await home.says("Hello.")
        go_on.clear()
        speaking = asyncio.create_task(home.says("A long story is being told."))
        await until(lambda: home.parts.service.is_busy)
        monkeypatch.setattr(module, "QUIET_SECONDS", 0.01)
        await asyncio.wait([speaking], timeout=1.3)
        heard_meanwhile = list(reader.clips)
        go_on.set()
        await speaking
        await home.has_heard(1)
    assert heard_meanwhile == []


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"seed": 3}, "fixed_seed"),
        ({"cache": False}, "no_cache"),
        ({"listener": None}, "off"),
        ({"listener": "off tcp://192.168.1.5:10300"}, "off"),
    ],
)
async def test_it_can_be_off(house, reader, changes, state):
    async with house(HummingModel(), **changes) as home:
        await home.says("Hello.")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(until(lambda: reader.clips), 0.15)
        assert (await home.has_heard(0)).state == state


async def test_the_whisper_add_on_is_asked_only_in_the_languages_of_its_pipelines(house, reader):
    german = HummingModel("ton", ("de",), voices=("juergen",))
    async with house(HummingModel(), german, found=reader.uri) as home:
        listening = home.listening
        await home.says("Done.")
        await home.says("Erledigt.", voice="juergen")
        assert (listening.replies().state, reader.connections) == ("no_language", 0)
        listening.assist_languages = frozenset({"de"})
        await home.has_heard(1)
        listening.verify()
        await until(lambda: not listening.verification)
        report = Report.read(home.parts.live.current)
    assert [section.verdict for section in report.sections] == ["skipped", "understood"]
    assert {language for language, _ in reader.clips} == {"de"}


@pytest.mark.parametrize(
    ("languages", "fault", "cause"),
    [
        (("en",), "hang", "did not answer within 0.2 seconds"),
        (("en",), "error", "refused ('Out of memory')"),
        (("en",), "close", "hung up without an answer"),
        (("en",), "http", "does not speak Wyoming"),
        ((), None, "offers no speech-to-text"),
        (("de",), None, "does not know the language en, only de"),
    ],
)
async def test_a_bad_listener_is_one_problem_until_it_is_mended(
    house, caplog, monkeypatch, languages, fault, cause
):
    monkeypatch.setattr(transcriber, "TRANSCRIBE_SECONDS", 0.2 if fault == "hang" else PATIENCE)
    async with PitchReader(languages) as bad:
        bad.fault = fault
        async with house(HummingModel(), listener=bad.uri) as home:
            assert await home.says("Hello.") == "Hello."
            await until(lambda: bad.connections > 5)
            (problem,) = home.parts.problems
            assert (problem.subject, cause in problem.cause) == ("listener", True)
            assert caplog.text.count(cause) == 1
            monkeypatch.setattr(transcriber, "TRANSCRIBE_SECONDS", PATIENCE)
            bad.fault, bad.languages = None, ("en",)
            await home.has_heard(1)
            await until(lambda: not list(home.parts.problems))


async def test_a_wrong_address_is_a_problem_at_once_and_goes_with_the_address(house):
    async with house(HummingModel(), found="tcp://127.0.0.1:1") as home:
        await home.parts.live.change({"listener": f"tcp://127.0.0.1:{free_port()}"})
        await until(lambda: home.listening.problems)
        assert "cannot be reached" in home.listening.problems[0].cause
        await home.parts.live.change({"listener": "off"})
        assert not list(home.parts.problems)
