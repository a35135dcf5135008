"""Our server beside its peers and Piper: the same text and cores, in turn, in one run.

    python -m benchmarks.compare [--config english] [--cores 2] [--rounds 7] [--plot FILE]

The server is a default one (Wyoming and HTTP open) with its audio cache off and no silence between
sentences, measured through its socket. Needs Linux and the development environment.
"""

import argparse
import asyncio
import json
import os
import shutil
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

import wyoming_pockettts
from benchmarks.harness import TEXT, Run, cpu_seconds, machine, port_of, resident_mb, timed_request
from tests.support import piper
from tests.support.server import PATIENCE, server_process
from tests.support.standin import pocket_standin
from tests.support.tools import free_port
from wyoming_pockettts.engines.pocket.manifest import Manifest

OURS, PIPER = "wyoming-pockettts", "wyoming-piper"
PEERS = ("pocket-tts float", "pocket-tts int8", "ptts q8_0")
COLUMNS = ("times real time", "first audio, ms", "CPU s per audio s", "resident, MB")
SETTLE_SECONDS = 0.3  # A peer's threads may spin on after it has finished.
REPLY = (
    "Good morning, and welcome to a new day. It is mild outside, with some rain after lunch. "
    "The washing machine has finished. Your first meeting is in the small room by the stairs. "
    "The bins go out tonight. Please remember to lock the back door when you leave."
)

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
        peer.stdin.write(f"{text}\n".encode())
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
    flags = ("--model", args.model, "--data-dir", scratch / "data", "--precision", args.precision)
    flags += ("--no-cache", "--sentence-silence", 0, "--http", "127.0.0.1:0")
    options = {}
    if args.no_kernel:
        package, built = Path(wyoming_pockettts.__file__).parent, shutil.ignore_patterns("*.so")
        shutil.copytree(package, scratch / package.name, ignore=built)
        options["command"] = sys.executable, "-P", "-m", package.name
        options["env"] = os.environ | {"PYTHONPATH": str(scratch)}
    for kind in ("first start, with the build", "warm start"):
        began = time.perf_counter()
        async with server_process(*flags, **options) as server:
            await timed_request(port_of(server.uri), stop_after=0.01)
            print(f"From launch to first audio, {kind}: {time.perf_counter() - began:.1f} s")
    print(precisions(scratch / "data"))
    server = await stack.enter_async_context(server_process(*flags, **options))
    return Rival(server.pid, partial(timed_request, port_of(server.uri)))


async def take_turns(rivals: dict[str, Rival], text: str, rounds: int) -> Figures:
    """Medians, after one round to warm up."""
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in rivals}
    for _ in range(1 + rounds):
        for name, rival in rivals.items():
            await asyncio.sleep(SETTLE_SECONDS)
            before = cpu_seconds(rival.pid)
            run = await rival.say(text)
            cpu = cpu_seconds(rival.pid) - before
            rows[name].append((run.audio / run.wall, 1000 * run.first, cpu / run.audio))
    return {
        name: (*map(statistics.median, zip(*own[1:], strict=True)), resident_mb(rivals[name].pid))
        for name, own in rows.items()
    }


def report(title: str, figures: Figures, against: str, names: list[str]) -> None:
    print(f"\n{title:27}" + "".join(f"{column:>20}" for column in COLUMNS))
    for name, row in figures.items():
        print(
            f"{name:27}"
            + "".join(f"{value:20.3g}" if value < 100 else f"{value:20.0f}" for value in row)
        )
    ours, others = figures[OURS], list(zip(*(figures[name] for name in names), strict=True))
    ratios = [ours[0] / max(others[0]), *(min(others[i]) / ours[i] for i in (1, 2, 3))]
    print(f"{f'times {against}':27}" + "".join(f"{ratio:20.2f}" for ratio in ratios))


async def measure(args: argparse.Namespace, scratch: Path) -> Figures:
    async with AsyncExitStack() as stack:
        servers = {OURS: await start_ours(args, scratch, stack), PIPER: await start_piper(stack)}
        peers = {name: await start_peer(name, args.model, stack) for name in args.peer or PEERS}
        for peer in peers.values():
            await peer.say("Ready.")
        sentence = await take_turns(servers | peers, TEXT, args.rounds)
        report("One sentence", sentence, "the best Pocket peer", list(peers))
        report("Six sentences", await take_turns(servers, REPLY, args.rounds), "Piper", [PIPER])
        return sentence


def plot(figures: Figures, path: Path, title: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.4), dpi=110, layout="constrained")
    colours = ["#0b7a75" if name == OURS else "#a8b0b8" for name in figures]
    for index, axes in enumerate(figure.subplots(1, len(COLUMNS), sharey=True)):
        values = [row[index] for row in figures.values()]
        bars = axes.barh(list(figures), values, color=colours)
        axes.bar_label(bars, [f"{v:.3g}" if v < 100 else f"{v:.0f}" for v in values], padding=3)
        axes.set_title(f"{COLUMNS[index]} ({'less' if index else 'more'} is better)", size=10)
        axes.set(xticks=[], xlim=(0, 1.25 * max(values)), ylim=(len(values) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(title, size=10)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure this server beside its peers.")
    parser.add_argument("--config", default="english", help="the shape of the test weights")
    parser.add_argument("--model", type=Path, help="a model's folder, in place of test weights")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--no-kernel", action="store_true", help="as if there were no compiler")
    parser.add_argument("--peer", action="append", choices=PEERS, help="default: all")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    weights = "The weights in" if args.model else "Test weights of the shape"
    args.model = args.model or pocket_standin(args.config, small=False)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    title = f"{weights} {args.model.name}, cores: {args.cores}"
    print(f"{title}, {machine()}, medians of {args.rounds}")
    with tempfile.TemporaryDirectory() as scratch:
        figures = asyncio.run(measure(args, Path(scratch)))
    if args.plot:
        plot(figures, args.plot, f"One sentence. {title}")


if __name__ == "__main__":
    main()
