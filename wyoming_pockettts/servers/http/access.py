"""Who may ask: the API key, the Host header, and what other sites may do."""

import hashlib
import hmac
import ipaddress
import re
import socket
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_pockettts.checks.startup import check_http_access
from wyoming_pockettts.servers.http.failures import HttpError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.network import is_loopback, is_within

# The page must load before it can ask for the key, and health probes have none.
_OPEN_ROUTES = frozenset({"/", "/static/{name}", "/openapi.json", "/health"})
# Open WebUI asks for these two lists with no key. It gets only the names that are not private.
_NAME_LISTS = frozenset({"/v1/audio/voices", "/v1/audio/models"})
_READING = frozenset({"GET", "HEAD", "OPTIONS"})
# Such as a container's. No web site can register one, though a neighbour on the network can.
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
        self._hosts.add("host.docker.internal")  # This machine, as its containers know it.
        self._on_network = not is_loopback(host)
        framers = " ".join(("'self'", *settings.cors_origin))
        self._policy = (
            "default-src 'self'; media-src 'self' blob:; object-src 'none'; base-uri 'none'; "
            f"form-action 'none'; frame-ancestors {framers}"
        )

    def has_key(self, request: web.Request) -> bool:
        """Whether the request carries the key, or none is needed."""
        if self._key is None:
            return True
        if is_within(request.remote or "", self._trusted) and self._is_ours(_host_of(request)):
            return True
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        return hmac.compare_digest(_digest(key.strip()), self._key) and scheme.lower() == "bearer"

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._key is None and not self._is_ours(name := _host_of(request)):
            cause = f"This server does not answer to the name {name[:100]!r}."
            cure = "Use its IP address, or allow that name."
            raise HttpError(HTTPStatus.FORBIDDEN, "unknown_host", cause, cure, setting="http_host")
        resource = request.match_info.route.resource
        path = resource.canonical if resource else None
        if self._is_allowed(request.headers.get("Origin")):
            if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                return _preflight(request)
        elif _is_cross_site(request) and not self._may_read(request, path):
            cause, cure = "A page of another site may not do this.", "Allow that site."
            raise HttpError(HTTPStatus.FORBIDDEN, "cross_site", cause, cure, setting="cors_origin")
        if path not in _OPEN_ROUTES and not self.has_key(request):
            listing = request.method == "GET" and path in _NAME_LISTS
            if not listing or "Authorization" in request.headers:
                cause = "The API key is missing or wrong."
                cure = "Send it as Authorization: Bearer KEY."
                raise HttpError(HTTPStatus.UNAUTHORIZED, "invalid_api_key", cause, cure)
        return await handler(request)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        headers = response.headers
        headers["Server"] = "wyoming-pockettts"
        headers["X-Content-Type-Options"] = "nosniff"
        headers.setdefault("Cache-Control", "no-store")
        headers["Content-Security-Policy"] = self._policy
        # Over plain HTTP a browser does not say that a request is another site's, but obeys this.
        if not self._is_allowed(_site_of(request)):
            headers["Cross-Origin-Resource-Policy"] = "same-origin"
        if self._origins:
            headers.add("Vary", "Origin")
        if self._is_allowed(request.headers.get("Origin")):
            origin = "*" if "*" in self._origins else request.headers["Origin"]
            headers["Access-Control-Allow-Origin"] = origin
            headers["Access-Control-Expose-Headers"] = "*"

    def _is_allowed(self, site: str | None) -> bool:
        return site is not None and ("*" in self._origins or site in self._origins)

    def _may_read(self, request: web.Request, path: str | None) -> bool:
        """Any site may link to us, but only an allowed one may embed what we say."""
        followed = request.headers.get("Sec-Fetch-Dest") == "document"
        return request.method in _READING and (
            followed or path in _OPEN_ROUTES or self._is_allowed(_site_of(request))
        )

    def _is_ours(self, name: str) -> bool:
        """A site can point its own name at this machine, but cannot make that name one of ours."""
        if self._hosts & {"*", name} or (self._on_network and _PRIVATE_NAME.fullmatch(name)):
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


ACCESS = web.AppKey("access", Access)


def _digest(key: str) -> bytes:
    """Comparing digests hides the key's length as well."""
    return hashlib.sha256(key.encode(errors="replace")).digest()


def _host_of(request: web.Request) -> str:
    header = request.headers.get("Host", "localhost")  # Browsers always send one.
    match = _HOST.fullmatch(header.lower())
    return (match["ipv6"] or match["name"]) if match else header


def _site_of(request: web.Request) -> str:
    """The site that embeds an answer. An audio element names it only as the referrer."""
    return request.headers.get("Origin") or "/".join(
        request.headers.get("Referer", "").split("/")[:3]
    )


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
