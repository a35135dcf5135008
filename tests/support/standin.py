"""Pocket checkpoints for tests, made once and kept in the user's cache for every clone."""

import hashlib
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from tests.support import piper
from tests.support.tools import not_quick
from wyoming_pockettts.engines.pocket.published import GATED_REPO, OPEN_REPO, releases

_HERE = Path(__file__).parent
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wyoming-pockettts"


def _made_once(name, make, sources, options=()):
    """The folder that `make` fills. Other workers wait for it, and half a folder is made anew."""
    not_quick("PyTorch")
    recipe = b"".join((_HERE / source).read_bytes() for source in sources)
    recipe += repr((name, options, version("pocket-tts"))).encode()
    folder = _CACHE / "checkpoints" / hashlib.sha256(recipe).hexdigest()[:12] / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name("lock")):
        if not (folder.with_name("done").exists() and folder.exists()):
            folder.with_name("done").unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            folder.with_name("done").touch()
    return folder


def pocket_standin(config="english", *, small=True, **options):
    """The folder of a seeded stand-in, named `config`. Tests must not change it."""

    def make(folder):
        from tests.support import standin_maker

        standin_maker.make(folder, config, small=small, **options)

    return _made_once(config, make, ["standin_maker.py"], (small, sorted(options.items())))


def talking_standin():
    """The folder of a checkpoint whose voice `alba` says talking.txt. Making it takes minutes."""

    def make(folder):
        piper.voice_file()
        for name in ("config.json", "model.safetensors"):
            piper.download("kyutai/mimi", name)
        command = sys.executable, "-m", "tests.support.talking_maker", folder
        subprocess.run(command, cwd=_HERE.parents[1], stdout=sys.__stderr__, check=True)

    return _made_once("talking", make, ["talking_maker.py", "talking.txt"])


def publish_as_english(hub, folder, open_folder=None):
    """Put a stand-in on a MockHub, where Kyutai has the default model."""
    release, weights = releases()["english"], "model.safetensors"
    hub.add(GATED_REPO, {release.weights: folder / weights}, release.gated)
    hub.add(OPEN_REPO, {release.weights: (open_folder or folder) / weights}, release.open)
    hub.add(OPEN_REPO, {release.tokenizer: folder / "tokenizer.json"}, release.tokenizer_revision)
    alba = folder / "embeddings" / "alba.safetensors"
    hub.add(OPEN_REPO, {release.voice("alba"): alba}, release.voices_revision)
