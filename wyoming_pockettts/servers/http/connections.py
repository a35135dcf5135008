"""Serving HTTP within limits: who may connect, how many, and how long idle or without reading."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from http import HTTPStatus
from typing import Any, cast

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from wyoming_pockettts.servers.connections import hang_up, one_too_many, set_option
from wyoming_pockettts.servers.http.failures import HttpError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.binding import listen
from wyoming_pockettts.system.network import is_within

_LOGGER = logging.getLogger(__name__)

# With the kernel's megabytes of buffer, a listener at real time would look like one that stalled.
_UNSENT_BYTES = 2**16
# Closing on unread input would reset the connection before the client has read the refusal.
_REFUSAL_SECONDS = 0.5
_SHUTDOWN_SECONDS = 0.4


@asynccontextmanager
async def serving(
    app: web.Application,
    settings: Settings,
    address: str,
    setting: str,
    allowed: Sequence[str] = (),
) -> AsyncIterator[int]:
    """Serve `app` for the block, to the `allowed` networks or to all, and yield the port."""
    app.middlewares.insert(0, _track_answers)
    runner = web.AppRunner(
        app,
        handler_cancellation=True,  # A client that leaves cancels the work.
        shutdown_timeout=_SHUTDOWN_SECONDS,
        keepalive_timeout=settings.idle_timeout,
        auto_decompress=False,
        access_log=None,  # A path may be a secret, as a clip's is.
        logger=_ProtocolLog(_LOGGER),
    )
    await runner.setup()
    connections = Connections(settings, cast("web.Server", runner.server), allowed)
    try:
        with closing(await listen(connections, address, setting)) as listener:
            yield listener.sockets[0].getsockname()[1]
    finally:
        connections.abort()
        await runner.cleanup()


class Connections:
    """Makes a protocol for each accepted socket, and knows all that are open."""

    def __init__(
        self, settings: Settings, serve: Callable[[], asyncio.Protocol], allowed: Sequence[str]
    ) -> None:
        self.settings = settings
        self._serve = serve
        self._allowed = allowed
        self._served: set[HttpConnection] = set()
        self._refused: set[HttpConnection] = set()

    def __call__(self) -> "HttpConnection":
        return HttpConnection(self)

    def admit(self, connection: "HttpConnection", peer: str) -> asyncio.Protocol:
        """The protocol that is to answer `peer`."""
        leaving = one_too_many(self._served, connection, self.settings.max_connections)
        if self._allowed and not is_within(peer, self._allowed):
            cause, cure = f"{peer} may not connect.", "Allow its address."
            refusal = HttpError(
                HTTPStatus.FORBIDDEN, "address_not_allowed", cause, cure, setting="http_allow"
            )
        elif leaving is connection:
            cause = f"All {self.settings.max_connections} connections are in use."
            cure = "Try again, or raise the limit."
            refusal = HttpError(
                HTTPStatus.SERVICE_UNAVAILABLE, "busy", cause, cure, setting="max_connections"
            )
        else:
            if leaving:
                self._served.remove(leaving)
                leaving.transport.close()
            self._served.add(connection)
            return self._serve()
        if len(self._refused) >= self.settings.max_connections:
            self._refused.pop().abort()
        self._refused.add(connection)
        return _Refusal(refusal)

    def forget(self, connection: "HttpConnection") -> None:
        self._served.discard(connection)
        self._refused.discard(connection)

    def abort(self) -> None:
        for connection in self._served | self._refused:
            connection.abort()


class HttpConnection(asyncio.Protocol):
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
        self.last_active = self._loop.time()

    @property
    def can_make_way(self) -> bool:
        return not self._answering and not self.transport.get_write_buffer_size()

    @contextmanager
    def answering(self) -> Iterator[None]:
        self._answering = True
        try:
            yield
        finally:
            self._answering = False
            self.last_active = self._loop.time()

    def abort(self) -> None:
        hang_up(self.transport, cut_short=not self.can_make_way)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        self.transport.set_write_buffer_limits(0)  # Any unsent byte starts the stall clock.
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            set_option(transport, socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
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
        deadline = (self.last_active if self.can_make_way else now) + self._settings.idle_timeout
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
async def _track_answers(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Keep a connection from counting as idle, and cut it if its answer fails half way."""
    if request.transport is None:
        raise ConnectionResetError
    connection = cast("HttpConnection", request.transport.get_protocol())
    with connection.answering():
        try:
            return await handler(request)
        except ConnectionError:
            connection.abort()
            return web.Response()  # Never sent; raising would log a traceback.


class _ProtocolLog(logging.LoggerAdapter[logging.Logger]):
    """aiohttp logs a traceback for malformed HTTP, with the line at fault, which may be the key."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        error = kwargs.get("exc_info")
        if isinstance(error, HttpProcessingError | web.RequestPayloadError):
            self.logger.debug("Refused malformed HTTP: %s", type(error).__name__)
        else:
            super().log(level, msg, *args, **kwargs)


def select_range(http: web.Request, response: web.StreamResponse, size: int) -> tuple[int, int]:
    """Set the status and headers, and return where to start and stop. A bad range is ignored."""
    try:
        wanted = http.http_range
    except ValueError:
        wanted = slice(None)
    start, stop, _ = wanted.indices(size)
    if start >= stop:
        response.set_status(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
        response.headers["Content-Range"] = f"bytes */{size}"
    elif wanted.start is not None:
        response.set_status(HTTPStatus.PARTIAL_CONTENT)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    response.headers["Accept-Ranges"] = "bytes"
    response.content_length = max(0, stop - start)
    return start, stop
