import io
from urllib.parse import quote

import numpy as np
import openai
import pytest
import soundfile

from tests.servers.http.conftest import JOBS, form
from tests.support.piper import install_voice
from tests.support.server import describe, until, uri_of
from tests.support.tone import ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.voices.store.details import VoiceDetails

VOICES = "/v1/audio/voices"


def hours_of_silence():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 8000, 1, format="FLAC") as flac:
        for _ in range(120):
            flac.write(np.zeros(60 * 8000, np.int16))
    return file.getvalue()


async def names(server):
    return [voice["id"] for voice in (await server.ask("GET", VOICES))["voices"]]


def leftovers(server):
    return list((server.app.live.current.data_dir / "uploads").glob("*"))


async def test_the_openai_client_adds_uses_and_deletes_a_voice(server, tone):
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
        voice = await client.audio.voices.create(name="Oma", audio_sample=recording(), consent="c")
        await client.audio.speech.create(model="tts-1", voice={"id": voice.id}, input="Hello.")
        assert tone.utterances[0].source.sample.name == "Oma.wav"
        assert (await client.audio.voices.delete(voice.id)).deleted
    assert await names(server) == ["alba", "marius"]
    assert not leftovers(server)


@pytest.mark.parametrize("name", ["<img src=x onerror=alert(1)>", "Zoë {100%} #1?", "おばあちゃん"])
async def test_any_name_works_in_paths_and_headers(server, name):
    await server.ask("POST", VOICES, data=form(name=name, audio_sample=recording(kind="OGG")))
    path = f"{VOICES}/{quote(name, safe='')}"
    assert (await server.ask("GET", f"{path}/preview")).startswith(b"RIFF")
    await server.ask("DELETE", path)
    await server.ask("DELETE", path, 404)
    await server.ask("GET", f"{path}/preview", 404)


async def test_a_voice_keeps_its_defaults_and_can_be_the_default(server, tone):
    await server.ask("POST", VOICES, data=form(name="calm", base="marius", speed="0.5"))
    changed = await server.ask("PATCH", f"{VOICES}/calm", json={"temperature": 0.2, "speed": None})
    assert changed["details"] == {"base": "marius", "temperature": 0.2}
    await server.ask("PUT", "/v1/audio/default-voice", json={"voice": "calm"})
    assert (await server.ask("GET", VOICES))["default"] == "calm"
    await server.speak()
    assert tone.utterances[0].sampling.temperature == 0.2
    refusal = await server.ask("PATCH", f"{VOICES}/calm", 400, json={"speed": 9})
    assert refusal["error"]["param"] == "speed"


async def test_a_voice_is_replaced_only_on_request(server):
    await server.ask("POST", VOICES, data=form(name="me", base="alba"))
    await server.ask("POST", VOICES, 400, data=form(name="me", base="marius"))
    again = await server.ask("POST", VOICES, data=form(name="me", base="marius", replace="true"))
    assert again["details"] == {"base": "marius"}


@pytest.mark.parametrize(
    ("make", "status", "words"),
    [
        (lambda: b"%PDF-1.7 " * 1000, 400, "audio"),
        (lambda: b"", 400, "empty"),
        (hours_of_silence, 400, "600"),
        (lambda: bytes(2**20 + 1), 413, "1 MiB"),
    ],
)
async def test_a_bad_upload_is_refused_and_leaves_nothing(serve, make, status, words):
    server, sample = await serve(max_upload_mb=1), make()
    refusal = await server.ask("POST", VOICES, status, data=form(name="x", audio_sample=sample))
    assert words in refusal["error"]["message"]
    job = form(request='{"text": "Hello."}', ref_wav=sample)
    assert words in (await server.ask("POST", f"{JOBS}/multipart", status, data=job))["error"]
    assert await names(server) == ["alba", "marius"]
    assert not leftovers(server)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"name": "../x", "base": "alba"}, "slash"),
        ({"base": "alba"}, "empty"),
        ({"name": "x"}, "needs a recording"),
        ({"name": "x", "base": "alba", "sped": "1"}, "speed"),
        ({"name": "x", "file": b"RIFF\xff\xfe"}, "audio_sample"),
    ],
)
async def test_a_bad_form_says_what_is_wrong(server, parts, words):
    assert words in (await server.ask("POST", VOICES, 400, data=form(**parts)))["error"]["message"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"no boundary here",
        b"--b\r\nContent-Disposition: form-data; name=audio_sample\r\n\r\ncut sho",
        b"--b\r\nContent-Disposition: form-data\r\n\r\nx\r\n--b--\r\n",
        b"--b\r\nno header\r\n\r\nx\r\n--b--\r\n",
        b"--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n--c--\r\n--b--\r\n",
    ],
)
async def test_a_broken_form_is_a_bad_request(server, body):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    await server.ask("POST", VOICES, 400, data=body, headers=headers)
    assert not leftovers(server)


async def test_a_voice_that_was_deleted_elsewhere_is_not_brought_back(server):
    again = {"name": "Oma", "audio_sample": recording(), "replace": "existing"}
    await server.ask("POST", VOICES, 404, data=form(**again))
    await server.ask("POST", VOICES, data=form(name="Oma", audio_sample=recording(), speed="2"))
    voice = await server.ask("POST", VOICES, data=form(**again, description="Granny", speed=""))
    assert voice["details"] == {"description": "Granny"}


async def test_a_variant_tells_its_own_details_from_its_bases(server):
    await server.ask("POST", VOICES, data=form(name="Oma", audio_sample=recording(), speed="2"))
    voice = await server.ask("POST", VOICES, data=form(name="soft", base="Oma", volume="0.5"))
    assert (voice["details"], voice["inherited"]) == ({"base": "Oma", "volume": 0.5}, {"speed": 2})


async def test_clones_that_no_model_can_speak_stay_listed_and_can_be_deleted(server, tone):
    await server.ask("POST", VOICES, data=form(name="Oma", audio_sample=recording()))
    await server.ask("POST", VOICES, data=form(name="soft", base="Oma"))
    await server.ask("PUT", "/v1/audio/default-voice", json={"voice": "Oma"})
    refusal = VoiceError("It cannot clone.", "Give a token.", setting="hf_token")
    tone.refusal = lambda source: refusal if source.sample else None
    listed = await server.ask("GET", VOICES)
    assert (await names(server), listed["problems"]) == (["alba", "marius"], {})
    assert [(each["id"], each["cause"], each["setting"]) for each in listed["unavailable"]] == [
        (name, "It cannot clone.", "hf_token") for name in ("Oma", "soft")
    ]
    assert len(server.app.problems.of("voices")) == 3
    for name in ("soft", "Oma"):
        assert (await server.ask("DELETE", f"{VOICES}/{name}"))["default"] == "alba"
    assert not list(server.app.problems)


async def test_the_standby_comes_first_and_is_named_once(serve, make_settings):
    def fail(_):
        raise ModelError("The hub is down.")

    install_voice(make_settings())
    server = await serve([ToneModel(before_load=fail)], standby=True)
    await until(lambda: server.app.problems.of("standby"))
    standby, *others = (await server.ask("GET", VOICES))["voices"]
    assert (standby["standby"], standby["stand_in"]) == (True, None)
    assert [(each["description"], each["stand_in"]) for each in others] == [
        (name, standby["id"]) for name in ("alba", "marius")
    ]
    assert (await server.ask("GET", f"{VOICES}/{standby['id']}/preview")).startswith(b"RIFF")
    menu = (await describe(uri_of(server.app))).voices
    assert menu[0].description == "alba (unavailable: Piper stands in)"


async def test_without_the_key_no_clone_is_named(serve):
    server = await serve(api_key="a-long-enough-key")
    await server.app.speech.editor.add("Oma", recording(), VoiceDetails())
    async with server.client.get(server.url + VOICES) as answer:
        assert [voice["id"] for voice in (await answer.json())["voices"]] == ["alba", "marius"]


async def test_a_model_is_described_by_each_name_that_speech_takes(server):
    assert (await server.ask("GET", "/v1/models/tts-1"))["id"] == "tts-1"
    await server.ask("GET", "/v1/models/tts-9", 404)
