"""The limits on HTTP connections: who, how many, how long idle, and how long without reading."""

import asyncio
import ipaddress
import json
import logging
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_pockettts.servers.http.failures import HttpError
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)

# With the kernel's megabytes of buffer, a listener at real time would look like one that stalled.
_UNSENT_BYTES = 2**16
# Closing on unread input would reset the connection before the client has read the refusal.
_REFUSAL_SECONDS = 0.5


class Connections:
    """Makes a protocol for each accepted socket, and knows all that are open."""

    def __init__(self, settings: Settings, serve: Callable[[], asyncio.Protocol]) -> None:
        self.settings = settings
        self._serve = serve
        self._networks = [ipaddress.ip_network(n, strict=False) for n in settings.http_allow]
        self._served: set[Connection] = set()
        self._refused: set[Connection] = set()

    def __call__(self) -> "Connection":
        return Connection(self)

    def admit(self, connection: "Connection", peer: str) -> asyncio.Protocol:
        """The protocol that is to answer `peer`."""
        if not self._allows(peer):
            message = f"{peer} may not connect. Allow it with --http-allow."
            refusal = HttpError(HTTPStatus.FORBIDDEN, "address_not_allowed", message)
        elif not self._make_room():
            message = (
                f"All {self.settings.max_connections} connections are in use. "
                "Try again, or raise --max-connections."
            )
            refusal = HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "busy", message)
        else:
            self._served.add(connection)
            return self._serve()
        if len(self._refused) >= self.settings.max_connections:
            self._refused.pop().abort()
        self._refused.add(connection)
        return _Refusal(refusal)

    def forget(self, connection: "Connection") -> None:
        self._served.discard(connection)
        self._refused.discard(connection)

    def abort(self) -> None:
        for connection in self._served | self._refused:
            connection.abort()

    def _allows(self, peer: str) -> bool:
        if not self._networks:
            return True
        try:
            address = ipaddress.ip_address(peer)
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._networks)

    def _make_room(self) -> bool:
        """Idle connections must not lock others out, so the longest idle one gives way."""
        if len(self._served) < self.settings.max_connections:
            return True
        idle = [connection for connection in self._served if connection.is_idle]
        if not idle:
            return False
        oldest = min(idle, key=lambda connection: connection.idle_since)
        self._served.remove(oldest)
        oldest.transport.close()
        return True


class Connection(asyncio.Protocol):
    """Stands between a socket and aiohttp, and keeps the clocks."""

    transport: asyncio.Transport
    _inner: asyncio.Protocol

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._settings = connections.settings
        self._loop = asyncio.get_running_loop()
        self._answering = False
        self._idle_timer: asyncio.TimerHandle | None = None
        self._stall_timer: asyncio.TimerHandle | None = None
        self.idle_since = self._loop.time()

    @property
    def is_idle(self) -> bool:
        return not self._answering and not self.transport.get_write_buffer_size()

    @contextmanager
    def answering(self) -> Iterator[None]:
        self._answering = True
        try:
            yield
        finally:
            self._answering = False
            self.idle_since = self._loop.time()

    def abort(self) -> None:
        """End the connection. A cut answer gets a reset: not even HTTP/1.0 takes it for whole."""
        if not self.is_idle:
            self._set_option(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        self.transport.set_write_buffer_limits(0)  # Any unsent byte starts the stall clock.
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            self._set_option(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        peer = transport.get_extra_info("peername") or ("",)
        self._inner = self._connections.admit(self, peer[0])
        self._inner.connection_made(transport)
        self._check_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._idle_timer, self._stall_timer):
            if timer:
                timer.cancel()
        self._connections.forget(self)
        self._inner.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def pause_writing(self) -> None:
        self._check_stall(None)
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        self._inner.resume_writing()

    def _check_idle(self) -> None:
        now = self._loop.time()
        deadline = (self.idle_since if self.is_idle else now) + self._settings.idle_timeout
        if deadline <= now:
            self.transport.close()
        else:
            self._idle_timer = self._loop.call_at(deadline, self._check_idle)

    def _check_stall(self, unsent_before: int | None) -> None:
        unsent, timeout = self.transport.get_write_buffer_size(), self._settings.write_timeout
        if unsent_before is not None and unsent >= unsent_before:
            _LOGGER.warning("Dropped an HTTP client that read nothing for %g s.", timeout)
            self.abort()
        else:
            self._stall_timer = self._loop.call_later(timeout, self._check_stall, unsent)

    def _set_option(self, level: int, option: int, value: int | bytes) -> None:
        with suppress(OSError):
            self.transport.get_extra_info("socket").setsockopt(level, option, value)


class _Refusal(asyncio.Protocol):
    def __init__(self, error: HttpError) -> None:
        self._error = error

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        status, body = self._error.status, json.dumps(self._error.as_json())
        cast("asyncio.Transport", transport).write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
        )
        asyncio.get_running_loop().call_later(_REFUSAL_SECONDS, transport.close)


@web.middleware
async def track_answers(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Keep a connection from counting as idle, and cut it if its answer fails half way."""
    if request.transport is None:
        raise ConnectionResetError
    connection = cast("Connection", request.transport.get_protocol())
    with connection.answering():
        try:
            return await handler(request)
        except ConnectionError:
            connection.abort()
            return web.Response()  # Never sent; raising would log a traceback.
