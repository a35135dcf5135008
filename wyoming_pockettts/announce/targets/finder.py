"""Finding Wyoming satellites and sound services by zeroconf."""

import asyncio
import logging
from collections.abc import Callable
from urllib.parse import urlsplit

from wyoming.event import Event, async_write_event
from zeroconf import InterfaceChoice, ServiceStateChange, Zeroconf
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

from wyoming_pockettts.announce.names import printable
from wyoming_pockettts.announce.targets.wyoming import WyomingTarget, connect, read_reply
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.network import SERVICE_TYPE, is_loopback

_LOGGER = logging.getLogger(__name__)
MAX_SERVICES = 128
_ATTEMPTS = 3


async def find_targets(
    settings: Settings, found: Callable[[str, str, WyomingTarget], None]
) -> None:
    """Report each service's name, its own name for itself and its target, until cancelled.

    A server that listens on loopback looks only there.
    """
    local = is_loopback(urlsplit(settings.uri).hostname or "")
    seen: asyncio.Queue[str] = asyncio.Queue(MAX_SERVICES)

    def on_change(name: str, state_change: ServiceStateChange, **_: object) -> None:
        if state_change is not ServiceStateChange.Removed and not seen.full():
            seen.put_nowait(name)

    async def examine(zeroconf: Zeroconf) -> None:
        while True:
            service = await seen.get()
            if result := await _describe(zeroconf, service, settings.target_timeout):
                found(service, *result)

    try:
        network = AsyncZeroconf(interfaces=["127.0.0.1"] if local else InterfaceChoice.All)
    except (OSError, RuntimeError) as error:
        _LOGGER.warning("Cannot look for targets: %s. Add them by their addresses.", error)
        return
    async with (
        network,
        AsyncServiceBrowser(network.zeroconf, SERVICE_TYPE, handlers=[on_change]),
        asyncio.TaskGroup() as group,
    ):
        for _ in range(8):  # A service that never answers holds up only one of these.
            group.create_task(examine(network.zeroconf))


async def _describe(
    zeroconf: Zeroconf, service: str, seconds: float
) -> tuple[str, WyomingTarget] | None:
    """Every kind of Wyoming service has this type, so each is asked what it is."""
    for attempt in range(_ATTEMPTS):
        await asyncio.sleep(attempt)  # A satellite registers before it listens.
        try:
            record = AsyncServiceInfo(SERVICE_TYPE, service)
            if not await record.async_request(zeroconf, 1000 * seconds) or not record.port:
                continue
            host = record.parsed_scoped_addresses()[0]
            async with (
                asyncio.timeout(seconds),
                connect(host, record.port, seconds) as (reader, writer),
            ):
                await async_write_event(Event("describe"), writer)
                info = (await read_reply(reader)).data
            player = info.get("satellite") or next(iter(info.get("snd") or ()), None)
            if not player:
                return None
            name = printable(str(player.get("name") or service.partition(".")[0]))
            name = name.replace(":", " ").replace(".", " ")  # Never an area or an entity id.
            return name, WyomingTarget(host, record.port, seconds)
        except Exception as error:  # noqa: BLE001 - anything on the network may answer anything
            _LOGGER.debug("%r is not a target: %r", service, error)
    return None
