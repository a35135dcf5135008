"""Memory while every connection that the server allows asks for speech at once.

python -m benchmarks.crowd [--model DIR] [--data-dir DIR] [FLAGS OF THE SERVER]
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import machine, port_of, read_event, resident_mb, timed_request
from tests.support.server import server_process
from tests.support.standin import pocket_standin

CONNECTIONS = 256
MOST_GROWTH_MB = 150
TEXT = "Dinner."


def event(kind: str, **data: str) -> bytes:
    return json.dumps({"type": kind, "data": data}).encode() + b"\n"


async def outcome(reader: asyncio.StreamReader) -> str:
    audio = 0
    while True:
        kind, data, payload = await read_event(reader)
        audio += len(payload)
        if kind == "error":
            return f"refused ({json.loads(data)['text']})"
        if kind == "audio-stop":
            return "served" if audio else "silent"


async def crowd(port: int, opening: bytes, rest: bytes) -> Counter[str]:
    """All connections are open and have sent `opening` before any sends the rest."""
    pairs = []
    for _ in range(CONNECTIONS):
        pairs.append(pair := await asyncio.open_connection("127.0.0.1", port))
        pair[1].write(opening)
        await asyncio.sleep(0.005)
    for _, writer in pairs:
        writer.write(rest)
    try:
        return Counter(await asyncio.gather(*(outcome(reader) for reader, _ in pairs)))
    finally:
        for _, writer in pairs:
            writer.close()


def is_clear(outcomes: Iterable[str]) -> bool:
    """Whether each was served, or told which limit it met."""
    return all(each == "served" or "--max-" in each for each in outcomes)


async def measure(flags: list[object]) -> bool:
    streamed = event("synthesize-chunk", text=TEXT) + event("synthesize-stop")
    passed = True
    async with server_process(*flags, "--no-cache", "--http", "127.0.0.1:0") as server:
        port = port_of(server.uri)
        await timed_request(port)
        warm = resident_mb(server.pid)
        print(f"Warm: {warm:.0f} MB")
        for name, opening, rest in (
            ("Streams that open first", event("synthesize-start"), streamed),
            ("Whole texts", b"", event("synthesize", text=TEXT)),
        ):
            began, peak = time.perf_counter(), warm
            running = asyncio.create_task(crowd(port, opening, rest))
            while not (await asyncio.wait([running], timeout=0.02))[0]:
                peak = max(peak, resident_mb(server.pid))
            seconds, outcomes = time.perf_counter() - began, running.result()
            print(
                f"{name}: {peak - warm:.0f} MB more, {seconds:.0f} s, {dict(outcomes)}", flush=True
            )
            passed &= is_clear(outcomes) and peak - warm <= MOST_GROWTH_MB
            await asyncio.sleep(0.5)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure memory under a crowd.")
    parser.add_argument("--model", type=Path, help="default: full-size English test weights")
    parser.add_argument("--data-dir", type=Path, help="one whose graphs are built saves time")
    args, others = parser.parse_known_args()
    print(machine())
    with tempfile.TemporaryDirectory() as data:
        model = args.model or pocket_standin(small=False)
        if not asyncio.run(
            measure(["--model", model, "--data-dir", args.data_dir or data, *others])
        ):
            raise SystemExit(f"It grew by over {MOST_GROWTH_MB} MB, or a request was lost.")


if __name__ == "__main__":
    main()
