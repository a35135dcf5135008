"""Thousands of requests over all protocols, a third cancelled: none may be lost or mixed up.

    python -m benchmarks.soak [--requests 10000] [--model DIR] [--stalls]

With one seed each text has one right sound, and a cancelled request must get a prefix of it.
A Wyoming reply that had to wait may also hold the silence that keeps its speaker listening.
"""

import argparse
import asyncio
import json
import random
import re
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from benchmarks.harness import BYTES_PER_SECOND, port_of, read_event, synthesize_event
from tests.support.broker import FINAL, Broker
from tests.support.server import server_process, until
from tests.support.standin import pocket_standin
from tests.support.tools import free_port
from wyoming_pockettts.speech.pacing import FILL_AFTER_SECONDS, FILL_SECONDS

PROTOCOLS = {"wyoming": 35, "wyoming, streamed": 25, "http": 25, "mqtt": 15}
CLIENTS = 16
HUNG_SECONDS = 60
# Allowed from the second quarter of the run to the last.
MOST_GROWTH = {"resident MB": 15, "threads": 4, "open files": 4}
FILL = bytes(round(FILL_SECONDS * BYTES_PER_SECOND))


def is_right(heard: bytes, expected: bytes, *, whole: bool, filled: bool) -> bool:
    """A fill may adjoin the reply's own silence, so both sides lose every stretch of its length."""
    if filled:
        heard, expected = heard.replace(FILL, b""), expected.replace(FILL, b"")
        heard = heard if whole else heard.rstrip(b"\0")
    return heard == expected if whole else expected.startswith(heard)


async def stall(process: psutil.Process) -> None:
    """Stop the server in mid-request, for long enough that it has to fill."""
    await asyncio.sleep(0.3)
    process.suspend()
    await asyncio.sleep(FILL_AFTER_SECONDS + 0.2)
    process.resume()


class Soak:
    """Each protocol's method adds the audio that it gets to `heard`."""

    def __init__(self, port: int, http: aiohttp.ClientSession, watcher: Any) -> None:
        self.port, self.http, self.watcher = port, http, watcher
        self.expected: dict[str, bytes] = {}
        self.outcomes: Counter[str] = Counter()
        self.finals: Counter[str] = Counter()

    async def wyoming(self, text: str, heard: bytearray, *, streamed: bool = False) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            if streamed:
                parts = [("chunk", {"text": text[at : at + 5]}) for at in range(0, len(text), 5)]
                for kind, data in [("start", {}), *parts, ("stop", {})]:
                    writer.write(json.dumps({"type": f"synthesize-{kind}", "data": data}).encode())
                    writer.write(b"\n")
            else:
                writer.write(synthesize_event(text))
            while (event := await read_event(reader))[0] != "audio-stop":
                if event[0] == "error":
                    raise RuntimeError(event[1])
                heard += event[2]
        finally:
            writer.close()

    async def openai(self, text: str, heard: bytearray) -> None:
        body = {"input": text, "response_format": "pcm"}
        async with self.http.post("/v1/audio/speech", json=body, raise_for_status=True) as response:
            async for chunk in response.content.iter_any():
                heard += chunk

    async def mqtt(self, text: str, heard: bytearray, key: str, room: str) -> None:
        watcher = self.watcher

        def ends() -> list[dict[str, str]]:
            return [event for event in watcher.matching(id=key) if event["status"] in FINAL]

        sending = asyncio.ensure_future(
            watcher.publish(f"pockettts/say/{room}", {"text": text, "id": key})
        )
        try:
            await asyncio.shield(sending)
            await until(ends)
        except asyncio.CancelledError:
            await sending
            await watcher.publish("pockettts/stop", {"id": key})
            await until(ends)
            raise
        finally:
            files = watcher.payloads(f"sound/{room}")
            heard += b"".join(file[44:] for file in files)
            watcher.messages[:] = [m for m in watcher.messages if m[0] != f"sound/{room}"]
        if ends()[0]["status"] != "done":
            raise RuntimeError(ends())

    async def one(self, number: int, room: str) -> None:
        dice, heard = random.Random(number), bytearray()
        (protocol,), text = (
            dice.choices(list(PROTOCOLS), PROTOCOLS.values()),
            dice.choice(list(self.expected)),
        )
        if protocol == "mqtt":
            request = self.mqtt(text, heard, str(number), room)
        elif protocol == "http":
            request = self.openai(text, heard)
        else:
            request = self.wyoming(text, heard, streamed=protocol != "wyoming")
        task = asyncio.create_task(request)
        if number % 3 == 0:
            # At a random moment, or on first audio if that is sooner, so that it cannot end first.
            with suppress(TimeoutError):
                await asyncio.wait_for(until(lambda: heard), dice.uniform(0.001, 0.15))
            task.cancel()
        await asyncio.wait([task], timeout=HUNG_SECONDS)
        if not task.done():
            outcome = "HUNG"
        elif not task.cancelled() and task.exception():
            outcome = f"LOST ({task.exception()!r})"
        else:
            whole, filled = not task.cancelled(), protocol.startswith("wyoming")
            right = is_right(bytes(heard), self.expected[text], whole=whole, filled=filled)
            outcome = ("whole" if whole else "cancelled") if right else "MIXED UP"
            if outcome == "whole" and heard != self.expected[text]:
                outcome = "filled, whole"
        self.outcomes[f"{protocol}: {outcome}"] += 1

    async def batch(self, numbers: range) -> None:
        async def client(room: str) -> None:
            for number in waiting:
                await self.one(number, room)

        waiting = iter(numbers)
        await asyncio.gather(*(client(f"room{index}") for index in range(CLIENTS)))
        self.finals.update(e["id"] for e in self.watcher.events if e["status"] in FINAL)
        self.watcher.events.clear()
        self.watcher.messages.clear()


async def run(args: argparse.Namespace, folder: Path) -> bool:
    address = f"127.0.0.1:{free_port()}"
    rooms = [f"--target=room{index}=mqtt:sound/room{index}" for index in range(CLIENTS)]
    model = args.model or pocket_standin(end_bias=-4.5)
    async with (
        Broker(folder) as broker,
        broker.watcher() as watcher,
        aiohttp.ClientSession(f"http://{address}") as http,
        # The cache is far too small, so that hits, misses and evictions all happen.
        server_process(
            *("--model", model, "--data-dir", folder / "data", "--seed", 1, "--max-cache-mb", 1),
            *("--http", address, "--mqtt", broker.url, *rooms),
        ) as server,
    ):
        await watcher.sees("pockettts/status", "online")
        soak, process = Soak(port_of(server.uri), http, watcher), psutil.Process(server.pid)
        for number in range(100):
            text, heard = (
                f"Room {number} is at {number / 4} °C." + " Shut it!" * (number % 2),
                bytearray(),
            )
            await soak.openai(text, heard)
            soak.expected[text] = bytes(heard)
        print(f"{'requests':>10}" + "".join(f"{name:>14}" for name in MOST_GROWTH))
        rows, step = [], args.requests // 20
        for first in range(0, args.requests, step):
            stalls = [stall(process)] if args.stalls else []
            await asyncio.gather(soak.batch(range(first, first + step)), *stalls)
            await asyncio.sleep(0.2)
            rows.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
            print(
                f"{first + step:10}" + "".join(f"{value:14.0f}" for value in rows[-1]), flush=True
            )
        # On a busy machine, the server rightly says that it is too slow.
        complaints = [line for line in server.log if not re.search(" INFO |too slow here", line)]
    for outcome, count in sorted(soak.outcomes.items()):
        print(f"{count:10}  {outcome}")
    growth = [max(column[15:]) - max(column[5:10]) for column in zip(*rows, strict=True)]
    checks = {
        "none lost, mixed up or hung": all(
            o.endswith(("whole", "cancelled")) for o in soak.outcomes
        ),
        "one final event per announcement": set(soak.finals.values()) == {1},
        "resources level off": all(
            g <= m for g, m in zip(growth, MOST_GROWTH.values(), strict=True)
        ),
        "nothing but information in the log": not complaints,
    }
    print(
        *complaints[:20],
        *(f"{'ok' if ok else 'FAILED':>10}  {n}\n" for n, ok in checks.items()),
        sep="",
    )
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description="Soak the server with mixed requests.")
    parser.add_argument("--model", type=Path, help="default: a small stand-in")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--stalls", action="store_true", help="act as a very busy machine")
    with tempfile.TemporaryDirectory() as folder:
        return int(not asyncio.run(run(parser.parse_args(), Path(folder))))


if __name__ == "__main__":
    sys.exit(main())
