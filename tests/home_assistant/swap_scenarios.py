"""The real wyoming-piper is swapped for this server. test_in_namespace.py runs these."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest

from tests.audio.signals import level
from tests.home_assistant.home import eventually, home_assistant
from tests.support.piper import VOICE, real_server, voice_file
from tests.support.server import COMMAND, PATIENCE, describe
from tests.voices.test_first_use import leave_voice
from wyoming_pockettts.audio.decoding import decode

assert os.environ.get("IN_OWN_NETWORK"), "Run test_in_namespace.py, which gives these a network."

URI = "tcp://127.0.0.1:10200"
RATE = 22050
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


async def make_pipeline(home, engine, locale, voice):
    return await home.ask(
        "assist_pipeline/pipeline/create",
        name=locale,
        language=locale[:2],
        conversation_engine="conversation.home_assistant",
        conversation_language=locale[:2],
        tts_engine=engine,
        tts_language=locale,
        tts_voice=voice,
        **dict.fromkeys(("stt_engine", "stt_language", "wake_word_entity", "wake_word_id")),
    )


def leave_three_speakers(file, dataset):
    """The real voice, with a `sid` input. Each speaker talks 30% more slowly than the last."""
    import onnx
    from onnx.helper import make_node, make_tensor, make_tensor_value_info

    model = onnx.load(voice_file())
    graph = model.graph
    renamed = {"scales": "own_scales", "sid": "unused"}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for tensor in graph.initializer:
        tensor.name = renamed.get(tensor.name, tensor.name)
    graph.input.append(make_tensor_value_info("sid", onnx.TensorProto.INT64, [1]))
    graph.initializer.append(make_tensor("slowing", onnx.TensorProto.FLOAT, [3], [0, 0.3, 0]))
    for node in (
        make_node("Add", ["scales", "slower"], ["own_scales"]),
        make_node("Mul", ["number", "slowing"], ["slower"]),
        make_node("Cast", ["sid"], ["number"], to=onnx.TensorProto.FLOAT),
    ):
        graph.node.insert(0, node)
    file.parent.mkdir()
    onnx.save(model, file)
    config = json.loads(Path(f"{voice_file()}.json").read_bytes())
    config |= {"num_speakers": 3, "speaker_id_map": {"ada": 0, "bea": 1, "cy": 2}}
    Path(f"{file}.json").write_text(json.dumps(config | {"dataset": dataset}))


async def seconds_spoken(home, pipeline, text):
    return len(await spoken(home, pipeline, text)) / RATE


async def spoken(home, pipeline, text):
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
        return decode(await reply.read(), RATE, max_seconds=60)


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
                pipelines.append((await make_pipeline(home, engine, locale, voice), text))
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


async def test_each_speaker_sounds_as_in_piper(tmp_path):
    voice, text = "en_US-trio-medium", "The washing machine has finished"
    data, folder = tmp_path / "data", tmp_path / "home"
    folder.mkdir()
    leave_three_speakers(data / f"{voice}.onnx", dataset="sisters")
    flags = "--uri", URI, "--voice", voice, "--data-dir", data, "--speaker", "bea"
    flags += "--noise-scale", "0", "--noise-w", "0"
    asked = (voice, "ada"), (voice, "2"), ("sisters", "cy")

    async def hear_all():
        await home.act("tts.clear_cache")
        heard = [await spoken(home, pipeline, text)]
        for name, speaker in asked:
            options = {"voice": name, "speaker": speaker}
            content = await home.speech(engine, text, language="en_US", options=options)
            heard.append(decode(content, RATE, max_seconds=60))
        return [_without_silence(samples) for samples in heard]

    async with home_assistant(folder) as home:
        async with serving(real_server(), *flags):
            entry = await home.add("wyoming", host="127.0.0.1", port=10200)
            engine = await home.entity(entry, "tts")
            pipeline = await make_pipeline(home, engine, "en_US", voice)
            pipers = await hear_all()
        async with serving(*COMMAND, *flags):
            await home.command("poll", entry_id=entry)
            ours = await hear_all()
    bea, ada, cy, _ = map(len, pipers)
    assert ada * 1.1 < bea < cy / 1.1
    for own, theirs in zip(ours, pipers, strict=True):
        print(f"{len(own) / len(theirs):.3f} as long, {level(own) - level(theirs):+.2f} dB")  # noqa: T201
        assert len(own) == pytest.approx(len(theirs), rel=0.04)
        assert level(own) == pytest.approx(level(theirs), abs=1)


def _without_silence(samples):
    (loud,) = (abs(samples) > 0.05).nonzero()
    return samples[loud[0] : loud[-1]]
