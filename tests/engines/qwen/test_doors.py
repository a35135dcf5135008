"""The stand-ins behind the real server."""

import asyncio
import io
import os
import signal
from contextlib import asynccontextmanager

import aiohttp
import pytest
import soundfile

from tests.support.commands import run_command
from tests.support.qwen import FRAMES
from tests.support.server import PATIENCE, describe, running, speak, uri_of
from wyoming_pockettts.engines.catalog import find_model
from wyoming_pockettts.speech.library import VoiceDetails
from wyoming_pockettts.speech.request import Request

TEXT = "The door is open."
SPEECH, JOBS = "/v1/audio/speech", "/v1/qts/audio/jobs"


@pytest.fixture
def serve(make_settings, folders, engines, monkeypatch):
    """Serves the engines that are already loaded, and keeps them for the next test."""

    @asynccontextmanager
    async def serve(*labels, first=(), **flags):
        settings = make_settings(http="127.0.0.1:0", cache=False, **flags)
        models = [find_model(str(folder), settings) for folder in first]
        for label in labels:
            models.append(find_model(str(folders[label]), settings))
            monkeypatch.setattr(models[-1], "load", lambda _, label=label: engines[label])
            monkeypatch.setattr(engines[label], "close", lambda: None)
        async with (
            running(settings, models) as app,
            aiohttp.ClientSession(f"http://127.0.0.1:{app.http_port}") as client,
        ):
            yield app, client

    return serve


async def over_http(client, **body):
    async with client.post(SPEECH, json={"input": TEXT, "response_format": "pcm", **body}) as reply:
        assert reply.status == 200, await reply.text()
        return await reply.read()


async def as_job(client, **body):
    async with client.post(JOBS, json={"text": TEXT, **body}) as reply, asyncio.timeout(PATIENCE):
        assert reply.status == 200, await reply.text()
        state = job = await reply.json()
        while state["status"] in {"queued", "running"}:
            await asyncio.sleep(0.02)
            state = await (await client.get(job["progress_url"])).json()
    assert state["status"] == "done", state
    wav = await (await client.get(job["audio_url"])).read()
    return soundfile.read(io.BytesIO(wav), dtype="int16")[0].tobytes(), state


async def test_every_kind_of_voice_speaks_alike_through_every_door(serve, sample):
    voices = {
        "styled": (None, VoiceDetails(base="3066", instructions="Whisper.")),
        "narrator": (None, VoiceDetails(design="A calm, low narrator.")),
        "anna": (sample, VoiceDetails()),
        "anna-close": (sample, VoiceDetails(transcript="Hum, hum.")),
    }
    async with serve("custom", "design", "base") as (app, client):
        for name, (source, details) in voices.items():
            await app.service.add_voice(name, source, details)
        menu = {voice.name for voice in (await describe(uri_of(app))).voices}
        assert menu >= {"serena", *voices}
        heard = set()
        for name in ("serena", *voices):
            pcm, rate = await speak(uri_of(app), TEXT, name)
            assert rate == 24000
            assert len(pcm) > rate
            assert await over_http(client, voice=name) == pcm
            job_pcm, state = await as_job(client, voice=name)
            assert job_pcm == pcm
            assert name == "narrator" or state["generated_frames"] == FRAMES
            heard.add(pcm)
        assert len(heard) == 1 + len(voices)
        by_name = await over_http(client, voice="ryan", language="German")
        assert await over_http(client, voice="3061", language="2053") == by_name


async def test_a_fixed_mode_is_every_doors_default_and_refuses_others(serve, folders, sample):
    flags = {"mode": "clone", "model_dir": folders["base"], "voice_clone_wav": sample}
    async with serve("custom", "base", **flags) as (app, client):
        default, _ = await speak(uri_of(app), TEXT)
        assert await over_http(client) == default
        await app.service.add_voice("anna", sample, VoiceDetails())
        await app.service.export_voice("anna", app.service.settings.voices_folder / "saved.pb")
        saved = {"type": "clone", "prompt_path": "saved.pb"}
        assert (await as_job(client, qts_conditioning=saved))[0] == default
        assert await over_http(client, qts_conditioning={"ref_text": "Hum."}) != default
        assert await over_http(client, language_id=2053) != default
        assert (await as_job(client, frames=20))[1]["generated_frames"] == 20
        refusals = {
            "fixed to mode clone": {"type": "custom"},
            "voices folder": {"wav_path": str(sample)},
        }
        for route in (SPEECH, JOBS):
            for reason, conditioning in refusals.items():
                reply = await client.post(
                    route, json={"text": TEXT, "qts_conditioning": conditioning}
                )
                assert (reply.status, reason in await reply.text()) == (400, True)


async def test_an_instruction_that_the_model_would_drop_is_reported(serve):
    request = Request(text=TEXT, instructions="Shout.", max_frames=2)
    async with serve("endless") as (app, _), app.service.speak(request) as speech:
        assert "standin-endless does not follow instructions" in " ".join(speech.notices)


async def test_pocket_speaks_while_a_qwen_request_is_running(serve, engines, pocket_folder):
    async with serve("endless", first=[pocket_folder]) as (app, client):
        pocket, qwen = app.service.models
        alone = await over_http(client, model=pocket)
        body = {"input": TEXT, "model": qwen, "frames": 1500, "response_format": "pcm"}
        async with client.post(SPEECH, json=body) as running_request:
            assert await running_request.content.readany()
            # Stopped, Qwen cannot finish first: whatever waited for it would wait for ever.
            os.kill(engines["endless"].process.pid, signal.SIGSTOP)
            try:
                assert await asyncio.wait_for(over_http(client, model=pocket), PATIENCE) == alone
            finally:
                os.kill(engines["endless"].process.pid, signal.SIGCONT)
            assert not running_request.content.at_eof()


def test_a_voice_designed_with_qwen_speaks_on_pocket_alone(folders, pocket_folder, tmp_path):
    shared = ("--data-dir", tmp_path, "--threads", 1, "--seed", 1, "--model", pocket_folder)
    design = ("voices", "design", "a calm, low narrator", "--name", "narrator")
    designed = run_command(*design, *shared, "--model", folders["design"], "--text", TEXT)
    assert designed.status == 0, designed.err
    for name, voice in (("own", ("--voice", "narrator")), ("preset", ())):
        said = run_command("say", TEXT, "-o", tmp_path / f"{name}.wav", *voice, *shared)
        assert said.status == 0, said.err
    assert (tmp_path / "own.wav").read_bytes() != (tmp_path / "preset.wav").read_bytes()
