"""Runs a build or a clone in a child process, so that the server never holds its memory."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress

from wyoming_pockettts import errors

_CHECK_SECONDS = 0.1


def run_in_child(task: str, arguments: Mapping[str, object], check: Callable[[], None]) -> None:
    """Block until it is done. `check` is called meanwhile, and may raise to end it."""
    command = [sys.executable, "-P", "-m", "wyoming_pockettts.engines.pocket.build", task]
    # It imports from where we do, and not from the working directory.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(  # noqa: S603 (the arguments travel as JSON)
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        ) as child,
    ):
        try:
            with suppress(BrokenPipeError):
                if child.stdin:  # It stays open: the child exits when it closes, even if we die.
                    child.stdin.write(json.dumps(arguments, default=str).encode() + b"\n")
                    child.stdin.flush()
            while child.poll() is None:
                check()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_CHECK_SECONDS)
        finally:
            child.kill()
        if child.returncode:
            output.seek(0)
            raise _failure(child.returncode, output.read().decode(errors="replace"))


def _failure(status: int, output: str) -> errors.PocketTTSError:
    if status < 0:
        return errors.ModelError(
            f"Preparing the model was ended by signal {-status}, most likely for lack of memory.",
            "Free some, or use a smaller model such as english_18m_2026-10.",
            setting="model",
        )
    last_line = output.strip().rpartition("\n")[2]
    with suppress(ValueError, AttributeError, TypeError):
        kind, fields = json.loads(last_line)
        error: errors.PocketTTSError = getattr(errors, kind)(**fields)
        return error
    return errors.ModelError(
        f"Preparing the model failed ({last_line or f'status {status}'}).",
        "Check that the disk is not full, and try again.",
    )
