"""The small port from which Home Assistant and its speakers fetch announcements.

It is apart from the HTTP API, which may be closed to the network and needs a key.
"""

import asyncio
from http import HTTPStatus
from typing import TYPE_CHECKING, Self

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.network import listen_error, split_address
from wyoming_pockettts.settings import Settings

if TYPE_CHECKING:
    from aiohttp import web

_BLOCK_BYTES = 2**16


class ClipServer:
    """Opens its port only if there is Home Assistant access; `port` is None otherwise."""

    def __init__(self, settings: Settings, announcer: Announcer) -> None:
        self.port: int | None = None
        self._settings, self._clips = settings, announcer.clips
        self._listener: asyncio.Server | None = None

    async def __aenter__(self) -> Self:
        if not self._settings.ha_access:
            return self
        from aiohttp import web

        self._handlers = web.Server(
            self._serve,
            access_log=None,  # A clip's name is its key.
            keepalive_timeout=self._settings.idle_timeout,
            handler_cancellation=True,
        )
        host, port = split_address(self._settings.clip_address)
        try:
            listener = await asyncio.get_running_loop().create_server(self._accept, host, port)
        except OSError as error:
            raise listen_error(self._settings.clip_address, "--clip-address", error) from error
        self._listener = listener
        self.port = int(listener.sockets[0].getsockname()[1])
        self._clips.served_at(self.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._listener:
            self._listener.close()
            self._drop(self._handlers.connections)
            await self._handlers.shutdown(0.1)

    def _accept(self) -> asyncio.Protocol:
        """The oldest connection gives way, so that idle ones cannot keep a speaker out."""
        connections = self._handlers.connections
        self._drop(connections[: max(len(connections) + 1 - self._settings.max_connections, 0)])
        return self._handlers()

    @staticmethod
    def _drop(connections: "list[web.RequestHandler]") -> None:
        for connection in connections:
            if connection.transport:
                connection.transport.abort()

    async def _serve(self, request: "web.BaseRequest") -> "web.StreamResponse":
        from aiohttp import web

        if request.method not in {"GET", "HEAD"}:
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        clip = self._clips.get(request.path.rpartition("/")[2])
        if clip is None:
            raise web.HTTPNotFound(text="There is no such announcement, or it has expired.")
        size = len(clip.wav)
        try:
            wanted = request.http_range
        except ValueError:
            wanted = slice(None)  # A range that we do not understand may be ignored.
        start, stop, _ = wanted.indices(size)
        if start >= stop:
            raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{size}"})
        response = web.StreamResponse(
            headers={
                "Content-Type": "audio/wav",
                "Content-Length": str(stop - start),
                "Accept-Ranges": "bytes",
                "Cache-Control": "no-store",
            }
        )
        if wanted.start is not None:
            response.set_status(HTTPStatus.PARTIAL_CONTENT)
            response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        try:
            await response.prepare(request)
            if request.method == "GET":
                clip.fetched.set()
                for offset in range(start, stop, _BLOCK_BYTES):
                    async with asyncio.timeout(self._settings.write_timeout):
                        await response.write(clip.wav[offset : min(offset + _BLOCK_BYTES, stop)])
        except OSError:
            self._drop([request.protocol])
        return response
