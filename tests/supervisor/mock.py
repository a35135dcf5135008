"""A Supervisor that answers as the real one does, and passes /core on to a Home Assistant."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web
from pydantic import SecretStr

from tests.support.server import until
from wyoming_pockettts.cli.addon import run_addon
from wyoming_pockettts.home_assistant.addon.client import Supervisor

ADDON = Path(__file__).parents[2] / "addon"
CONFIG = yaml.safe_load((ADDON.parent / "config.yaml").read_text())
TOKEN = "supervisor-secret"


def interface(*addresses, primary=True, connected=True):
    ipv4 = {"method": "auto", "address": list(addresses), "ready": True} if addresses else None
    return {"interface": "end0", "primary": primary, "connected": connected, "ipv4": ipv4}


def save_options(layout, **changes):
    layout.data.mkdir(parents=True, exist_ok=True)
    (layout.data / "options.json").write_text(json.dumps(CONFIG["options"] | changes))


@asynccontextmanager
async def running_addon(layout, mock, models=None, check_seconds=0.02, **options):
    """The add-on in this process, once its ports are open."""
    save_options(layout, **options)
    supervisor = Supervisor(mock.url, SecretStr(TOKEN))
    async with run_addon(layout, supervisor, models, check_seconds) as app:
        yield app


class MockSupervisor:
    """It grants only what config.yaml asks for. `broken` makes it answer everything so."""

    def __init__(self, home_assistant=None):
        self.broker = self.broken = self.on_offer = self.whisper = None
        self.ports = dict(CONFIG["ports"])
        self.interfaces = [interface("192.0.2.7/24")]
        self.offers, self.asked = [], []
        self._home = home_assistant

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard])
        app.router.add_post("/discovery", self._discovery)
        app.router.add_get("/services/mqtt", self._mqtt)
        app.router.add_get("/addons/self/info", self._own_info)
        app.router.add_get("/addons/core_whisper/info", self._whisper)
        app.router.add_get("/network/info", self._network)
        if self._home and CONFIG["homeassistant_api"]:
            app.router.add_get("/core/api/websocket", self._websocket)
            app.router.add_route("*", "/core/{path:api/.+}", self._proxy)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def asked_again(self, path, times=2):
        count = self.asked.count(path) + times
        await until(lambda: self.asked.count(path) >= count)

    @web.middleware
    async def _guard(self, request, handler):
        self.asked.append(request.path)
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise web.HTTPUnauthorized
        return self.broken() if self.broken else await handler(request)

    async def _discovery(self, request):
        offer = await request.json()
        if offer["service"] not in CONFIG["discovery"]:
            raise web.HTTPForbidden
        if self.on_offer:
            await self.on_offer(offer)
        self.offers.append(offer)
        return _ok({"uuid": "0123456789abcdef"})

    async def _mqtt(self, _):
        if "mqtt:want" not in CONFIG["services"]:
            raise web.HTTPForbidden
        if self.broker is None:
            refusal = {"result": "error", "message": "Service not enabled"}
            return web.json_response(refusal, status=400)
        return _ok({"addon": "core_mosquitto", "ssl": False, "protocol": "3.1.1"} | self.broker)

    async def _own_info(self, _):
        return _ok({"slug": CONFIG["slug"], "network": self.ports})

    async def _whisper(self, _):
        if not CONFIG["hassio_api"]:
            raise web.HTTPForbidden
        if self.whisper is None:
            return web.json_response({"result": "error", "message": "Not installed"}, status=400)
        return _ok({"slug": "core_whisper"} | self.whisper)

    async def _network(self, _):
        if not CONFIG["hassio_api"]:
            raise web.HTTPForbidden
        return _ok({"interfaces": self.interfaces, "docker": {"gateway": "172.30.32.1"}})

    async def _proxy(self, request):
        async with self._home.session.request(
            request.method,
            f"/{request.match_info['path']}",
            data=await request.read(),
            headers={"Content-Type": request.content_type},
        ) as reply:
            body = await reply.read()
        return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    async def _websocket(self, request):
        outer = web.WebSocketResponse()
        await outer.prepare(request)
        async with self._home.session.ws_connect("/api/websocket") as inner:
            down = asyncio.create_task(_copy(inner, outer))
            await _copy(outer, inner, TOKEN, self._home.token)
            down.cancel()
        return outer


async def _copy(source, sink, old="", new=""):
    async for message in source:
        if message.type is aiohttp.WSMsgType.TEXT:
            await sink.send_str(message.data.replace(old, new))
    await sink.close()


def _ok(data):
    return web.json_response({"result": "ok", "data": data})
