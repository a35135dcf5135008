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
PAUSE, VOLUME, MUTE, PLAY, STOP, ANNOUNCE = 1, 4, 8, 512, 4096, 1048576
_ACTIONS = {  # The feature that each needs, and its fields.
    "announce": (1, {"entity_id", "message", "media_id", "preannounce", "preannounce_media_id"}),
    "play_media": (
        PLAY,
        {"entity_id", "media_content_id", "media_content_type", "announce", "extra"},
    ),
    "volume_set": (VOLUME, {"entity_id", "volume_level"}),
    "volume_mute": (MUTE, {"entity_id", "is_volume_muted"}),
    "media_pause": (PAUSE, {"entity_id"}),
    "press": (0, {"entity_id"}),
    "media_stop": (STOP, {"entity_id"}),
}


class MockHomeAssistant:
    def __init__(self):
        self.states, self.entities, self.devices, self.areas = {}, [], [], []
        self.floors, self.labels = [], []
        self.admin = True
        self.fired = []  # The data of each event that the server fired.
        self.subscriptions = []  # (socket, id, event type)
        self.calls = []  # (action, fields)
        self.played = []  # (entity id, PCM)
        self.reads = self.listings = 0
        self.deaf = set()  # Entities that cannot reach the URL.
        self.lagging = set()  # Volumes that a player takes without reporting them.
        self.failing = []  # Actions that fail, once for each time that they are listed.
        self.up = True
        self.turned_away = 0  # Reads of a state while it was not up.
        self.may_finish = asyncio.Event()  # Cleared, a satellite goes on playing.
        self.may_finish.set()
        self._tasks = set()
        self.add("light.lamp", 0)

    def add(
        self, entity_id, features, *, state="idle", device_class=None, attributes=(), **registry
    ):
        """`registry` has the short keys: di (device), ai (area), hb (hidden), pl, lb, tk."""
        attributes = {
            "supported_features": features,
            "friendly_name": entity_id,
            **dict(attributes),
        }
        if device_class:
            attributes["device_class"] = device_class
        self.states[entity_id] = {"entity_id": entity_id, "state": state, "attributes": attributes}
        if registry:
            self.entities.append({"ei": entity_id, "pl": "test", **registry})

    def add_area(self, area_id, name, *devices, aliases=(), **fields):
        self.areas.append({"area_id": area_id, "name": name, "aliases": list(aliases), **fields})
        self.devices += [{"id": d, "area_id": area_id, "parent_device_id": None} for d in devices]

    def attributes(self, entity_id):
        return self.states[entity_id]["attributes"]

    def called(self, action, field):
        return [fields.get(field) for name, fields in self.calls if name == action]

    async def fire(self, event_type, **data):
        for socket, number, wanted in self.subscriptions:
            if wanted == event_type and not socket.closed:
                await socket.send_json({"id": number, "type": "event", "event": {"data": data}})

    async def drop_sockets(self):
        for socket in {socket for socket, _, _ in self.subscriptions}:
            await socket.close()
        self.subscriptions.clear()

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
            self.turned_away += request.path.startswith("/api/states")
            raise web.HTTPBadGateway  # As the Supervisor answers while Home Assistant starts.
        signed = request.headers.get("Authorization") == f"Bearer {TOKEN}"
        if request.path != "/api/websocket" and not signed:
            raise web.HTTPUnauthorized
        if (action := request.match_info.get("action")) in self.failing:
            self.failing.remove(action)
            raise web.HTTPInternalServerError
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
        if feature and not state["attributes"]["supported_features"] & feature:
            raise web.HTTPInternalServerError
        if action == "announce":
            if state["state"] == "responding":
                raise web.HTTPInternalServerError
            state["state"] = "responding"
            await self._fetch(fields["entity_id"], fields["media_id"])
            await self.may_finish.wait()
            state["state"] = "idle"
        elif action.startswith("volume") and fields.get("volume_level") not in self.lagging:
            state["attributes"] |= {k: v for k, v in fields.items() if k != "entity_id"}
        elif action in {"media_pause", "media_stop"}:
            state["state"] = "paused" if action == "media_pause" else "idle"
        elif action == "play_media":
            if not state["attributes"]["supported_features"] & ANNOUNCE:
                state["state"] = "playing"
                state["attributes"]["media_content_id"] = fields["media_content_id"]
            fetching = self._fetch(fields["entity_id"], fields["media_content_id"])
            self._tasks.add(asyncio.create_task(fetching))
        return web.json_response([])

    async def _fetch(self, entity_id, url):
        if entity_id in self.deaf or not url.endswith(".wav"):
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
        async for message in socket:
            command = message.json()
            kind, event_type = command["type"], command.get("event_type", "")
            success = self.admin or not event_type.startswith("pockettts")
            self.listings += kind == "get_states"
            if kind == "subscribe_events" and success:
                self.subscriptions.append((socket, command["id"], event_type))
            elif kind == "fire_event":
                self.fired.append(command["event_data"])
            result = {
                "get_states": list(self.states.values()),
                "config/entity_registry/list_for_display": {"entities": self.entities},
                "config/device_registry/list": self.devices,
                "config/area_registry/list": self.areas,
                "config/floor_registry/list": self.floors,
                "config/label_registry/list": self.labels,
            }.get(kind)
            await socket.send_json(
                {"id": command["id"], "type": "result", "success": success, "result": result}
            )
        return socket
