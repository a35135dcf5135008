"""The real command line, run in this process to save its start-up time."""

import io
import json
import logging
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from wyoming_pockettts.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_command(*arguments):
    """From an async test, call it with `asyncio.to_thread`."""
    out, err = io.StringIO(), io.StringIO()
    logger = logging.getLogger("wyoming_pockettts")
    level = logger.level
    try:
        with redirect_stdout(out), redirect_stderr(err), patch.object(logging.root, "handlers", []):
            status = main([str(argument) for argument in arguments])
    finally:
        logger.setLevel(level)
    return Outcome(status, out.getvalue(), err.getvalue())
