"""Announcements as Home Assistant's own events, so that automations need no broker."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any, Self

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.events import Event
from wyoming_pockettts.announce.message import Stop, given_id
from wyoming_pockettts.errors import BusyError, PocketTTSError, RequestError
from wyoming_pockettts.home_assistant.client import HomeAssistant, Json, RefusedError

_LOGGER = logging.getLogger(__name__)
SAY, STOP, EVENT = "pockettts_say", "pockettts_stop", "pockettts_event"
MAX_WAITING = 256
MAX_UNSENT = 1024
_NUMBERS = {"speed", "volume", "speaker_volume", "expires", "repeat", "repeat_every"}
_SWITCHES = {"chime", "end_chime", "occupied"}
_ON_OFF = {"true": True, "on": True, "false": False, "off": False}
_GOODBYE_SECONDS = 0.3


class HomeAssistantEvents:
    """Takes commands from events, and fires the announcer's."""

    def __init__(self, announcer: Announcer, ha: HomeAssistant) -> None:
        self._announcer, self._ha = announcer, ha
        self._commands: asyncio.Queue[tuple[str, Json]] = asyncio.Queue()
        self._unsent: deque[dict[str, Any]] = deque(maxlen=MAX_UNSENT)
        self._has_unsent, self._all_sent = asyncio.Event(), asyncio.Event()
        self._numbers: deque[int] = deque(maxlen=MAX_WAITING)  # Ids that were sent as numbers.

    async def __aenter__(self) -> Self:
        self._undo = [
            self._announcer.subscribe(self._on_event, replay=True),
            self._ha.on_event(SAY, partial(self._take, SAY)),
            self._ha.on_event(STOP, partial(self._take, STOP)),
            self._ha.on_connect(self._send_events),
        ]
        self._task = asyncio.create_task(self._run_commands(), name="Home Assistant's events")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._announcer.halt()
        if self._unsent and self._ha.connected.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._all_sent.wait()
        for undo in self._undo:
            undo()
        self._task.cancel()
        await asyncio.wait([self._task], timeout=_GOODBYE_SECONDS)

    async def _send_events(self) -> None:
        while True:
            self._has_unsent.clear()
            while self._unsent:
                event = self._unsent[0]
                with suppress(RefusedError):  # The connection reports a token that may not.
                    await self._ha.command("fire_event", event_type=EVENT, event_data=event)
                if self._unsent[0] is event:
                    self._unsent.popleft()
            self._all_sent.set()
            await self._has_unsent.wait()

    def _on_event(self, event: Event) -> None:
        # An automation compares ids with their type.
        key = next((number for number in self._numbers if str(number) == event.id), event.id)
        self._unsent.append(event.as_json() | {"id": key})
        self._all_sent.clear()
        self._has_unsent.set()

    def _take(self, command: str, fields: Json) -> None:
        if isinstance(key := fields.get("id"), int) and key not in self._numbers:
            self._numbers.append(key)
        room = MAX_WAITING * (2 if fields.get("priority") == "urgent" else 1)
        if self._commands.qsize() >= room:
            error = BusyError(f"{MAX_WAITING} messages are waiting to be read.", "Send fewer.")
            self._announcer.refuse(error, given_id(fields), None)
        else:
            self._commands.put_nowait((command, fields))

    async def _run_commands(self) -> None:
        while True:
            command, fields = await self._commands.get()
            try:
                await (self._say(fields) if command == SAY else self._stop(fields))
            except PocketTTSError:
                pass  # It has been reported as an event.
            except Exception:
                _LOGGER.exception("The event %s failed unexpectedly", command)

    async def _say(self, fields: Json) -> None:
        meant = {name: _as_meant(name, value) for name, value in fields.items()}
        await self._announcer.submit(meant, retried=False)

    async def _stop(self, fields: Json) -> None:
        try:
            stop = Stop.from_fields(fields)
        except RequestError as error:
            self._announcer.refuse(error, None, None)
        else:
            await self._announcer.stop(stop.key, stop.target)


def _as_meant(name: str, value: object) -> object:
    """A template gives a number or a list if its text looks like one, and else only text."""
    if name in {"text", "message"}:
        return _as_text(value)
    if not isinstance(value, str) or name == "targets":  # Blank ones must not mean everywhere.
        return value
    word = value.strip()
    if name in _SWITCHES and word.lower() in _ON_OFF:
        return _ON_OFF[word.lower()]
    if name == "occupied":
        return [word] if word else []
    if name in _NUMBERS:
        with suppress(ValueError):
            return float(word)
    return value if word else None


def _as_text(value: object) -> object:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value) if isinstance(value, int | float) else value
