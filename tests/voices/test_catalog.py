"""With several languages, a message that names no voice is read in its own."""

import asyncio

import aiohttp
import pytest

from tests.support.server import open_parts, running, speak, uri_of
from tests.support.tone import ToneModel
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.speech.request import Playing, Request

GERMAN = "Der Müll wird am 3. Mai abgeholt, es sind 21 Tonnen."


@pytest.fixture
def german():
    return ToneModel("german", ("de",), voices=("juergen",), sample_rate=16000)


@pytest.fixture
async def parts(settings, tone, german):
    async with open_parts(settings, [tone, german]) as opened:
        yield opened


def said(model):
    return [utterance.text for utterance in model.utterances]


@pytest.mark.parametrize("size", [None, 1, 7, 500])
async def test_a_german_message_gets_german_sentences_and_numbers(settings, tone, german, size):
    text = f"Okay. {GERMAN}"
    chunks = size and [text[at : at + size] for at in range(0, len(text), size)]
    async with running(settings, [tone, german]) as app:
        await speak(uri_of(app), chunks or text)
    assert not said(tone)
    assert "am dritten Mai abgeholt, es sind einundzwanzig Tonnen" in said(german)[-1]


@pytest.mark.parametrize(
    ("asked", "voice"),
    [
        ({"text": GERMAN}, "juergen"),
        ({"text": GERMAN, "language": "auto"}, "juergen"),
        ({"text": GERMAN, "voice": "marius"}, "marius"),
        ({"text": GERMAN, "language": "en_US"}, "alba"),
        ({"text": "21"}, "alba"),
        ({"text": "Hallo"}, "alba"),
        ({"text": f'It is <lang xml:lang="de">{GERMAN}</lang> she says.'}, "alba"),
    ],
)
async def test_what_is_asked_for_wins_and_doubt_keeps_the_default(service, asked, voice):
    async with service.speak(Request(**asked)) as speech:
        assert (speech.voice.name, speech.notices) == (voice, [])


async def test_a_tag_switches_to_a_voice_of_its_language(service, tone, german):
    await service.synthesize(Request(text=f"It is 5 now. [language de] {GERMAN}"))
    assert said(tone) == ["It is five now."]
    assert "einundzwanzig" in said(german)[0]


@pytest.mark.parametrize("first", ["Die Tür ist noch offen. Und ", "Gute Nacht. "])
async def test_a_stream_is_spoken_before_its_text_ends(service, first):
    heard = asyncio.Event()

    async def text():
        yield first
        await heard.wait()
        yield "das war es."

    async with asyncio.timeout(30), service.speak(Request(text=text())) as speech:
        async for _ in speech:
            heard.set()
    assert speech.voice.name == "juergen"


def hub_is_down(_):
    raise ModelError("The hub is down.")


async def test_another_model_of_the_language_speaks_for_one_that_fails(make_settings, tone, german):
    broken = ToneModel("broken", before_load=hub_is_down)
    async with open_parts(make_settings(standby=False), [broken, german, tone]) as parts:
        async with parts.service.speak(
            Request(text="Hello.", voice="marius", playing=Playing.REPLY)
        ) as speech:
            assert speech.voice.name == "marius@tone"
            assert "The hub is down" in speech.notices[0]
        with pytest.raises(ModelError):
            await parts.service.synthesize(Request(text="Hello.", voice="marius"))


async def test_an_absent_repository_silences_no_other_model(make_settings, tone):
    settings = make_settings(local_files_only=True)
    async with open_parts(settings, [find_model("nobody/absent", settings), tone]) as parts:
        for voice in (None, "marius"):
            assert (await parts.service.synthesize(Request(text="Hello.", voice=voice))).pcm
        assert "nobody/absent" in parts.monitor.status().cause


async def test_the_preview_of_a_text_is_in_the_language_that_would_read_it(
    make_settings, tone, german
):
    async with (
        running(make_settings(http="127.0.0.1:0"), [tone, german]) as app,
        aiohttp.ClientSession(f"http://127.0.0.1:{app.http_port}") as http,
        http.post("/v1/normalize", json={"input": GERMAN}) as reply,
    ):
        assert "einundzwanzig" in await reply.text()
