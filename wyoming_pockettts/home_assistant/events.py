"""Announcements as Home Assistant's own events, so that automations need no broker."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Any, Self

from wyoming_pockettts.announce.announcement import Announcement
from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.events import Outcome
from wyoming_pockettts.announce.inbox import MAX_WAITING, ROOM_FIELDS
from wyoming_pockettts.errors import PocketTTSError, RequestError, StoppingError
from wyoming_pockettts.home_assistant.client import (
    HomeAssistant,
    HomeAssistantError,
    UnreachableError,
)
from wyoming_pockettts.home_assistant.script_fields import (
    is_for_everywhere,
    names_rooms,
    translated,
    unseen,
)

_LOGGER = logging.getLogger(__name__)
SAY, AGAIN, STOP = "pockettts_say", "pockettts_again", "pockettts_stop"
EVENT, TAKEN = "pockettts_event", "pockettts_taken"
_NUMBERS = {"speed", "volume", "speaker_volume", "expires", "repeat", "repeat_every", "age"}
_SWITCHES = {"chime", "end_chime", "occupied", "ask", "link"}
_WORDS = {"id", "voice", "language", "priority", "quiet", "until", "until_state"}
_ON_OFF = {"true": True, "on": True, "false": False, "off": False}
# The script of 1.1.0, which users have imported, sends just these, and [] for everywhere.
_OLD_SCRIPT = {"id", "message", "targets", "occupied", "speaker_volume", "chime", "end_chime"}
_OLD_SCRIPT |= {"voice", "language", "priority", "repeat", "repeat_every", "expires"}
_GOODBYE_SECONDS = 0.3
_TRACE_SECONDS = 3.0

Fields = Mapping[str, Any]
# The error is there if fields that the script could not pass on can no longer be known.
Act = Callable[[Fields, RequestError | None], None]


class HomeAssistantEvents:
    """Each copy of a command with a token is answered, so that a script knows when to stop."""

    def __init__(self, announcer: Announcer, home_assistant: HomeAssistant) -> None:
        self._announcer, self._home_assistant = announcer, home_assistant
        self._cursor = announcer.events.cursor()
        self._all_sent = asyncio.Event()
        self._answers: set[asyncio.Task[None]] = set()
        self._last: asyncio.Task[None] | None = None  # Of the commands that had to wait.
        self._numbers: deque[int] = deque(maxlen=MAX_WAITING)  # Ids that were sent as numbers.
        self._subscriptions = ExitStack()

    async def __aenter__(self) -> Self:
        for undo in (
            self._home_assistant.on_event(SAY, self._on_say),
            self._home_assistant.on_event(AGAIN, self._on_again),
            self._home_assistant.on_event(STOP, self._on_stop),
            self._home_assistant.on_connect(self._send_events),
        ):
            self._subscriptions.callback(undo)
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while self._cursor.unread(1) and self._home_assistant.connected.is_set():
                    self._all_sent.clear()
                    await self._all_sent.wait()
        self._subscriptions.close()
        for task in self._answers:
            task.cancel()

    def _on_say(self, data: Fields) -> None:
        fields = _unwrapped(data)
        if data.keys() == _OLD_SCRIPT and data["targets"] == []:
            del fields["targets"]
        self._in_turn(self._submit, fields, checked=is_for_everywhere(fields))

    def _on_again(self, data: Fields) -> None:
        self._in_turn(self._again, _unwrapped(data))

    def _on_stop(self, data: Fields) -> None:
        self._in_turn(self._stop, _unwrapped(data))

    def _in_turn(self, act: Act, fields: dict[str, Any], *, checked: bool = True) -> None:
        """A command must not overtake one whose script's trace is being checked."""

        async def after(last: asyncio.Task[None]) -> None:
            await asyncio.wait([last])
            act(fields, None)

        script, began = fields.pop("script", None), fields.pop("began", None)
        if checked and script and isinstance(began, float | int):
            self._last = self._answer(self._with_unseen(self._last, act, script, began, fields))
        elif self._last and not self._last.done():
            self._last = self._answer(after(self._last))
        else:
            act(fields, None)

    async def _with_unseen(
        self, last: asyncio.Task[None] | None, act: Act, script: str, began: float, fields: Fields
    ) -> None:
        refusal, more = None, None
        try:
            async with asyncio.timeout(_TRACE_SECONDS):
                more = await unseen(self._home_assistant, script, began, fields)
        except RequestError as error:
            refusal, more = error, {}
        except (HomeAssistantError, TimeoutError) as error:
            _LOGGER.debug("A command is passed over, unless its script sends it again. %s", error)
        if last:
            await asyncio.wait([last])
        if more is not None:
            act({**fields, **more}, refusal)

    def _submit(self, given: Fields, refusal: RequestError | None) -> None:
        try:
            given = translated(given)
        except RequestError as error:
            refusal = error
            given = {name: value for name, value in given.items() if name != error.field}
        fields = {name: _value(name, value) for name, value in given.items()}
        if isinstance(key := fields.get("id"), int) and key not in self._numbers:
            self._numbers.append(key)
        taking = self._announcer.submit(fields, refusal=refusal)
        if token := fields.get("token"):
            self._answer(self._confirm_message(token, taking))

    def _again(self, fields: Fields, _: RequestError | None) -> None:
        taking = self._announcer.again({**fields, "age": _value("age", fields.get("age"))})
        if token := fields.get("token"):
            self._answer(self._confirm_message(token, taking))

    def _stop(self, fields: Fields, refusal: RequestError | None) -> None:
        stopping = self._announcer.stop(
            {**fields, "age": _value("age", fields.get("age"))},
            refusal=None if "id" in fields or names_rooms(fields) else refusal,
        )
        if token := fields.get("token"):
            self._answer(self._confirm_stop(token, stopping))

    def _answer(self, answer: Coroutine[None, None, None]) -> asyncio.Task[None] | None:
        if len(self._answers) >= 4 * MAX_WAITING:
            answer.close()  # The script asks again.
            return None
        task = asyncio.create_task(answer, name="answer to a script")
        self._answers.add(task)
        task.add_done_callback(self._answers.discard)
        return task

    async def _confirm_message(self, token: object, taking: asyncio.Future[Announcement]) -> None:
        announcement = await asyncio.shield(taking)
        await self._announcer.journal.saved()
        if not isinstance(announcement.refusal, StoppingError):
            ended = announcement.outcomes() if announcement.finished else None
            with suppress(HomeAssistantError):
                await self._fire(TAKEN, self._taken(token, announcement.id, ended))

    async def _confirm_stop(self, token: object, stopping: asyncio.Future[int]) -> None:
        try:
            result: dict[str, object] = {"stopped": await asyncio.shield(stopping), "reason": None}
        except PocketTTSError as error:
            result = {"stopped": 0, "reason": str(error)}
        await self._announcer.journal.saved()
        with suppress(HomeAssistantError):
            await self._fire(TAKEN, self._taken(token, None, ()) | result)

    async def _send_events(self) -> None:
        """An event stays unread until Home Assistant has it."""
        while True:
            event = await self._cursor.peek()
            try:
                await self._fire(EVENT, event.as_json() | {"id": self._typed(event.id)})
                if event.token and event.finished and event.code != StoppingError.code:
                    await self._fire(TAKEN, self._taken(event.token, event.id, event.outcomes))
            except UnreachableError:
                return  # This runs again with the next connection.
            except HomeAssistantError as error:
                _LOGGER.debug("An event may not have been fired. %s", error)
            self._cursor.advance()
            self._all_sent.set()

    async def _fire(self, name: str, data: Fields) -> None:
        await self._home_assistant.command("fire_event", event_type=name, event_data=data)

    def _taken(
        self, token: object, key: str | None, outcomes: tuple[Outcome, ...] | None
    ) -> dict[str, object]:
        return {
            "token": token,
            "id": self._typed(key),
            "finished": outcomes is not None,
            "said": any(outcome.times_said for outcome in outcomes or ()),
            "outcomes": [asdict(outcome) for outcome in outcomes or ()],
        }

    def _typed(self, key: str | None) -> int | str | None:
        """An automation compares ids with their type."""
        return next((number for number in self._numbers if str(number) == key), key)


def _unwrapped(data: Fields) -> dict[str, Any]:
    """An event's data cannot be one template, so a script puts what it has built in `fields`."""
    if not isinstance(inner := data.get("fields"), Mapping):
        return dict(data)
    # A template that has found no room gives None, which must not mean everywhere.
    nobody: Fields = {name: [] for name in ("targets", *ROOM_FIELDS) if inner.get(name, 0) is None}
    return {**inner, **nobody, **{name: value for name, value in data.items() if name != "fields"}}


def _value(name: str, value: object) -> object:
    """A template gives a number or a list if its text looks like one, and else only text."""
    if name in {"text", "message"}:
        value = ", ".join(map(str, value)) if isinstance(value, list) else value
        return str(value) if isinstance(value, int | float) else value
    if not isinstance(value, str) or name not in _NUMBERS | _SWITCHES | _WORDS:
        return value  # Blank rooms must not mean everywhere.
    word = value.strip()
    if name in _SWITCHES and word.lower() in _ON_OFF:
        return _ON_OFF[word.lower()]
    if name == "occupied" and word != "wait":
        return [word] if word else []
    if name in _NUMBERS:
        with suppress(ValueError):
            return float(word)
    return value if word else None
