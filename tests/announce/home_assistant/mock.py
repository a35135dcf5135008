"""The part of Home Assistant's API that announcements use, with its traps.

It follows the source of 2026.12.2: an action on a missing or unavailable entity answers 200,
`announce` blocks and fails while busy, `play_media` returns at once, and a URL that cannot be
fetched is no error.
"""

import asyncio
import io
import wave
from contextlib import suppress

import aiohttp
from aiohttp import web

TOKEN = "a-long-lived-token"
PLAY, STOP, ANNOUNCE = 512, 4096, 1048576
_ACTIONS = {  # The feature that each needs, and its fields.
    "announce": (1, {"entity_id", "message", "media_id", "preannounce", "preannounce_media_id"}),
    "play_media": (PLAY, {"entity_id", "media_content_id", "media_content_type", "announce"}),
    "media_stop": (STOP, {"entity_id"}),
}


class MockHomeAssistant:
    def __init__(self):
        self.states, self.entities, self.devices, self.areas = {}, [], [], []
        self.calls = []  # (action, fields)
        self.played = []  # (entity id, PCM)
        self.reads = self.listings = 0
        self.deaf = set()  # Entities that cannot reach the URL.
        self.up = True
        self.may_finish = asyncio.Event()  # Cleared, a satellite goes on playing.
        self.may_finish.set()
        self._tasks = set()
        self.add("light.lamp", 0)

    def add(self, entity_id, features, *, state="idle", device_class=None, **registry):
        """`registry` has the short keys: di (device), ai (area), hb (hidden)."""
        attributes = {"supported_features": features, "friendly_name": entity_id}
        if device_class:
            attributes["device_class"] = device_class
        self.states[entity_id] = {"entity_id": entity_id, "state": state, "attributes": attributes}
        if registry:
            self.entities.append({"ei": entity_id, "pl": "test", **registry})

    def add_area(self, area_id, name, *devices, aliases=()):
        self.areas.append({"area_id": area_id, "name": name, "aliases": list(aliases)})
        self.devices += [{"id": d, "area_id": area_id, "parent_device_id": None} for d in devices]

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/api/websocket", self._websocket)
        app.router.add_get("/api/states/{entity_id}", self._state)
        app.router.add_post("/api/services/{domain}/{action}", self._action)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request, handler):
        if not self.up:
            raise web.HTTPBadGateway  # As the Supervisor answers while Home Assistant starts.
        signed = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if request.path != "/api/websocket" and not signed:
            raise web.HTTPUnauthorized
        return await handler(request)

    async def _state(self, request):
        self.reads += 1
        if state := self.states.get(request.match_info["entity_id"]):
            return web.json_response(state)
        return web.json_response({"message": "Entity not found."}, status=404)

    async def _action(self, request):
        action, fields = request.match_info["action"], await request.json()
        feature, allowed = _ACTIONS[action]
        if not fields.keys() <= allowed:
            raise web.HTTPBadRequest
        self.calls.append((action, fields))
        state = self.states.get(fields["entity_id"])
        if not state or state["state"] == "unavailable":
            return web.json_response([])
        if not state["attributes"]["supported_features"] & feature:
            raise web.HTTPInternalServerError
        if action == "announce":
            if state["state"] == "responding":
                raise web.HTTPInternalServerError
            state["state"] = "responding"
            await self._fetch(fields["entity_id"], fields["media_id"])
            await self.may_finish.wait()
            state["state"] = "idle"
        elif action == "play_media":
            fetching = self._fetch(fields["entity_id"], fields["media_content_id"])
            self._tasks.add(asyncio.create_task(fetching))
        return web.json_response([])

    async def _fetch(self, entity_id, url):
        if entity_id in self.deaf:
            return
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", url, raise_for_status=True) as response:
                with wave.open(io.BytesIO(await response.read())) as file:
                    self.played.append((entity_id, file.readframes(file.getnframes())))

    async def _websocket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "auth_required"})
        if (await socket.receive_json())["access_token"] != TOKEN:
            await socket.send_json({"type": "auth_invalid", "message": "Invalid access token"})
            return socket
        await socket.send_json({"type": "auth_ok"})
        self.listings += 1
        async for message in socket:
            command = message.json()
            result = {
                "get_states": list(self.states.values()),
                "config/entity_registry/list_for_display": {"entities": self.entities},
                "config/device_registry/list": self.devices,
                "config/area_registry/list": self.areas,
            }[command["type"]]
            await socket.send_json(
                {"id": command["id"], "type": "result", "success": True, "result": result}
            )
        return socket
