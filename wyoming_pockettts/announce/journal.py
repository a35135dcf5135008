"""Every announcement that is open or has lately ended: in memory, as events, and on disk."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from wyoming_pockettts.announce.announcement import (
    Announcement,
    Delivery,
    Row,
    new_key,
    timestamp,
)
from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.events import EventLog, Status
from wyoming_pockettts.announce.names import state_file
from wyoming_pockettts.errors import PocketTTSError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.callbacks import Callbacks
from wyoming_pockettts.system.files import remove_abandoned
from wyoming_pockettts.system.stored import Fields, NewerError, StoredFile

_LOGGER = logging.getLogger(__name__)
VERSION = 3
MAX_REMEMBERED = 2048
MAX_FINISHED = 100  # Counted for each speaker.
DAY_SECONDS = 86_400
_SWEEP_SECONDS = 1800
# One write covers a message's first steps, and stays out of the way of its first audio.
_WRITE_DELAY_SECONDS = 0.1


class Journal:
    """Its files are rewritten off the event loop soon after each change.

    Finished announcements lie in the cache folder, as no backup holds that.
    """

    def __init__(self, settings: Settings) -> None:
        self.path = state_file(settings, "json")
        self.open: dict[Announcement, None] = {}  # Oldest first.
        self.finished: list[Announcement] = []  # Oldest first.
        self.quiet = False  # The switch that makes any hour a quiet one.
        # As Home Assistant last told them, for the time until it answers.
        self.zone: str | None = None
        self.quiet_by_entity: bool | None = None
        self.events = EventLog()
        self.changed: Callbacks[[]] = Callbacks()
        self._file = StoredFile(self.path, VERSION)
        history = settings.cache_folder / "announcements" / self.path.name
        self._history = StoredFile(history, disposable=True)
        self._remembered: dict[str, Deadline] = {}  # Oldest first.
        self._writer: asyncio.Task[None] | None = None
        self._sweeper: asyncio.TimerHandle | None = None
        self._dirty = self._history_dirty = self._failing = False
        self._written, self._closing = asyncio.Event(), asyncio.Event()
        self._begun = self._ended = 0  # How many writes have.

    async def load(self) -> None:
        """Raises SettingsError for the journal of a newer release. A damaged one is dropped."""
        await asyncio.to_thread(self._read)

    def start(self) -> None:
        """Forget the text of what ended a day ago, from now on."""
        too_old = timestamp(DAY_SECONDS - _SWEEP_SECONDS)
        self.events.forget_before(too_old)
        for item in self.finished:
            if item.message.words and all(each.time < too_old for each in item.deliveries):
                item.message, item.forgotten = item.message.with_words(""), True
                self._history_dirty = True
        if self._history_dirty:
            self.save()
        self._sweeper = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self.start)

    async def close(self) -> None:
        """Write what has changed, now."""
        if self.open:
            self.save()  # The clock may have been set since they were written.
        if self._sweeper:
            self._sweeper.cancel()
        self._closing.set()
        if self._writer:
            await self._writer

    def record(
        self,
        delivery: Delivery,
        status: Status,
        why: PocketTTSError | str | None = None,
        code: str | None = None,
    ) -> None:
        """Take one step, and report it."""
        delivery.status, delivery.time = status, timestamp()
        delivery.explain(why, code)
        announcement = delivery.announcement
        if announcement.finished:
            self.open.pop(announcement, None)
            announcement.discard_audio()
            self.finished.append(announcement)
            while sum(len(item.deliveries) for item in self.finished[1:]) >= MAX_FINISHED:
                del self.finished[0]
            self._history_dirty = True
        else:
            self.open[announcement] = None
        self.events.add(delivery.event())
        self.save()
        self.changed()

    def rows(self) -> list[Row]:
        """Open ones first; of each kind, the newest first."""
        every = [each for item in (*self.finished, *self.open) for each in item.deliveries]
        ended = sorted((each for each in every if not each.open), key=lambda each: each.time)
        shown = [*ended[-MAX_FINISHED:], *(each for each in every if each.open)]
        return [delivery.row() for delivery in reversed(shown)]

    def knows(self, key: str) -> bool:
        return key in self._remembered and not self._remembered[key].passed()

    def remember(self, key: str) -> None:
        """For a day, also across restarts."""
        self._remembered.pop(key, None)
        self._remembered[key] = Deadline.after(DAY_SECONDS)
        if len(self._remembered) > MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        self.save()

    def save(self) -> None:
        self._dirty = True
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_changes(), name="journal")

    async def saved(self) -> None:
        """Wait until all that has changed so far is on disk, or has failed to get there."""
        wanted = self._begun + self._dirty
        while self._ended < wanted:
            await self._written.wait()

    def _read(self) -> None:
        for file in self._file, self._history:
            remove_abandoned(file.path.parent)
        self.finished = self._history.read(lambda fields: _load(fields["finished"])) or []
        try:
            self._file.read(self._take)
        except NewerError:
            raise
        except SettingsError as error:
            _LOGGER.warning("%s Announcements that waited are lost.", error.cause)

    def _take(self, fields: Fields) -> None:
        if fields["version"] < VERSION:
            fields = _upgraded(fields)
            self.finished, self._history_dirty = _load(fields["finished"]), True
        ended = {item.serial for item in self.finished}  # A crash came between the two files.
        waiting = [item for item in _load(fields["open"]) if item.serial not in ended]
        self._remembered = {key: Deadline(float(at)) for key, at in fields["remembered"].items()}
        self.open = dict.fromkeys(item for item in waiting if not item.finished)
        self.quiet, self.zone = bool(fields.get("quiet")), fields.get("zone")
        self.quiet_by_entity = fields.get("quiet_by_entity")

    async def _write_changes(self) -> None:
        while self._dirty:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WRITE_DELAY_SECONDS):
                    await self._closing.wait()
            contents = list(self._contents())
            self._dirty = self._history_dirty = False
            self._begun += 1
            try:
                await asyncio.to_thread(self._write, contents)
            finally:
                self._ended += 1
                self._written.set()
                self._written.clear()

    def _contents(self) -> Iterator[tuple[StoredFile, Fields]]:
        if self._history_dirty:
            finished = _dump(self.finished)
            for fields, item in zip(finished, self.finished, strict=True):
                fields["message"] |= {"text": item.message.start, "message": None}
                fields["forgotten"] |= item.message.start != item.message.words
            yield self._history, {"finished": finished}
        remembered = {k: at.for_storing() for k, at in self._remembered.items() if not at.passed()}
        state = {"quiet": self.quiet, "quiet_by_entity": self.quiet_by_entity, "zone": self.zone}
        yield self._file, {"open": _dump(list(self.open)), "remembered": remembered, **state}

    def _write(self, contents: list[tuple[StoredFile, Fields]]) -> None:
        failed = False
        for file, fields in contents:
            try:
                file.write(fields)
            except (OSError, SettingsError) as error:
                if not (self._failing or failed):
                    _LOGGER.warning(
                        "Cannot write %s, so a restart would lose the announcements in it: %s",
                        file.path,
                        error,
                    )
                failed = True
        self._failing = failed


@cache
def _adapter() -> TypeAdapter[list[Announcement]]:
    return TypeAdapter(list[Announcement])


def _load(items: object) -> list[Announcement]:
    return _adapter().validate_python(items)


def _dump(items: list[Announcement]) -> Any:
    return _adapter().dump_python(items, mode="json", exclude_none=True)


def _upgraded(fields: Fields) -> Fields:
    """Versions 1 and 2 listed an open message's speakers by name, and finished ones as rows."""

    def delivery(entry: Fields, name: str, status: str) -> Fields:
        known = {"target": name, "label": name, "status": status, "deadline": entry["deadline"]}
        if repeats := entry.get("repeats", {}).get(name):
            known |= {"repeats_left": repeats["left"], "times_said": repeats.get("said", 0)}
            known |= {"due": repeats["due"], "deadline": repeats["deadline"]}
        return known

    def waiting(entry: Fields) -> Fields:
        deliveries = [delivery(entry, name, "playing") for name in entry["playing"]]
        deliveries += (delivery(entry, name, "queued") for name in entry["waiting"])
        return {**entry, "serial": entry.get("serial") or new_key(), "deliveries": deliveries}

    def finished(row: Fields) -> Fields:
        priority = "urgent" if row["urgent"] else None
        message = {"text": row["text"], "chime": row.get("chime"), "priority": priority}
        ending = {**row, "times_said": int(row["status"] == "done")}
        return {"id": row.get("id"), "message": message, "deliveries": [ending], "forgotten": True}

    return fields | {
        "open": [waiting(entry) for entry in fields["unfinished"]],
        "finished": [finished(row) for row in fields.get("finished", [])],
    }
