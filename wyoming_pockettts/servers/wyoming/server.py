"""Listens for Wyoming clients on TCP, a Unix socket or standard input."""

import asyncio
import errno
import logging
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Self

from wyoming_pockettts.errors import BusyError, StoppingError
from wyoming_pockettts.network import join_address, listen_error, split_address
from wyoming_pockettts.servers.wyoming.connection import Connection
from wyoming_pockettts.servers.wyoming.stdio import StdioBridge
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.threads import in_own_thread

_LOGGER = logging.getLogger(__name__)

_BACKLOG = 1024
_GOODBYE_SECONDS = 0.7


class WyomingServer:
    """Listens while its `async with` block runs. Requests that it cuts off get an `error`.

    Attributes:
        host: The TCP host that it is bound to, if any; `port` is the real port.
        finished: Set when standard input has ended and everything is answered.

    """

    def __init__(self, service: SpeechService) -> None:
        self.host: str | None = None
        self.port = 0
        self.finished = asyncio.Event()
        self._service = service
        self._limit = service.settings.max_event_bytes
        self._server: asyncio.Server | None = None
        self._socket_file: Path | None = None
        self._stdio: asyncio.Task[None] | None = None
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._stopping = False

    async def __aenter__(self) -> Self:
        uri = self._service.settings.uri
        scheme, _, address = uri.partition("://")
        try:
            if scheme == "tcp":
                uri = f"tcp://{await self._listen_tcp(*split_address(address))}"
            elif scheme == "unix":
                await self._listen_unix(Path(address))
            else:
                self._stdio = asyncio.create_task(self._serve_stdio())
        except OSError as error:
            raise listen_error(uri, "--uri", error) from error
        _LOGGER.info("Wyoming listens on %s", uri)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        if self._server:
            self._server.close()
        if self._socket_file:
            self._socket_file.unlink(missing_ok=True)
        for connection in self._connections:
            connection.end(None if connection.is_idle else StoppingError())
        if tasks := [*self._connections.values(), *filter(None, [self._stdio])]:
            await asyncio.wait(tasks, timeout=_GOODBYE_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen_tcp(self, host: str, port: int) -> str:
        if host == "::" and not socket.has_dualstack_ipv6():
            host = "0.0.0.0"  # noqa: S104 (every address was asked for, and there is no IPv6)
        if host == "::":
            both = socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
            self._server = await asyncio.start_server(
                self._accept, sock=both, limit=self._limit, backlog=_BACKLOG
            )
        else:
            self._server = await asyncio.start_server(
                self._accept, host, port, limit=self._limit, backlog=_BACKLOG
            )
        self.host, self.port = host, self._server.sockets[0].getsockname()[1]
        return join_address(host, self.port)

    async def _listen_unix(self, path: Path) -> None:
        # asyncio replaces any socket file, even that of a running server.
        with suppress(OSError):
            _, writer = await asyncio.open_unix_connection(path)
            writer.close()
            self._socket_file = path
        if self._socket_file:
            self._socket_file = None
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        self._server = await asyncio.start_unix_server(self._accept, path, limit=self._limit)
        self._socket_file = path

    async def _serve_stdio(self) -> None:
        bridge = StdioBridge()
        reader, writer = await asyncio.open_unix_connection(sock=bridge.socket, limit=self._limit)
        await self._start(Connection(self._service, reader, writer, speak_after_eof=True))
        await in_own_thread(bridge.wait_until_written)
        self.finished.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):  # asyncio leaves Nagle's delay on for a socket that it is given.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = Connection(self._service, reader, writer)
        limit = self._service.settings.max_connections
        if self._stopping:
            connection.end(StoppingError())
        elif len(self._connections) >= limit:
            others = [other for other in self._connections if other.is_open]
            # Idle connections must not lock Home Assistant out, so the oldest one makes way.
            idle = (other for other in others if other.can_make_way)
            if len(others) >= limit:
                min(idle, key=lambda other: other.last_active, default=connection).end(
                    BusyError(f"{limit} connections are open (max_connections). Connect again.")
                )
        self._start(connection)

    def _start(self, connection: Connection) -> asyncio.Task[None]:
        self._connections[connection] = task = asyncio.create_task(connection.run())
        task.add_done_callback(lambda _: self._connections.pop(connection))
        return task
