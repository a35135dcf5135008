"""All checks in order: of an installation, or of the server that is running them."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.api import SpeechParts, open_alone
from wyoming_pockettts.checks.finding import Finding, from_message
from wyoming_pockettts.checks.network import check_connections, check_network
from wyoming_pockettts.checks.speech import check_machine, check_speech
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.monitor import Monitor
from wyoming_pockettts.validation import refusals

_CURE = "The server does not start until this is corrected."


async def check_installation(
    settings: Settings, watch: Callable[[Monitor], AbstractAsyncContextManager[object]]
) -> list[Finding]:
    """Whatever would stop `serve` fails. `watch` may show the progress of the models."""
    findings = await asyncio.to_thread(_refusals, settings)
    refused = {finding.check for finding in findings}
    if "data folder" not in refused:
        findings += await asyncio.to_thread(check_machine, settings)
        subject = "models"
        try:
            async with (
                open_alone(settings.model_copy(update={"standby": False})) as parts,
                watch(parts.monitor),
            ):
                findings += await check_speech(parts, load=True)
                subject = "targets"
                if subject not in refused:
                    await Journal(settings).load()
        except PocketTTSError as error:
            findings.append(from_message(subject, "fail", error, _CURE))
    return findings + await check_network(settings)


async def check_running(settings: Settings, parts: SpeechParts) -> list[Finding]:
    """It takes some seconds, but loads no model and keeps no listener waiting."""
    return [
        *await asyncio.to_thread(_refusals, settings),
        *await asyncio.to_thread(check_machine, settings),
        *await check_speech(parts, load=False),
        *await check_connections(settings, running=True),
    ]


def _refusals(settings: Settings) -> list[Finding]:
    return [from_message(subject, "fail", error, _CURE) for subject, error in refusals(settings)]
