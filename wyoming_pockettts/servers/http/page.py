"""Routes for the web page's files and the OpenAPI document."""

import asyncio
import zlib
from http import HTTPStatus
from pathlib import Path
from types import MappingProxyType

from aiohttp import web

from wyoming_pockettts.servers.http.failures import not_found
from wyoming_pockettts.servers.http.routes import ROUTES, openapi_document

_FOLDER = Path(__file__).parent / "static"
_MEDIA_TYPES = MappingProxyType(
    {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
)


class PageRoutes:
    """The page uses relative addresses only, so it works under any path prefix."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._file),
            web.get("/static/{name}", self._file),
            web.get("/openapi.json", self._openapi),
        ]

    async def _file(self, http: web.Request) -> web.Response:
        name = http.match_info.get("name", "index.html")
        content = await asyncio.to_thread(_read, name)
        headers = {"Cache-Control": "no-cache", "ETag": f'"{zlib.crc32(content):08x}"'}
        if http.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=HTTPStatus.NOT_MODIFIED, headers=headers)
        media_type = _MEDIA_TYPES[Path(name).suffix]
        return web.Response(body=content, content_type=media_type, charset="utf-8", headers=headers)

    async def _openapi(self, http: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(openapi_document, http.app[ROUTES]))


def _read(name: str) -> bytes:
    for path in _FOLDER.iterdir():
        if path.name == name and path.suffix in _MEDIA_TYPES:
            return path.read_bytes()
    raise not_found("The page has no such file.")
