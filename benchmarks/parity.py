"""Every published model, as a full-size stand-in, against the reference library in float.

python -m benchmarks.parity [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

from tests.engines.pocket.helpers import decibels, loaded, reference_says, say
from tests.support.standin_maker import make
from wyoming_pockettts.engines.pocket.model import KNOWN_MODELS
from wyoming_pockettts.settings import Settings

TEXT = "Yes; (it’s) – on"
LEAST_DB = 60


def main() -> int:
    results = []
    for name in sys.argv[1:] or KNOWN_MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, name)
            make(folder, name)
            expected = reference_says(folder, TEXT)
            # Without it, what we know of the published model must do, as after a download.
            (folder / "config.yaml").unlink()
            with loaded(folder, Settings(data_dir=scratch, precision="float")) as engine:
                results.append(decibels(expected, say(engine, TEXT, temperature=0)))
        print(f"{name:28}{results[-1]:6.1f} dB over {len(expected) // 1920} frames", flush=True)
    return int(min(results) < LEAST_DB)


if __name__ == "__main__":
    sys.exit(main())
