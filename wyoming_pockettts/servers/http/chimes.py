"""Routes for chimes."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from aiohttp import web

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import named_in_path
from wyoming_pockettts.servers.http.routes import Multipart, route
from wyoming_pockettts.system.threads import in_own_thread

_RATE = 48_000


@dataclass
class ChimeForm:
    """Without `replace`, a name that is taken is refused with 409."""

    name: str
    audio: bytes
    replace: Literal["true", "false"] = "false"


@dataclass
class Chime:
    """`stored` is true for a file of the user's, which can be deleted."""

    name: str
    stored: bool


@dataclass
class ChimeList:
    """All chimes, by name."""

    chimes: list[Chime]


class ChimeRoutes:
    """List, hear, add and delete."""

    def __init__(self, chimes: Chimes, bodies: Bodies) -> None:
        self._chimes = chimes
        self._bodies = bodies

    @route("GET /v1/chimes")
    async def _list(self, _: web.Request) -> ChimeList:
        """List the chimes."""
        names, files = await asyncio.to_thread(lambda: (self._chimes.names(), self._chimes.files()))
        return ChimeList([Chime(name, name in files) for name in names])

    @route("POST /v1/chimes", body=Multipart(ChimeForm))
    async def _add(self, http: web.Request) -> ChimeList:
        """Add a chime from a sound file."""
        async with self._bodies.form(http, "audio") as form:
            name, replace = form.fields.get("name", ""), form.fields.get("replace") == "true"
            if (upload := form.upload) is None:
                raise RequestError(
                    "The form has no sound file.", "Send one in a part named audio.", field="audio"
                )
            await in_own_thread(lambda: self._chimes.add(name, upload, replace=replace))
        return await self._list(http)

    @route("GET /v1/chimes/{chime:[^/]+}", answer="audio/wav")
    async def _hear(self, http: web.Request) -> web.Response:
        """Fetch a chime as it is played."""
        with named_in_path():
            pcm = await asyncio.to_thread(self._chimes.load, http.match_info["chime"], _RATE)
        return web.Response(body=encode(pcm, _RATE, "wav"), content_type="audio/wav")

    @route("DELETE /v1/chimes/{chime:[^/]+}")
    async def _delete(self, http: web.Request) -> ChimeList:
        """Delete a chime of your own."""
        with named_in_path():
            await asyncio.to_thread(self._chimes.remove, http.match_info["chime"])
        return await self._list(http)
