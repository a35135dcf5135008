"""Listens for Wyoming clients on TCP, a Unix socket or standard input."""

import asyncio
import logging
import os
import socket
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from wyoming_pockettts.api import SpeechParts
from wyoming_pockettts.errors import BusyError, StoppingError
from wyoming_pockettts.servers.connections import one_too_many, set_option
from wyoming_pockettts.servers.wyoming.connection import WyomingConnection
from wyoming_pockettts.servers.wyoming.info import Describer
from wyoming_pockettts.system.binding import listen
from wyoming_pockettts.system.network import join_address, split_address
from wyoming_pockettts.system.threads import in_own_thread

_LOGGER = logging.getLogger(__name__)

_GOODBYE_SECONDS = 0.7
_BLOCK_BYTES = 2**16


class StdioBridge:
    """Standard input and output as a socket, whether they are pipes, files or a terminal.

    It takes standard output for itself, so that a library's stray print cannot corrupt events.
    """

    def __init__(self) -> None:
        self.socket, self._far_end = socket.socketpair()
        self._output = os.dup(1)
        os.dup2(2, 1)
        self._writing = threading.Thread(target=self._copy_out, name="stdout", daemon=True)
        self._writing.start()
        threading.Thread(target=self._copy_in, name="stdin", daemon=True).start()

    def wait_until_written(self) -> None:
        self._writing.join()

    def _copy_in(self) -> None:
        with suppress(OSError):
            while block := os.read(0, _BLOCK_BYTES):
                self._far_end.sendall(block)
        with suppress(OSError):
            self._far_end.shutdown(socket.SHUT_WR)

    def _copy_out(self) -> None:
        with suppress(OSError), os.fdopen(self._output, "wb") as output:
            while block := self._far_end.recv(_BLOCK_BYTES):
                output.write(block)
                output.flush()
        with suppress(OSError):
            self._far_end.shutdown(socket.SHUT_RDWR)


class WyomingServer:
    """Listens while its `async with` block runs. Requests that it cuts off get an `error`.

    Attributes:
        host: The TCP host that it is bound to, if any; `port` is the real port.
        finished: Set when standard input has ended and everything is answered.

    """

    def __init__(self, parts: SpeechParts) -> None:
        self.host: str | None = None
        self.port = 0
        self.finished = asyncio.Event()
        self._settings = settings = parts.live.current
        describer = Describer(parts.voices, parts.first_use, parts.resolver, settings.streaming)
        self._connect = partial(WyomingConnection, settings, parts.service, describer)
        self._limit = settings.max_event_bytes
        self._server: asyncio.Server | None = None
        self._socket_file: Path | None = None
        self._stdio: asyncio.Task[None] | None = None
        self._connections: dict[WyomingConnection, asyncio.Task[None]] = {}
        self._stopping = False

    async def __aenter__(self) -> Self:
        uri = self._settings.uri
        scheme, _, address = uri.partition("://")
        if scheme == "stdio":
            self._stdio = asyncio.create_task(self._serve_stdio())
        else:
            self._server = await listen(self._make_protocol, uri, "uri")
            if scheme == "unix":
                self._socket_file = Path(address)
            else:
                bound = self._server.sockets[0].getsockname()
                host = split_address(address)[0]
                self.host, self.port = bound[0] if host == "::" else host, bound[1]
                uri = f"tcp://{join_address(self.host, self.port)}"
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

    def _make_protocol(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(self._limit), self._accept)

    async def _serve_stdio(self) -> None:
        bridge = StdioBridge()
        reader, writer = await asyncio.open_unix_connection(sock=bridge.socket, limit=self._limit)
        await self._start(self._connect(reader, writer, speak_after_eof=True))
        await in_own_thread(bridge.wait_until_written)
        self.finished.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio leaves Nagle's delay on for a socket that it is given.
        set_option(writer.transport, socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection = self._connect(reader, writer)
        limit = self._settings.max_connections
        others = [other for other in self._connections if other.is_open]
        if self._stopping:
            connection.end(StoppingError())
        elif leaving := one_too_many(others, connection, limit):
            leaving.end(
                BusyError(
                    f"{limit} connections are open.", "Connect again.", setting="max_connections"
                )
            )
        self._start(connection)

    def _start(self, connection: WyomingConnection) -> asyncio.Task[None]:
        self._connections[connection] = task = asyncio.create_task(connection.run())
        task.add_done_callback(lambda _: self._connections.pop(connection))
        return task
