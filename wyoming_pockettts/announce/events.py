"""What is reported about announcements: one log, which each reader follows at its own pace."""

import asyncio
import dataclasses
import logging
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, Self

_LOGGER = logging.getLogger(__name__)
MAX_EVENTS = 8192

Status = Literal["queued", "playing", "done", "failed", "expired", "cancelled", "duplicate"]


@dataclasses.dataclass(frozen=True)
class Answer:
    """What someone replied. `id` is None if that was none of the expected answers."""

    id: str | None
    sentence: str
    slots: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Link:
    """Where a message's audio can be fetched, its length in seconds, and until when."""

    url: str
    duration: float
    expires: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    """How an announcement ended at one speaker. `label` is the name that people know it by."""

    target: str | None
    label: str | None
    status: Status
    reason: str | None
    code: str | None
    times_said: int  # The status of a repeated message is only that of its last time.
    answer: Answer | None = None
    link: Link | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Event(Outcome):
    """One step of one announcement at one speaker. A refused payload may have no target.

    An announcement's very last event is `finished`, and has the outcomes of all its speakers.
    """

    id: str | None
    token: str | None
    text: str
    priority: str
    field: str | None
    time: str
    repeats_left: int
    finished: bool
    outcomes: tuple[Outcome, ...]

    @property
    def final(self) -> bool:
        """Whether nothing more follows at this speaker."""
        return self.status not in {"queued", "playing"} and not self.repeats_left

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class EventLog:
    """The latest events, oldest first."""

    def __init__(self) -> None:
        self.count = 0  # Of all that there have been.
        self.grown = asyncio.Event()
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._kept: dict[str, Cursor] = {}

    def __iter__(self) -> Iterator[Event]:
        return iter(self._events)

    @property
    def oldest(self) -> int:
        """The number of the first one that is still there."""
        return self.count - len(self._events)

    def cursor(self, *, replay: bool = True) -> "Cursor":
        """A reader's place, at the oldest event, or without `replay` after the newest."""
        return Cursor(self, self.oldest if replay else self.count)

    def cursor_of(self, reader: str) -> "Cursor":
        """For a reader that may be replaced by one that goes on where it was."""
        return self._kept.setdefault(reader, self.cursor())

    def add(self, event: Event) -> None:
        level = logging.WARNING if event.status in {"failed", "expired"} else logging.DEBUG
        place = f" at {event.target}" if event.target else ""
        _LOGGER.log(
            level, "Announcement %r%s: %s. %s", event.id, place, event.status, event.reason or ""
        )
        self._events.append(event)
        self.count += 1
        self.grown.set()
        self.grown.clear()

    def forget_before(self, time: str) -> None:
        while self._events and self._events[0].time < time:
            self._events.popleft()


class Cursor:
    """A reader that may fail calls `unread`, and `advance` once it has passed them on."""

    def __init__(self, log: EventLog, position: int) -> None:
        self._log, self._position = log, position

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        event = await self.peek()
        self.advance()
        return event

    async def peek(self) -> Event:
        """Wait for the next event, and leave it unread."""
        while not (events := self.unread(1)):
            await self._log.grown.wait()
        return events[0]

    def unread(self, limit: int) -> list[Event]:
        if (lost := self._log.oldest - self._position) > 0:
            _LOGGER.warning("%d events of announcements were dropped before they were sent", lost)
            self._position += lost
        start = self._position - self._log.oldest
        return list(islice(self._log, start, start + limit))

    def advance(self) -> None:
        self._position += 1
