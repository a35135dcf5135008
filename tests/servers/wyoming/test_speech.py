"""The server as Home Assistant and other `wyoming` clients use it."""

import asyncio
import io
import signal
import socket
import subprocess
import threading
from dataclasses import replace

import pytest
from wyoming.client import AsyncClient
from wyoming.event import Event, read_event
from wyoming.ping import Ping
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from tests.support.server import (
    COMMAND,
    ServerError,
    describe,
    next_event,
    read_audio,
    running,
    server_process,
    speak,
    until,
    uri_of,
)
from tests.support.tone import ToneModel
from wyoming_pockettts import Request, SettingsError, open_service
from wyoming_pockettts.system.wire import encode

pytestmark = pytest.mark.usefixtures("fast_machine")

TEXT = "It is 19.5 °C. Dr. Lee is **in**!"
LONG = "This sentence goes on for a while. " * 500


@pytest.fixture(scope="module")
def shared_data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def pocket_flags(pocket_folder, shared_data):
    return ["--model", pocket_folder, "--data-dir", shared_data, "--no-cache", "--seed", "1"]


async def test_every_way_of_asking_gives_the_same_bytes(make_settings, pocket_folder, shared_data):
    options = {"model": (str(pocket_folder),), "data_dir": shared_data, "cache": False, "seed": 1}
    async with open_service(**options) as service:
        buffered = await service.synthesize(Request(text=TEXT))
    expected = (buffered.pcm, buffered.sample_rate)
    async with running(make_settings(**options)) as app:
        assert await speak(uri_of(app), TEXT) == expected
        assert await speak(uri_of(app), list(TEXT)) == expected
        for cut in range(len(TEXT) + 1):
            assert await speak(uri_of(app), [TEXT[:cut], TEXT[cut:]]) == expected


async def test_speech_starts_before_the_text_ends(settings, tone):
    async with running(settings, [tone]) as app, AsyncClient.from_uri(uri_of(app)) as client:
        await client.write_event(SynthesizeStart().event())
        await client.write_event(SynthesizeChunk("The door is open. And the").event())
        assert [(await next_event(client)).type for _ in "12"] == ["audio-start", "audio-chunk"]


async def test_describe_and_ping_are_answered_during_a_load_and_a_synthesis(settings):
    loaded, spoken = threading.Event(), threading.Event()
    model = ToneModel(before_load=lambda _: loaded.wait(), before_frame=lambda *_: spoken.wait())
    async with running(settings, [model]) as app, AsyncClient.from_uri(uri_of(app)) as client:
        await client.write_event(Synthesize("Hello.").event())
        for gate in (loaded, spoken):
            program = await describe(uri_of(app))
            assert (program.installed, program.supports_synthesize_streaming) == (True, True)
            assert [(v.name, v.languages, v.attribution.name) for v in program.voices] == [
                ("alba", ["en", "en_GB", "en_US"], "The tests"),
                ("marius", ["en", "en_GB", "en_US"], "The tests"),
            ]
            await client.write_event(Event("select-program"))
            await client.write_event(Ping("there?").event())
            assert (await next_event(client)).data == {"text": "there?"}
            gate.set()
            await until(lambda: model.utterances)
        assert (await read_audio(client))[0]


async def test_an_unknown_voice_speaks_in_the_default_and_is_logged(settings, tone, caplog):
    async with running(settings, [tone]) as app:
        assert await speak(uri_of(app), "A secret.", "nobody") == await speak(
            uri_of(app), "A secret."
        )
    assert "'nobody'" in caplog.text
    assert "secret" not in caplog.text


async def test_an_empty_text_gives_a_proper_empty_stream(settings, tone):
    async with running(settings, [tone]) as app:
        assert await speak(uri_of(app), "") == await speak(uri_of(app), []) == (b"", 24000)


async def test_requests_on_one_connection_are_spoken_in_turn(settings, tone):
    async with running(settings, [tone]) as app, AsyncClient.from_uri(uri_of(app)) as client:
        texts = ["The first one.", "And another."]
        for text in texts:
            await client.write_event(Synthesize(text).event())
        for text in texts:
            assert await read_audio(client) == await speak(uri_of(app), text)


async def test_a_failure_sends_error_and_then_closes(settings):
    model = ToneModel(before_frame=lambda _, index: 1 / (index - 3))
    async with running(settings, [model]) as app, AsyncClient.from_uri(uri_of(app)) as client:
        await client.write_event(Synthesize("This one fails half-way through.").event())
        with pytest.raises(ServerError, match="The engine failed"):
            await read_audio(client)
        assert await next_event(client) is None


async def test_a_client_that_leaves_stops_the_work(settings):
    proceed = threading.Event()
    model = ToneModel(before_frame=lambda *_: proceed.wait())
    async with running(settings, [model]) as app:
        async with AsyncClient.from_uri(uri_of(app)) as client:
            await client.write_event(Synthesize(LONG).event())
            await until(lambda: model.utterances)
        await until(lambda: b"cancellations_total 1" in app.speech.metrics.render())
        proceed.set()
        await asyncio.to_thread(model.utterance_closed.wait)
    assert model.frames_made == 1


async def test_sigterm_in_mid_speech_sends_error_and_exits_with_0(pocket_flags):
    async with server_process(*pocket_flags) as server, AsyncClient.from_uri(server.uri) as client:
        await client.write_event(Synthesize(LONG).event())
        assert (await next_event(client)).type == "audio-start"
        server.send_signal(signal.SIGTERM)
        while (event := await next_event(client)).type == "audio-chunk":
            pass
        assert (event.type, event.data["code"]) == ("error", "busy")
        assert await server.wait() == 0
        assert "Traceback" not in "".join(server.log)


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize(
    ("bound", "reached"), [("[::1]", "[::1]"), ("[::]", "[::1]"), ("[::]", "127.0.0.1")]
)
async def test_ipv6(bound, reached, make_settings, tone):
    async with running(make_settings(uri=f"tcp://{bound}:0"), [tone]) as app:
        assert (await speak(f"tcp://{reached}:{app.wyoming.port}", "Hello."))[0]


@pytest.mark.parametrize("scheme", ["tcp", "unix"])
async def test_an_address_in_use_is_left_to_its_owner(scheme, make_settings, tone, tmp_path):
    uri = "tcp://127.0.0.1:0" if scheme == "tcp" else f"unix://{tmp_path}/s"
    async with running(make_settings(uri=uri), [tone]) as app:
        uri = uri_of(app) if scheme == "tcp" else uri
        with pytest.raises(SettingsError, match=r"already in use.*--uri"):
            async with running(make_settings(uri=uri), [ToneModel()]):
                pass
        assert (await speak(uri, "Hello."))[0]


def test_stdio_answers_all_that_came_before_the_end(pocket_flags):
    events = [Event("describe"), SynthesizeStart().event(), SynthesizeChunk("Hello.").event()]
    result = subprocess.run(
        [*COMMAND, "--uri", "stdio://", "--no-http", *pocket_flags],
        input=encode(*events, SynthesizeStop().event()),
        capture_output=True,
        check=True,
    )
    output = io.BytesIO(result.stdout)
    kinds = dict.fromkeys(event.type for event in iter(lambda: read_event(output), None))
    assert list(kinds) == ["info", "audio-start", "audio-chunk", "audio-stop", "synthesize-stopped"]


@pytest.mark.parametrize(
    ("speaker", "heard"), [("1", "marius"), ("nobody", "alba"), (None, "alba")]
)
async def test_the_speaker_option_chooses_among_a_voices_people(speaker, heard, settings, tone):
    alba, marius = tone.presets()
    tone.presets = lambda: [replace(alba, speakers={"1": "marius"}), marius]
    async with running(settings, [tone]) as app, AsyncClient.from_uri(uri_of(app)) as client:
        await client.write_event(Synthesize("Hi.", SynthesizeVoice("alba", None, speaker)).event())
        await read_audio(client)
    assert tone.utterances[0].source.preset == heard
