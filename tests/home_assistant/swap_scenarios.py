"""The real wyoming-piper is swapped for this server. test_in_namespace.py runs these."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager, suppress

from tests.home_assistant.home import eventually, home_assistant
from tests.support.piper import VOICE, real_server
from tests.support.server import COMMAND, PATIENCE, describe
from tests.voices.test_first_use import leave_voice
from wyoming_pockettts.audio.decoding import decode

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

URI = "tcp://127.0.0.1:10200"
PIPELINES = {"en_US": (VOICE, "The door is locked."), "de_DE": ("de_DE-thorsten-low", "Es ist 5.")}


@asynccontextmanager
async def serving(*command):
    async def answers():
        assert process.returncode is None
        with suppress(OSError):
            return await describe(URI)

    process = await asyncio.create_subprocess_exec(*command)
    try:
        yield await eventually(answers)
    finally:
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGKILL)
        await process.wait()


async def seconds_spoken(home, pipeline, text):
    """Run a pipeline's last stage, and fetch its audio as a speaker does."""
    async with home.session.ws_connect("/api/websocket") as socket, asyncio.timeout(PATIENCE):
        await socket.receive_json()
        await socket.send_json({"type": "auth", "access_token": home.token})
        await socket.receive_json()
        stages = {"start_stage": "tts", "end_stage": "tts", "input": {"text": text}}
        await socket.send_json(
            {"id": 1, "type": "assist_pipeline/run", "pipeline": pipeline["id"], **stages}
        )
        event = {}
        while event.get("type") != "tts-end":
            message = await socket.receive_json()
            event = message.get("event", {})
            assert message.get("success", True), message
            assert event.get("type") != "error", event
    async with home.session.get(event["data"]["tts_output"]["url"], raise_for_status=True) as reply:
        return len(decode(await reply.read(), 16000, max_seconds=60)) / 16000


async def test_untouched_pipelines_speak_after_the_swap(tmp_path):
    data, folder = tmp_path / "data", tmp_path / "home"
    folder.mkdir()
    for locale, (voice, _) in PIPELINES.items():
        leave_voice(data, voice, language={"code": locale})
    flags = "--uri", URI, "--voice", VOICE, "--data-dir", data, "--length-scale", "1.1"
    async with home_assistant(folder) as home:
        async with serving(real_server(), *flags) as program:
            assert program.name == "piper"
            entry = await home.add("wyoming", host="127.0.0.1", port=10200)
            engine = await home.entity(entry, "tts")
            pipelines = []
            for locale, (voice, text) in PIPELINES.items():
                pipeline = await home.ask(
                    "assist_pipeline/pipeline/create",
                    name=locale,
                    language=locale[:2],
                    conversation_engine="conversation.home_assistant",
                    conversation_language=locale[:2],
                    tts_engine=engine,
                    tts_language=locale,
                    tts_voice=voice,
                    **dict.fromkeys(
                        ("stt_engine", "stt_language", "wake_word_entity", "wake_word_id")
                    ),
                )
                pipelines.append((pipeline, text))
            assert await seconds_spoken(home, *pipelines[0]) > 0.5

        async with serving(*COMMAND, *flags) as program:
            assert program.name != "piper"
            await home.act("tts.clear_cache")
            await home.command("poll", entry_id=entry)
            for pipeline, text in pipelines:
                assert await seconds_spoken(home, pipeline, text) > 0.5
            # And once Home Assistant has set the integration up again, as after its restart.
            await home.post(f"config/config_entries/entry/{entry}/reload")
            assert await seconds_spoken(home, pipelines[1][0], "Noch einmal, bitte.") > 0.5
    # Each voice's graph was made from Piper's own file.
    assert len(list(data.glob("cache/piper/*/*.onnx"))) == 2
    assert not list(data.glob("models/**/*.onnx"))
