"""`python -m wyoming_pockettts.cli.addon`: what the add-on's container runs."""

import argparse
import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import SecretStr

from wyoming_pockettts.errors import PocketTTSError, locate_settings_with
from wyoming_pockettts.home_assistant.addon.client import Supervisor
from wyoming_pockettts.home_assistant.addon.findings import CHECK_SECONDS, Findings
from wyoming_pockettts.home_assistant.addon.options import Layout, Options, in_addon, layers_for
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import merge
from wyoming_pockettts.system.machine import require_supported_cpu
from wyoming_pockettts.system.signals import begin_serving, exit_soon
from wyoming_pockettts.system.threads import in_background

if TYPE_CHECKING:
    from wyoming_pockettts.app import App
    from wyoming_pockettts.engines.base import Model

_OUR_LOGGER = logging.getLogger("wyoming_pockettts")


def main() -> int | str:
    """The exit status, or the one line that says why it cannot start."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `serve` does, before numpy loads.
    parser = argparse.ArgumentParser(description="Run as a Home Assistant add-on.")
    parser.add_argument("--root", type=Path, default="/", help="Holds data, share and config.")
    parser.add_argument("--supervisor", default="http://supervisor", help="The Supervisor's URL.")
    args = parser.parse_args()
    logging.basicConfig(format=Settings.model_fields["log_format"].default)
    _OUR_LOGGER.setLevel(logging.INFO)
    locate_settings_with(in_addon)
    try:
        require_supported_cpu()
        # Taken out of the environment, so that nothing uses it unasked and no child inherits it.
        if not (token := os.environ.pop("SUPERVISOR_TOKEN", "")):
            return "This runs only as an add-on. Elsewhere, run wyoming-pockettts."
        os.environ.pop("HASSIO_TOKEN", None)
        asyncio.run(_serve(Layout(root=args.root), Supervisor(args.supervisor, SecretStr(token))))
    except PocketTTSError as error:
        return f"Cannot start. {error}"
    return 0


@asynccontextmanager
async def run_addon(
    layout: Layout,
    supervisor: Supervisor,
    models: "Sequence[Model] | None" = None,
    check_seconds: float = CHECK_SECONDS,
) -> "AsyncIterator[App]":
    """Serve for the length of the block, and follow what the Supervisor finds."""
    from wyoming_pockettts.app import run_app  # NumPy must wait for the check of the processor.
    from wyoming_pockettts.home_assistant.addon.whisper import follow_pipelines

    home = supervisor.home_assistant_url, supervisor.token
    layers = layers_for(Options.read(layout), layout, home)
    given = merge(layers).settings
    if given.debug:
        _OUR_LOGGER.setLevel(logging.DEBUG)
    for folder in (given.voices_folder, given.chimes_folder):  # So people see where files go.
        with suppress(OSError):  # Whatever needs one says so when it is used.
            folder.mkdir(parents=True, exist_ok=True)
    findings = Findings(supervisor, given)
    async with run_app(layers, models, await findings.at_start()) as app:
        jobs = [
            findings.follow(app.live, app.wyoming.port, check_seconds),
            findings.doubt_on_failure(app.announcer.events.cursor()),
        ]
        if app.home_assistant:
            jobs.append(follow_pipelines(app.home_assistant, app.listening, check_seconds))
        async with in_background(*jobs):
            yield app


async def _serve(layout: Layout, supervisor: Supervisor) -> None:
    async def serve() -> None:
        async with run_addon(layout, supervisor):
            await asyncio.Future()

    stop = begin_serving()
    serving = asyncio.create_task(serve())
    serving.add_done_callback(lambda _: stop.set())
    await stop.wait()
    if serving.cancel():
        exit_soon()
    with suppress(asyncio.CancelledError):
        await serving


if __name__ == "__main__":
    sys.exit(main())
