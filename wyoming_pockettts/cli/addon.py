"""`python -m wyoming_pockettts.cli.addon`: what the add-on's container runs."""

import argparse
import asyncio
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import SecretStr

from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.home_assistant.addon.client import Supervisor
from wyoming_pockettts.home_assistant.addon.options import Layout, Options, settings_for
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import StartNotes
from wyoming_pockettts.system.machine import require_supported_cpu
from wyoming_pockettts.system.signals import begin_serving, exit_soon


def main() -> int | str:
    """The exit status, or the one line that says why it cannot start."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `serve` does, before numpy loads.
    parser = argparse.ArgumentParser(description="Run as a Home Assistant add-on.")
    parser.add_argument("--root", type=Path, default="/", help="Holds data, share and config.")
    parser.add_argument("--supervisor", default="http://supervisor", help="The Supervisor's URL.")
    args = parser.parse_args()
    logging.basicConfig(format=Settings.model_fields["log_format"].default)
    try:
        require_supported_cpu()
        # Taken out of the environment, so that nothing uses it unasked and no child inherits it.
        if not (token := os.environ.pop("SUPERVISOR_TOKEN", "")):
            return "This runs only as an add-on. Elsewhere, run wyoming-pockettts."
        os.environ.pop("HASSIO_TOKEN", None)
        supervisor, layout = Supervisor(args.supervisor, SecretStr(token)), Layout(root=args.root)
        home = supervisor.home_assistant_url, supervisor.token
        settings, notes = settings_for(Options.read(layout), layout, home)
        level = logging.DEBUG if settings.debug else logging.INFO
        logging.getLogger("wyoming_pockettts").setLevel(level)
        _make_folders(settings)
        asyncio.run(_serve(settings, supervisor, notes))
    except PocketTTSError as error:
        return f"Cannot start. {error}"
    return 0


def _make_folders(settings: Settings) -> None:
    """So that people see where their files go."""
    for folder in (settings.voices_folder, settings.chimes_folder):
        with suppress(OSError):  # Whatever needs one says so when it is used.
            folder.mkdir(parents=True, exist_ok=True)


async def _serve(settings: Settings, supervisor: Supervisor, notes: StartNotes) -> None:
    stop = begin_serving()
    from wyoming_pockettts.home_assistant.addon.addon import Addon

    serving = asyncio.create_task(Addon(settings, supervisor, notes=notes).run())
    serving.add_done_callback(lambda _: stop.set())
    await stop.wait()
    if serving.cancel():
        exit_soon()
    with suppress(asyncio.CancelledError):
        await serving


if __name__ == "__main__":
    sys.exit(main())
