"""Our server beside its peers: the same stand-in, text and cores, in turn, in one run.

    python -m benchmarks.compare [--config english] [--cores 2] [--rounds 7] [--plot FILE]

The server is a default one (Wyoming and HTTP open, precision auto) with its audio cache off,
measured through its socket. Needs Linux and the development environment.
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
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.harness import TEXT, Run, cpu_seconds, machine, port_of, resident_mb, timed_request
from tests.support.server import server_process
from tests.support.standin import pocket_standin

OURS = "wyoming-pockettts"
PEERS = ("pocket-tts float", "pocket-tts int8", "ptts q8_0")
COLUMNS = ("times real time", "first audio, ms", "CPU s per audio s", "resident, MB")
SETTLE_SECONDS = 0.3  # A peer's threads may spin on after it has finished.

Figures = dict[str, tuple[float, ...]]


async def start_peer(name: str, folder: Path, stack: AsyncExitStack) -> asyncio.subprocess.Process:
    peer = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.peers", name, folder),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    stack.push_async_callback(peer.wait)
    stack.callback(peer.kill)
    await ask_peer(peer, TEXT)
    return peer


async def ask_peer(peer: asyncio.subprocess.Process, text: str) -> Run:
    peer.stdin.write(f"{text}\n".encode())
    return Run(**json.loads(await peer.stdout.readline()))


async def measure(folder: Path, data: Path, args: argparse.Namespace) -> Figures:
    flags = ("--model", folder, "--data-dir", data, "--no-cache", "--http", "127.0.0.1:0")
    for start in ("first start, with the build", "warm start"):
        began = time.perf_counter()
        async with server_process(*flags) as server:
            await timed_request(port_of(server.uri), stop_after=0.01)
            print(f"From launch to first audio, {start}: {time.perf_counter() - began:.1f} s")
    async with AsyncExitStack() as stack:
        processes = {OURS: await stack.enter_async_context(server_process(*flags))}
        port = port_of(processes[OURS].uri)
        await timed_request(port)
        for name in args.peer or PEERS:
            processes[name] = await start_peer(name, folder, stack)
        runs: dict[str, list[Run]] = {name: [] for name in processes}
        for _ in range(args.rounds):
            for name, process in processes.items():
                await asyncio.sleep(SETTLE_SECONDS)
                before = cpu_seconds(process.pid)
                run = await (timed_request(port) if name == OURS else ask_peer(process, TEXT))
                run.cpu = cpu_seconds(process.pid) - before
                runs[name].append(run)
        figures = {}
        for name, own in runs.items():
            rows = [(run.audio / run.wall, 1000 * run.first, run.cpu / run.audio) for run in own]
            medians = map(statistics.median, zip(*rows, strict=True))
            figures[name] = (*medians, resident_mb(processes[name].pid))
        return figures


def report(figures: Figures) -> None:
    print(f"{'':22}" + "".join(f"{column:>20}" for column in COLUMNS))
    for name, row in figures.items():
        print(
            f"{name:22}"
            + "".join(f"{value:20.3g}" if value < 100 else f"{value:20.0f}" for value in row)
        )
    ours, peers = figures[OURS], list(zip(*list(figures.values())[1:], strict=True))
    ratios = [ours[0] / max(peers[0]), *(min(peers[i]) / ours[i] for i in (1, 2, 3))]
    print(f"{'times the best peer':22}" + "".join(f"{ratio:20.2f}" for ratio in ratios))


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
    parser.add_argument("--config", default="english", help="the shape of the stand-in")
    parser.add_argument("--model", type=Path, help="a stand-in that is already made")
    parser.add_argument("--peer", action="append", choices=PEERS, help="default: all")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    folder = args.model or pocket_standin(args.config, small=False)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    title = f"Stand-in weights of the {folder.name} shape, cores: {args.cores}"
    print(f"{title}, {machine()}, medians of {args.rounds}")
    with tempfile.TemporaryDirectory() as data:
        figures = asyncio.run(measure(folder, Path(data), args))
        report(figures)
    if args.plot:
        plot(figures, args.plot, title)


if __name__ == "__main__":
    main()
