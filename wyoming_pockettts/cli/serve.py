"""`serve`: run the server until a signal stops it."""

import argparse
import asyncio
import logging
import os
import signal
import sys
import threading

from wyoming_pockettts.app import run_app
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)

_EXIT_WITHIN_SECONDS = 1.8


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:
    """It has only the settings."""


async def run(args: argparse.Namespace, settings: Settings) -> int:  # noqa: ARG001
    """Serve until SIGTERM or SIGINT, or the end of standard input."""
    # A frame's audio should not wait five milliseconds for its turn at the interpreter.
    sys.setswitchinterval(0.001)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with run_app(settings) as app:
        ends = [asyncio.create_task(event.wait()) for event in (stop, app.wyoming.finished)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        _LOGGER.info("Stopping")
        # A thread inside a native library cannot be interrupted. All files are written atomically.
        deadline = threading.Timer(_EXIT_WITHIN_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()
    return 0
