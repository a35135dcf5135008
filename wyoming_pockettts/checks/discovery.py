"""Whether Home Assistant can find the server by zeroconf."""

import asyncio
from contextlib import suppress
from pathlib import Path

from zeroconf import Error as ZeroconfError
from zeroconf import InterfaceChoice
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

from wyoming_pockettts.checks.report import Finding
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.network import (
    SERVICE_TYPE,
    is_loopback,
    is_wildcard,
    join_address,
    reachable_addresses,
    split_address,
)

_LISTEN_SECONDS = 6.0  # A server that has just started first makes sure that its name is free.
_BY_HAND = "add the Wyoming integration in Home Assistant by host and port"


async def check_discovery(settings: Settings, *, running: bool) -> Finding:
    """A running server must be heard. It changes nothing on the network."""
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
