"""The part of Home Assistant's API that announcements use, with its traps.

It follows the source of 2026.12.2: an action on a missing or unavailable entity succeeds,
`announce` blocks and fails while busy, `play_media` returns at once, and a URL that cannot be
fetched is no error.
"""

import asyncio
import io
import time
import wave
from contextlib import suppress
from datetime import datetime

import aiohttp
from aiohttp import web

TOKEN = "a-long-lived-token"
PAUSE, VOLUME, MUTE, PLAY, STOP, REPEAT, ANNOUNCE = 1, 4, 8, 512, 4096, 262144, 1048576
_ACTIONS = {  # The feature that each needs, and its fields.
    "announce": (1, {"entity_id", "message", "media_id", "preannounce", "preannounce_media_id"}),
    "play_media": (
        PLAY,
        {"entity_id", "media_content_id", "media_content_type", "announce", "extra"},
    ),
    "volume_set": (VOLUME, {"entity_id", "volume_level"}),
    "volume_mute": (MUTE, {"entity_id", "is_volume_muted"}),
    "media_pause": (PAUSE, {"entity_id"}),
    "media_play": (0, {"entity_id"}),
    "repeat_set": (REPEAT, {"entity_id", "repeat"}),
    "play_queue": (0, {"entity_id", "queue_position"}),
    "select_source": (0, {"entity_id", "source"}),
    "press": (0, {"entity_id"}),
    "media_stop": (STOP, {"entity_id"}),
}
_STATES = {"media_pause": "paused", "media_stop": "idle", "media_play": "playing"}


class RefusalError(Exception):
    """A command's answer is an error: its code, and its message."""


class MockHomeAssistant:
    def __init__(self):
        self.states, self.entities, self.devices, self.areas = {}, [], [], []
        self.floors, self.labels = [], []
        self.history = {}  # Each entity's states, with the time of each.
        self.unwritten = 0  # How many of the latest the next question for them lacks.
        self.admin = True
        self.config = {"time_zone": "UTC", "language": "en", "state": "RUNNING"}
        self.commands = {}  # More WebSocket commands, or other answers: type -> function(message).
        self.fetch_delay = {}  # Seconds after which an entity fetches, once its action has ended.
        self.replacing = set()  # Players that claim to announce, and drop their music instead.
        self.blocking = set()  # Players whose action lasts until `may_finish`.
        self.fired = []  # The data of each event that the server fired.
        self.subscriptions = []  # (socket, id, event type or entity ids)
        self.calls = []  # (action, fields)
        self.played = []  # (entity id, PCM)
        self.reads = self.listings = 0
        self.deaf = set()  # Entities that cannot reach the URL.
        self.lagging = set()  # Volumes that a player takes without reporting them.
        self.failing = []  # Actions that fail, once for each time that they are listed.
        self._up = True
        self.turned_away = 0  # Requests while it was not up.
        self._sockets = set()
        self.may_finish = asyncio.Event()  # Cleared, a satellite goes on playing.
        self.may_finish.set()
        self._tasks = set()
        self.add("light.lamp", 0)

    @property
    def up(self):
        return self._up

    @up.setter
    def up(self, up):
        self._up = up
        if not up:
            self._spawn(self.drop_sockets())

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
        self.history[entity_id] = [{"s": state, "lu": time.time() - 60}]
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

    async def set_state(self, entity_id, state):
        self.states[entity_id]["state"] = state
        history = self.history[entity_id]
        history.append({"s": state, "lu": max(time.time(), history[-1]["lu"] + 0.01)})
        change = {"c": {entity_id: {"+": self._compressed(entity_id)}}}
        for socket, number, wanted in self.subscriptions:
            if isinstance(wanted, list) and entity_id in wanted and not socket.closed:
                await socket.send_json({"id": number, "type": "event", "event": change})

    def _compressed(self, entity_id):
        return {"s": self.states[entity_id]["state"], "lc": self.history[entity_id][-1]["lu"]}

    def _history(self, command):
        [entity], since = command["entity_ids"], datetime.fromisoformat(command["start_time"])
        states = [each for each in self.history[entity] if each["lu"] > since.timestamp()]
        states, self.unwritten = states[: len(states) - self.unwritten], 0
        return {entity: states} if states else {}

    async def drop_sockets(self):
        sockets, self._sockets = self._sockets, set()
        self.subscriptions.clear()
        for socket in sockets:
            await socket.close()

    async def __aenter__(self):
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/api/websocket", self._websocket)
        app.router.add_get("/api/states/{entity_id}", self._state)
        app.router.add_get("/api/states", self._states)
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
            self.turned_away += 1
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

    async def _states(self, _):
        self.listings += 1
        return web.json_response(list(self.states.values()))

    def _spawn(self, job):
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._tasks.discard)

    async def _action(self, action, fields):
        if action in self.failing:
            self.failing.remove(action)
            raise RefusalError("home_assistant_error", "The device said no")
        feature, allowed = _ACTIONS.get(action, (0, fields.keys()))
        if not fields.keys() <= allowed:
            raise RefusalError("invalid_format", "extra keys not allowed")
        self.calls.append((action, fields))
        state = self.states.get(entity_id := fields.get("entity_id"))
        if not state or state["state"] == "unavailable":
            return
        if feature and not state["attributes"]["supported_features"] & feature:
            raise RefusalError("service_validation_error", "It does not support this action")
        await self._obey(entity_id, state, action, fields)

    async def _obey(self, entity_id, state, action, fields):
        attributes = state["attributes"]
        if action == "announce":
            await self._announce(state, fields["media_id"])
        elif action.startswith(("volume", "repeat", "select")):
            if fields.get("volume_level") not in self.lagging:
                attributes |= {k: v for k, v in fields.items() if k != "entity_id"}
        elif action in _STATES:
            state["state"] = _STATES[action]
        elif action == "play_media":
            if not attributes["supported_features"] & ANNOUNCE or entity_id in self.replacing:
                state["state"] = "playing"
                attributes["media_content_id"] = fields["media_content_id"]
            self._spawn(self._fetch(entity_id, fields["media_content_id"]))
            if entity_id in self.blocking:
                await self.may_finish.wait()

    async def _announce(self, state, url):
        if state["state"] == "responding":
            raise RefusalError("home_assistant_error", "")
        if state["entity_id"] in self.fetch_delay:
            self._spawn(self._fetch(state["entity_id"], url))
            return
        state["state"] = "responding"
        await self._fetch(state["entity_id"], url)
        await self.may_finish.wait()
        state["state"] = "idle"

    async def _fetch(self, entity_id, url):
        if entity_id in self.deaf or not url.endswith(".wav"):
            return
        await asyncio.sleep(self.fetch_delay.get(entity_id, 0))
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
        self._sockets.add(socket)
        async for message in socket:
            self._spawn(self._answer(socket, message.json()))
        return socket

    async def _answer(self, socket, command):
        try:
            answer = {"success": True, "result": await self._result(socket, command)}
        except RefusalError as refusal:
            code, message = refusal.args
            answer = {"success": False, "error": {"code": code, "message": message}}
        with suppress(ConnectionError):
            await socket.send_json({"id": command["id"], "type": "result", **answer})
            if command["type"] == "subscribe_entities":
                known = self.states.keys() & command["entity_ids"]
                event = {"a": {entity: self._compressed(entity) for entity in known}}
                await socket.send_json({"id": command["id"], "type": "event", "event": event})

    async def _result(self, socket, command):
        kind, event_type = command["type"], command.get("event_type", "")
        if not self.admin and event_type.startswith("pockettts"):
            raise RefusalError("unauthorized", "Unauthorized")
        if kind in self.commands:
            return self.commands[kind](command)
        if kind == "history/history_during_period":
            return self._history(command)
        if kind == "call_service":
            await self._action(command["service"], command["service_data"])
        elif kind in {"subscribe_events", "subscribe_entities"}:
            wanted = command.get("entity_ids", event_type)
            self.subscriptions.append((socket, command["id"], wanted))
        elif kind == "unsubscribe_events":
            ended = socket, command["subscription"]
            self.subscriptions[:] = [each for each in self.subscriptions if each[:2] != ended]
        elif kind == "fire_event":
            self.fired.append(command["event_data"])
        return {
            "get_config": self.config,
            "config/entity_registry/list_for_display": {"entities": self.entities},
            "config/device_registry/list": self.devices,
            "config/area_registry/list": self.areas,
            "config/floor_registry/list": self.floors,
            "config/label_registry/list": self.labels,
        }.get(kind)
