"""Whisper listens to the Pocket path, on the talking checkpoint and on Kyutai's own weights.

The first always runs. It proves that words survive the engine and each door, and says nothing
about how Pocket TTS sounds. The second runs wherever the hub serves those weights.
"""

import asyncio
import difflib
import shlex
import shutil
import time
from contextlib import nullcontext
from pathlib import Path

import aiohttp
import pytest

from tests.engines.pocket.helpers import loaded, require_kernel, without_kernel
from tests.support.commands import run_command
from tests.support.listener import transcribe, words
from tests.support.server import running, server_process, speak, uri_of
from tests.support.standin import talking_standin
from tests.support.tools import free_port
from tests.support.whisper_service import whisper_service
from wyoming_pockettts.audio.pcm import silence
from wyoming_pockettts.engines.pocket import batch
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.settings import Settings

# The first run on a machine teaches the checkpoint.
pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("fast_machine")]

REAL_DATA = Path(__file__).parents[3] / ".cache" / "real-weights"
ASK_AGAIN_SECONDS = 6 * 3600
RATE = 24000
# Whisper hears 30 s in the time that it takes for one word, so these go to it in one clip.
# None has a comma, where a busy machine would cut it into pieces that were never taught.
SENTENCES = (
    "Good morning to you all.",
    "The washing machine has finished.",
    "The front door is locked.",
    "The back door is unlocked.",
    "Would you like me to close the windows?",
    "Someone is at the door.",
    "There is smoke in the garage.",
    "Dinner is ready.",
)
TEXT = " ".join(SENTENCES)


def errors(*clips):
    """How many words Whisper misses, changes or adds in the PCM of `SENTENCES`."""
    heard = transcribe(silence(0.5, RATE).join(clips), RATE)
    print(heard)  # noqa: T201 (pytest shows it when a test fails)
    changes = difflib.SequenceMatcher(None, words(TEXT), words(heard), autojunk=False).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")


def real_weights():
    refused, model = REAL_DATA / "refused", find_model("english", Settings(data_dir=REAL_DATA))
    if refused.exists() and time.time() - refused.stat().st_mtime < ASK_AGAIN_SECONDS:
        pytest.skip(refused.read_text())
    try:
        with loaded("english", Settings(data_dir=REAL_DATA, precision="float")):
            return REAL_DATA / "models"
    except ModelError as error:
        if model.disk_bytes():
            raise
        REAL_DATA.mkdir(parents=True, exist_ok=True)
        refused.write_text(f"The hub does not serve Kyutai's weights here. {error}")
        pytest.skip(refused.read_text())


class Checkpoint:
    """A model, and a data folder that keeps its builds from one test to the next."""

    def __init__(self, name, data):
        self.name, self.data = name, data
        self.flags = "--model", name, "--data-dir", data, "--seed", 1, "--no-cache"

    def settings(self, **changes):
        alone = {"uri": "tcp://127.0.0.1:0", "http": False, "zeroconf": False, "standby": False}
        own = {"model": (self.name,), "data_dir": self.data, "seed": 1, "cache": False}
        return Settings(**alone | own | changes)

    def on_kernel(self, settings):
        parts = find_model(self.name, settings).verdict().parts.values()
        return any("kernel" in part.precision for part in parts)


@pytest.fixture(scope="module", params=["talking", "kyutai"])
def checkpoint(request, tmp_path_factory):
    data = tmp_path_factory.mktemp(request.param)
    if request.param == "talking":
        return Checkpoint(str(talking_standin()), data)
    shutil.copytree(real_weights(), data / "models")
    return Checkpoint("english", data)


@pytest.fixture(scope="module")
def allowed(checkpoint):
    """One error more than in float, which must itself be understood."""

    async def say():
        async with running(checkpoint.settings(precision="float")) as app:
            return (await speak(uri_of(app), TEXT))[0]

    in_float = errors(asyncio.run(say()))
    assert in_float <= len(words(TEXT)) // 10
    return in_float + 1


async def test_a_server_is_understood_through_every_door(checkpoint, allowed, tmp_path):
    require_kernel()
    address, played = f"127.0.0.1:{free_port()}", tmp_path / "played.wav"
    player = shlex.join(["sh", "-c", 'cat > "$0"', str(played)])
    flags = *checkpoint.flags, "--http", address, "--target", f"hall=command:{player}"
    async with (
        server_process(*flags) as server,
        aiohttp.ClientSession(f"http://{address}", raise_for_status=True) as http,
    ):
        while (await (await http.get("/health")).json())["state"] == "starting":  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        wyoming, _ = await speak(server.uri, [f"{sentence} " for sentence in SENTENCES])
        body = {"input": TEXT, "response_format": "pcm", "speed": 1.25}
        faster = await (await http.post("/v1/audio/speech", json=body)).read()
        await http.post("/v1/announcements?wait=true", json={"text": TEXT, "chime": False})
    assert checkpoint.on_kernel(checkpoint.settings())
    assert len(faster) < len(wyoming) / 1.2
    for pcm in (wyoming, faster, played.read_bytes()[44:]):
        assert errors(pcm) <= allowed


@pytest.mark.parametrize("runs_on", ["kernel", "graphs"])
async def test_listeners_who_share_passes_are_understood(
    runs_on, checkpoint, allowed, tmp_path, monkeypatch
):
    sizes, run = [], batch.Batch._pass  # noqa: SLF001
    monkeypatch.setattr(batch.Batch, "_pass", lambda *a: sizes.append(len(a[1])) or run(*a))
    settings = checkpoint.settings()
    if runs_on == "kernel":
        require_kernel()
    else:  # A build without the kernel would replace the one with it.
        shutil.copytree(checkpoint.data, tmp_path / "data", ignore=shutil.ignore_patterns("cache"))
        settings = checkpoint.settings(data_dir=tmp_path / "data")
    with without_kernel() if runs_on == "graphs" else nullcontext():
        async with running(settings) as app:
            spoken = await asyncio.gather(*(speak(uri_of(app), text) for text in SENTENCES))
        assert checkpoint.on_kernel(settings) == (runs_on == "kernel")
    assert max(sizes) >= 4
    assert errors(*(pcm for pcm, _ in spoken)) <= allowed


async def test_verify_passes(checkpoint):
    async with whisper_service() as uri:
        outcome = await asyncio.to_thread(
            run_command, "verify", "--listener", uri, *checkpoint.flags
        )
    assert outcome.status == 0, outcome.out + outcome.err
    assert "Speech is understood" in outcome.out
