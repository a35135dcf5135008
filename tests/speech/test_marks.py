"""Whether a reply that was given is still what would be said, and the problems of speech."""

import asyncio

import pytest

from tests.support.server import open_parts, until
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.speech import monitor
from wyoming_pockettts.speech.request import Playing, Request
from wyoming_pockettts.voices import upkeep
from wyoming_pockettts.voices.store.details import VoiceDetails

NONE = VoiceDetails()


async def reply(parts, text="Good morning.", **asked):
    await parts.service.synthesize(Request(text=text, playing=Playing.REPLY, **asked))
    return await parts.marks.given.take()


async def is_stale(parts, given):
    return any([await parts.marks.is_stale(each) for each in given])


def write_lexicon(parts, text):
    return asyncio.to_thread(parts.live.current.lexicon_file.write_text, text)


CHANGES = {
    "default": (None, lambda parts: parts.voices.set_default("marius")),
    "pronunciation": ("alba", lambda parts: write_lexicon(parts, "morning = mourning\n")),
    "details": ("Oma", lambda parts: parts.editor.update("Oma", VoiceDetails(speed=2))),
    "recording": ("Oma", lambda p: p.editor.add("Oma", recording(pitch=200), NONE, replace=True)),
    "deletion": ("Oma", lambda parts: parts.editor.remove("Oma")),
    "new voice": ("Opa", lambda parts: parts.editor.add("Opa", None, VoiceDetails(base="Oma"))),
}


@pytest.mark.parametrize("kind", CHANGES)
async def test_a_change_makes_stale_only_the_replies_that_it_reaches(kind, parts):
    voice, change = CHANGES[kind]
    await parts.editor.add("Oma", recording(), NONE, check_speech=False)
    other, given = await reply(parts, voice="marius"), await reply(parts, voice=voice)
    assert not await is_stale(parts, given)
    await change(parts)
    assert await is_stale(parts, given)
    assert await is_stale(parts, other) == (kind == "pronunciation")
    assert not await is_stale(parts, await reply(parts, voice=voice))


def write_chime(parts, name, content):
    (folder := parts.live.current.chimes_folder).mkdir(exist_ok=True)
    (folder / f"{name}.wav").write_bytes(content)


@pytest.mark.parametrize(
    ("text", "name"),
    [("[chime] Hello.", "default"), ("[chime Gong] Hello.", "gong"), ("[chime ding]", "ding")],
)
async def test_a_chime_that_changes_makes_its_replies_stale(text, name, parts):
    plain = await reply(parts)
    for seconds in (1, 2):
        given = await reply(parts, text)
        write_chime(parts, "another", recording(seconds))
        assert not await is_stale(parts, given)
        write_chime(parts, name, recording(seconds))
        assert await is_stale(parts, given)
    assert not await is_stale(parts, plain)


@pytest.mark.parametrize("name", ["default", "gong"])
async def test_a_broken_chime_costs_no_words(name, parts):
    usual = await parts.service.synthesize(Request(text="[chime] Hello."))
    write_chime(parts, name, b"Half a copy")
    async with parts.service.speak(Request(text=f"[chime {name}] Hello.")) as speech:
        assert b"".join([chunk async for chunk in speech]) == usual.pcm
    assert f"{name}.wav" in speech.notices[0]


async def test_a_restart_makes_stale_only_with_a_change(make_settings, tone):
    models = [tone, ToneModel("german", ("de",), voices=("juergen",))]
    async with open_parts(make_settings(), models) as parts:
        await parts.editor.add("Oma", recording(), NONE, check_speech=False)
        given = await reply(parts, "Hello. [voice Oma] Hello. [language de] Hallo.")
        given += await reply(parts, "Die Waschmaschine ist fertig, und die Tür ist offen.")
    assert len(given) == 4
    for changes in ({}, {"speed": 1.2}, {"tail": 0.9}):
        async with open_parts(make_settings(**changes), models) as parts:
            assert [await parts.marks.is_stale(each) for each in given] == [bool(changes)] * 4


async def test_a_stand_ins_reply_is_stale_once_the_voice_is_back(settings, tone):
    def fail(_):
        raise ModelError("The hub is down.")

    first = ToneModel("first")
    async with open_parts(settings, [first, tone]) as parts:
        good = await reply(parts)
    first.before_load = fail
    async with open_parts(settings, [first, tone]) as parts:
        [poor] = await reply(parts)
        assert not poor.as_asked
        assert not await is_stale(parts, [*good, poor])
        first.before_load = None
        parts.pool.retry_now(first)
        await until(lambda: not list(parts.problems))
        assert (await is_stale(parts, good), await is_stale(parts, [poor])) == (False, True)


async def test_only_a_whole_reply_is_noted(parts):
    async def words():
        yield "Good "
        yield "morning."

    await parts.service.synthesize(Request(text=words(), playing=Playing.REPLY))
    await parts.service.synthesize(Request(text="Not a reply."))
    async with parts.service.speak(Request(text="Left early.", playing=Playing.REPLY)):
        pass
    assert [given.voice for given in await reply(parts, voice="marius")] == ["marius"]


async def test_a_mended_file_is_no_problem_without_a_request(settings, tone, monkeypatch):
    monkeypatch.setattr(monitor, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(upkeep, "POLL_SECONDS", 0.01)
    async with open_parts(settings, [tone]) as parts:
        settings.voices_folder.mkdir()
        (bad := settings.voices_folder / "Oma.wav").write_bytes(b"")
        await write_lexicon(parts, "no rule\n")
        await until(lambda: [each.subject for each in parts.problems] == ["lexicon", "voices"])
        assert all(problem.cause and problem.cure for problem in parts.problems)
        bad.unlink()
        await write_lexicon(parts, "a = rule\n")
        await until(lambda: not list(parts.problems))
