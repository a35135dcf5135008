"""The few calls that the add-on makes to the Supervisor."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp
from pydantic import SecretStr

from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.system.network import join_address

_TIMEOUT_SECONDS = 10.0
_WHISPER_PORT = 10300


class SupervisorError(PocketTTSError):
    """The Supervisor did not answer, or refused."""

    code = "supervisor_failed"

    def __init__(self, path: str, reason: str, status: int | None = None) -> None:
        super().__init__(f"The Supervisor's {path} failed: {reason}.")
        self.status = status


class Supervisor:
    """Every call raises SupervisorError."""

    def __init__(self, url: str, token: SecretStr) -> None:
        self.token = token
        self.home_assistant_url = f"{url}/core"
        self._url = url

    async def offer(self, uri: str) -> None:
        """Make Home Assistant offer the Wyoming integration. Repeating it adds no second offer."""
        await self._call("POST", "/discovery", {"service": "wyoming", "config": {"uri": uri}})

    async def broker(self) -> SecretStr | None:
        """The URL of the broker that another add-on provides, if one does."""
        path = "/services/mqtt"
        try:
            service = await self._call("GET", path)
        except SupervisorError as error:
            if error.status == HTTPStatus.BAD_REQUEST:
                return None
            raise
        with _reading(path):
            user, password = (quote(service.get(key) or "", "") for key in ("username", "password"))
            login = f"{user}:{password}@" if user else ""
            address = join_address(service["host"], service["port"])
            return SecretStr(f"{'mqtts' if service.get('ssl') else 'mqtt'}://{login}{address}")

    async def published_port(self, port: int) -> int | None:
        """The host's port that leads to this one of ours. The user can change or close it."""
        path = "/addons/self/info"
        info = await self._call("GET", path)
        with _reading(path):
            return int((info["network"] or {}).get(f"{port}/tcp") or 0) or None

    async def whisper(self) -> str | None:
        """The address of the Whisper add-on, if that is running."""
        path = "/addons/core_whisper/info"
        info = await self._call("GET", path)
        with _reading(path):
            is_running = info["state"] == "started"
            return f"tcp://{info['hostname']}:{_WHISPER_PORT}" if is_running else None

    async def host_address(self) -> str | None:
        """The host's IPv4 address in the home network, if it has one."""
        path = "/network/info"
        info = await self._call("GET", path)
        with _reading(path):
            addresses = (
                ipaddress.ip_interface(address).ip
                for interface in sorted(info["interfaces"], key=lambda one: not one["primary"])
                if interface["connected"] and interface["ipv4"]
                for address in interface["ipv4"]["address"]
            )
            return next((str(address) for address in addresses if not address.is_link_local), None)

    async def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token.get_secret_value()}"}
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
        try:
            async with aiohttp.request(
                method, self._url + path, json=body, headers=headers, timeout=timeout
            ) as response:
                if response.status != HTTPStatus.OK:
                    raise SupervisorError(path, f"HTTP {response.status}", response.status)
                with _reading(path):
                    return (await response.json(content_type=None))["data"]
        except (OSError, aiohttp.ClientError) as error:
            # The error's own text may quote the request, token and all.
            raise SupervisorError(path, f"no answer ({type(error).__name__})") from None


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SupervisorError(path, "its answer has an unknown form") from None
