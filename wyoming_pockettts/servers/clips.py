"""The small port from which Home Assistant and its speakers fetch announcements.

It is apart from the HTTP API, which may be closed to the network and needs a key.
"""

from contextlib import AsyncExitStack
from typing import Self

from aiohttp import web

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.servers.http.connections import serving
from wyoming_pockettts.servers.http.ranges import select_range
from wyoming_pockettts.settings import Settings

_BLOCK_BYTES = 2**16


class ClipServer:
    """Listens on `port` while it is entered. Raises SettingsError if it cannot."""

    def __init__(self, settings: Settings, announcer: Announcer) -> None:
        self.port = 0
        self._settings, self._clips = settings, announcer.clips
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        app = web.Application()
        app.router.add_get("/{path:.*}", self._serve)  # A proxy may keep the path of clip_url.
        self.port = await self._stack.enter_async_context(
            serving(app, self._settings, self._settings.clip_address, "--clip-address")
        )
        self._clips.served_at(self.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        clip = self._clips.get(request.path.rpartition("/")[2])
        if clip is None:
            raise web.HTTPNotFound(text="There is no such announcement, or it has expired.")
        response = web.StreamResponse(
            headers={"Content-Type": "audio/wav", "Cache-Control": "no-store"}
        )
        start, stop = select_range(request, response, len(clip.wav))
        await response.prepare(request)
        if request.method == "GET" and start < stop:
            clip.fetched.set()
            for offset in range(start, stop, _BLOCK_BYTES):
                await response.write(clip.wav[offset : min(offset + _BLOCK_BYTES, stop)])
        return response
