"""`cache clear`: forget the sentences that were spoken."""

import argparse
import asyncio

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.sentences import AudioCache


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """Add the command's own arguments."""
    parser.add_argument("action", choices=["clear"])


async def run(args: argparse.Namespace, settings: Settings) -> int:  # noqa: ARG001
    """Safe while a server runs on the same folder."""
    try:
        count = await asyncio.to_thread(AudioCache(settings).clear)
    except OSError as error:
        raise SettingsError(f"Cannot delete {error.filename}: {error.strerror}.") from error
    print(f"Deleted {count} cached sentences.")
    return 0
