"""`serve`: run the server until a signal stops it."""

import argparse
import asyncio
import logging

from wyoming_pockettts.app import run_app
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.signals import begin_serving, exit_soon

_LOGGER = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:
    """It has only the settings."""


async def run(args: argparse.Namespace, settings: Settings) -> int:  # noqa: ARG001
    """Serve until SIGTERM or SIGINT, or the end of standard input."""
    stop = begin_serving()
    async with run_app(settings) as app:
        ends = [asyncio.create_task(event.wait()) for event in (stop, app.wyoming.finished)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        _LOGGER.info("Stopping")
        exit_soon()
    return 0
