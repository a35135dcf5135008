"""Small seeded Pocket checkpoints, made once and kept between runs."""

import hashlib
from pathlib import Path

from filelock import FileLock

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
