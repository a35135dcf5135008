"""Wyoming events to and from bytes. The `wyoming` package's own reader believes any length."""

import asyncio
import io
import json
from typing import Any, TypeVar

from wyoming.event import Event, write_event

from wyoming_pockettts.errors import LimitError, RequestError
from wyoming_pockettts.system.surrogates import without_surrogates

Value = TypeVar("Value")

_KINDS = {str: "a string", dict: "an object", int: "a whole number"}


async def read_event(reader: asyncio.StreamReader, max_bytes: int) -> Event | None:
    """The next event, or None at the end. `reader` must have been made with `limit=max_bytes`.

    Raises RequestError for anything that is not an event.
    """
    try:
        while not (line := await reader.readuntil()).strip():  # noqa: ASYNC110
            await asyncio.sleep(0)  # A flood of blank lines must not hold the loop.
    except asyncio.IncompleteReadError as error:
        if not (line := error.partial.strip()):
            return None
    except asyncio.LimitOverrunError as error:
        raise _too_large("header line", max_bytes) from error
    header = _parse_object(line, "header line")
    if not (kind := optional(header, "type", str)):
        raise RequestError("The event has no type.", "Send one, such as describe.", field="type")
    data = optional(header, "data", dict) or {}
    lengths = [_length(header, part, max_bytes) for part in ("data", "payload")]
    try:
        extra, payload = [await reader.readexactly(length) for length in lengths]
    except asyncio.IncompleteReadError as error:
        raise RequestError("The event was cut short.", "Send the lengths that it has.") from error
    return Event(kind, data | (_parse_object(extra, "data") if extra else {}), payload or None)


def optional(data: dict[str, Any], name: str, kind: type[Value]) -> Value | None:
    """A field that may be missing or null, but not of another type."""
    value = data.get(name)
    if kind is str and isinstance(value, str):
        value = without_surrogates(value)
    if value is None or type(value) is kind:
        return value
    raise RequestError(f"The field {name} must be {_KINDS[kind]}.", field=name)


def encode(*events: Event) -> bytes:
    """The events as one buffer, so that they leave in one write."""
    buffer = io.BytesIO()
    for event in events:
        write_event(event, buffer)
    return buffer.getvalue()


def _length(header: dict[str, Any], part: str, max_bytes: int) -> int:
    length = optional(header, f"{part}_length", int) or 0
    if length < 0:
        raise RequestError(f"The field {part}_length must not be negative.", field=f"{part}_length")
    if length > max_bytes:
        raise _too_large(part, max_bytes)
    return length


def _parse_object(content: bytes, part: str) -> dict[str, Any]:
    try:
        parsed = json.loads(content.decode())
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise RequestError(f"The event's {part} is not a JSON object.", "This port speaks Wyoming.")
    return parsed


def _too_large(part: str, max_bytes: int) -> LimitError:
    return LimitError(
        f"The event's {part} is over {max_bytes:,} bytes.", "Send less.", setting="max_event_bytes"
    )
