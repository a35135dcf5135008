import base64
import io
import json
import subprocess
import wave

import aiohttp
import openai
import pytest

from tests.servers.http.conftest import form, post
from tests.support.server import speak, until, uri_of
from tests.support.tone import RATE, ToneModel
from tests.support.tools import require_program
from wyoming_pockettts.errors import ModelError

FORMATS = ("mp3", "opus", "aac", "flac", "wav", "pcm")
TEXT = "The washing is done. Please hang it up before it rains."
LONG_SENTENCE = "This sentence goes on for long enough that most of it is still to be made."
SPEECH = "/v1/audio/speech"


def client_of(server):
    return openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


def decode(audio, name):
    """By the system's FFmpeg program, not by the library that encoded it."""
    raw = ["-f", "s16le", "-ar", str(RATE), "-ac", "1"]
    source = raw if name == "pcm" else []
    command = [require_program("ffmpeg"), "-v", "fatal", *source, "-i", "-", *raw, "-"]
    return subprocess.run(command, input=audio, capture_output=True, check=True).stdout


def events_of(content):
    return [json.loads(block.removeprefix(b"data: ")) for block in content.split(b"\n\n")[:-1]]


@pytest.mark.parametrize("name", FORMATS)
async def test_the_openai_client_gets_every_format_at_the_right_length(server, name):
    request = {"model": "tts-1", "voice": "alloy", "input": TEXT, "response_format": name}
    async with client_of(server) as client:
        plain = (await client.audio.speech.create(**request)).content
        async with client.audio.speech.with_streaming_response.create(**request) as response:
            streamed = b"".join([chunk async for chunk in response.iter_bytes()])
        events = await client.audio.speech.create(**request, stream_format="sse")
    *deltas, done = events_of(events.content)
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert done["type"] == "speech.audio.done"
    assert plain == streamed == b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
    pcm, _ = await speak(uri_of(server.app), TEXT)
    if name in {"flac", "wav", "pcm"}:
        assert decode(plain, name) == pcm
    else:  # These codecs pad to whole frames.
        assert 0 <= (len(decode(plain, name)) - len(pcm)) / 2 / RATE < 0.1


@pytest.mark.parametrize("name", FORMATS)
async def test_every_format_leaves_before_its_sentence_is_made(server, tone, gate, name):
    body = {"input": LONG_SENTENCE, "response_format": name}
    async with server.client.post(server.url + SPEECH, json=body) as response:
        assert await response.content.readexactly(400)
        assert not tone.utterance_closed.is_set()


async def test_the_default_format_is_mp3(server):
    async with server.client.post(server.url + SPEECH, json={"input": TEXT}) as response:
        assert response.content_type == "audio/mpeg"


async def test_pcm_is_24_khz_whatever_the_model_makes(serve):
    server = await serve([ToneModel(sample_rate=16_000)])
    pcm, rate = await speak(uri_of(server.app), TEXT)
    assert len(await server.speak(TEXT)) / 24_000 == pytest.approx(len(pcm) / rate, rel=0.01)


async def test_two_models_answer_by_name(serve, tone):
    other = ToneModel("owner/other", follows_instructions=True)
    server = await serve([tone, other])
    assert await server.speak(model="tone") != await server.speak(model="owner/other")
    assert len(tone.utterances) == len(other.utterances) == 1
    async with client_of(server) as client:
        assert [model.id async for model in client.models.list()] == ["tone", "owner/other"]
        assert (await client.models.retrieve("owner/other")).follows_instructions
        with pytest.raises(openai.NotFoundError, match="tone, owner/other"):
            await client.audio.speech.create(model="third", voice="alloy", input=TEXT)


async def test_the_fields_reach_the_engine(serve):
    model = ToneModel(languages=("en", "de"), follows_instructions=True)
    server = await serve([model])
    tuning = {"temperature": 0.5, "top_k": 7, "top_p": 0.8, "repetition_penalty": 1.2}
    await server.speak(
        "Ignored.", text="3", voice={"id": "marius"}, instructions="calm", language="de", **tuning
    )
    await server.speak(language_id=2053, frames=3, chunk_size=0, talker_kv_mode="f16")
    first, second = model.utterances
    assert (first.source.preset, first.instructions, first.language) == ("marius", "calm", "de")
    assert "drei" in first.text.lower()
    assert {name: getattr(first.sampling, name) for name in tuning} == tuning
    assert (second.language, second.sampling.max_frames) == ("de", 3)
    assert await server.speak(seed=5) == await server.speak(seed=5) != await server.speak(seed=6)
    slow, usual = await server.speak(LONG_SENTENCE, speed=0.5), await server.speak(LONG_SENTENCE)
    assert len(slow) / len(usual) == pytest.approx(2, rel=0.1)


async def test_an_openai_voice_is_the_default_unless_the_user_has_one_of_that_name(server):
    assert await server.speak(voice="nova") == await server.speak(voice="alba")
    await server.ask("POST", "/v1/audio/voices", data=form(name="Nova", base="marius"))
    assert await server.speak(voice="nova") == await server.speak(voice="marius")


async def test_a_qts_client_gets_one_whole_wav_file(server, tone):
    async with server.client.post(server.url + SPEECH, json={"text": TEXT}) as response:
        content = await response.read()
    with wave.open(io.BytesIO(content)) as file:
        assert 2 * file.getnframes() == len(await server.speak(TEXT))
    assert response.headers["x-qts-sample-rate"] == str(RATE)
    assert int(response.headers["x-qts-generated-frames"]) == tone.frames_made / 2


async def test_an_ignored_instruction_is_reported(server):
    body = {"input": TEXT, "instructions": "whisper", "response_format": "pcm"}
    async with server.client.post(server.url + SPEECH, json=body) as response:
        assert "does not follow instructions" in response.headers["X-Speech-Notice"]


@pytest.mark.parametrize("name", FORMATS)
async def test_nothing_to_say_is_a_proper_empty_stream(server, name):
    assert len(decode(await server.speak("***", response_format=name), name)) < RATE / 2


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"input": " "}, "input", "no text"),
        ({"input": 5}, "input", "string"),
        ({"input": "a" * 20_001}, "text", "20,000"),
        ({"voice": "nobody"}, "voice", "alba, marius"),
        ({"voice": 5}, "voice", "string"),
        ({"speed": 4.5}, "speed", "4"),
        ({"seed": -1}, "seed", "0"),
        ({"response_format": "ogg"}, "response_format", "opus"),
        ({"stream_format": "ws"}, "stream_format", "sse"),
        ({"language": "xx"}, "language", "en"),
        ({"qts_conditioning": {"wav_path": "../x.wav"}}, "qts_conditioning", "voices folder"),
    ],
)
async def test_a_bad_field_is_named_in_openais_shape(server, fields, param, words):
    error = (await server.speak(status=400, **fields))["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert words in error["message"]


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"input": "\\ud800"}', b"[" * 9999])
async def test_a_body_that_is_no_json_object_is_refused(server, body):
    assert "The body" in (await server.ask("POST", SPEECH, 400, data=body))["error"]["message"]


async def test_a_model_that_cannot_load_is_unavailable_and_health_says_why(serve):
    def fail(progress):
        raise ModelError("The hub is away.")

    server = await serve([ToneModel(before_load=fail)], standby=False)
    assert "The hub is away." in (await server.speak(status=503))["error"]["message"]
    health = await server.ask("GET", "/health")
    assert (health["status"], health["speaking"]) == ("degraded", None)
    assert "The hub is away." in health["cause"]


async def test_a_failure_before_any_audio_has_its_status(server, gate):
    gate.frames = 0
    gate.open(RuntimeError("out of memory"))
    answer = await server.speak(status=500, response_format="wav", stream_format="sse")
    assert answer["error"]["code"] == "synthesis_failed"


async def test_a_failure_after_the_first_audio_cuts_the_connection(server, gate):
    async with server.client.post(server.url + SPEECH, json={"input": LONG_SENTENCE}) as response:
        assert response.status == 200
        gate.open(RuntimeError("out of memory"))
        with pytest.raises(aiohttp.ClientError):
            await response.read()


async def test_even_a_proxy_that_speaks_http_1_0_sees_that_failure(server, gate):
    reader, _ = await server.connect(
        post(SPEECH, json.dumps({"input": LONG_SENTENCE}), version="1.0")
    )
    assert b"200" in await reader.readline()
    gate.open(RuntimeError("out of memory"))
    with pytest.raises(ConnectionResetError):
        await reader.read()


async def test_a_failure_among_events_is_an_error_event(server, gate):
    body = {"input": LONG_SENTENCE, "stream_format": "sse", "response_format": "pcm"}
    async with server.client.post(server.url + SPEECH, json=body) as response:
        gate.open(RuntimeError("out of memory"))
        *deltas, last = events_of(await response.read())
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert (last["type"], last["error"]["code"]) == ("error", "synthesis_failed")


@pytest.mark.parametrize("frames_before", [0, 6])
async def test_a_client_that_leaves_cancels_the_work(server, tone, gate, frames_before):
    gate.frames = frames_before
    _, writer = await server.connect(post(SPEECH, json.dumps({"input": LONG_SENTENCE * 20})))
    await until(gate.reached.is_set)
    writer.close()
    await server.poll("/metrics", lambda text: b"pockettts_cancellations_total 1.0" in text)
    gate.open()
    await until(tone.utterance_closed.is_set)
    assert tone.frames_made <= frames_before + 1


async def test_the_lexicon_changes_what_is_spoken(server, tone):
    text = "Siobhan = shiv awn\nnot a rule\n"
    saved = await server.ask("PUT", "/v1/lexicon", json={"text": text})
    assert saved == await server.ask("GET", "/v1/lexicon")
    assert saved["text"] == text
    assert ["2" in problem for problem in saved["problems"]] == [True]
    shown = await server.ask("POST", "/v1/normalize", json={"input": "Siobhan has **2** cats."})
    await server.speak("Siobhan has **2** cats.")
    assert shown["spoken"] == tone.utterances[0].text == "shiv awn has two cats."


@pytest.mark.parametrize("rate", [11025, 22050, 44100])
async def test_text_with_nothing_to_say_is_answered_in_every_format(serve, rate):
    server = await serve(sample_rate=rate)
    for name in ("mp3", "opus", "aac", "flac", "wav"):
        for text in ("\N{THUMBS UP SIGN}", "---"):
            assert await server.speak(text, response_format=name)
