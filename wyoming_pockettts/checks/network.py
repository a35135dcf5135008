"""Checks of the ports, discovery, the broker and Home Assistant. They change nothing there."""

import asyncio
import errno
import secrets
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import aiohttp
import aiomqtt
from wyoming.client import AsyncClient, AsyncTcpClient, AsyncUnixClient
from wyoming.info import Describe, Info
from zeroconf import Error as ZeroconfError
from zeroconf import InterfaceChoice
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

from wyoming_pockettts.checks.finding import Finding, from_message
from wyoming_pockettts.errors import PocketTTSError, SettingsError
from wyoming_pockettts.home_assistant.client import HomeAssistant
from wyoming_pockettts.listening.transcriber import Transcriber, TranscriberError
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.broker import Broker
from wyoming_pockettts.system.binding import listen
from wyoming_pockettts.system.network import (
    SERVICE_TYPE,
    is_loopback,
    is_wildcard,
    join_address,
    reachable_addresses,
    split_address,
)
from wyoming_pockettts.version import PROGRAM_NAME

_PATIENCE_SECONDS = 3.0
_LISTEN_SECONDS = 6.0  # A server that has just started first makes sure that its name is free.
_BY_HAND = "add the Wyoming integration in Home Assistant by host and port"


async def check_network(settings: Settings) -> list[Finding]:
    """The ports are opened together, as `serve` opens them. One that it holds already is fine."""
    ports = []
    if settings.uri != "stdio://":
        ports.append(("Wyoming", settings.uri, "uri"))
    if settings.ha_access:
        ports.append(("clips", settings.clip_address, "clip_address"))
    if settings.http:
        ports.append(("HTTP", join_address(*settings.http_address), "http"))
    findings, running = [], False
    with ExitStack() as held:
        for purpose, address, flag in ports:
            try:
                held.enter_context(closing(await listen(_HangUp, address, flag)))
            except SettingsError as error:
                ours = getattr(error.__cause__, "errno", None) == errno.EADDRINUSE
                if purpose == "Wyoming":
                    ours = running = ours and await _is_our_wyoming(address)
                elif purpose == "HTTP":
                    ours = ours and await _is_our_http(*settings.http_address)
                else:
                    ours = ours and running
                found = Finding(
                    "ports", "ok", f"The server is running, with {purpose} on {address}."
                )
                findings.append(found if ours else from_message("ports", "fail", error))
            else:
                findings.append(Finding("ports", "ok", f"{address} is free for {purpose}."))
                if address.startswith("unix://"):
                    held.callback(Path(address.removeprefix("unix://")).unlink, missing_ok=True)
    return findings + await check_connections(settings, running=running)


async def check_connections(settings: Settings, *, running: bool) -> list[Finding]:
    """Discovery, the broker, Home Assistant and the listener."""
    checks = _discovery(settings, running=running), _broker(settings), _home_assistant(settings)
    return [finding for finding in await asyncio.gather(*checks, _listener(settings)) if finding]


async def _listener(settings: Settings) -> Finding | None:
    if not settings.listener or settings.listener == "off":
        return None
    try:
        program = await Transcriber(settings.listener).describe(settings.language or "en")
    except TranscriberError as error:
        return from_message("listener", "warn", error)
    return Finding("listener", "ok", f"{program} answers at {settings.listener}.")


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _own(host: str) -> str:
    return "127.0.0.1" if is_wildcard(host) else host


async def _is_our_http(host: str, port: int) -> bool:
    url = f"http://{join_address(_own(host), port)}/health"
    with suppress(aiohttp.ClientError, OSError):
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            aiohttp.request("GET", url, allow_redirects=False) as response,
        ):
            return response.headers.get("Server") == "wyoming-pockettts"
    return False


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


async def _discovery(settings: Settings, *, running: bool) -> Finding:
    scheme, _, address = settings.uri.partition("://")
    if scheme != "tcp":
        return Finding("discovery", "ok", "Off. Home Assistant can only use a tcp:// address.")
    host, port = split_address(address)
    if not settings.wants_discovery(host):
        only = " Only this machine can connect." if is_loopback(host) else ""
        detail = f"Off. An add-on is found without it; otherwise, {_BY_HAND}.{only}"
        return Finding("discovery", "ok", detail)
    try:
        return await _announcement(host, port, running=running)
    except (OSError, RuntimeError, ZeroconfError) as error:
        cure = f"Connect this machine and allow UDP port 5353, or {_BY_HAND}."
        return Finding("discovery", "fail", f"Zeroconf cannot start: {error}.", cure)


async def _announcement(host: str, port: int, *, running: bool) -> Finding:
    addresses = await asyncio.to_thread(reachable_addresses, host)
    if not addresses:
        raise OSError("this machine has no network address")
    where = join_address(addresses[0], port)
    interfaces = InterfaceChoice.All if is_wildcard(host) else addresses
    async with AsyncZeroconf(interfaces=interfaces) as zeroconf:
        name = await _find_announced(zeroconf, addresses, port) if running else None
    if running and not name:
        cure = (
            "Start the server without --no-zeroconf and allow UDP port 5353 in the firewall, "
            f"or {_BY_HAND}."
        )
        return Finding("discovery", "fail", f"Nothing announces the server at {where}.", cure)
    detail = f"Announced as {name} at {where}." if name else f"It will be announced at {where}."
    if _behind_a_bridge(addresses[0]):
        cure = f"That looks like a container's own network. Use --network host, or {_BY_HAND}."
        return Finding("discovery", "warn", detail, cure)
    return Finding("discovery", "ok", detail)


def _behind_a_bridge(address: str) -> bool:
    contained = any(Path(marker).exists() for marker in ("/.dockerenv", "/run/.containerenv"))
    return contained and address.startswith(("172.", "10.88."))


async def _find_announced(zeroconf: AsyncZeroconf, addresses: list[str], port: int) -> str | None:
    names: asyncio.Queue[str] = asyncio.Queue(256)

    def heard(name: str, **_: object) -> None:
        with suppress(asyncio.QueueFull):
            names.put_nowait(name)

    with suppress(TimeoutError):
        async with (
            AsyncServiceBrowser(zeroconf.zeroconf, SERVICE_TYPE, handlers=[heard]),
            asyncio.timeout(_LISTEN_SECONDS),
        ):
            while True:
                name = await names.get()
                info = await zeroconf.async_get_service_info(SERVICE_TYPE, name, 1000)
                if info and info.port == port and set(info.parsed_addresses()) & set(addresses):
                    return name.removesuffix(f".{SERVICE_TYPE}")
    return None


async def _broker(settings: Settings) -> Finding | None:
    if not settings.mqtt:
        return Finding("broker", "ok", "None is set (--mqtt).")
    try:
        broker = await asyncio.to_thread(Broker.from_settings, settings)
    except SettingsError:
        return None  # It is among the refusals.
    client = aiomqtt.Client(
        **broker.client_arguments(settings.mqtt_version),
        # Under the server's own identifier, this would throw a running server off.
        identifier=f"doctor{secrets.token_hex(6)}",
        timeout=_PATIENCE_SECONDS,
    )
    try:
        async with client:
            return Finding("broker", "ok", f"{broker} accepts the connection.")
    except aiomqtt.MqttCodeError as error:
        cure = "Check the user name and password in --mqtt, and --mqtt-version."
        return Finding("broker", "fail", f"{broker} refuses the connection: {error}.", cure)
    except aiomqtt.MqttError as error:
        cure = "Check that the broker runs, and the host, port and mqtt:// or mqtts:// in --mqtt."
        if "CERTIFICATE" in str(error):
            cure = "Give its CA with --mqtt-ca, and use the host name that its certificate has."
        return Finding("broker", "fail", f"Cannot reach {broker}: {error}.", cure)


async def _home_assistant(settings: Settings) -> Finding:
    check = "Home Assistant"
    if not settings.ha_access:
        return Finding(check, "ok", "No access is set (--ha-url). Only announcements use it.")
    url, token = settings.ha_access
    try:
        async with HomeAssistant(url, token, settings.target_timeout, Problems()) as ha:
            await ha.command("get_config")
    except PocketTTSError as error:
        return from_message(check, "fail", error)
    return Finding(check, "ok", f"{url} accepts the token.")
