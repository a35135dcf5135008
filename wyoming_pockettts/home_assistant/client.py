"""A client of Home Assistant's API: REST for states and actions, WebSocket for the registries."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
from pydantic import SecretStr

from wyoming_pockettts.announce.targets.base import (
    TargetError,
    TokenError,
    UnreachableError,
    describe_error,
)
from wyoming_pockettts.home_assistant.entity import DOMAINS, Entity, Json
from wyoming_pockettts.home_assistant.house import House
from wyoming_pockettts.home_assistant.registries import OCCUPANCY, Listings, read_house

_MAX_REPLY_BYTES = 64 * 2**20
_HEARTBEAT_SECONDS = 30.0


class Socket:
    """A WebSocket connection that has been let in."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._number = 0

    async def send(self, command: str, **fields: Any) -> int:
        """Return the id that its answers will carry."""
        self._number += 1
        number = self._number
        await self._socket.send_json({"id": number, "type": command, **fields})
        return number

    async def receive(self) -> Json:
        reply: Json = json.loads(await self._text())
        return reply

    async def ask(self, command: str) -> Any:
        """For a connection with no subscriptions, whose next message is the answer."""
        await self.send(command)
        reply = await asyncio.to_thread(json.loads, await self._text(), object_hook=_thin_out)
        if not reply["success"]:
            raise TargetError(f"Home Assistant refused {command}: {reply['error']['message']}")
        return reply["result"]

    async def _text(self) -> str:
        message = await self._socket.receive()
        if message.type is not aiohttp.WSMsgType.TEXT:
            raise ConnectionError("it closed the connection")
        return str(message.data)


class HomeAssistant:
    """Every method raises TargetError."""

    def __init__(self, url: str, token: SecretStr, timeout: float) -> None:
        self._url, self._token, self._timeout = url, token, timeout

    async def state(self, entity_id: str) -> Json:
        async with (
            self._session(self._timeout) as session,
            session.get(f"{self._url}/api/states/{entity_id}") as response,
        ):
            if response.status == HTTPStatus.NOT_FOUND:
                raise TargetError(f"Home Assistant has no entity {entity_id}.", "Check its id.")
            _check(response, f"read {entity_id}")
            state = await response.json()
            return {**state, "attributes": dict(state["attributes"])}

    async def entity(self, entity_id: str) -> Entity:
        """The entity as it is now. An action on a missing or unavailable one would "succeed"."""
        entity = Entity.from_state(await self.state(entity_id))
        if entity.state == "unavailable":
            raise TargetError(
                f"{entity_id} is unavailable.", "Check the device's power and network."
            )
        if not entity.plays:
            raise TargetError(f"{entity_id} cannot play announcements.", "Choose another entity.")
        return entity

    async def call(self, action: str, fields: Mapping[str, Any], *, lasts: float = 0) -> None:
        """Run an action such as `media_player.play_media`, and wait for it."""
        url = f"{self._url}/api/services/{action.replace('.', '/')}"
        async with (
            self._session(self._timeout + lasts) as session,
            session.post(url, json=fields) as response,
        ):
            _check(response, f"run {action} on {fields['entity_id']}")

    async def house(self, earlier: House | None = None) -> House:
        async with self.socket(self._timeout) as socket:
            states = await socket.ask("get_states")
            registry = (await socket.ask("config/entity_registry/list_for_display"))["entities"]
            devices = await socket.ask("config/device_registry/list")
            areas = await socket.ask("config/area_registry/list")
            # Releases that have no floors or labels do not know these commands.
            floors, labels = [], []
            if any(area.get("floor_id") for area in areas):
                floors = await socket.ask("config/floor_registry/list")
            if any(item.get("labels") or item.get("lb") for item in (*areas, *devices, *registry)):
                labels = await socket.ask("config/label_registry/list")
            listings = Listings(states, registry, devices, areas, floors, labels)
            return await asyncio.to_thread(read_house, listings, earlier or House())

    @asynccontextmanager
    async def socket(self, seconds: float | None = None) -> AsyncIterator[Socket]:
        """`seconds` limits the whole block. Connecting always has a limit."""
        async with (
            self._session(seconds) as session,
            asyncio.timeout(self._timeout) as connecting,
            session.ws_connect(
                f"{self._url}/api/websocket",
                max_msg_size=_MAX_REPLY_BYTES,
                heartbeat=_HEARTBEAT_SECONDS,
            ) as socket,
        ):
            await socket.receive_json()
            await socket.send_json({"type": "auth", "access_token": self._token.get_secret_value()})
            if (await socket.receive_json())["type"] != "auth_ok":
                raise TokenError
            connecting.reschedule(None)
            yield Socket(socket)

    @asynccontextmanager
    async def _session(self, seconds: float | None) -> AsyncIterator[aiohttp.ClientSession]:
        headers = {"Authorization": f"Bearer {self._token.get_secret_value()}"}
        try:
            async with (
                asyncio.timeout(seconds),
                aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session,
            ):
                yield session
        except (OSError, aiohttp.ClientConnectionError) as error:
            raise UnreachableError(
                f"Home Assistant at {self._url} failed: {describe_error(error)}.",
                "Check that it runs, and --ha-url.",
            ) from error
        except (aiohttp.ClientError, ValueError, KeyError, TypeError, AttributeError) as error:
            # The error's own text may quote the request, token and all.
            raise TargetError(
                f"{self._url} does not answer as Home Assistant does.",
                "If it is starting, wait; otherwise check --ha-url and --ha-token.",
            ) from error


def _check(response: aiohttp.ClientResponse, task: str) -> None:
    if response.status == HTTPStatus.UNAUTHORIZED:
        raise TokenError
    if response.status != HTTPStatus.OK:
        # A proxy, such as the Supervisor, answers 502 to 504 for one that is down.
        kind = UnreachableError if response.status >= HTTPStatus.BAD_GATEWAY else TargetError
        raise kind(
            f"Home Assistant could not {task} (HTTP {response.status}). Its log has the cause."
        )


def _thin_out(item: dict[str, Any]) -> dict[str, Any]:
    """Drop other entities' states while parsing: a large home has thousands."""
    entity_id = item.get("entity_id")
    if "attributes" not in item or not isinstance(entity_id, str) or entity_id.startswith(DOMAINS):
        return item
    attributes = item["attributes"]
    senses = isinstance(attributes, dict) and attributes.get("device_class") in OCCUPANCY
    return item if senses else {"entity_id": entity_id}
