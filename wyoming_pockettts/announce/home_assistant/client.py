"""A client of Home Assistant's API: REST for states and actions, WebSocket for the registries."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
from pydantic import SecretStr

from wyoming_pockettts.announce.home_assistant.house import DOMAINS, Entity, House
from wyoming_pockettts.announce.targets.base import TargetError, TokenError, describe_error

_MAX_REPLY_BYTES = 64 * 2**20
_LISTINGS = (
    "get_states",
    "config/entity_registry/list_for_display",
    "config/device_registry/list",
    "config/area_registry/list",
)


class HomeAssistant:
    """Every method raises TargetError."""

    def __init__(self, url: str, token: SecretStr, timeout: float) -> None:
        self._url, self._token, self._timeout = url, token, timeout

    async def entity(self, entity_id: str) -> Entity:
        """The entity as it is now. An action on a missing or unavailable one would "succeed"."""
        async with (
            self._session(self._timeout) as session,
            session.get(f"{self._url}/api/states/{entity_id}") as response,
        ):
            if response.status == HTTPStatus.NOT_FOUND:
                raise TargetError(f"Home Assistant has no entity {entity_id}. Check its id.")
            _check(response, f"read {entity_id}")
            entity = Entity.from_state(await response.json())
        if entity.state == "unavailable":
            raise TargetError(f"{entity_id} is unavailable. Check the device's power and network.")
        if not entity.plays:
            raise TargetError(f"{entity_id} cannot play announcements. Choose another entity.")
        return entity

    async def call(self, action: str, fields: Mapping[str, Any], *, lasts: float = 0) -> None:
        """Run an action such as `media_player.play_media`, and wait for it."""
        url = f"{self._url}/api/services/{action.replace('.', '/')}"
        async with (
            self._session(self._timeout + lasts) as session,
            session.post(url, json=fields) as response,
        ):
            _check(response, f"run {action} on {fields['entity_id']}")

    async def house(self) -> House:
        async with (
            self._session(self._timeout) as session,
            session.ws_connect(
                f"{self._url}/api/websocket", max_msg_size=_MAX_REPLY_BYTES
            ) as socket,
        ):
            await socket.receive_json()
            await socket.send_json({"type": "auth", "access_token": self._token.get_secret_value()})
            if (await socket.receive_json())["type"] != "auth_ok":
                raise TokenError
            results = []
            for number, command in enumerate(_LISTINGS, start=1):
                await socket.send_json({"id": number, "type": command})
                text = await socket.receive_str()
                reply = await asyncio.to_thread(json.loads, text, object_hook=_thin_out)
                if not reply["success"]:
                    raise TargetError(
                        f"Home Assistant refused {command}: {reply['error']['message']}"
                    )
                results.append(reply["result"])
            states, entities, devices, areas = results
            return House.read(states, entities["entities"], devices, areas)

    @asynccontextmanager
    async def _session(self, seconds: float) -> AsyncIterator[aiohttp.ClientSession]:
        headers = {"Authorization": f"Bearer {self._token.get_secret_value()}"}
        try:
            async with (
                asyncio.timeout(seconds),
                aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session,
            ):
                yield session
        except (OSError, aiohttp.ClientConnectionError) as error:
            raise TargetError(
                f"Home Assistant at {self._url} failed: {describe_error(error)}. "
                "Check that it runs, and --ha-url."
            ) from error
        except (aiohttp.ClientError, ValueError, KeyError, TypeError, AttributeError) as error:
            # The error's own text may quote the request, token and all.
            raise TargetError(
                f"{self._url} does not answer as Home Assistant does. If it is starting, wait; "
                "otherwise check --ha-url and --ha-token."
            ) from error


def _check(response: aiohttp.ClientResponse, task: str) -> None:
    if response.status == HTTPStatus.UNAUTHORIZED:
        raise TokenError
    if response.status != HTTPStatus.OK:
        raise TargetError(
            f"Home Assistant could not {task} (HTTP {response.status}). Its log has the cause."
        )


def _thin_out(item: dict[str, Any]) -> dict[str, Any]:
    """Drop other entities' states while parsing: a large home has thousands."""
    entity_id = item.get("entity_id")
    if "attributes" in item and isinstance(entity_id, str) and not entity_id.startswith(DOMAINS):
        return {"entity_id": entity_id}
    return item
