"""HTTP beside Wyoming on one real server: first audio, a long job, idling and stopping.

python -m benchmarks.http_api --model DIR [--job-chars 200000]
"""

import argparse
import asyncio
import io
import itertools
import statistics
import tempfile
import time
from contextlib import suppress

import aiohttp
import av
import psutil
from wyoming.client import AsyncClient
from wyoming.tts import Synthesize

from tests.support.server import next_event, server_process
from tests.support.tools import free_port

TEXT = "The washing is done, and the door is locked."
PROSE = "The rain had stopped by morning. She opened the window and listened to the street. "
CONTAINERS = {"mp3": "mp3", "opus": "ogg", "aac": "aac", "flac": "flac"}
HEADER_BYTES = {"pcm": 0, "wav": 44}
ALLOWED_MS = dict.fromkeys(HEADER_BYTES, 10) | dict.fromkeys(CONTAINERS, 100)
SPEECH, JOBS = "/v1/audio/speech", "/v1/qts/audio/jobs"


def has_audio(received: bytes, name: str) -> bool:
    """A header alone is not first audio: a decoder must get samples from it."""
    if name in HEADER_BYTES:
        return len(received) > HEADER_BYTES[name]
    with (
        suppress(av.FFmpegError, IndexError),
        av.open(io.BytesIO(received), format=CONTAINERS[name]) as container,
    ):
        return any(frame.samples for frame in container.decode(audio=0))
    return False


async def wyoming_ms(uri: str) -> float:
    began = time.perf_counter()
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Synthesize(TEXT).event())
        while (await next_event(client)).type != "audio-chunk":
            pass
        first = time.perf_counter()
        while (await next_event(client)).type != "audio-stop":
            pass
    return 1000 * (first - began)


async def http_ms(client: aiohttp.ClientSession, name: str) -> float:
    began = time.perf_counter()
    async with client.post(SPEECH, json={"input": TEXT, "response_format": name}) as response:
        arrivals = [(time.perf_counter(), chunk) async for chunk in response.content.iter_any()]
    received = b""
    for moment, chunk in arrivals:
        received += chunk
        if has_audio(received, name):
            return 1000 * (moment - began)
    raise RuntimeError(f"The {name} stream has no audio.")


async def compare_first_audio(client: aiohttp.ClientSession, uri: str, runs: int) -> None:
    print(f"The very first mp3, which loads FFmpeg: {await http_ms(client, 'mp3'):.0f} ms")
    wyoming, http = [], {name: [] for name in ALLOWED_MS}
    for _ in range(runs):
        wyoming.append(await wyoming_ms(uri))
        for name, times in http.items():
            times.append(await http_ms(client, name))
    usual = statistics.median(wyoming)
    print(f"First audio on a new connection, median of {runs}\n  wyoming {usual:6.1f} ms")
    for name, times in http.items():
        median = statistics.median(times)
        print(f"  {name:7} {median:6.1f} ms  {median - usual:+6.1f} (allowed {ALLOWED_MS[name]})")


async def run_job(client: aiohttp.ClientSession, server: psutil.Process, characters: int) -> None:
    usual = statistics.median([await http_ms(client, "pcm") for _ in range(11)])
    text = (PROSE * (characters // len(PROSE) + 1))[:characters]
    async with client.post(JOBS, json={"text": text}) as response:
        job = await response.json()
    live, resident, progress, state = [], [], [], job
    while state["status"] != "done":
        live.append(await http_ms(client, "pcm"))
        await asyncio.sleep(1)
        async with client.get(job["progress_url"]) as response:
            state = await response.json()
        if state["error"]:
            raise RuntimeError(state["error"])
        resident.append(server.memory_info().rss / 1e6)
        progress.append(state["progress"])
    async with client.get(job["audio_url"]) as response:
        size = sum([len(chunk) async for chunk in response.content.iter_any()])
    resident.append(server.memory_info().rss / 1e6)
    seconds = (state["finished_at_ms"] - state["started_at_ms"]) / 1000
    fifths = (resident[(len(resident) - 1) * fifth // 5] for fifth in range(6))
    steps = list(itertools.pairwise(progress))
    median, slow = statistics.median(live), sorted(live)[len(live) * 95 // 100]
    print(f"A job of {characters:,} characters: {size / 1e6:.0f} MB of audio in {seconds:.0f} s")
    print(f"  resident MB, by fifths: {' '.join(f'{mb:.0f}' for mb in fifths)}")
    print(f"  most resident: {max(resident):.0f} MB")
    rose, fell = sum(b > a for a, b in steps), sum(b < a for a, b in steps)
    print(f"  progress rose in {rose} of {len(steps)} polls, and fell in {fell}")
    print(
        f"  live first audio: {usual:.1f} ms usually; during the job {median / usual:.2f} times "
        f"that (95th percentile {slow / usual:.2f}, worst {max(live) / usual:.2f})"
    )


async def idle_and_stop(client: aiohttp.ClientSession, process: asyncio.subprocess.Process) -> None:
    server = psutil.Process(process.pid)
    await asyncio.sleep(1)
    before = sum(server.cpu_times()[:2])
    await asyncio.sleep(5)
    print(f"CPU time in 5 idle seconds: {1000 * (sum(server.cpu_times()[:2]) - before):.0f} ms")
    (await client.post(JOBS, json={"text": PROSE * 200})).close()
    async with client.post(SPEECH, json={"input": PROSE * 200}):
        began = time.perf_counter()
        process.terminate()
        await process.wait()
    print(f"SIGTERM during a stream and a job: gone in {time.perf_counter() - began:.2f} s")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, metavar="DIR")
    parser.add_argument("--data-dir", help="keeps the built graphs between runs")
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--job-chars", type=int, default=200_000)
    args = parser.parse_args()
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--model", args.model, "--data-dir", args.data_dir or folder, "--http", address)
        async with (
            server_process(*flags, "--no-cache", "--no-zeroconf", "--seed", 1) as process,
            aiohttp.ClientSession(
                f"http://{address}",
                connector=aiohttp.TCPConnector(force_close=True),
                timeout=aiohttp.ClientTimeout(),
                raise_for_status=True,
            ) as client,
        ):
            while not any("web page" in line for line in process.log):
                if process.returncode is not None:
                    raise RuntimeError("".join(process.log))
                await asyncio.sleep(0.05)
            for _ in range(3):
                await http_ms(client, "pcm")
            await compare_first_audio(client, process.uri, args.runs)
            await run_job(client, psutil.Process(process.pid), args.job_chars)
            await idle_and_stop(client, process)


if __name__ == "__main__":
    asyncio.run(main())
