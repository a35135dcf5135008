"""The server under a household's load, at true lengths.

python -m benchmarks.load [--model DIR] [--data-dir DIR]
"""

import argparse
import asyncio
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import TEXT, cpu_seconds, machine, port_of, resident_mb, timed_request
from benchmarks.true_lengths import COMMAND
from tests.support.server import server_process
from tests.support.standin import pocket_standin

SATELLITES = 8
CROWDS = 10
ROUNDS = 15
IDLE_SECONDS = 10
LONG_TEXT = (f"{TEXT} " * 400)[:20_000]


async def first_audio(port: int, text: str = TEXT) -> list[float]:
    times = []
    for index in range(ROUNDS):
        await asyncio.sleep(0.1 + 0.001 * index)
        times.append(1000 * (await timed_request(port, text, stop_after=0.01)).first)
    return times


def spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms"


async def under_load(pid: int, port: int) -> None:
    before = cpu_seconds(pid)
    frames = (await timed_request(port)).audio / 0.08
    frame_cpu = (cpu_seconds(pid) - before) / frames
    usual = await first_audio(port)
    print(f"First audio, alone: {spread(usual)}")

    print(f"{SATELLITES} at once: the last first audio, the longest gap, the speed of all together")
    for _ in range(CROWDS):
        runs = await asyncio.gather(*(timed_request(port) for _ in range(SATELLITES)))
        first, dry = (1000 * max(getattr(run, name) for run in runs) for name in ("first", "dry"))
        speed = sum(run.audio for run in runs) / max(run.wall for run in runs)
        print(f"{first:6.0f} ms {dry:4.0f} ms {speed:5.1f} times real time")

    long = asyncio.create_task(timed_request(port, LONG_TEXT))
    beside = await first_audio(port)
    if long.done():
        raise SystemExit("The long request ended too soon to tell.")
    long.cancel()
    ratio = statistics.median(beside) / statistics.median(usual)
    print(f"Beside {len(LONG_TEXT):,} characters: {spread(beside)}, {ratio:.2f} times the usual")

    spent = []
    for _ in range(10):
        await asyncio.sleep(0.1)
        await timed_request(port, stop_after=2)
        await asyncio.sleep(0)  # The socket closes on the loop's next turn.
        before = cpu_seconds(pid)
        await asyncio.sleep(0.3)
        spent.append(cpu_seconds(pid) - before)
    print(f"Work after a disconnect: {statistics.median(spent) / frame_cpu:.1f} frames' worth")

    await asyncio.sleep(1)
    before = cpu_seconds(pid)
    await asyncio.sleep(IDLE_SECONDS)
    idle = 1000 * (cpu_seconds(pid) - before)
    print(f"Idle: {idle:.1f} ms of CPU in {IDLE_SECONDS} s, {resident_mb(pid):.0f} MB resident")


async def measure(folder: Path, data: str) -> None:
    flags = ("--model", folder, "--data-dir", data, "--http", "127.0.0.1:0")
    async with server_process(*flags, "--seed", "1", command=COMMAND) as server:
        await timed_request(port_of(server.uri))
        print(f"First audio, cached: {spread(await first_audio(port_of(server.uri)))}")
    async with server_process(*flags, "--no-cache", command=COMMAND) as server:
        await timed_request(port_of(server.uri))
        await under_load(server.pid, port_of(server.uri))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the server under load.")
    parser.add_argument("--model", type=Path, help="default: a full English stand-in")
    parser.add_argument("--data-dir", help="keep the build here for the next run")
    args = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as data:
        asyncio.run(measure(args.model or pocket_standin(small=False), args.data_dir or data))


if __name__ == "__main__":
    main()
