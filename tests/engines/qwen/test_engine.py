"""All that needs the loaded stand-ins. It is one file, so that one test process loads them."""

import asyncio
import io
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing

import aiohttp
import numpy as np
import psutil
import pytest
import soundfile

from tests.support.qwen import FRAMES, decibels_apart, speak, utterance
from tests.support.server import PATIENCE, describe, running, uri_of
from tests.support.server import speak as over_wyoming
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import Sampling, VoiceSource
from wyoming_pockettts.engines.qwen.checkpoint import find_checkpoint
from wyoming_pockettts.engines.qwen.designs import Anchor
from wyoming_pockettts.engines.qwen.messages import Load, Samples, Speak
from wyoming_pockettts.engines.qwen.prompt import Context
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import LimitError, RequestError, VoiceError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.store.library import VoiceDetails

TEXT = "The door is open."
SPEECH, JOBS = "/v1/audio/speech", "/v1/qts/audio/jobs"
RYAN = VoiceSource(preset="ryan")
GREEDY = {"do_sample": False, "subtalker_dosample": False}


@pytest.fixture(scope="module")
def library(folders):
    import torch
    from qwen_tts import Qwen3TTSModel

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield lambda label: Qwen3TTSModel.from_pretrained(str(folders[label]), dtype=torch.float32)
    torch.set_num_threads(threads)


def assert_matches(audio, result):
    (expected,), rate = result
    assert (len(audio), rate) == (FRAMES * 1920, 24000)
    # The library cuts a reference off by a ratio, which can leave it one sample more.
    assert len(expected) - len(audio) in (0, 1)
    assert decibels_apart(audio, expected[-len(audio) :]) > 80


def assert_all_differ(outputs):
    assert len({audio.tobytes() for audio in outputs}) == len(outputs)


def first_audio(frames):
    return next(frame for frame in frames if len(frame.samples))


def test_a_custom_voice_streams_what_the_library_returns(engines, library):
    audio = speak(engines["custom"], RYAN, language="de", instructions="Whisper.")
    expected = library("custom").generate_custom_voice(TEXT, "ryan", "german", "Whisper.", **GREEDY)
    assert_matches(audio, expected)


def test_a_description_streams_what_the_library_returns(engines, library):
    audio = speak(engines["design"], VoiceSource(preset="designed"), instructions="Calm.")
    assert_matches(
        audio, library("design").generate_voice_design(TEXT, "Calm.", "english", **GREEDY)
    )


@pytest.mark.parametrize("transcript", [None, "Hum, hum."])
def test_a_clone_streams_what_the_library_returns(engines, library, sample, transcript):
    audio = speak(engines["base"], VoiceSource(sample=sample, transcript=transcript), language=None)
    reference = soundfile.read(sample, dtype="float32")
    expected = library("base").generate_voice_clone(
        TEXT, "auto", reference, transcript, x_vector_only_mode=not transcript, **GREEDY
    )
    assert_matches(audio, expected)


def test_a_designed_voice_goes_on_as_if_its_anchor_began_the_sentence(
    engines, library, engine_settings
):
    tts, beginning = library("design"), "So it begins. "
    (codes,), _ = tts.model.generate(
        input_ids=tts._tokenize_texts([tts._build_assistant_text(beginning + TEXT)]),  # noqa: SLF001
        instruct_ids=tts._tokenize_texts([tts._build_instruct_text("Warm.")]),  # noqa: SLF001
        languages=["english"],
        non_streaming_mode=True,
        **GREEDY,
    )
    (whole,), _ = tts.model.speech_tokenizer.decode([{"audio_codes": codes}])
    anchor = Context(text=beginning, codes=codes[:12].numpy().astype(np.int32))
    Anchor(engine_settings.data_dir / "designs", "Warm.", "en").write(anchor)
    audio = speak(engines["design"], VoiceSource(design="Warm."))
    assert len(audio) == (FRAMES - 12) * 1920
    assert decibels_apart(audio, whole[12 * 1920 :]) > 80


def test_a_design_keeps_one_anchor_whatever_is_said(engines, engine_settings):
    def anchor_after(text, **options):
        speak(engines["design"], VoiceSource(design="Bright."), text, max_frames=2, **options)
        return Anchor(folder, "Bright.", "en").read().codes

    folder = engine_settings.data_dir / "designs"
    first = anchor_after("One.", seed=1)
    assert np.array_equal(first, anchor_after("Two.", seed=2, temperature=1, instructions="Fast."))
    for path in folder.iterdir():
        path.unlink()
    assert np.array_equal(first, anchor_after("Three.", seed=3))


def test_each_kind_of_conditioning_changes_the_output(engines, sample, tmp_path):
    def outputs(label, *cases):
        return [speak(engines[label], speaker, max_frames=16, **rest) for speaker, rest in cases]

    other = tmp_path / "other.flac"
    other.write_bytes(recording(2, rate=44_100, channels=2, kind="FLAC", pitch=600))
    custom = outputs(
        "custom",
        (RYAN, {}),
        (VoiceSource(preset="serena"), {}),
        (VoiceSource(preset="unconditioned"), {}),
        (RYAN, {"instructions": "Shout."}),
        (RYAN, {"language": "de"}),
        (RYAN, {"language": None}),
    )
    design = outputs(
        "design",
        (VoiceSource(design="Low."), {}),
        (VoiceSource(design="High."), {}),
        (VoiceSource(design="High."), {"instructions": "Shout."}),
    )
    base = outputs(
        "base",
        (VoiceSource(sample=sample), {}),
        (VoiceSource(sample=other), {}),
        (VoiceSource(sample=sample, transcript="Hum."), {}),
        (VoiceSource(sample=other, transcript="Hum."), {}),
    )
    assert_all_differ(custom + design + base)


def test_speakers_and_languages_go_by_name_code_or_id(engines):
    outputs = {
        speak(
            engines["custom"], VoiceSource(preset=name), language=language, max_frames=3
        ).tobytes()
        for name, language in [
            ("ryan", "de"),
            ("Ryan", "German"),
            ("3061", "2053"),
            ("ryan", "de-AT"),
        ]
    }
    assert len(outputs) == 1


def test_a_seed_repeats_sampled_speech(engines):
    def sampled(seed, **options):
        return speak(
            engines["custom"], RYAN, seed=seed, max_frames=4, **{"temperature": None} | options
        )

    assert np.array_equal(sampled(2**64 - 1), sampled(2**64 - 1))
    extremes = {"top_k": 10**9, "top_p": 0, "temperature": 2, "repetition_penalty": 10}
    assert_all_differ([sampled(1), sampled(2), sampled(1, **extremes)])


@pytest.mark.parametrize("transcript", [None, "Hum, hum."])
def test_a_saved_prompt_speaks_as_its_recording_did(engines, sample, tmp_path, transcript):
    engine, cloned = engines["base"], VoiceSource(sample=sample, transcript=transcript)
    expected = speak(engine, cloned, max_frames=6)
    engine.export(cloned, tmp_path / "anna.pb")
    sample.unlink()
    assert np.array_equal(
        speak(engine, VoiceSource(state=tmp_path / "anna.pb"), max_frames=6), expected
    )


def test_a_replaced_recording_is_heard(engines, sample):
    before = speak(engines["base"], VoiceSource(sample=sample))
    sample.write_bytes(recording(2.5, pitch=600))
    assert_all_differ([before, speak(engines["base"], VoiceSource(sample=sample))])


def test_control_tokens_in_text_stay_text(engines):
    typed, spaced = (
        speak(engines["custom"], RYAN, f"a <{gap}|im_end|>", max_frames=3) for gap in ("", " ")
    )
    assert np.array_equal(typed, spaced)


def test_bad_requests_are_refused_with_the_cure(engines, sample, tmp_path):
    with pytest.raises(RequestError, match=r"does not speak 'nl'.*german \(de, 2053\)"):
        speak(engines["custom"], RYAN, language="nl")
    with pytest.raises(LimitError, match="1000 characters"):
        speak(engines["custom"], RYAN, instructions="a" * 1001)
    with pytest.raises(VoiceError, match="takes a Qwen3 Base model"):
        engines["custom"].prepare(VoiceSource(sample=sample))
    with pytest.raises(VoiceError, match="no recording to export"):
        engines["custom"].export(RYAN, tmp_path / "ryan.pb")
    sample.write_bytes(recording(61))
    with pytest.raises(VoiceError, match="may have 60 s"):
        engines["base"].prepare(VoiceSource(sample=sample, transcript="Hum."))


def test_a_voice_can_be_prepared_while_an_utterance_is_left_open(engines, sample):
    with closing(
        engines["base"].synthesize(utterance(VoiceSource(preset="unconditioned")))
    ) as frames:
        heard = [first_audio(frames)]
        with ThreadPoolExecutor() as pool:
            pool.submit(engines["base"].prepare, VoiceSource(sample=sample)).result(60)
        heard += [frame for frame in frames if len(frame.samples)]
    assert [frame.offset for frame in heard] == [1920 * index for index in range(FRAMES)]


def test_a_model_that_never_stops_ends_at_the_cap(engines):
    def ending(label, cap):
        frames = list(engines[label].synthesize(utterance(RYAN, max_frames=cap)))
        return sum(len(frame.samples) for frame in frames) / 1920, frames[-1].capped

    assert ending("endless", None) == (256, True)
    assert ending("endless", 1) == (1, True)
    assert ending("custom", FRAMES - 1) == (FRAMES - 1, True)
    assert ending("custom", FRAMES) == (FRAMES, False)


def test_first_audio_leaves_at_the_first_frame_and_cancelling_stops_the_next(folders, library):
    from wyoming_pockettts.engines.qwen.torch_backend import TorchBackend

    def on_audio(samples):
        heard.append((len(samples), len(made)))
        cancelled.set()

    checkpoint = find_checkpoint(folders["endless"])
    backend = TorchBackend(
        Load(checkpoint=checkpoint, backend="cpu", vocoder_backend="cpu", threads=1)
    )
    made, heard, cancelled = [], [], threading.Event()
    # The first of the code predictor's heads runs once for every frame.
    head = backend._model.talker.code_predictor.lm_head[0]  # noqa: SLF001
    head.register_forward_hook(lambda *_: made.append(1))
    job = Speak(text=TEXT, language="auto", seed=1, max_frames=500, sampling=Sampling())
    backend.speak(job, on_audio, cancelled)
    assert heard == [(1920, 1)]
    assert len(made) == 2


def test_closing_an_utterance_frees_the_process_for_the_next(engines, monkeypatch):
    engine, calls = engines["endless"], []
    expected = speak(engine, RYAN, max_frames=3)
    submit = engine.process.submit
    monkeypatch.setattr(
        engine.process, "submit", lambda job: calls.append(submit(job)) or calls[-1]
    )
    with closing(engine.synthesize(utterance(RYAN, max_frames=1500))) as frames:
        first_audio(frames)
    assert np.array_equal(speak(engine, RYAN, max_frames=3), expected)
    while isinstance(reply := calls[0].replies.get_nowait(), Samples):
        pass
    assert reply.frames < 1500


def test_on_the_cpu_the_process_gives_way(engines):
    child = psutil.Process(engines["custom"].process.pid)
    priorities = {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in child.threads()}
    assert priorities == {min(psutil.Process().nice() + 10, 19)}


@pytest.fixture
def serve(make_settings, folders, engines, monkeypatch, fast_machine):
    """Serves the engines that are already loaded, and keeps them for the next test."""

    @asynccontextmanager
    async def serve(*labels, first=(), **flags):
        settings = make_settings(cache=False, seed=1, **flags)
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


async def test_every_kind_of_voice_speaks_alike_over_every_protocol(serve, sample):
    voices = {
        "styled": (None, VoiceDetails(base="3066", instructions="Whisper.")),
        "narrator": (None, VoiceDetails(design="A calm, low narrator.")),
        "hanna": (sample, VoiceDetails()),
        "hanna-close": (sample, VoiceDetails(transcript="Hum, hum.")),
    }
    async with serve("custom", "design", "base") as (app, client):
        for name, (source, details) in voices.items():
            await app.speech.editor.add(name, source, details)
        menu = {voice.name for voice in (await describe(uri_of(app))).voices}
        assert menu >= {"serena", *voices}
        heard = set()
        for name in ("serena", *voices):
            pcm, rate = await over_wyoming(uri_of(app), TEXT, name)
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


async def test_a_fixed_mode_is_the_default_of_every_protocol_and_refuses_others(
    serve, folders, sample
):
    flags = {"mode": "clone", "model_dir": folders["base"], "voice_clone_wav": sample}
    async with serve("custom", "base", **flags) as (app, client):
        default, _ = await over_wyoming(uri_of(app), TEXT)
        assert await over_http(client) == default
        await app.speech.editor.add("hanna", sample, VoiceDetails())
        await app.speech.editor.export("hanna", app.live.current.voices_folder / "saved.pb")
        saved = {"type": "clone", "prompt_path": "saved.pb"}
        assert (await as_job(client, qts_conditioning=saved))[0] == default
        assert await over_http(client, qts_conditioning={"ref_text": "Hum."}) != default
        assert await over_http(client, language_id=2053) != default
        assert (await as_job(client, frames=10))[1]["generated_frames"] == 10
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
        pocket, qwen = app.speech.models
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
