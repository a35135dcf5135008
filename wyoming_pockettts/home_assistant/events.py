"""Announcements as Home Assistant's own events, so that automations need no broker."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from typing import Any, Self

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.events import Event
from wyoming_pockettts.announce.message import Stop, given_id
from wyoming_pockettts.announce.targets.base import TargetError
from wyoming_pockettts.errors import BusyError, PocketTTSError, RequestError
from wyoming_pockettts.home_assistant.client import Socket
from wyoming_pockettts.home_assistant.entity import DOMAINS, Json
from wyoming_pockettts.home_assistant.home import Home

_LOGGER = logging.getLogger(__name__)
SAY, STOP, EVENT = "pockettts_say", "pockettts_stop", "pockettts_event"
MAX_WAITING = 256
MAX_UNSENT = 1024
_REGISTRIES = ("entity", "device", "area", "floor", "label")
# Home Assistant sends a template's result only when it changes, which spares us all other states.
_AVAILABLE = "".join(
    f"{{{{ states.{domain} | rejectattr('state', 'eq', 'unavailable') "
    "| map(attribute='entity_id') | sort }}"
    for domain in DOMAINS
)
_NUMBERS = {"speed", "volume", "speaker_volume", "expires", "repeat", "repeat_every"}
_SWITCHES = {"chime", "end_chime", "occupied"}
_ON_OFF = {"true": True, "on": True, "false": False, "off": False}
_RECONNECT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 30.0
_GOODBYE_SECONDS = 0.3


class HomeAssistantEvents:
    """Stays connected in the background, and on the way learns of changes to the speakers."""

    def __init__(self, announcer: Announcer, home: Home) -> None:
        self.listening = asyncio.Event()
        self._announcer, self._home = announcer, home
        self._commands: asyncio.Queue[tuple[str, Json]] = asyncio.Queue()
        self._unsent: deque[dict[str, Any]] = deque(maxlen=MAX_UNSENT)
        self._has_unsent, self._all_sent = asyncio.Event(), asyncio.Event()
        self._numbers: deque[int] = deque(maxlen=MAX_WAITING)  # Ids that were sent as numbers.

    async def __aenter__(self) -> Self:
        self._unsubscribe = self._announcer.subscribe(self._on_event, replay=True)
        jobs = self._stay_connected(), self._run_commands()
        self._tasks = [asyncio.create_task(job, name="Home Assistant's events") for job in jobs]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._announcer.halt()
        if self._unsent and self.listening.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._all_sent.wait()
        self._unsubscribe()
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks, timeout=_GOODBYE_SECONDS)

    async def _stay_connected(self) -> None:
        listing, clock = self._home.listing, asyncio.get_running_loop().time
        wait = _RECONNECT_SECONDS
        while True:
            await listing.reachable.wait()  # The listing reports failures, and knows when to retry.
            began = clock()
            try:
                async with self._home.api.socket() as socket:
                    sending = asyncio.create_task(self._send_events(socket))
                    try:
                        await self._listen(socket)
                    finally:
                        sending.cancel()
            except TargetError as error:
                _LOGGER.debug("Not following Home Assistant's events. %s", error)
            self.listening.clear()
            wait = _RECONNECT_SECONDS if clock() - began > _LONGEST_WAIT_SECONDS else 2 * wait
            await asyncio.sleep(wait := min(wait, _LONGEST_WAIT_SECONDS))
            listing.note_loss()

    async def _listen(self, socket: Socket) -> None:
        commands = {await socket.send("subscribe_events", event_type=e): e for e in (SAY, STOP)}
        for registry in _REGISTRIES:
            await socket.send("subscribe_events", event_type=f"{registry}_registry_updated")
        # Its first result also has the speakers listed again, in case we have missed a change.
        await socket.send("render_template", template=_AVAILABLE)
        while True:
            reply = await socket.receive()
            command = commands.get(reply["id"])
            if reply["type"] == "event" and command:
                self._take(command, reply["event"]["data"])
            elif reply["type"] == "event":
                self._home.listing.note_change()
            elif command == STOP:
                self._home.note_events(allowed=reply["success"])
                if reply["success"]:
                    self.listening.set()

    async def _send_events(self, socket: Socket) -> None:
        await self.listening.wait()
        with suppress(OSError):  # `_listen` finds the connection broken too.
            while True:
                self._has_unsent.clear()
                while self._unsent:
                    event = self._unsent[0]
                    await socket.send("fire_event", event_type=EVENT, event_data=event)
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
