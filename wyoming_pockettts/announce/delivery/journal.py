"""What must outlast a restart: announcements still to be made, and messages already taken."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.delivery.announcement import Announcement, Delivery
from wyoming_pockettts.announce.delivery.rows import Row
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.speakers import Speaker
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.system.files import remove_abandoned, write_atomically

_LOGGER = logging.getLogger(__name__)
VERSION = 2  # Version 1 is the same without the fields that have a default.
MAX_REMEMBERED = 2048
# One write covers a message's first steps, and stays out of the way of its first audio.
_WRITE_DELAY_SECONDS = 0.1


class _Stored(BaseModel):
    """All times are Unix times."""

    model_config = ConfigDict(defer_build=True)


class _Repeats(_Stored):
    left: int
    due: float
    deadline: float
    said: int = 0


class Entry(_Stored):
    """An unfinished announcement, with the names of its speakers."""

    id: str
    message: Message
    deadline: float
    waiting: list[str]
    playing: list[str]
    retry_key: str | None = None
    serial: str | None = None
    repeats: dict[str, _Repeats] = {}

    @classmethod
    def of(cls, item: Announcement) -> Self:
        return cls(
            id=item.id,
            message=item.message,
            deadline=max(d.deadline.for_storing() for d in item.deliveries),
            waiting=[d.speaker.name for d in item.deliveries if not d.started],
            playing=[d.speaker.name for d in item.deliveries if d.started],
            retry_key=item.retry_key,
            serial=item.serial,
            repeats={
                d.speaker.name: _Repeats(
                    left=d.repeats_left,
                    due=d.due.for_storing(),
                    deadline=d.deadline.for_storing(),
                    said=d.times_said,
                )
                for d in item.deliveries
                if item.message.repeat
            },
        )

    def announcement(self) -> Announcement:
        retry_key = None if self.playing else self.retry_key
        item = Announcement(self.id, self.message, Deadline(self.deadline), retry_key)
        item.serial = self.serial or item.serial
        return item

    def delivery(self, item: Announcement, speaker: Speaker, name: str) -> Delivery:
        if repeats := self.repeats.get(name):
            # Its wait is cut to its interval, in case the clock now stands far back.
            wait = min(Deadline(repeats.due).remaining(), self.message.interval)
            due = Deadline.after(max(wait, 0))
            # After a long power cut, even the last time is too late.
            last = Deadline(repeats.deadline + repeats.left * self.message.interval)
            left = 0 if last.passed() else repeats.left
            return Delivery(item, speaker, Deadline(repeats.deadline), left, due, repeats.said)
        return Delivery(item, speaker, item.deadline, 0)


class State(_Stored):
    """What the announcer needs to go on where it was."""

    unfinished: list[Entry]
    finished: list[Row] = []
    quiet: bool = False


class _Content(State):
    version: int = VERSION
    remembered: dict[str, float]


class Journal:
    """One small file, rewritten off the event loop soon after each change."""

    def __init__(self, path: Path, state: Callable[[], State]) -> None:
        self.path = path
        self._state = state
        self._remembered: dict[str, Deadline] = {}  # Oldest first.
        self._writer: asyncio.Task[None] | None = None
        self._dirty = False
        self._failing = False
        self._closing = asyncio.Event()

    def knows(self, key: str) -> bool:
        return key in self._remembered and not self._remembered[key].passed()

    def remember(self, key: str, seconds: float) -> None:
        self._remembered.pop(key, None)
        self._remembered[key] = Deadline.after(seconds)
        if len(self._remembered) > MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        self.changed()

    def forget(self, key: str) -> None:
        if self._remembered.pop(key, None):
            self.changed()

    def changed(self) -> None:
        self._dirty = True
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_changes(), name="journal")

    async def load(self) -> State:
        """Raises SettingsError for the journal of a newer release. A damaged one is dropped."""
        try:
            content = await asyncio.to_thread(self._read)
        except FileNotFoundError:
            return State(unfinished=[])
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            _LOGGER.warning("%s cannot be read. Announcements that waited are lost.", self.path)
            return State(unfinished=[])
        self._remembered = {key: Deadline(until) for key, until in content.remembered.items()}
        return content

    async def close(self) -> None:
        """Write what has changed, now."""
        self._closing.set()
        if self._writer:
            await self._writer

    def _read(self) -> _Content:
        remove_abandoned(self.path.parent)
        fields = json.loads(self.path.read_bytes())
        if fields["version"] > VERSION:
            raise SettingsError(
                f"{self.path} was written by a newer release.",
                "Upgrade again, or delete that file.",
            )
        return _Content.model_validate(fields)

    async def _write_changes(self) -> None:
        while self._dirty:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WRITE_DELAY_SECONDS):
                    await self._closing.wait()
            self._dirty = False
            self._remembered = {k: d for k, d in self._remembered.items() if not d.passed()}
            remembered = {key: d.for_storing() for key, d in self._remembered.items()}
            await asyncio.to_thread(self._write, remembered, self._state())

    def _write(self, remembered: dict[str, float], state: State) -> None:
        content = _Content(remembered=remembered, **dict(state))
        try:
            encoded = content.model_dump_json(exclude_none=True).encode()
            write_atomically(self.path, encoded, durable=False)
        except OSError as error:
            if not self._failing:
                _LOGGER.warning(
                    "Cannot write %s: %s. Announcements go on, but a restart would lose those "
                    "that wait.",
                    self.path,
                    error.strerror,
                )
            self._failing = True
        else:
            self._failing = False
