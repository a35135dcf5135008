"""Who may ask: the API key, the Host header, cross-site writes and CORS."""

import hashlib
import hmac
import ipaddress
import re
import socket
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_pockettts.servers.http.failures import HttpError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.network import is_within
from wyoming_pockettts.validation import check_http_access

# The page must load before it can ask for the key, and health probes have none.
_OPEN_ROUTES = frozenset({"/", "/static/{name}", "/openapi.json", "/health"})
# Open WebUI asks for these two lists with no key. It gets only the names.
_NAME_LISTS = frozenset({"/v1/audio/voices", "/v1/audio/models"})
_READING = frozenset({"GET", "HEAD", "OPTIONS"})
_PRIVATE_NAME = re.compile(r"[\w-]+|[\w.-]+\.internal", re.ASCII)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+?)\.?)(?::\d*)?")


@dataclass
class Named:
    """An item of a list, for a client without the key."""

    id: str
    name: str


def is_keyless(request: web.Request) -> bool:
    """Whether a request was let in without the key."""
    return not request.app[ACCESS].has_key(request)


class Access:
    """The access rules of one server. Raises SettingsError if they would leave it open."""

    def __init__(self, settings: Settings) -> None:
        check_http_access(settings)
        host, _ = settings.http_address
        self._key = _digest(settings.api_key.get_secret_value()) if settings.api_key else None
        self._trusted = settings.http_trust
        self._origins = settings.cors_origin
        own = socket.gethostname().lower()
        short = own.partition(".")[0]
        self._hosts = {"localhost", host, own, short, f"{short}.local", *settings.http_host}

    def has_key(self, request: web.Request) -> bool:
        """Whether the request carries the key, or none is needed."""
        if self._key is None or is_within(request.remote or "", self._trusted):
            return True
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        return hmac.compare_digest(_digest(key.strip()), self._key) and scheme.lower() == "bearer"

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_host(request)
        if self._shares_with(request):
            if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                return _preflight(request)
        elif request.method not in _READING and _is_cross_site(request):
            message = "A page of another site may not do this. Allow the site with --cors-origin."
            raise HttpError(HTTPStatus.FORBIDDEN, "cross_site", message)
        resource = request.match_info.route.resource
        path = resource.canonical if resource else None
        if path not in _OPEN_ROUTES and not self.has_key(request):
            listing = request.method == "GET" and path in _NAME_LISTS
            if not listing or "Authorization" in request.headers:
                message = "The API key is missing or wrong. Send it as Authorization: Bearer KEY."
                raise HttpError(HTTPStatus.UNAUTHORIZED, "invalid_api_key", message)
        return await handler(request)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        headers = response.headers
        headers["Server"] = "wyoming-pockettts"
        headers["X-Content-Type-Options"] = "nosniff"
        headers.setdefault("Cache-Control", "no-store")
        if self._origins:
            headers.add("Vary", "Origin")
        if self._shares_with(request):
            origin = "*" if "*" in self._origins else request.headers["Origin"]
            headers["Access-Control-Allow-Origin"] = origin
            headers["Access-Control-Expose-Headers"] = "*"

    def _shares_with(self, request: web.Request) -> bool:
        origin = request.headers.get("Origin")
        return origin is not None and ("*" in self._origins or origin in self._origins)

    def _check_host(self, request: web.Request) -> None:
        """A site can point its own name at this machine, but cannot make that name one of ours."""
        header = request.headers.get("Host")
        if header is None or "*" in self._hosts:
            return
        match = _HOST.fullmatch(header.lower())
        name = (match["ipv6"] or match["name"]) if match else header
        # Nor can it register a container's name, or host.docker.internal.
        if name in self._hosts or _PRIVATE_NAME.fullmatch(name):
            return
        try:
            ipaddress.ip_address(name)
        except ValueError:
            message = f"This server does not answer to {name!r}. Add the name with --http-host."
            raise HttpError(HTTPStatus.FORBIDDEN, "unknown_host", message) from None


ACCESS = web.AppKey("access", Access)


def _digest(key: str) -> bytes:
    """Comparing digests hides the key's length as well."""
    return hashlib.sha256(key.encode(errors="replace")).digest()


def _is_cross_site(request: web.Request) -> bool:
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        return site not in {"same-origin", "none"}
    # Browsers send that header only over HTTPS and to localhost. Other programs send neither.
    origin = headers.get("Origin")
    hosts = (headers.get(name, "").lower() for name in ("Host", "X-Forwarded-Host"))
    return origin is not None and origin.lower().partition("://")[2] not in filter(None, hosts)


def _preflight(request: web.Request) -> web.Response:
    asked = re.findall(r"[A-Za-z0-9_-]+", request.headers.get("Access-Control-Request-Headers", ""))
    headers = {
        "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
        "Access-Control-Allow-Headers": ", ".join(asked),
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=HTTPStatus.NO_CONTENT, headers=headers)
