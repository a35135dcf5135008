"""After kills, damage, a full disk and a shared folder, the next start must speak, voices whole.

    unshare --mount --map-root-user python -m benchmarks.faults

The namespace lets it mount a small disk of its own.
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.harness import TEXT, port_of, timed_request
from tests.support.hub import MockHub
from tests.support.server import COMMAND, server_process, speak, until
from tests.support.standin import pocket_standin, publish_as_english
from tests.support.tools import free_port
from tests.support.voice_files import recording

JOBS = "/v1/qts/audio/jobs"


def expect(condition: object, what: str) -> None:
    if not condition:
        raise SystemExit(f"FAILED: {what}")


@dataclass
class Home:
    """One data folder, with the stored voice Oma in it."""

    data: Path
    sample: bytes = field(default_factory=lambda: recording(8))
    sound: bytes = b""

    def __post_init__(self) -> None:
        (self.data / "voices").mkdir(parents=True)
        (self.data / "voices" / "Oma.wav").write_bytes(self.sample)

    @asynccontextmanager
    async def server(self) -> AsyncIterator[Any]:
        """Leaving the block is a kill -9."""
        address = f"127.0.0.1:{free_port()}"
        flags = ("--data-dir", self.data, "--http", address, "--seed", 1, "--hf-token", "hf_x")
        async with (
            aiohttp.ClientSession(f"http://{address}") as http,
            server_process(*flags) as server,
        ):
            server.http = http
            yield server

    def has(self, pattern: str) -> Callable[[], bool]:
        def found() -> bool:
            with suppress(OSError):
                return any(self.data.glob(pattern))
            return False

        return found

    async def check(self, after: str) -> None:
        async with self.server() as server:
            sound, _ = await speak(server.uri, "Dinner is ready.", "Oma")
            self.sound = self.sound or sound
            health = await (await server.http.get("/health")).json()
            voices = await (await server.http.get("/v1/audio/voices")).json()
        expect(sound == self.sound and not health["notices"], f"Oma's sound after {after}")
        expect((self.data / "voices" / "Oma.wav").read_bytes() == self.sample, f"Oma after {after}")
        expect(health["state"] == "ready" and not voices["problems"], f"{health} {voices}")
        expect("Traceback" not in "".join(server.log), "".join(server.log))
        print(f"ok  {after}", flush=True)


async def clone(server: Any, sample: bytes) -> aiohttp.ClientResponse:
    form = aiohttp.FormData({"name": "Oma", "replace": "true"})
    form.add_field("audio_sample", sample, filename="oma.wav")
    return await server.http.post("/v1/audio/voices", data=form)


async def killed_while(work: Any, server: Any, moment: Callable[[], object]) -> None:
    task = asyncio.ensure_future(work)
    await until(moment)
    server.kill()
    await asyncio.gather(task, return_exceptions=True)


async def kills(home: Home, hub: MockHub) -> None:
    hub.fail(stall_after=200_000, match="model.safetensors", times=1)
    async with home.server():
        await until(hub.stalled.is_set)
    async with home.server():
        await until(home.has("cache/pocket/*/*.partial/*"))
    await home.check("kill -9 during a download, and then during a graph build")

    async with home.server() as server:
        cloning = home.has("cache/pocket/*/voices/.*.partial")
        await killed_while(clone(server, recording(9, pitch=200)), server, cloning)
    await home.check("kill -9 during a clone that would replace a voice")

    for number in range(5):
        async with home.server() as server:
            text = " ".join(f"Line {number}{line}." for line in range(1000))
            task = asyncio.create_task(asyncio.to_thread(kill_in_cache_write, home, server.pid))
            await asyncio.gather(task, speak(server.uri, text), return_exceptions=True)
    await home.check("kill -9 during a cache write, five times")

    async with home.server() as server:
        job = await (await server.http.post(JOBS, json={"text": f"{TEXT} " * 3000})).json()
        while not (await (await server.http.get(job["progress_url"])).json())["generated_frames"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    async with home.server() as server:
        status = await (await server.http.get(job["progress_url"])).json()
        expect(status["status"] == "failed", f"the killed job is {status}")
    await home.check("kill -9 during a job")


def kill_in_cache_write(home: Home, pid: int) -> None:
    """A write takes microseconds, so this spins."""
    folder, deadline = home.data / "cache" / "audio", time.monotonic() + 60
    old = set(os.listdir(folder))  # noqa: PTH208
    while not any(name.endswith(".partial") for name in set(os.listdir(folder)) - old):  # noqa: PTH208
        expect(time.monotonic() < deadline, "no cache write was seen")
    os.kill(pid, 9)


async def damage(home: Home) -> None:
    for pattern in ("pocket/*/auto-*/*.onnx", "pocket/*/auto-*/*.weights", "**/*.*"):
        for path in filter(Path.is_file, (home.data / "cache").glob(pattern)):
            path.write_bytes(random.Random(0).randbytes(path.stat().st_size))
        await home.check(f"garbage in cache/{pattern}")


async def full_disk(home: Home) -> None:
    filler = home.data / "filler"

    def fill() -> None:
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    fill()
    async with home.server() as server:
        expect((await speak(server.uri, "Never said before."))[0], "speech on a full disk")
        for reply in (
            await clone(server, recording(7)),
            await server.http.post(JOBS, json={"text": TEXT}),
        ):
            expect("No space left" in await reply.text(), await reply.text())
    subprocess.run(["rm", "-r", home.data / "cache"], check=True)  # noqa: ASYNC221
    fill()
    async with home.server() as server:
        await until(lambda: "No space left" in "".join(server.log))
        filler.unlink()
        await until(lambda: "is ready" in "".join(server.log))
    await home.check("a full disk while serving, and while building")


async def neighbours(home: Home, sound: bytes) -> None:
    async with home.server() as one, home.server() as two:
        sounds = await asyncio.gather(
            *(speak(s.uri, "Dinner is ready.", "Oma") for s in (one, two))
        )
        expect({pcm for pcm, _ in sounds} == {sound}, "two servers' speech")
        taken = await refusal("--data-dir", home.data, "--uri", one.uri)
        long = asyncio.create_task(timed_request(port_of(one.uri), f"{TEXT} " * 290))
        await asyncio.sleep(0.3)
        began = time.monotonic()
        one.terminate()
        status, seconds = await one.wait(), time.monotonic() - began
        (error,) = await asyncio.gather(long, return_exceptions=True)
        expect(
            status == 0 and seconds < 2 and "stopping" in str(error),
            f"SIGTERM: {status} after {seconds:.1f} s, {error}",
        )
    await home.check("two servers on one empty folder")
    print(f"ok  SIGTERM in mid-speech: gone in {seconds:.2f} s\nok  a port in use: {taken}")


async def refusal(*flags: object) -> str:
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "--no-http", *flags, stderr=subprocess.PIPE
    )
    lines = (await process.communicate())[1].decode().splitlines()
    expect(process.returncode == 1 and len(lines) == 1, str(lines))
    return lines[0]


async def run(disk: Path) -> None:
    with MockHub() as hub:
        publish_as_english(hub, pocket_standin(end_bias=-4.5))
        home = Home(disk / "home")
        await kills(home, hub)
        await damage(home)
        await full_disk(home)
        await neighbours(Home(disk / "shared"), home.sound)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)  # noqa: ASYNC221
    line = await refusal("--data-dir", home.data, "--uri", "tcp://127.0.0.1:0")
    print(f"ok  a read-only folder: {line}")


def main() -> None:
    with tempfile.TemporaryDirectory() as disk:
        if subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=200m", "none", disk], check=False
        ).returncode:
            sys.exit(__doc__)
        try:
            asyncio.run(run(Path(disk)))
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


if __name__ == "__main__":
    main()
