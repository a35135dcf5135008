"""Qwen3 stand-ins, made once per version of their generator, and ways to listen to an engine."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock

from tests.support.tools import not_quick
from wyoming_pockettts.engines.base import Sampling, Utterance

ROOT = Path(__file__).parents[2]
FRAMES = 18  # Of every utterance of a tiny stand-in, but the endless one.


def standins(shape="tiny"):
    """The folder of `standin-<size>-<kind>` models, and of `standin-endless`."""
    not_quick("PyTorch")
    source = Path(__file__).with_name("qwen_standin.py").read_bytes()
    folder = ROOT / ".cache" / f"qwen-{shape}-{hashlib.sha256(source).hexdigest()[:12]}"
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            command = [sys.executable, "-m", "tests.support.qwen_standin", "--shape", shape]
            subprocess.run([*command, partial], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
            partial.rename(folder)
    return folder


def weightless(folder, kind="custom_voice", *, size="1b7", width=128, vocoder=True):
    """A model folder that can be recognised but not loaded."""
    talker = {
        "hidden_size": width,
        "codec_language_id": {"english": 2050, "german": 2053, "sichuan_dialect": 2062},
        "spk_id": {"serena": 3066, "ryan": 3061} if kind == "custom_voice" else {},
    }
    config = {"tts_model_type": kind, "tts_model_size": size, "talker_config": talker}
    configs = {folder: {"model_type": "qwen3_tts", **config}}
    if vocoder:
        configs[folder / "speech_tokenizer"] = {"model_type": "qwen3_tts_tokenizer_12hz"}
    for path, content in configs.items():
        path.mkdir(parents=True)
        (path / "config.json").write_text(json.dumps(content))
        (path / "model.safetensors").write_bytes(b"no weights")
    return folder


def utterance(speaker, text="The door is open.", *, language="en", seed=1, **options):
    """Greedy, unless a temperature is given."""
    instructions = options.pop("instructions", None)
    return Utterance(
        text=text,
        source=speaker,
        language=language,
        seed=seed,
        instructions=instructions,
        sampling=Sampling(**{"temperature": 0, **options}),
    )


def speak(engine, *args, **options):
    frames = engine.synthesize(utterance(*args, **options))
    return np.concatenate([frame.samples for frame in frames])


def decibels_apart(audio, reference):
    """The signal-to-noise ratio of `audio`, taking its difference from `reference` as noise."""
    noise = np.sum(np.square(audio - reference, dtype=np.float64))
    return 10 * np.log10(np.sum(np.square(reference, dtype=np.float64)) / max(noise, 1e-30))
