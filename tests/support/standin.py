"""Small seeded Pocket checkpoints, made once and kept between runs."""

import hashlib
from pathlib import Path

from filelock import FileLock

from wyoming_pockettts.engines.pocket.published import GATED_REPO, OPEN_REPO, releases

_MAKER = Path(__file__).with_name("standin_maker.py")
_CACHE = Path(__file__).parents[2] / ".cache" / "pocket"


def pocket_standin(config="english", *, small=True, **options):
    """The folder of a stand-in, named `config`. Tests must not change it."""
    recipe = _MAKER.read_bytes() + repr((config, small, sorted(options.items()))).encode()
    folder = _CACHE / hashlib.sha256(recipe).hexdigest()[:12] / config
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name("lock")):
        if not folder.with_name("done").exists():
            from tests.support.standin_maker import make

            make(folder, config, small=small, **options)
            folder.with_name("done").touch()
    return folder


def publish_as_english(hub, folder, open_folder=None):
    """Put a stand-in on a MockHub, where Kyutai has the default model."""
    release, weights = releases()["english"], "model.safetensors"
    hub.add(GATED_REPO, {release.weights: folder / weights}, release.gated)
    hub.add(OPEN_REPO, {release.weights: (open_folder or folder) / weights}, release.open)
    hub.add(OPEN_REPO, {release.tokenizer: folder / "tokenizer.json"}, release.tokenizer_revision)
    alba = folder / "embeddings" / "alba.safetensors"
    hub.add(OPEN_REPO, {release.voice("alba"): alba}, release.voices_revision)
