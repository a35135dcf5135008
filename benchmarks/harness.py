"""What the benchmarks share: a timed Wyoming request, and a process's use of the machine."""

import asyncio
import json
import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from wyoming_pockettts.engines.pocket.native.library import kernel
from wyoming_pockettts.system.machine import features

TEXT = "The washing machine has finished, and the back door is still open."
BYTES_PER_SECOND = 48000


@dataclass
class Run:
    """Seconds. `dry` is the longest that a listener who began at first audio would have waited."""

    first: float = 0.0
    wall: float = 0.0
    audio: float = 0.0
    dry: float = 0.0
    cpu: float = 0.0


def synthesize_event(text: str) -> bytes:
    return json.dumps({"type": "synthesize", "data": {"text": text}}).encode() + b"\n"


async def read_event(reader: asyncio.StreamReader) -> tuple[str, bytes, bytes]:
    header = json.loads(await reader.readuntil())
    data = await reader.readexactly(header.get("data_length", 0))
    return header["type"], data, await reader.readexactly(header.get("payload_length", 0))


async def timed_request(port: int, text: str = TEXT, stop_after: float = float("inf")) -> Run:
    """From before connecting until the audio ends, or `stop_after` seconds of it have come."""
    run, began, bytes_per_second = Run(), time.perf_counter(), BYTES_PER_SECOND
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(synthesize_event(text))
    try:
        while run.audio < stop_after:
            kind, data, payload = await read_event(reader)
            run.wall = time.perf_counter() - began
            if kind == "error":
                raise RuntimeError(data.decode())
            if kind == "audio-stop":
                break
            if kind == "audio-start":
                bytes_per_second = 2 * json.loads(data)["rate"]
            if payload:
                run.first = run.first or run.wall
                run.dry = max(run.dry, run.wall - run.first - run.audio)
                run.audio += len(payload) / bytes_per_second
    finally:
        writer.close()
    return run


def port_of(uri: str) -> int:
    return int(uri.rpartition(":")[2])


def cpu_seconds(pid: int) -> float:
    """Of all its threads, dead ones too, to the nanosecond. Linux only."""
    return time.clock_gettime((~pid << 3) | 2)


def resident_mb(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def machine() -> str:
    name = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line for line in lines if line.startswith("model name")).partition(": ")[2]
    path = found.name if (found := kernel()) else "none"
    return f"{name} ({' '.join(features())}), kernel: {path}"
