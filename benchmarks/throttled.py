"""A real satellite behind the real Home Assistant, while the server gets too little processor.

python -m benchmarks.throttled [--model DIR] [--data-dir DIR] [--speed 0.5]

It needs what tests/home_assistant needs, and runs in a network of its own.
"""

import argparse
import asyncio
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks import true_lengths
from benchmarks.harness import machine, port_of, timed_request
from tests.home_assistant.home import Home, eventually, home_assistant
from tests.home_assistant.test_in_namespace import NETWORK
from tests.support.satellite import real_satellite
from tests.support.server import server_process
from tests.support.standin import pocket_standin

REPLIES = (true_lengths.SHORT, true_lengths.REPLY, true_lengths.SENTENCE)
RATE, HTTP_PORT = 22050, 10201
# This satellite answers no ping, so only its microphone keeps Home Assistant from hanging up.
MICROPHONE = "sh -c 'while head -c 16384 /dev/zero; do sleep 0.5; done'"
# That of a container's quota.
PERIOD_SECONDS = 0.1
# A sound card's own buffer is longer.
LEAST_GAP_SECONDS = 0.02


@contextmanager
def throttled(pid: int, share: float) -> Iterator[None]:
    """Let a process run for only a share of each period."""
    over = threading.Event()

    def cycle() -> None:
        while not over.wait(PERIOD_SECONDS * share):
            os.kill(pid, signal.SIGSTOP)
            over.wait(PERIOD_SECONDS * (1 - share))
            os.kill(pid, signal.SIGCONT)

    thread = threading.Thread(target=cycle)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@dataclass
class Hearing:
    """What a loudspeaker that plays at once makes of one reply. All are seconds."""

    start: float = 0.0
    audio: float = 0.0
    longest_without_data: float = 0.0
    gaps: list[float] = field(default_factory=list)  # It ran dry with sound on both sides.
    waits: list[float] = field(default_factory=list)  # It ran dry at a silence.


async def hear(speaker: Path, reply: asyncio.Task[Any]) -> Hearing:
    """Follow the file that the satellite's player writes."""
    heard, began = Hearing(), time.perf_counter()
    last, came, dry_at = b"", began, began
    with speaker.open("rb") as file:
        file.seek(0, os.SEEK_END)
        while not reply.done() or time.perf_counter() - came < 0.5:
            await asyncio.sleep(0.003)
            if not (pcm := file.read()):
                continue
            now = time.perf_counter()
            if heard.start and (dry := now - dry_at) > LEAST_GAP_SECONDS:
                (heard.gaps if any(last[-64:]) and any(pcm[:64]) else heard.waits).append(dry)
            heard.start = heard.start or (now - began if any(pcm) else 0)
            heard.longest_without_data = max(heard.longest_without_data, now - came)
            heard.audio += len(pcm) / 2 / RATE
            last, came, dry_at = last[-64:] + pcm, now, max(dry_at, now) + len(pcm) / 2 / RATE
    reply.result()
    return heard


async def pace() -> dict[str, Any]:
    async with aiohttp.request("GET", f"http://127.0.0.1:{HTTP_PORT}/health") as answer:
        return dict((await answer.json())["pace"])


async def share_for(speed: float, pid: int, port: int) -> float:
    """Find the share by trying, and leave the server believing that it is fast."""
    run = await timed_request(port, true_lengths.SENTENCE)
    share = speed * run.wall / run.audio
    with throttled(pid, share):
        run = await timed_request(port, true_lengths.SHORT)
    for _ in range(6):
        await timed_request(port, true_lengths.SENTENCE)
    return min(share * speed * run.wall / run.audio, 1)


async def gaps_in(text: str, home: Home, speaker: Path, **entities: str) -> int:
    """By the satellite's count or the server's, whichever is higher."""
    before = await pace()
    heard = await hear(speaker, asyncio.create_task(home.command("reply", text=text, **entities)))
    after = await pace()
    gaps: int = max(len(heard.gaps), after["gaps"] - before["gaps"])
    print(
        f"{after['speed']:5.2f} times real time: {heard.audio:4.1f} s of audio, first sound "
        f"after {heard.start:.2f} s, held {after['held_seconds']:.2f} s, {gaps} gaps, "
        f"{len(heard.waits)} waits, at most {heard.longest_without_data:.1f} s without data",
        flush=True,
    )
    return gaps


async def measure(args: argparse.Namespace, folder: Path) -> bool:
    flags = ("--model", args.model or pocket_standin(small=False), "--no-cache")
    places = ("--data-dir", args.data_dir or folder / "data", "--http", f"127.0.0.1:{HTTP_PORT}")
    async with (
        server_process(*flags, *places, command=true_lengths.COMMAND) as server,
        real_satellite(folder, rate=RATE, microphone=MICROPHONE) as satellite,
        home_assistant(folder) as home,
    ):
        port, passed = port_of(server.uri), True
        await timed_request(port)
        entities = {}
        for name, domain, at in (
            ("engine", "tts", port),
            ("satellite", "assist_satellite", satellite.port),
        ):
            entry = await home.add("wyoming", host="127.0.0.1", port=at)
            entities[name] = await home.entity(entry, domain)
        await eventually(lambda: home.available(entities["satellite"]))
        print("Unthrottled")
        for text in REPLIES[:2]:
            await gaps_in(text, home, satellite.speaker, **entities)
        for speed in args.speed or (0.8, 0.5):
            share = await share_for(speed, server.pid, port)
            print(f"Throttled towards {speed} times real time, with {share:.1%} of the time")
            gaps = []
            for text in REPLIES:
                with throttled(server.pid, share):
                    gaps.append(await gaps_in(text, home, satellite.speaker, **entities))
                share = min(share * speed / (await pace())["speed"], 1)
            advice = (await pace())["advice"]
            print(f"/health: {advice}")
            passed &= not any(gaps[1:]) and (bool(advice) or speed > 1)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description="Listen to a throttled server on a satellite.")
    parser.add_argument("--model", type=Path, help="default: full-size English test weights")
    parser.add_argument("--data-dir", type=Path, help="one whose graphs are built saves time")
    parser.add_argument("--speed", type=float, action="append", help="default: 0.8 and 0.5")
    args = parser.parse_args()
    if not os.environ.get("IN_OWN_NETWORK"):
        os.environ.update(IN_OWN_NETWORK="1", PATH=f"{os.environ['PATH']}:/usr/sbin")
        inside = ("unshare", "--map-root-user", "--net", "--uts", "sh", "-ec", NETWORK, "sh")
        os.execvp("unshare", (*inside, sys.executable, *sys.orig_argv[1:]))
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        if not asyncio.run(measure(args, Path(folder))):
            raise SystemExit("A reply after the first had a gap, or /health named no cause.")


if __name__ == "__main__":
    main()
