"""Real speech for tests, from a Piper voice kept in the user's Hugging Face cache."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.support.tools import missing, not_quick
from wyoming_pockettts.audio.pcm import Resampler
from wyoming_pockettts.engines.base import Progress, Utterance, VoiceSource
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.settings import Settings

VOICE = "en_US-ljspeech-medium"
VOICE_PATH = f"en/en_US/ljspeech/medium/{VOICE}.onnx"


def real_server():
    """The path of the real wyoming-piper."""
    not_quick("wyoming-piper")
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    program = folder / "wyoming-pockettts" / "wyoming-piper" / "venv" / "bin" / "wyoming-piper"
    if not program.exists():
        missing("wyoming-piper (script/setup-wyoming-piper installs it)")
    return program


def download(repo, filename):
    """A file of the real hub, fetched only if the user's cache lacks it."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    found = try_to_load_from_cache(repo, filename)
    try:
        return Path(found if isinstance(found, str) else hf_hub_download(repo, filename))
    except OSError as error:
        return missing(f"{filename} of {repo} ({error})")


def voice_file():
    """The voice's .onnx file, with its description beside it: a value for `--model`."""
    if not piper.is_installed():
        missing("piper-tts")
    download(piper.REPO, f"{VOICE_PATH}.json")
    return download(piper.REPO, VOICE_PATH)


def install_voice(settings):
    """Put the voice where a download would, so that it is found by name and as the standby."""
    source = voice_file()
    target = settings.models_folder / piper.REPO / "main" / VOICE_PATH
    target.parent.mkdir(parents=True, exist_ok=True)
    for suffix in ("", ".json"):
        Path(f"{target}{suffix}").symlink_to(f"{source}{suffix}")


@cache
def engine():
    """One loaded engine for all tests. Do not close it."""
    with TemporaryDirectory() as folder:
        return piper.recognise_path(voice_file(), Settings(data_dir=folder)).load(Progress())


@cache
def _speech(text, rate, seed):
    utterance = Utterance(text=text, source=VoiceSource(preset=VOICE), language="en", seed=seed)
    samples = np.concatenate([frame.samples for frame in engine().synthesize(utterance)])
    return Resampler(engine().sample_rate, rate).push(samples, last=True)


def speech(text, rate=24000, seed=0):
    """Float samples of the voice saying `text`, the same every time."""
    return _speech(text, rate, seed).copy()
