"""The `doctor` command: try what a server would do, and say how to cure what fails."""

import argparse
import asyncio
import errno
import logging
import secrets
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path

import aiohttp
import aiomqtt
from pydantic import TypeAdapter
from wyoming.client import AsyncClient, AsyncTcpClient, AsyncUnixClient
from wyoming.info import Describe, Info

from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.api import SpeechParts, open_speech
from wyoming_pockettts.checks.discovery import check_discovery
from wyoming_pockettts.checks.report import Finding, check_machine, check_parts, check_problems
from wyoming_pockettts.checks.startup import check_settings, refusals
from wyoming_pockettts.cli import output
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import ModelError, PocketTTSError, SettingsError
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError
from wyoming_pockettts.listening.transcriber import Transcriber, TranscriberError
from wyoming_pockettts.problems import Problem, Problems
from wyoming_pockettts.servers.mqtt.client import broker_fault
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.broker import Broker
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.system.binding import listen
from wyoming_pockettts.system.network import is_wildcard, join_address, split_address
from wyoming_pockettts.version import PROGRAM_NAME

_PATIENCE_SECONDS = 3.0


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """It takes the server's own flags."""
    output.add_json_flag(parser)


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Exit with 1 if a check fails. A warning does not count."""
    if not settings.debug:  # The report has all that would be logged.
        logging.getLogger("wyoming_pockettts").setLevel(logging.CRITICAL)
    problems, findings = await _examine(settings.model_copy(update={"standby": False}))
    failures = sum(finding.status == "fail" for finding in findings)
    if output.wants_json(args):
        lists = {"problems": [*map(asdict, problems)], "checks": [*map(asdict, findings)]}
        output.print_json({"ok": not failures, **lists})
    else:
        rows = []
        for finding in findings:
            status = finding.status if finding.status == "ok" else finding.status.upper()
            rows.append((finding.check, status, finding.detail))
            if advice := f"{finding.cure} {finding.where}".strip():
                rows.append(("", "", f"-> {advice}"))
        output.print_table(("Check", "Result", "Details"), rows)
        print(f"\nFailed checks: {failures}." if failures else "\nNo check failed.")
    return 1 if failures else 0


async def _examine(given: Settings) -> tuple[list[Problem], list[Finding]]:
    """A server that is running has the last word on its problems."""
    found = Problems()
    live = await asyncio.to_thread(LiveSettings, given, check_settings, found)
    settings = live.current
    refused: dict[str, PocketTTSError] = dict(await asyncio.to_thread(list, refusals(settings)))
    findings, running = await _try_ports(settings)
    discovery, theirs, *_ = await asyncio.gather(
        check_discovery(settings, running=running),
        _ask_server(settings),
        _try_connections(settings, found, with_broker="broker" not in refused),
    )
    findings.append(discovery)

    def problems() -> list[Problem]:
        both = {(each.subject, each.name): each for each in (*found, *(theirs or ()))}
        return [both[key] for key in sorted(both)]

    if "data folder" not in refused:
        findings += await asyncio.to_thread(check_machine, settings)
        subject = "models"
        try:
            # The monitor goes on replacing its problems, so it gets a list of its own.
            async with open_speech(live, Problems(), warm=False) as parts:
                async with output.show_progress(parts.monitor):
                    await _try_speech(parts, found)
                findings += await asyncio.to_thread(check_parts, parts, problems())
            subject = "targets"
            await Journal(settings).load()
        except PocketTTSError as error:
            refused[subject] = error
    stops = [Finding.of(subject, "fail", error) for subject, error in refused.items()]
    return problems(), [*stops, *check_problems(problems()), *findings]


async def _try_speech(parts: SpeechParts, found: Problems) -> None:
    """The models on disk that are not large, and their voices, are made to speak."""

    async def speak(model: str | None = None, voice: str | None = None) -> None:
        request = Request(text="Hello.", model=model, voice=voice, raw=True, max_frames=2)
        await parts.service.synthesize(request)

    await asyncio.to_thread(parts.library.scan)
    await parts.voices.refresh()
    for name, model in list(parts.models.items()):
        try:
            if not await asyncio.to_thread(_is_to_be_tried, model, parts.live.current):
                continue
            await speak(model=name)
        except PocketTTSError as error:
            found.report("model", error, name)
            continue
        for voice in parts.voices.menu.listing():
            try:
                if voice.stored and voice.model == name:
                    await speak(voice=voice.name)
            except PocketTTSError as error:
                found.report("voices", error, voice.name)
    parts.monitor.update()
    for problem in parts.problems:
        fault = PocketTTSError(problem.cause, problem.cure, setting=problem.setting)
        if problem.name != "requests":  # Ours, which are reported one by one.
            found.report(problem.subject, fault, problem.name)


def _is_to_be_tried(model: Model, settings: Settings) -> bool:
    """Raises ModelError for one that could not be used."""
    if family := family_of(model):
        family.check_runnable(model)
    if model.disk_bytes():
        return not (family and family.large)
    if settings.local_files_only:
        raise ModelError(
            f"{model.name} is not downloaded, and downloads are switched off.",
            f"Run `models download {model.name}`.",
            setting="local_files_only",
        )
    return False


async def _try_connections(settings: Settings, found: Problems, *, with_broker: bool) -> None:
    async def broker() -> None:
        if not (with_broker and settings.mqtt):
            return
        address = await asyncio.to_thread(Broker.from_settings, settings)
        client = aiomqtt.Client(
            **address.client_arguments(settings.mqtt_version),
            # Under the server's own identifier, this would throw a running server off.
            identifier=f"doctor{secrets.token_hex(6)}",
            timeout=_PATIENCE_SECONDS,
        )
        try:
            async with client:
                pass
        except aiomqtt.MqttError as error:
            found.report("broker", broker_fault(address, error))

    async def home_assistant() -> None:
        if access := settings.ha_access:
            async with HomeAssistant(*access, settings.target_timeout, Problems()) as ha:
                with suppress(HomeAssistantError):
                    await ha.command("get_config")
                if ha.error:
                    found.report("home_assistant", ha.error)

    async def listener() -> None:
        try:
            if settings.listener and settings.listener != "off":
                await Transcriber(settings.listener).describe(settings.language or "en")
        except TranscriberError as error:
            found.report("listener", error)

    await asyncio.gather(broker(), home_assistant(), listener())


async def _try_ports(settings: Settings) -> tuple[list[Finding], bool]:
    """They are opened together, as `serve` opens them. Also whether our server holds them."""
    ports = []
    if settings.uri != "stdio://":
        ports.append(("Wyoming", settings.uri, "uri"))
    if settings.ha_access and settings.announcements:
        ports.append(("clips", settings.clip_address, "clip_address"))
    if settings.http:
        ports.append(("HTTP", join_address(*settings.http_address), "http"))
    findings, running = [], False
    with ExitStack() as held:
        for purpose, address, setting in ports:
            try:
                held.enter_context(closing(await listen(_HangUp, address, setting)))
            except SettingsError as error:
                ours = getattr(error.__cause__, "errno", None) == errno.EADDRINUSE
                if purpose == "Wyoming":
                    ours = running = ours and await _is_our_wyoming(address)
                elif purpose == "HTTP":
                    ours = ours and await _ask_server(settings) is not None
                else:
                    ours = ours and running
                detail = f"The server is running, with {purpose} on {address}."
                findings.append(
                    Finding("ports", "ok", detail) if ours else Finding.of("ports", "fail", error)
                )
            else:
                findings.append(Finding("ports", "ok", f"{address} is free for {purpose}."))
                if address.startswith("unix://"):
                    held.callback(Path(address.removeprefix("unix://")).unlink, missing_ok=True)
    return findings, running


async def _ask_server(settings: Settings) -> list[Problem] | None:
    """The problems of the server at our HTTP address, or None if it is not one of ours."""
    if not settings.http:
        return None
    host, port = settings.http_address
    url = f"http://{join_address(_own(host), port)}/health"

    async def ask(headers: dict[str, str]) -> list[Problem] | None:
        async with aiohttp.request("GET", url, headers=headers, allow_redirects=False) as response:
            if response.headers.get("Server") != "wyoming-pockettts":
                return None
            listed = (await response.json()).get("problems", [])
            return TypeAdapter(list[Problem]).validate_python(listed)

    with suppress(aiohttp.ClientError, OSError, ValueError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            problems = await ask({})  # Another program on that port must not get the key.
            if problems is None or not settings.api_key:
                return problems
            return await ask({"Authorization": f"Bearer {settings.api_key.get_secret_value()}"})
    return None


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _own(host: str) -> str:
    return "127.0.0.1" if is_wildcard(host) else host


async def _is_our_wyoming(uri: str) -> bool:
    scheme, _, address = uri.partition("://")
    client: AsyncClient
    if scheme == "unix":
        client = AsyncUnixClient(address)
    else:
        host, port = split_address(address)
        client = AsyncTcpClient(_own(host), port)
    with suppress(Exception):  # Any program may be there, and answer anything.
        async with asyncio.timeout(_PATIENCE_SECONDS), client:
            await client.write_event(Describe().event())
            if event := await client.read_event():
                return any(program.name == PROGRAM_NAME for program in Info.from_event(event).tts)
    return False
