import asyncio
import io
import json
import resource
import signal
import subprocess
import sys
import wave
from contextlib import contextmanager

import pytest
import soundfile

from tests.servers.http.conftest import JOBS, form
from tests.support.server import until
from tests.support.tone import RATE, ToneModel
from tests.support.voice_files import recording
from wyoming_pockettts.speech.request import Request

TEXT = "It was a bright day, and the washing was done. " * 4
KEYS_OF_QTS = {
    *("job_id", "status", "stage", "progress", "generated_frames", "max_frames"),
    *("sample_rate_hz", "error", "created_at_ms", "started_at_ms", "finished_at_ms"),
}
KILLED_MID_JOB = """
import os, sys
from wyoming_pockettts.compat.qts.jobs.store import JobStore
from wyoming_pockettts.settings import Settings
record, claim = JobStore(Settings(data_dir=sys.argv[1])).create(100, None)
claim.audio.write_bytes(b"RIFF and half of the audio")
(claim.folder.parent / "2").mkdir()
os.kill(os.getpid(), 9)
"""


@pytest.fixture
def folder(settings):
    return settings.data_dir / "jobs"


def pcm_of(content):
    with wave.open(io.BytesIO(content)) as file:
        assert len(content) == 44 + 2 * file.getnframes()
        return file.readframes(file.getnframes())


@contextmanager
def files_limited_to(size):
    """The kernel then refuses writes, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_a_job_goes_through_the_states_of_qts(server, tone, gate):
    assert await server.ask("POST", JOBS, json={"text": TEXT, "response_format": "pcm"}) == {
        "job_id": "1",
        "status": "queued",
        "progress_url": f"{JOBS}/1",
        "audio_url": f"{JOBS}/1/audio",
    }
    waiting = await server.ask("GET", await server.submit())
    assert (waiting["stage"], waiting["progress"], waiting["started_at_ms"]) == ("queued", 0, None)
    running = await server.poll(f"{JOBS}/1", lambda state: state["stage"] == "rollout")
    assert (running["status"], running["sample_rate_hz"]) == ("running", None)
    assert 0 < running["generated_frames"] < running["max_frames"]
    assert "running" in (await server.ask("GET", f"{JOBS}/1/audio", 409))["error"]
    assert (await server.ask("GET", "/health"))["queued_or_running_jobs"] == 2
    gate.open()
    done = await server.outcome(f"{JOBS}/1")
    assert set(waiting) == set(running) == set(done) == KEYS_OF_QTS
    assert (done["stage"], done["progress"], done["sample_rate_hz"]) == ("done", 1, RATE)
    assert done["created_at_ms"] <= done["started_at_ms"] <= done["finished_at_ms"]
    async with server.client.get(f"{server.url}{JOBS}/1/audio") as response:
        assert pcm_of(await response.read()) == await server.speak(TEXT)
    assert int(response.headers["x-qts-generated-frames"]) == done["generated_frames"]


async def test_a_long_job_rises_steadily_and_writes_as_it_goes(serve, tone, folder):
    server = await serve(max_text_chars=100)
    job, seen, sizes = await server.submit(TEXT * 40), [], []

    def note(state):
        seen.append((state["progress"], state["generated_frames"]))
        if state["stage"] == "rollout":
            sizes.extend(path.stat().st_size for path in folder.glob("1/audio.wav"))
        return state["status"] == "done"

    assert await server.speak()
    await server.poll(job, note)
    for series in zip(*seen, strict=True):
        assert list(series) == sorted(series)
    assert any(0.3 < progress < 0.7 for progress, _ in seen)
    assert len(set(sizes)) > 3


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"text": ""}, "no text"),
        ({"text": "a" * 501}, "--max-job-chars"),
        ({"response_format": "opus"}, "wav, pcm or mp3"),
        ({"voice": "nobody"}, "alba"),
        ({"model": "nothing"}, "tone"),
        ({"top_k": "many"}, "top_k"),
    ],
)
async def test_a_bad_job_is_refused_at_once_in_the_shape_of_qts(serve, fields, words):
    server = await serve(max_job_chars=500)
    assert words in (await server.ask("POST", JOBS, 400, json={"text": TEXT} | fields))["error"]


async def test_an_unknown_job_is_not_found(server):
    await server.outcome(await server.submit())
    for name in ("2", "01", "..%2Fjobs%2F1", "last-id", "9" * 500):
        for method, end in (("GET", ""), ("GET", "/audio"), ("POST", "/cancel"), ("DELETE", "")):
            assert "no job" in (await server.ask(method, f"{JOBS}/{name}{end}", 404))["error"]


async def test_an_uploaded_recording_speaks_and_is_then_deleted(server, tone, folder):
    sample, heard = recording(), set()
    tone.before_frame = lambda utterance, _: heard.add(utterance.source.sample.read_bytes())
    parts = form(request=json.dumps({"text": TEXT}), ref_wav=sample)
    created = await server.ask("POST", f"{JOBS}/multipart", data=parts)
    assert (await server.outcome(created["progress_url"]))["status"] == "done"
    assert heard == {sample}
    assert {path.name for path in (folder / "1").iterdir()} == {"job.json", "audio.wav"}


async def test_the_audio_can_be_fetched_in_ranges(server):
    job = await server.submit(TEXT)
    await server.outcome(job)
    whole = await server.ask("GET", f"{job}/audio")
    for wanted, status, expected in (
        ("10-99", 206, whole[10:100]),
        ("100-", 206, whole[100:]),
        ("-5", 206, whole[-5:]),
        (f"{len(whole)}-", 416, b""),
        ("nonsense", 200, whole),
    ):
        headers = {"Range": f"bytes={wanted}"}
        assert await server.ask("GET", f"{job}/audio", status, headers=headers) == expected


async def test_cancelling_stops_a_running_or_waiting_job_and_the_next_runs(server, tone, gate):
    running, waiting, last = [await server.submit(text) for text in (TEXT, "Never.", "Last.")]
    await until(gate.reached.is_set)
    for job in (waiting, running):
        state = await server.ask("POST", f"{job}/cancel")
        assert (state["status"], state["error"]) == ("failed", "The job was cancelled.")
        assert "cancelled" in (await server.ask("GET", f"{job}/audio", 400))["error"]
    gate.open()
    await server.outcome(last)
    assert (await server.ask("POST", f"{last}/cancel"))["status"] == "done"
    assert [utterance.text for utterance in tone.utterances[1:]] == ["Last."]


async def test_an_engine_failure_fails_only_its_job(server, gate):
    gate.open(RuntimeError("out of memory"))
    assert "out of memory" in (await server.outcome(await server.submit(TEXT)))["error"]
    gate.open()
    assert (await server.outcome(await server.submit()))["status"] == "done"


async def test_too_many_jobs_are_refused(serve, gate):
    server = await serve(max_waiting_jobs=3)
    posts = (server.client.post(server.url + JOBS, json={"text": TEXT}) for _ in range(8))
    statuses = [response.status for response in await asyncio.gather(*posts)]
    assert sorted(statuses) == [200] * 3 + [503] * 5


async def test_a_restart_keeps_finished_jobs_and_never_reuses_an_id(serve, gate):
    server = await serve()
    finished = await server.submit("Hi.")
    state = await server.outcome(finished)
    audio = await server.ask("GET", f"{finished}/audio")
    unfinished, deleted = await server.submit(TEXT), await server.submit()
    await server.ask("DELETE", deleted)
    asyncio.get_running_loop().call_later(0.1, gate.open)
    await server.stack.aclose()
    server = await serve()
    assert await server.ask("GET", finished) == state
    assert await server.ask("GET", f"{finished}/audio") == audio
    assert "server stopped" in (await server.ask("GET", unfinished))["error"]
    await server.ask("GET", deleted, 404)
    assert await server.submit() == f"{JOBS}/4"


async def test_a_killed_servers_job_is_failed_and_its_audio_deleted(serve, settings, folder):
    command = [sys.executable, "-c", KILLED_MID_JOB, settings.data_dir]
    assert await asyncio.to_thread(subprocess.call, command) == -signal.SIGKILL
    server = await serve()
    await until(lambda: not (folder / "1/audio.wav").exists() and not (folder / "2").exists())
    assert "server stopped" in (await server.ask("GET", f"{JOBS}/1"))["error"]


async def test_two_servers_share_one_folder(serve, gate):
    first = await serve()
    held = await first.submit(TEXT)
    await until(gate.reached.is_set)
    second = await serve([ToneModel()])
    assert (await second.ask("GET", held))["status"] == "running"
    assert "Another server" in (await second.ask("DELETE", held, 409))["error"]
    jobs = await asyncio.gather(*(server.submit() for server in (first, second) * 5))
    assert len({held, *jobs}) == 11
    gate.open()
    assert {(await second.outcome(job))["status"] for job in (held, *jobs)} == {"done"}


async def test_a_full_disk_fails_the_job_and_frees_its_space(server, folder):
    with files_limited_to(2**19):
        state = await server.outcome(await server.submit(TEXT * 10))
        assert await server.speak()
        await server.ask("PUT", "/v1/lexicon", 507, json={"text": "#" * 2**20})
        sample = form(name="me", audio_sample=recording(20))
        await server.ask("POST", "/v1/audio/voices", 507, data=sample)
    assert "free space" in state["error"]
    assert not (folder / "1/audio.wav").exists()
    assert (await server.outcome(await server.submit(TEXT)))["status"] == "done"


async def test_a_damaged_record_is_dropped_and_a_newer_one_is_kept(serve, folder):
    for name, content in (("1", '{"version": 1, "job_'), ("2", '{"version": 2}')):
        (folder / name).mkdir(parents=True)
        (folder / name / "job.json").write_text(content)
    server = await serve()
    await until(lambda: not (folder / "1").exists())
    assert "newer version" in (await server.ask("DELETE", f"{JOBS}/2", 400))["error"]
    assert await server.submit() == f"{JOBS}/3"


async def test_old_jobs_make_room_but_the_newest_audio_stays(serve, folder):
    server = await serve(max_jobs_mb=1)
    for text in ("Hi.", "Hello.", TEXT * 8):
        assert len(list(folder.glob("*/audio.wav"))) == {"Hi.": 0, "Hello.": 1}.get(text, 2)
        await server.outcome(job := await server.submit(text))
    await until(lambda: not (folder / "1").exists() and not (folder / "2").exists())
    assert len(await server.ask("GET", f"{job}/audio")) > 2**20


async def test_a_finished_job_expires_with_nobody_asking(serve, folder):
    server = await serve(max_job_hours=0.2 / 3600)
    job = await server.submit()
    await until(lambda: not (folder / "1").exists())
    await server.ask("GET", job, 404)


async def test_jobs_are_listed_newest_first_also_after_a_restart(serve):
    server = await serve()
    assert await server.ask("GET", JOBS) == {"jobs": []}
    states = [await server.outcome(await server.submit()) for _ in range(2)]
    await server.stack.aclose()
    assert await (await serve()).ask("GET", JOBS) == {"jobs": states[::-1]}


async def test_a_job_is_fetched_as_mp3(server):
    job = await server.ask(
        "POST", JOBS, json={"input": "On it goes. " * 20, "response_format": "mp3"}
    )
    await server.outcome(job["progress_url"])
    mp3, wav = [
        soundfile.info(io.BytesIO(await server.ask("GET", url)))
        for url in (job["audio_url"], f"{job['progress_url']}/audio")
    ]
    assert (mp3.format, wav.format) == ("MP3", "WAV")
    assert mp3.duration == pytest.approx(wav.duration, abs=0.2)


@pytest.mark.parametrize(("length", "status"), [(101, 400), (100_000, 413)])
async def test_the_refusal_of_a_long_text_points_to_jobs(serve, length, status):
    refusal = await (await serve(max_text_chars=100)).speak("a" * length, status)
    assert JOBS in refusal["error"]["message"]


async def test_a_job_is_not_refused_while_live_speech_holds_every_place(serve):
    server = await serve(max_requests=1)
    async with server.app.service.speak(Request(text="Hello.")):
        await server.speak(status=503)
        assert (await server.outcome(await server.submit()))["status"] == "done"
