"""The child's side of `child.run_in_child`."""

import json
import os
import sys
import threading
from pathlib import Path

from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.errors import ModelError, PocketTTSError


def main() -> int:
    """Do the task that is named, with the arguments on the first line of input."""
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    arguments |= {name: Path(path) for name, path in arguments.pop("paths").items()}
    description = Description(**arguments.pop("description"))
    try:
        try:
            if sys.argv[1] == "build":
                from wyoming_pockettts.engines.pocket.build.assembly import Assembly

                Assembly(description=description, **arguments).build()
            else:
                from wyoming_pockettts.engines.pocket.build.clone import clone

                clone(description, **arguments)
        except OSError as error:
            raise ModelError(
                f"Cannot write under {arguments['out'].parent}: {error.strerror or error}.",
                "Make room there, or choose another data folder.",
                setting="data_dir",
            ) from error
    except PocketTTSError as error:
        sys.stderr.write(f"\n{json.dumps([type(error).__name__, vars(error)])}\n")
        return 1
    return 0


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    raise SystemExit(main())
