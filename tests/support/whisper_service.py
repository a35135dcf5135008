"""The real wyoming-faster-whisper, on loopback, with a Whisper model from the user's cache."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from tests.support.tools import missing, not_quick

_START_SECONDS = 240  # The first start downloads the model.


@asynccontextmanager
async def whisper_service(size="tiny"):
    """Yields its address. It uses one core: on a busy machine, more only wait on each other."""
    folder = await asyncio.to_thread(_installed)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "wyoming_faster_whisper", "--uri", f"tcp://127.0.0.1:{port}"),
        *("--stt-library", "transformers", "--model", f"openai/whisper-{size}"),
        *("--data-dir", HF_HUB_CACHE, "--beam-size", "1"),
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": folder},
    )
    log = asyncio.create_task(process.stderr.read())
    try:
        async with asyncio.timeout(_START_SECONDS):
            while not await _is_open(port):
                assert process.returncode is None, (await log).decode()
                await asyncio.sleep(0.1)
        yield f"tcp://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        await log


def _installed():
    not_quick("PyTorch")
    if not find_spec("transformers"):
        missing("transformers")
    command = Path(__file__).parents[2] / "script" / "setup-whisper", sys.executable
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return missing(f"Whisper ({done.stderr})") if done.returncode else done.stdout.strip()


async def _is_open(port):
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
