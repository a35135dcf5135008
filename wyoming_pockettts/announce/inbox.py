"""Commands from MQTT, Home Assistant and HTTP: how they are read, and the order they run in."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wyoming_pockettts.announce.message import MAX_TARGETS, Message, Selection
from wyoming_pockettts.announce.names import printable
from wyoming_pockettts.errors import BusyError, LimitError, PocketTTSError, RequestError

_LOGGER = logging.getLogger(__name__)
MAX_WAITING = 256
_LONGEST_ESCAPE = 12  # JSON spells an emoji as two \uXXXX.
_OTHER_FIELDS_BYTES = 2**14
# Other fields by which people name rooms, and what each puts before a name in `targets`.
ROOM_FIELDS = {
    **dict.fromkeys(("target", "room", "rooms", "entity_id", "speaker", "speakers"), ""),
    **dict.fromkeys(("media_player", "media_player_entity_id"), ""),
    **{
        f"{kind}{end}": f"{kind}:"
        for kind in ("area", "floor", "label")
        for end in ("", "s", "_id")
    },
    "device_id": "device:",
}

Payload = bytes | str | Mapping[str, Any]
Result = TypeVar("Result")


class Inbox:
    """Runs commands one at a time, in the order in which they came by any door."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting: set[asyncio.Task[Any]] = set()

    def put(
        self, command: Callable[[], Awaitable[Result]], *, urgent: bool = False
    ) -> asyncio.Task[Result]:
        """The task need not be awaited. Raises BusyError; a flood leaves room for urgent ones."""
        if len(self._waiting) >= MAX_WAITING * (2 if urgent else 1):
            raise BusyError(f"{MAX_WAITING} messages are waiting to be read.", "Send fewer.")

        async def run() -> Result:
            async with self._turn:
                return await command()

        task = asyncio.create_task(run(), name="announcement command")
        self._waiting.add(task)
        task.add_done_callback(self._end)
        return task

    async def emptied(self, seconds: float) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting, timeout=seconds)

    def _end(self, task: asyncio.Task[Any]) -> None:
        self._waiting.remove(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, PocketTTSError):
            _LOGGER.error("A command for announcements failed unexpectedly", exc_info=error)


@dataclass
class Reading:
    """What a payload says. With a `refusal`, the message has only what serves to report it."""

    message: Message
    refusal: RequestError | None = None
    faults: list[RequestError] = field(default_factory=list)  # An alarm goes on despite these.


def max_payload_bytes(max_text_chars: int) -> int:
    """The size past which a payload cannot hold an allowed text, and is not even read."""
    return max_text_chars * _LONGEST_ESCAPE + _OTHER_FIELDS_BYTES


def read_message(payload: Payload, max_text_chars: int, **overrides: str | None) -> Reading:
    """`overrides` are fields that came beside the payload, as a topic's `targets` do."""
    fields: dict[str, Any] = {}
    try:
        content = _content(payload, max_text_chars)
        fields = {"text": content} if isinstance(content, str) else _with_rooms(content)
        fields |= {name: printable(value) for name, value in overrides.items() if value}
        if fields.get("priority") == "urgent":
            return _read_alarm(dict(fields), max_text_chars)
        return Reading(_checked(fields, max_text_chars))
    except RequestError as error:
        usable = {}
        for name in fields.keys() & {"id", "token", "text", "message", "priority"}:
            with suppress(RequestError):
                usable[name] = getattr(Message.from_fields({name: fields[name]}), name)
        message = Message.from_fields(usable)
        return Reading(message.with_words(message.start), error)


def read_selection(payload: Payload, max_text_chars: int) -> Selection | str:
    """Plain text is returned as it is, as it may be an id or a target. Raises RequestError."""
    content = _content(payload, max_text_chars)
    if not isinstance(content, str):
        known = {*Selection.model_fields, *ROOM_FIELDS}
        given = {n: value for n, value in content.items() if value is not None or n not in known}
        return Selection.from_fields(_with_rooms(given))
    # PRESS is what an MQTT button sends by default.
    return Selection() if content in {"", "PRESS"} else printable(content)


def _content(payload: Payload, max_text_chars: int) -> Mapping[str, Any] | str:
    """The fields of a JSON object, or else the plain text."""
    if isinstance(payload, Mapping):
        return payload
    if len(payload) > max_payload_bytes(max_text_chars):
        raise LimitError(
            f"The payload is over {max_payload_bytes(max_text_chars):,} bytes.",
            "Shorten it, or raise the limit on a text's length.",
            setting="max_text_chars",
            field="payload",
        )
    try:
        text = payload if isinstance(payload, str) else payload.decode()
    except UnicodeDecodeError as error:
        raise RequestError(
            f"The payload is not valid UTF-8 at byte {error.start}.",
            "Send text or JSON in UTF-8.",
            field="payload",
        ) from None
    text = text.removeprefix("\ufeff").strip()
    if not text.startswith("{"):
        return text
    try:
        # Templates put line breaks into strings without escaping them.
        fields: dict[str, Any] = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "too deep or too long"
        raise RequestError(
            f"The payload starts with {{ but is not valid JSON ({cause}).",
            "In a template, add | to_json.",
            field="payload",
        ) from None
    return fields


def _with_rooms(content: Mapping[str, Any]) -> dict[str, Any]:
    """Gather every way of naming rooms in `targets`. One that names none still leaves a list."""
    fields = {name: value for name, value in content.items() if name not in ROOM_FIELDS}
    rooms = [(name, value) for name, value in content.items() if name in ROOM_FIELDS]
    if isinstance(fields.get("targets"), Mapping):
        rooms.append(("target", fields.pop("targets")))
    if rooms:
        own = fields.get("targets") or []
        named = (room for name, value in rooms for room in _rooms(name, value))
        fields["targets"] = [*(own if isinstance(own, list) else [own]), *named]
    return fields


def _rooms(name: str, value: object, *, inner: bool = False) -> Iterator[object]:
    """What is no name is passed on as it is, to be refused."""
    if isinstance(value, Mapping) and not inner and value.keys() <= ROOM_FIELDS.keys():
        for key, each in value.items():  # As the `target` of Home Assistant's actions.
            yield from _rooms(key, each, inner=True)
        return
    prefix = ROOM_FIELDS[name]
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str | int):
            parts = filter(None, map(str.strip, str(item).split(",")))
            yield from (prefix + part.removeprefix(prefix) for part in parts)
        elif item is not None:
            yield item


def _checked(fields: Mapping[str, Any], max_text_chars: int) -> Message:
    message = Message.from_fields(fields)
    if message.text and message.message:
        raise RequestError("There is both text and message.", "Give one.", field="message")
    if not message.words.strip() and not (message.chime or message.end_chime):
        raise RequestError("There is nothing to announce.", "Give a text or a chime.", field="text")
    if len(message.words) > max_text_chars:
        raise LimitError(
            f"The text has {len(message.words):,} characters, and the limit is {max_text_chars:,}.",
            "Shorten it, or raise the limit.",
            setting="max_text_chars",
            field="text",
        )
    if message.until_state and not message.until:
        raise RequestError("until_state needs until.", "Give an entity id.", field="until_state")
    if message.repeat_every and not (message.repeat or message.until):
        raise RequestError(
            "repeat_every needs repeat or until.",
            "Say how many times in all.",
            field="repeat_every",
        )
    _check_purpose(message)
    message.deadline()
    return message


def _check_purpose(message: Message) -> None:
    if message.answers is not None and not message.ask:
        raise RequestError("answers needs ask.", "Set ask to true.", field="answers")
    if message.ask and message.urgent:
        raise RequestError("An alarm cannot be a question.", "Use the priority high.", field="ask")
    for name in ("targets", "occupied", "repeat", "until", "ask") if message.link else ():
        if getattr(message, name) not in (None, False):
            cause = f"A link is not played, so it cannot have {name}."
            # An alarm that says where to sound loses its link, and not its rooms.
            sounds = message.urgent and name in {"targets", "occupied"}
            raise RequestError(cause, "Leave one of the two out.", field="link" if sounds else name)


def _read_alarm(fields: dict[str, Any], max_text_chars: int) -> Reading:
    """An alarm only loses its wrong fields, and of its targets only the wrong ones."""
    faults: list[RequestError] = []
    for _ in Message.model_fields:  # No more faults than a message has fields.
        try:
            return Reading(_checked(fields, max_text_chars), faults=faults)
        except RequestError as error:
            name = error.field or ""
            if name not in fields or name in {"text", "message"}:
                raise
            wrong = fields.pop(name)
            if name == "targets":
                items = wrong if isinstance(wrong, list) else [wrong]
                names = [str(item) for item in items if item and isinstance(item, str | int)]
                fields[name] = [printable(each) for each in names[:MAX_TARGETS]]
            cure = f"{error.cure} The alarm goes on without it.".lstrip()
            faults.append(RequestError(error.cause, cure, field=name))
    return Reading(_checked(fields, max_text_chars), faults=faults)
