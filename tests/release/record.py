"""Writes 1.0.0/ by running that release. What it holds is never edited to make a test pass.

git worktree add ../released e771202
python -m tests.release.record ../released
"""

import asyncio
import json
import shutil
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile

from tests.release import observe
from tests.release.program import HERE, RECORDED, Program, fetch, finished
from tests.support.broker import Broker
from tests.support.qwen import standins
from tests.support.server import until
from tests.support.standin import pocket_standin

DATA = RECORDED / "data"
DESIGN = "A bright, young guide."
LEXICON = (
    "[version 1]\n# Ours\nSiobhán = shiv awn\n/\\bRm (\\d+)/ = room \\1\n\n[de]\nWLAN = weh lahn\n"
)
WAITING = {"text": "Tea is ready.", "voice": "marius", "language": "en", "speed": 2.0}
WAITING |= {"volume": 0.5, "chime": "gong", "targets": ["kitchen"], "expires": 4e9}


def server_flags(model, data_dir, broker):
    return (
        *("--model", model, "--data-dir", data_dir, "--precision", "float", "--seed", 1),
        *("--mqtt", broker.url, *observe.TARGETS, "--max-job-hours", 1e6),
    )


def qwen_model(kind):
    return standins() / f"standin-0.0B-{kind}"


def write_sound(path, seconds):
    time = np.arange(round(seconds * 8000)) / 8000
    soundfile.write(path, 0.2 * np.sin(900 * time) * (1.2 + np.sin(25 * time)), 8000)
    return path


def store_voices(old, model, data, scratch):
    def voices(*arguments, model=model):
        old.run("voices", *arguments, "--model", model, "--data-dir", data, "--precision", "float")

    sample = write_sound(scratch / "sample.flac", 1.3)
    details = "--language", "en-GB", "--description", "Zoë at home", "--licence", "Family only"
    voices("add", "Grandma Zoë", sample, *details, "--temperature", 0.2)
    voices("export", "Grandma Zoë", "-o", data / "voices" / "state.safetensors")
    voices("add", "night", "--base", "alba", "--speed", 0.8, "--volume", 0.5)

    base, design = qwen_model("Base"), qwen_model("VoiceDesign")
    voices("add", "ben", sample, "--transcript", "Hello there.", model=base)
    voices("export", "ben", "-o", data / "voices" / "prompt.pb", model=base)
    voices("remove", "ben", model=base)
    voices("add", "guide", "--design", DESIGN, "--instructions", "Slowly.", model=design)
    voices("preview", "guide", "--text", "Hi.", "-o", scratch / "guide.wav", model=design)


async def store_the_rest(old, model, data, broker):
    """The server is killed with one announcement playing, and one held by quiet hours."""
    (data / "chimes").mkdir()
    write_sound(data / "chimes" / "gong.wav", 0.1)
    now = datetime.now().astimezone()
    quiet = f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"
    flags = "--quiet-hours", quiet, "--quiet-mode", "hold", "--sample-rate", 8000
    async with old.serving(*server_flags(model, data, broker), *flags) as server:
        await fetch(server, "PUT", "/v1/lexicon", json={"text": LEXICON})
        await fetch(server, "PUT", "/v1/audio/default-voice", json={"voice": "night"})
        short, long = {"input": "Hi.", "speed": 4}, {"input": "This goes on. " * 2000}
        await finished(server, await fetch(server, "POST", observe.JOBS, json=short))
        job = await fetch(server, "POST", observe.JOBS, json=long)
        await fetch(server, "POST", f"{observe.JOBS}/{job['job_id']}/cancel")
        await finished(server, job)
        playing = {"text": "Smoke.", "id": "playing", "priority": "urgent"}
        for message in (WAITING | {"id": "waiting"}, playing | {"targets": ["Living Room"]}):
            await fetch(server, "POST", "/v1/announcements", json=message)
        journals = (data / "announcements").glob
        await until(lambda: any('"playing":["' in path.read_text() for path in journals("*.json")))


async def record(source, scratch):
    old, model, data = Program(source), pocket_standin(end_bias=-4.5), scratch / "data"
    store_voices(old, model, data, scratch)
    async with Broker(scratch) as broker:
        await store_the_rest(old, model, data, broker)
        name = await old.zeroconf_name(data)
        shutil.rmtree(DATA, ignore_errors=True)
        shutil.copytree(data, DATA, ignore=shutil.ignore_patterns("cache", "models", "uploads"))
        async with old.serving(*server_flags(model, data, broker)) as server:
            stored = await observe.home(server) | {"zeroconf": name}
    async with (
        Broker(scratch) as broker,
        broker.watcher() as watcher,
        old.serving(*server_flags(model, scratch / "new", broker)) as server,
    ):
        interfaces = {
            "wyoming": await observe.wyoming(server),
            "mqtt": await observe.mqtt(watcher),
            "http": await observe.http_api(server),
            "python": old.script(HERE / "python_names.py", model, scratch / "new"),
            "addon": observe.addon(source / "addon" / "config.yaml"),
            "blueprint": observe.blueprint(source / "blueprints" / "announce.yaml"),
            "command line": old.script(HERE / "flag_names.py"),
        }
    old.run("cache", "clear", "--config", RECORDED / "settings.toml", "--data-dir", data)
    for name, content in (("stored", stored), ("interfaces", interfaces)):
        text = json.dumps(content, indent=1, ensure_ascii=False)
        (RECORDED / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(Path(sys.argv[1]).resolve(), Path(folder)))
