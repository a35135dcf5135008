"""Our server beside Piper and its peers: the same text and cores, in turn, in one run.

    python -m benchmarks.compare [--config english] [--cores 2] [--rounds 11] [--peers]

The server is a default one (Wyoming and HTTP open) with its audio cache off and no silence between
sentences, measured through its socket at true lengths. Every program is credited with the same
seconds of speech. POCKET_KERNEL=avx2 chooses our vector path, and none leaves the graphs.
Needs Linux and the development environment.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import true_lengths
from benchmarks.harness import Run, cpu_seconds, machine, port_of, resident_mb, timed_request
from tests.support import piper
from tests.support.server import PATIENCE, server_process
from tests.support.standin import pocket_standin
from tests.support.tools import free_port
from wyoming_pockettts.engines.pocket.manifest import Manifest

OURS, PIPER = "wyoming-pockettts", "wyoming-piper"
PEERS = ("pocket-tts float", "pocket-tts int8", "ptts q8_0")
COLUMNS = ("times real time", "first sound, ms", "CPU s per audio s", "resident, MB")
SETTLE_SECONDS = 0.2  # A peer's threads may spin on after it has finished.
TEXTS = {
    "A short reply": true_lengths.SHORT,
    "One sentence": true_lengths.SENTENCE,
    "Six sentences": true_lengths.REPLY,
}

Figures = dict[str, tuple[float, ...]]


class Rival(NamedTuple):
    """A running process, and the way to time it."""

    pid: int
    say: Callable[[str], Awaitable[Run]]


async def start(stack: AsyncExitStack, *command: object) -> asyncio.subprocess.Process:
    process = await asyncio.create_subprocess_exec(
        *map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    stack.push_async_callback(process.wait)
    stack.callback(process.kill)
    return process


async def start_peer(name: str, folder: Path, stack: AsyncExitStack) -> Rival:
    peer = await start(stack, sys.executable, "-m", "benchmarks.peers", name, folder)

    async def say(text: str) -> Run:
        peer.stdin.write(f"{json.dumps([text, true_lengths.SPEECH_FRAMES[text]])}\n".encode())
        return Run(**json.loads(await peer.stdout.readline()))

    return Rival(peer.pid, say)


async def start_piper(stack: AsyncExitStack) -> Rival:
    port, voices = free_port(), piper.voice_file().parent
    flags = ("--uri", f"tcp://127.0.0.1:{port}", "--voice", piper.VOICE, "--data-dir", voices)
    server = await start(stack, piper.real_server(), *flags)
    async with asyncio.timeout(PATIENCE):
        while True:
            try:
                await timed_request(port)
            except ConnectionRefusedError:
                await asyncio.sleep(0.2)
            else:
                return Rival(server.pid, partial(timed_request, port))


def precisions(data: Path) -> str:
    verdict = Manifest.read(next(data.glob("cache/pocket/*/*-*"))).verdict
    return "; ".join(f"{name}: {part.precision}" for name, part in verdict.parts.items())


async def start_ours(args: argparse.Namespace, scratch: Path, stack: AsyncExitStack) -> Rival:
    data = args.data_dir or scratch / "data"
    flags = ("--model", args.model, "--data-dir", data, "--precision", args.precision)
    flags += ("--no-cache", "--sentence-silence", 0, "--http", "127.0.0.1:0")
    if not any(data.glob("cache/pocket/*")):
        began = time.perf_counter()
        async with server_process(*flags, command=true_lengths.COMMAND) as server:
            await timed_request(port_of(server.uri), stop_after=0.01)
            print(
                f"From launch to first sound, with the build: {time.perf_counter() - began:.1f} s"
            )
    began = time.perf_counter()
    server = await stack.enter_async_context(server_process(*flags, command=true_lengths.COMMAND))
    await timed_request(port_of(server.uri), stop_after=0.01)
    print(f"From launch to first sound: {time.perf_counter() - began:.1f} s\n{precisions(data)}")
    return Rival(server.pid, partial(timed_request, port_of(server.uri)))


async def take_turns(rivals: dict[str, Rival], text: str, rounds: int) -> Figures:
    """Medians, after one round to warm up."""
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in rivals}
    seconds = true_lengths.speech_seconds(text)
    for _ in range(1 + rounds):
        for name, rival in rivals.items():
            await asyncio.sleep(SETTLE_SECONDS)
            before = cpu_seconds(rival.pid)
            run = await rival.say(text)
            cpu = cpu_seconds(rival.pid) - before
            if not 0.8 < run.audio / seconds < 1.3:
                raise SystemExit(f"{name} spoke for {run.audio:.1f} s instead of {seconds:.1f} s.")
            rows[name].append((seconds / run.wall, 1000 * run.first, cpu / seconds))
    return {
        name: (*map(statistics.median, zip(*own[1:], strict=True)), resident_mb(rivals[name].pid))
        for name, own in rows.items()
    }


def report(title: str, figures: Figures) -> None:
    print(f"\n{title:27}" + "".join(f"{column:>20}" for column in COLUMNS))
    for name, row in figures.items():
        print(
            f"{name:27}"
            + "".join(f"{value:20.3g}" if value < 100 else f"{value:20.0f}" for value in row)
        )
    ours, theirs = figures[OURS], figures[PIPER]
    ratios = [ours[0] / theirs[0], *(theirs[i] / ours[i] for i in (1, 2, 3))]
    print(f"{'times as good as Piper':27}" + "".join(f"{ratio:20.2f}" for ratio in ratios))


async def measure(args: argparse.Namespace, scratch: Path) -> None:
    async with AsyncExitStack() as stack:
        servers = {OURS: await start_ours(args, scratch, stack), PIPER: await start_piper(stack)}
        peers = {name: await start_peer(name, args.model, stack) for name in PEERS if args.peers}
        for peer in peers.values():
            await peer.say(true_lengths.SHORT)
        for title, text in TEXTS.items():
            rivals = servers | peers if text == true_lengths.SENTENCE else servers
            report(title, await take_turns(rivals, text, args.rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure this server beside Piper.")
    parser.add_argument("--config", default="english", help="the shape of the test weights")
    parser.add_argument("--model", type=Path, help="a model's folder, in place of test weights")
    parser.add_argument("--data-dir", type=Path, help="keep the build here for the next run")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--peers", action="store_true", help="add other Pocket TTS engines")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    weights = "The weights in" if args.model else "Test weights of the shape"
    args.model = args.model or pocket_standin(args.config, small=False)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    print(
        f"{weights} {args.model.name}, cores: {args.cores}, {machine()}, medians of {args.rounds}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(args, Path(scratch)))


if __name__ == "__main__":
    main()
