"""Each default limit, just under and far over, while another client keeps asking.

python -m benchmarks.overload
"""

import asyncio
import io
import json
import resource
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import aiohttp
import numpy as np

from benchmarks.harness import port_of, read_event, resident_mb, synthesize_event, timed_request
from tests.support.server import server_process
from tests.support.standin import pocket_standin
from tests.support.tools import free_port
from tests.support.voice_files import audio_file, recording
from wyoming_pockettts.errors import flag_of

MIB = 2**20
MOST_GROWTH_MB = 250
MOST_SECONDS = 90
# Ten minutes would be a long wait, so this one limit is not the default.
IDLE_SECONDS = 75

Trial = tuple[str, Callable[[], Awaitable[str]], str]


def event(kind: str, **header: object) -> bytes:
    return json.dumps({"type": kind, **header}).encode() + b"\n"


async def answer(port: int, content: bytes, repeats: int = 1) -> str:
    """The first event that comes back."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def send() -> None:
        with suppress(OSError):
            for _ in range(repeats):
                writer.write(content)
                await writer.drain()

    sending = asyncio.create_task(send())
    try:
        kind, data, _ = await read_event(reader)
        return f"{kind} {data.decode()}"
    finally:
        sending.cancel()
        writer.transport.abort()


async def pause_length(port: int, seconds: int) -> str:
    try:
        return f"{(await timed_request(port, f'[pause {seconds}s]')).audio:.0f} s of silence"
    except RuntimeError as error:
        return str(error)


async def crowd(port: int, count: int, opening: bytes) -> str:
    """Open so many connections at once, and say how many were turned away and why."""
    pairs = [await asyncio.open_connection("127.0.0.1", port) for _ in range(count)]
    for _, writer in pairs:
        writer.write(opening)
    replies = [asyncio.create_task(reader.read(500)) for reader, _ in pairs]
    done, waiting = await asyncio.wait(replies, timeout=1)
    for reply in waiting:
        reply.cancel()
    for _, writer in pairs:
        writer.close()
    reasons = {reply.result().rpartition(b"\n")[2] for reply in done if not reply.exception()}
    return f"{len(done)} closed {b' '.join(reasons).decode()}"


async def throng(port: int, count: int) -> str:
    request = synthesize_event("Hello there.")
    answers = await asyncio.gather(*(answer(port, request) for _ in range(count)))
    refusals = [text for text in answers if not text.startswith("audio-start")]
    return f"{len(refusals)} refused {' '.join(set(refusals))}"


async def take_nothing(port: int, log: list[str]) -> str:
    _, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(synthesize_event("Hello. [pause 30s] " * 100))
    with closing(writer):
        while not (lines := [line for line in log if flag_of("write_timeout") in line]):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    return lines[0]


def wyoming_trials(port: int, log: list[str]) -> list[Trial]:
    ask, ping, start = partial(answer, port), event("ping"), event("synthesize-start")
    data = json.dumps({"pad": "x" * (MIB - 11)}).encode()

    def nested(depth: int) -> bytes:
        return synthesize_event("<speak>" + "<voice>" * (depth - 1) + "Hello.")

    return [
        ("text of 20,000", partial(ask, synthesize_event("Hi there. " * 2000)), "audio-start"),
        (
            "text of 1,000,000",
            partial(ask, synthesize_event("Hi there. " * 10**5)),
            "max_text_chars",
        ),
        ("header line of 1 MiB", partial(ask, event("ping", pad="x" * (MIB - 40))), "pong"),
        ("line with no end", partial(ask, b"x" * MIB, 4000), "max_event_bytes"),
        ("data of 1 MiB", partial(ask, event("ping", data_length=len(data)) + data), "pong"),
        ("data of 4 GB", partial(ask, event("ping", data_length=4 * 10**9)), "max_event_bytes"),
        (
            "payload of 1 MiB",
            partial(ask, event("x", payload_length=MIB) + bytes(MIB) + ping),
            "pong",
        ),
        ("payload of 4 GB", partial(ask, event("x", payload_length=4 * 10**9)), "max_event_bytes"),
        ("a flood of empty lines", partial(ask, b"\n" * (MIB // 2) + ping), "pong"),
        ("events out of order", partial(ask, event("synthesize-stop")), "synthesize-start first"),
        ("a missing field", partial(ask, event("synthesize")), "no text"),
        ("a mistyped field", partial(ask, event("synthesize", data={"text": [1]})), "a string"),
        ("pause of 30 s", partial(pause_length, port, 30), "30 s of silence"),
        ("pause of a day", partial(pause_length, port, 86400), "max_pause"),
        ("nesting of 32", partial(ask, nested(32)), "audio-start"),
        ("nesting of 2,500", partial(ask, nested(2500)), "max_nesting"),
        ("250 idle connections", partial(crowd, port, 250, b""), "0 closed"),
        ("1,000 idle connections", partial(crowd, port, 1000, b""), "max_connections"),
        ("1,000 streams with no text", partial(crowd, port, 1000, start), "max_connections"),
        ("62 requests at once", partial(throng, port, 62), "0 refused"),
        ("250 requests at once", partial(throng, port, 250), "max_requests"),
        ("a reader that takes nothing", partial(take_nothing, port, log), "60 s"),
        ("a connection left idle", partial(ask, b""), "idle_timeout"),
    ]


def http_trials(http: aiohttp.ClientSession, port: int) -> list[Trial]:
    async def post(path: str, **body: object) -> str:
        async with http.post(path, **body) as response:
            text = await response.text()
        if "job_id" in text:
            await http.delete(f"{path}/{json.loads(text)['job_id']}")
        return f"{response.status} {text}"

    async def upload(content: bytes | io.BytesIO) -> str:
        form = aiohttp.FormData({"name": "me", "replace": "true"})
        form.add_field("audio_sample", content, filename="me")
        return await post("/v1/audio/voices", data=form)

    async def announce(count: int) -> str:
        replies = [
            await post("/v1/announcements", json={"text": "[pause 30s]"}) for _ in range(count)
        ]
        await post("/v1/announcements/stop", json={})
        return replies[-1]

    job = partial(post, "/v1/qts/audio/jobs")
    hours = audio_file(np.zeros(8000 * 7200, np.int16), 8000, "FLAC")
    return [
        ("job of 500,000", partial(job, json={"text": "Hi there. " * 50_000}), "queued"),
        ("job of 5,000,000", partial(job, json={"text": "Hi there. " * 500_000}), "max_job_chars"),
        ("upload of 49 MiB, 590 s", partial(upload, recording(590, rate=43_500)), '"me"'),
        ("upload of 300 MiB", partial(upload, io.BytesIO(bytes(300 * MIB))), "max_upload_mb"),
        ("upload of two hours", partial(upload, hours), "max_upload_seconds"),
        ("32 announcements", partial(announce, 32), '"id"'),
        ("500 announcements", partial(announce, 500), "max_announcements"),
        ("1,000 idle HTTP connections", partial(crowd, port, 1000, b""), "closed"),
    ]


async def attempt(trial: Trial, port: int, pid: int) -> bool:
    name, action, expected = trial
    began, before = time.monotonic(), resident_mb(pid)
    task, slowest, growth = asyncio.ensure_future(action()), 0.0, 0.0
    while not task.done() and time.monotonic() - began < MOST_SECONDS:
        asked = time.monotonic()
        try:
            slowest = max(slowest, (await timed_request(port, "Hello.")).first)
        except RuntimeError as error:
            # All clients share that limit, so while it is reached, a prompt refusal is right.
            is_full = expected == "max_requests" and flag_of(expected) in str(error)
            slowest = max(slowest, time.monotonic() - asked if is_full else float("inf"))
        growth = max(growth, resident_mb(pid) - before)
        await asyncio.wait([task], timeout=0.05)
    result = "no answer" if task.cancel() else str(task.exception() or task.result())
    named = expected in result or expected.replace("_", "-") in result  # As a setting or a flag.
    passed = named and growth < MOST_GROWTH_MB and slowest < 1
    print(
        f"{'ok' if passed else 'FAILED':7}{name:29}{time.monotonic() - began:6.2f} s"
        f"{growth:+5.0f} MB, other client {1000 * slowest:4.0f} ms  "
        f"{result.strip()[: 90 if passed else 400]}",
        flush=True,
    )
    return passed


async def run(data: Path) -> bool:
    http_port = free_port()
    flags = ["--model", pocket_standin(end_bias=-4.5), "--data-dir", data, "--no-cache"]
    flags += ["--http", f"127.0.0.1:{http_port}", "--idle-timeout", IDLE_SECONDS]
    async with (
        server_process(*flags, "--target", "hall=command:cat") as server,
        aiohttp.ClientSession(f"http://127.0.0.1:{http_port}") as http,
    ):
        port = port_of(server.uri)
        await timed_request(port)
        trials = [*http_trials(http, http_port), *wyoming_trials(port, server.log)]
        results = [await attempt(trial, port, server.pid) for trial in trials]
        return all(results) and "Traceback" not in "".join(server.log)


def main() -> int:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4096), most_files))
    with tempfile.TemporaryDirectory() as data:
        return int(not asyncio.run(run(Path(data))))


if __name__ == "__main__":
    sys.exit(main())
