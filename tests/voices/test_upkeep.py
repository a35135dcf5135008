"""New recordings are checked and cloned behind live speech, and leave nothing when they go."""

import asyncio
import threading

import psutil
import pytest

from tests.support.server import open_parts, until
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import Utterance, VoiceSource, recording_digest
from wyoming_pockettts.engines.pocket import voice_states
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.models import pool
from wyoming_pockettts.speech.request import Playing, Request
from wyoming_pockettts.voices import upkeep
from wyoming_pockettts.voices.store.checks import VoiceChecks
from wyoming_pockettts.voices.store.library import VoiceDetails, VoiceLibrary

WAV, OTHER = recording(2), recording(2, pitch=200)


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(upkeep, "POLL_SECONDS", 0.05)


def drop(settings, name, content=WAV):
    settings.voices_folder.mkdir(parents=True, exist_ok=True)
    draft = settings.voices_folder / ".draft"
    draft.write_bytes(content)
    return draft.replace(settings.voices_folder / f"{name}.wav")


async def spoken_by(service, **request):
    async with service.speak(Request(text="Hello.", **request)) as speech:
        assert [chunk async for chunk in speech]
        return speech


async def test_no_voice_waits_for_the_checks_of_others(settings, tone, monkeypatch):
    release, check = threading.Event(), VoiceChecks.check

    def slow_check(checks, path):
        assert path.stem == "last" or release.wait(60)
        check(checks, path)

    monkeypatch.setattr(VoiceChecks, "check", slow_check)
    for name in (*range(20), "last"):
        drop(settings, name)
    (settings.voices_folder / "variant.toml").write_text('base = "last"')
    async with open_parts(settings, [tone]) as parts:
        try:
            async with asyncio.timeout(30):
                for name in (None, "marius", "variant", "last"):
                    assert (await spoken_by(parts.service, voice=name)).voice.name == (
                        name or "alba"
                    )
                await parts.editor.add("night", None, VoiceDetails(base="alba"))
        finally:
            release.set()
        await until(lambda: not parts.library.index.unchecked)
        assert len(await parts.voices.listing()) == 25


async def test_a_preset_speaks_for_a_default_that_cannot_be_made(make_settings, tone, monkeypatch):
    tries = []

    def prepare(source):
        if source.sample and source.sample.read_bytes() == WAV:
            tries.append(source)
            raise ModelError("Its process was killed.")

    monkeypatch.setattr(pool, "FIRST_RETRY_SECONDS", 600)
    settings, tone.prepare = make_settings(voice="Oma"), prepare
    drop(settings, "Oma")
    async with open_parts(settings, [tone]) as parts:
        for request in ({}, {}, {"voice": "Oma", "playing": Playing.REPLY}):
            speech = await spoken_by(parts.service, **request)
            assert speech.voice.name == "alba"
            assert "killed" in speech.notices[0]
        await parts.service.synthesize(
            Request(text="One two three. [voice Oma] Four.", voice="marius")
        )
        with pytest.raises(ModelError, match="killed"):
            await spoken_by(parts.service, voice="Oma")
        assert len(tries) == 1
        assert parts.monitor.status().state == "degraded"
        assert "'Oma' cannot be made" in parts.monitor.status().cause

        drop(settings, "Oma", OTHER)
        assert (await spoken_by(parts.service)).voice.name == "Oma"
        assert parts.monitor.status().state == "ready"


async def test_the_default_comes_back_by_itself_after_growing_waits(
    make_settings, tone, monkeypatch
):
    times, loop = [], asyncio.get_running_loop()

    def prepare(source):
        if source.sample and len(times) < 3:
            times.append(loop.time())
            raise ModelError("Its process was killed.")

    monkeypatch.setattr(pool, "FIRST_RETRY_SECONDS", 0.2)
    settings, tone.prepare = make_settings(voice="Oma"), prepare
    drop(settings, "Oma")
    async with open_parts(settings, [tone]) as parts:
        await until(lambda: len(times) == 3 and parts.monitor.status().state == "degraded")
        await until(lambda: parts.monitor.status().state == "ready")
        assert (await spoken_by(parts.service)).voice.name == "Oma"
    assert times[2] - times[1] >= 0.4


@pytest.fixture(scope="module")
def pocket_data(tmp_path_factory):
    return tmp_path_factory.mktemp("pocket")


@pytest.fixture
async def pocket(make_settings, pocket_folder, pocket_data, tmp_path):
    settings = make_settings(
        model=[str(pocket_folder)], precision="int8", data_dir=pocket_data, voices_dir=tmp_path
    )
    async with open_parts(settings) as parts:
        await until(lambda: parts.monitor.status().state == "ready" and not states(parts))
        yield parts


def states(parts):
    return {path.stem for path in parts.live.current.cache_folder.glob("pocket/*/*/*.safetensors")}


def sentences(parts):
    return len(list(parts.live.current.cache_folder.glob("audio/*.pcm")))


async def test_a_state_comes_with_its_recording_and_goes_with_it(pocket):
    await spoken_by(pocket.service)
    before = sentences(pocket)
    oma, opa = drop(pocket.live.current, "Oma"), drop(pocket.live.current, "Opa", OTHER)
    digests = [recording_digest(oma), recording_digest(opa)]
    await until(lambda: states(pocket) == set(digests))
    for name in ("Oma", "Opa"):
        await spoken_by(pocket.service, voice=name)
    assert sentences(pocket) == before + 2

    VoiceLibrary(pocket.live.current).remove("Oma")
    assert (states(pocket), sentences(pocket)) == ({digests[1]}, before + 1)
    opa.unlink()
    await until(lambda: not states(pocket) and sentences(pocket) == before)


async def test_every_stored_voice_keeps_its_state(pocket, monkeypatch):
    def copy_a_preset(_, arguments, __):
        preset = arguments["paths"]["weights"].with_name("embeddings") / "alba.safetensors"
        arguments["paths"]["out"].write_bytes(preset.read_bytes())

    monkeypatch.setattr(voice_states, "run_in_child", copy_a_preset)
    files = [drop(pocket.live.current, n, recording(1.5 + n / 1000, rate=8000)) for n in range(70)]
    await until(lambda: len(states(pocket)) == 70)
    assert states(pocket) == {recording_digest(file) for file in files}


async def test_a_recording_that_is_replaced_in_mid_sentence_is_not_cloned_there(
    pocket, monkeypatch
):
    source = VoiceSource(sample=drop(pocket.live.current, "Oma"))
    utterance = Utterance(text="Hello.", source=source, language="en", seed=1)
    async with (
        pocket.service.speak(Request(text="Hello.", voice="Oma")),
        pocket.pool.use(next(iter(pocket.models.values()))) as loaded,
    ):
        before = [frame.samples.tobytes() for frame in loaded.engine.synthesize(utterance)]
        monkeypatch.setattr(voice_states, "run_in_child", None)
        drop(pocket.live.current, "Oma", OTHER)
        after = [frame.samples.tobytes() for frame in loaded.engine.synthesize(utterance)]
    assert b"".join(before) == b"".join(after)


async def test_cancelling_ends_the_cloning_and_leaves_no_state(pocket):
    def cloning():
        children = psutil.Process().children()
        return [c for c in children if c.status() != "zombie" and c.cmdline()[-1:] == ["clone"]]

    adding = asyncio.create_task(pocket.editor.add("Oma", recording(25), VoiceDetails()))
    await until(cloning)
    [child] = cloning()
    child.suspend()
    adding.cancel()
    await until(lambda: not child.is_running())
    assert not states(pocket)
    assert pocket.library.scan() == []
