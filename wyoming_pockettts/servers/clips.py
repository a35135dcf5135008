"""The small port from which Home Assistant and its speakers fetch announcements.

It is apart from the HTTP API, which may be closed to the network and needs a key.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from wyoming_pockettts.home_assistant.clips import Clips
from wyoming_pockettts.home_assistant.links import Links
from wyoming_pockettts.servers.http.connections import select_range, serving
from wyoming_pockettts.settings import Settings

_BLOCK_BYTES = 2**16


@asynccontextmanager
async def serving_clips(
    settings: Settings, clips: Clips, links: Links | None = None
) -> AsyncIterator[int]:
    """Serve for the block, and yield the port. Raises SettingsError if it cannot."""
    app = web.Application()
    # A proxy may keep clip_url's path.
    app.router.add_get("/{path:.*}", partial(_send, clips, links))
    async with serving(app, settings, settings.clip_address, "clip_address") as port:
        clips.served_at(port)
        yield port


async def _send(clips: Clips, links: Links | None, request: web.Request) -> web.StreamResponse:
    name = request.path.rpartition("/")[2]
    clip = clips.get(name)
    audio = clip.wav if clip else await asyncio.to_thread(links.read, name) if links else None
    if audio is None:
        raise web.HTTPNotFound(text="There is no such announcement, or it has expired.")
    kind = "audio/mpeg" if name.endswith(".mp3") else "audio/wav"
    response = web.StreamResponse(headers={"Content-Type": kind, "Cache-Control": "no-store"})
    start, stop = select_range(request, response, len(audio))
    await response.prepare(request)
    if request.method == "GET" and start < stop:
        if clip:
            clip.note_fetch()
        for offset in range(start, stop, _BLOCK_BYTES):
            await response.write(audio[offset : min(offset + _BLOCK_BYTES, stop)])
    return response
