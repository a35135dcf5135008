"""Checks of the ports, discovery, the broker and Home Assistant. They change nothing there."""

import asyncio
import errno
import logging
import os
import secrets
from contextlib import suppress
from pathlib import Path

import aiohttp
import aiomqtt
from wyoming.client import AsyncClient, AsyncTcpClient, AsyncUnixClient
from wyoming.info import Describe, Info
from zeroconf import Error as ZeroconfError
from zeroconf import InterfaceChoice
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

from wyoming_pockettts.announce.home_assistant.client import HomeAssistant
from wyoming_pockettts.cli.checks.finding import Finding, from_message
from wyoming_pockettts.errors import PocketTTSError, SettingsError
from wyoming_pockettts.network import (
    is_loopback,
    is_wildcard,
    join_address,
    listen_error,
    reachable_addresses,
    split_address,
)
from wyoming_pockettts.servers.discovery import SERVICE_TYPE, wants_discovery
from wyoming_pockettts.servers.http.access import Access
from wyoming_pockettts.servers.mqtt.broker import Broker
from wyoming_pockettts.servers.wyoming.info import PROGRAM_NAME
from wyoming_pockettts.settings import Settings

_PATIENCE_SECONDS = 3.0
_LISTEN_SECONDS = 6.0  # A server that has just started first makes sure that its name is free.
_BY_HAND = "add the Wyoming integration in Home Assistant by host and port"


async def check_network(settings: Settings) -> list[Finding]:
    """A port that is taken is fine if it is this server that answers on it."""
    running = await _is_our_wyoming(settings.uri)
    checks = [_wyoming(settings, running=running)]
    if settings.http:
        checks.append(_http(settings))
    if settings.ha_access:
        checks.append(_port("clips", settings.clip_address, "--clip-address", ours=running))
    checks += [_discovery(settings, running=running), _broker(settings), _home_assistant(settings)]
    return list(await asyncio.gather(*checks))


async def _wyoming(settings: Settings, *, running: bool) -> Finding:
    scheme, _, address = settings.uri.partition("://")
    if scheme == "tcp":
        return await _port("Wyoming", address, "--uri", ours=running)
    if scheme == "unix" and not running and not os.access(Path(address).parent, os.W_OK):
        cure = "Make its folder writable, or choose another with --uri."
        return Finding("ports", "fail", f"Wyoming cannot make the socket {address}.", cure)
    return Finding("ports", "ok", f"Wyoming uses {settings.uri}.")


async def _http(settings: Settings) -> Finding:
    try:
        Access(settings)
    except SettingsError as error:
        return from_message("ports", "fail", error)
    host, port = settings.http_address
    address, ours = join_address(host, port), False
    if _in_use(await _bind_error(host, port)):
        with suppress(aiohttp.ClientError, OSError):
            async with (
                asyncio.timeout(_PATIENCE_SECONDS),
                aiohttp.ClientSession() as session,
                session.get(
                    f"http://{join_address(_own(host), port)}/health", allow_redirects=False
                ) as response,
            ):
                ours = response.headers.get("Server") == "wyoming-pockettts"
    return await _port("HTTP", address, "--http", ours=ours)


async def _port(purpose: str, address: str, flag: str, *, ours: bool) -> Finding:
    error = await _bind_error(*split_address(address))
    if error is None:
        return Finding("ports", "ok", f"{address} is free for {purpose}.")
    if ours and _in_use(error):
        return Finding("ports", "ok", f"The server is running, with {purpose} on {address}.")
    return from_message("ports", "fail", listen_error(address, flag, error))


async def _bind_error(host: str, port: int) -> OSError | None:
    try:
        server = await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port)
    except OSError as error:
        return error
    server.close()
    return None


def _own(host: str) -> str:
    return "127.0.0.1" if is_wildcard(host) else host


async def _is_our_wyoming(uri: str) -> bool:
    scheme, _, address = uri.partition("://")
    client: AsyncClient
    if scheme == "unix":
        client = AsyncUnixClient(address)
    elif scheme == "tcp":
        host, port = split_address(address)
        if not _in_use(await _bind_error(host, port)):
            return False
        client = AsyncTcpClient(_own(host), port)
    else:
        return False
    with suppress(Exception):  # Any program may be there, and answer anything.
        async with asyncio.timeout(_PATIENCE_SECONDS), client:
            await client.write_event(Describe().event())
            if event := await client.read_event():
                return any(program.name == PROGRAM_NAME for program in Info.from_event(event).tts)
    return False


def _in_use(error: OSError | None) -> bool:
    return error is not None and error.errno == errno.EADDRINUSE


async def _discovery(settings: Settings, *, running: bool) -> Finding:
    scheme, _, address = settings.uri.partition("://")
    if scheme != "tcp":
        return Finding("discovery", "ok", "Off. Home Assistant can only use a tcp:// address.")
    host, port = split_address(address)
    if not wants_discovery(settings, host):
        only = " Only this machine can connect." if is_loopback(host) else ""
        return Finding("discovery", "ok", f"Off: {_BY_HAND}.{only}")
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


async def _broker(settings: Settings) -> Finding:
    if not settings.mqtt:
        return Finding("broker", "ok", "None is set (--mqtt).")
    try:
        broker = await asyncio.to_thread(Broker.from_settings, settings)
    except SettingsError as error:
        return Finding("broker", "fail", "The broker's settings cannot be used.", str(error))
    version = aiomqtt.ProtocolVersion
    client = aiomqtt.Client(
        broker.host,
        broker.port,
        username=broker.username,
        password=broker.password,
        tls_context=broker.tls,
        # Under the server's own identifier, this would throw a running server off.
        identifier=f"doctor{secrets.token_hex(6)}",
        protocol=version.V5 if settings.mqtt_version == "5" else version.V311,
        timeout=_PATIENCE_SECONDS,
        logger=logging.Logger("mqtt", logging.CRITICAL),  # noqa: LOG001 (it stays out of the log)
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
        if settings.ha_url or settings.ha_token:
            return Finding(
                check, "fail", "Its access is half set.", "Give --ha-url and --ha-token."
            )
        return Finding(check, "ok", "No access is set (--ha-url). Only announcements use it.")
    url, token = settings.ha_access
    try:
        await HomeAssistant(url, token, settings.target_timeout).house()
    except PocketTTSError as error:
        return from_message(check, "fail", error)
    return Finding(check, "ok", f"{url} accepts the token.")
