"""What an announcement costs: the delay over a direct request, a long run, and the exit.

    python -m benchmarks.announce --model DIR [--rounds 60] [--soak 10000]

The server and Mosquitto are real processes. Needs the development environment.
"""

import argparse
import asyncio
import signal
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil
from wyoming.client import AsyncClient
from wyoming.tts import Synthesize

from tests.support.broker import Broker
from tests.support.satellite import SoundService
from tests.support.server import server_process
from tests.support.tools import free_port

TEXT = "Dinner is ready."
SETTLE_SECONDS = 0.3  # Both paths start on an idle server.
BATCH = 100


async def direct(uri: str) -> float:
    """From connecting to the first audio, as Home Assistant would ask."""
    began = time.monotonic()
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(Synthesize(TEXT).event())
        while (event := await client.read_event()) and event.type != "audio-chunk":
            pass
        return time.monotonic() - began


async def announced(watcher: Any, den: Any) -> float:
    """From publishing to the first audio at the target."""
    den.sounds.clear()
    den.sounding.clear()
    watcher.events.clear()
    began = time.monotonic()
    await watcher.publish("pockettts/say/den", TEXT)
    await den.sounding.wait()  # Polling would take processor time from the server.
    await watcher.publish("pockettts/stop")
    await watcher.finals(1)
    return float(den.sounds[0].began - began)


async def compare(server: Any, watcher: Any, den: Any, rounds: int) -> None:
    await direct(server.uri)
    await announced(watcher, den)
    times: dict[str, list[float]] = {"direct request": [], "announcement": []}
    for _ in range(rounds):
        await asyncio.sleep(SETTLE_SECONDS)
        times["direct request"].append(1000 * await direct(server.uri))
        await asyncio.sleep(SETTLE_SECONDS)
        times["announcement"].append(1000 * await announced(watcher, den))
    print(f"First audio in ms, {rounds} rounds each: fastest, median, 90th percentile")
    for name, values in times.items():
        slow = statistics.quantiles(values, n=10)[-1]
        print(f"  {name:16}{min(values):7.1f}{statistics.median(values):7.1f}{slow:7.1f}")
    request, announcement = map(statistics.median, times.values())
    print(f"  {'difference':23}{announcement - request:7.1f}  (the aim is under 15)")


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*.json"))


async def soak(server: Any, watcher: Any, count: int, data_dir: Path) -> None:
    """Good, bad and doomed messages in batches; what still waits after each is stopped."""
    process = psutil.Process(server.pid)
    kinds: list[dict[str, Any]] = [
        {"targets": "den"},
        {"targets": "dead"},
        {"targets": "player", "priority": "urgent"},
        {"targets": "panel", "expires": 0.01},
        {"speed": "fast"},
    ]
    outcomes: Counter[str] = Counter()
    print("messages  resident MB  threads  open files  journal kB")
    for first in range(0, count, BATCH):
        watcher.events.clear()
        watcher.messages.clear()
        for number in range(first, first + BATCH):
            payload = {"text": f"Message {number}.", "id": number, **kinds[number % len(kinds)]}
            await watcher.publish("pockettts/say", payload)
        await asyncio.sleep(0.1)
        await watcher.publish("pockettts/stop")
        finals = await watcher.finals(BATCH)
        if sorted(int(event["id"]) for event in finals) != list(range(first, first + BATCH)):
            raise SystemExit(f"A message from {first} on did not get exactly one final event.")
        outcomes.update(event["status"] for event in finals)
        if (first + BATCH) % max(count // 10, BATCH) == 0:
            journal = folder_bytes(data_dir / "announcements")
            print(
                f"{first + BATCH:8}{process.memory_info().rss / 1e6:13.1f}"
                f"{process.num_threads():9}{process.num_fds():12}{journal / 1e3:12.0f}"
            )
    print(dict(outcomes))


async def stop(server: Any, watcher: Any, broker: Any) -> None:
    key = "the last one"
    await watcher.publish("pockettts/say", {"text": "Wait [pause 30s] here.", "id": key})
    await watcher.event(id=key, target="den", status="playing")
    broker.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    server.terminate()
    status = await server.wait()
    seconds = time.monotonic() - began
    print(f"Exit in mid-announcement with a frozen broker: {seconds:.2f} s, status {status}")
    broker.send_signal(signal.SIGCONT)


async def measure(args: argparse.Namespace, folder: Path) -> None:
    async with Broker(folder) as broker, broker.watcher() as watcher, SoundService() as den:
        targets = [
            f"den={den.address}",
            f"dead=tcp://127.0.0.1:{free_port()}",
            "player=command:cat",
            "panel=mqtt:panel/sound",
        ]
        data_dir = args.data_dir or folder / "data"
        async with server_process(
            *("--model", args.model, "--data-dir", data_dir, "--seed", 1, "--no-cache"),
            *("--mqtt", broker.url, *(f"--target={target}" for target in targets)),
        ) as server:
            await watcher.sees("pockettts/status", "online")
            await compare(server, watcher, den, args.rounds)
            if args.soak:
                await soak(server, watcher, args.soak, data_dir)
            await stop(server, watcher, broker)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure what an announcement costs.")
    parser.add_argument("--model", required=True, help="a model folder")
    parser.add_argument("--data-dir", type=Path, help="keeps the built graphs between runs")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--soak", type=int, default=0, help="then send so many messages")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(parser.parse_args(), Path(folder)))


if __name__ == "__main__":
    main()
