"""Announces the Wyoming port by zeroconf, so that Home Assistant offers it by itself."""

import asyncio
import importlib
import logging
import re
import secrets
import socket
from contextlib import suppress
from typing import Self

from wyoming_pockettts.errors import where_is
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.network import SERVICE_TYPE, is_wildcard, reachable_addresses

_LOGGER = logging.getLogger(__name__)

_CHECK_SECONDS = 30.0
_MAX_LABEL_BYTES = 63


class Discovery:
    """Announces while its `async with` block runs, following changes of address. Never fatal."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._settings = settings
        self._host = host
        self._port = port

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._keep_announced())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_announced(self) -> None:
        zeroconf = await asyncio.to_thread(importlib.import_module, "zeroconf")
        name = await asyncio.to_thread(self._name)
        reported = None
        while True:
            try:
                await self._announce_until_moved(name)
            except (OSError, RuntimeError, zeroconf.Error) as error:
                taken = isinstance(error, zeroconf.NonUniqueNameException)
                problem = "another server has that name" if taken else str(error)
                if problem != reported:
                    _LOGGER.warning(
                        "Cannot announce %s by zeroconf: %s. Add it in Home Assistant by its host "
                        "and port. %s",
                        name,
                        problem,
                        where_is("zeroconf"),
                    )
                reported = problem
                await asyncio.sleep(_CHECK_SECONDS)

    async def _announce_until_moved(self, name: str) -> None:
        from zeroconf import InterfaceChoice
        from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

        addresses = await asyncio.to_thread(reachable_addresses, self._host)
        if not addresses:
            raise OSError("this machine has no network address")
        hostname = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "pockettts"
        info = AsyncServiceInfo(
            SERVICE_TYPE,
            f"{name}.{SERVICE_TYPE}",
            port=self._port,
            parsed_addresses=addresses,
            # Not the bare name, which may be this machine's own and belong to another responder.
            server=f"{hostname[:50]}-tts.local.",
        )
        interfaces = InterfaceChoice.All if is_wildcard(self._host) else addresses
        async with AsyncZeroconf(interfaces=interfaces) as responder:  # Closing it withdraws.
            await (await responder.async_register_service(info))
            _LOGGER.info("Announced by zeroconf as %s at %s", name, ", ".join(addresses))
            while addresses == await asyncio.to_thread(reachable_addresses, self._host):  # noqa: ASYNC110
                await asyncio.sleep(_CHECK_SECONDS)

    def _name(self) -> str:
        """Home Assistant knows a server by this, and a container's host name and MAC change."""
        if isinstance(chosen := self._settings.zeroconf, str):
            label = re.sub(r"[.\x00-\x1f\x7f]", "-", chosen).encode(errors="ignore")
            return label[:_MAX_LABEL_BYTES].decode(errors="ignore")
        path = self._settings.data_dir / "instance-id"
        identity = re.sub(r"[^a-z0-9]", "", socket.gethostname().lower())[:20]
        with suppress(OSError):
            if not path.exists():
                write_atomically(path, secrets.token_hex(3).encode())
            identity = re.sub(rb"[^a-z0-9]", b"", path.read_bytes())[:20].decode()
        return f"pockettts-{identity}-{self._port}"
