"""The one place where announcements come in, whichever way they were sent."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.delivery.announcement import (
    MAX_HELD_SECONDS,
    Announcement,
    Delivery,
)
from wyoming_pockettts.announce.delivery.dispatcher import Dispatcher
from wyoming_pockettts.announce.delivery.journal import Entry, Journal, State
from wyoming_pockettts.announce.delivery.rows import Row, Rows, row_key
from wyoming_pockettts.announce.delivery.turns import Turns, UnoccupiedError
from wyoming_pockettts.announce.events import Event, EventLog, Listeners, Outcome
from wyoming_pockettts.announce.message import (
    Message,
    Payload,
    given_id,
    read_despite_faults,
    read_payload,
)
from wyoming_pockettts.announce.names import fingerprint, folded, state_file
from wyoming_pockettts.announce.speakers import EVERYWHERE, Speakers
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import PocketTTSError, RequestError, StoppingError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)
RETRY_SECONDS = 600  # For so long, the same id, text and targets are the same announcement.
ALARM_RETRY_SECONDS = 30  # Smoke that comes back after minutes is no retry.


@dataclass(frozen=True)
class TargetInfo:
    """A target as the user sees it. A group or area speaks while any of its members does."""

    name: str
    kind: str
    speaking: bool
    queued: int
    label: str = "All"
    speakers: tuple[str, ...] = ()
    has_volume: bool = False


class Announcer:
    """Takes messages, and reports what becomes of each at each of its targets."""

    def __init__(
        self,
        settings: Settings,
        service: SpeechService,
        chimes: Chimes,
        speakers: Speakers,
    ) -> None:
        self.broker = speakers.broker
        self._settings = settings
        self._events = EventLog()
        self._rows = Rows()
        self._watchers: Listeners[[]] = Listeners()
        self._speakers = speakers
        self._turns = Turns(settings, service, chimes, self._speakers)
        self._dispatcher = Dispatcher(self._turns, self._on_event, self._watchers.call)
        self.journal = Journal(state_file(settings, "json"), self._state)
        self._in_order = asyncio.Lock()
        self._closed = False

    async def __aenter__(self) -> Self:
        state = await self.journal.load()
        self._speakers.watch(self._on_targets)
        self._turns.quiet.switched_on = state.quiet
        self._rows.add_finished(state.finished)
        for entry in state.unfinished:
            self._resume(entry)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.halt()
        self._closed = True
        self._watchers.call()
        if self._dispatcher.announcements:
            self.journal.changed()  # The clock may have been set since they were written.
        await self.journal.close()

    async def apply_settings(self, settings: Settings) -> None:
        """What is waiting or playing goes on. Raises SettingsError, and then nothing changed."""
        self._settings = settings
        self._turns.apply(settings)
        self._advance()

    async def submit(
        self, payload: Payload, *, target: str | None = None, age: float = 0, retried: bool = True
    ) -> str:
        """Queue an announcement and return its id. `target` replaces the payload's targets.

        `age` is how many seconds ago it may have been sent. `retried` says that the sender may
        send one message twice. Every refusal is an event, and if no target takes the message, it
        is also raised: RequestError or BusyError.
        """
        key = secrets.token_hex(6)
        try:
            content = read_payload(payload, self._settings.max_text_chars)
            key = given_id(content) or key
            message, faults = read_despite_faults(content, self._settings.max_text_chars)
        except RequestError as error:
            self.refuse(error, key, target)
            raise
        names = [target] if target is not None else message.target_names
        identity = fingerprint(key, message.words, names or [EVERYWHERE])
        if message.urgent:  # It is no retry of a normal message, which may be held all night.
            identity = fingerprint(identity, message.priority)
        announcement = Announcement(key, message, self._deadline(message, age), identity)
        async with nullcontext() if message.urgent else self._in_order:
            result = await self._speakers.choose(
                names, urgent=message.urgent, occupied=message.occupied
            )
            if self._closed:
                self.refuse(StoppingError(), key, target)
                raise StoppingError
            if retried and self.journal.knows(identity):
                _LOGGER.info("Announcement %r came again, and is not repeated", key)
                return key
            repeats = (message.repeat or 1) - 1
            deliveries = [
                Delivery(announcement, speaker, announcement.deadline, repeats)
                for speaker in result.speakers.values()
            ]
            endings = [Event.failure(key, name, error) for name, error in result.errors.items()]
            if not deliveries and not endings:
                reason = "None of its rooms is occupied."
                endings = [Event(key, None, "cancelled", reason, UnoccupiedError.code)]
            endings += (Event.failure(key, None, fault) for fault in faults)
            busy = self._dispatcher.add(announcement, deliveries, endings)
        refusals: list[PocketTTSError] = [*result.errors.values(), *busy]
        if refusals and not announcement.deliveries:
            raise refusals[0]
        if message.id is not None and announcement.deliveries:
            seconds = ALARM_RETRY_SECONDS if message.urgent else RETRY_SECONDS
            self.journal.remember(identity, seconds)
        return key

    async def outcomes(self, key: str) -> tuple[Outcome, ...]:
        """Wait until nothing with this id is open, and tell how it ended. Raises StoppingError."""
        changed = asyncio.Event()
        undo = self.watch(changed.set)
        try:
            while self.is_open(key):
                if self._closed:
                    raise StoppingError
                await changed.wait()
                changed.clear()
        finally:
            undo()
        return self._events.outcomes(key)

    async def stop(self, id: str | None = None, target: str | None = None) -> int:  # noqa: A002
        """End one announcement, those of one target, or all; return how many were still open.

        Raises NotFoundError for an unknown target.
        """
        queues = None
        if target is not None and folded(target) != EVERYWHERE:
            result = self._speakers.resolve([target], whole_rooms=True)
            if result.errors and not result.speakers:
                error = next(iter(result.errors.values()))
                error.field = "target"
                self.refuse(error, None, target)
                raise error
            queues = result.speakers
        return self._dispatcher.cancel(lambda d: id in {None, d.announcement.id}, queues)

    def stop_row(self, row: str) -> int:
        return self._dispatcher.cancel(
            lambda d: row_key(d.announcement.serial, d.speaker.name) == row, None
        )

    async def halt(self) -> None:
        """Stop speaking for good. A server calls it first if the last events must leave by it."""
        await self._dispatcher.halt()

    def refuse(self, error: PocketTTSError, key: str | None, target: str | None) -> None:
        """Report a message that cannot be acted on."""
        event = Event.failure(key, target, error).as_last()
        self._rows.note(secrets.token_hex(6), None, event)
        self.journal.changed()
        self._events.emit(event)

    @property
    def quiet(self) -> bool:
        """The switch that makes any hour a quiet one. It outlasts a restart."""
        return self._turns.quiet.switched_on

    @quiet.setter
    def quiet(self, on: bool) -> None:
        self._turns.quiet.switched_on = on
        self._advance()

    def targets(self) -> list[TargetInfo]:
        return [
            TargetInfo(
                listed.name,
                listed.kind,
                *self._dispatcher.state(speaker.queue for speaker in listed.speakers),
                label=listed.label,
                speakers=listed.members,
                has_volume=listed.has_volume,
            )
            for listed in self._speakers.targets
        ]

    def overall(self) -> TargetInfo:
        """The state of all targets together."""
        return TargetInfo(EVERYWHERE, "group", *self._dispatcher.state(None))

    @property
    def targets_complete(self) -> bool:
        """False while `targets` may still lack Home Assistant's."""
        return self._speakers.complete

    def rows(self) -> list[Row]:
        return self._rows.all()

    def is_open(self, key: str) -> bool:
        """Whether an announcement with this id is waiting or playing."""
        return any(announcement.id == key for announcement in self._dispatcher.announcements)

    def subscribe(
        self, callback: Callable[[Event], object], *, replay: bool = False
    ) -> Callable[[], None]:
        """Hear of each event, with `replay` the latest past ones too. Returns the undoing."""
        return self._events.subscribe(callback, replay=replay)

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Hear when `targets` or `quiet` may have changed. Returns the undoing."""
        return self._watchers.add(callback)

    def _deadline(self, message: Message, age: float) -> Deadline:
        if deadline := message.deadline(age):
            return deadline
        # One that the broker has kept for us may have been sent in quiet hours that are now over.
        sent = time.time() - age
        held = None if message.urgent else self._turns.quiet.held_until(sent)
        waits = min(held - sent, MAX_HELD_SECONDS) if held else 0
        return Deadline.after(waits + self._settings.announcement_expiry - age)

    def _advance(self) -> None:
        self._dispatcher.advance()
        self.journal.changed()
        self._watchers.call()

    def _on_event(self, announcement: Announcement, event: Event) -> None:
        if event.finished and announcement.retry_key:
            self.journal.forget(announcement.retry_key)
        self._rows.note(announcement.serial, announcement.message, event)
        self.journal.changed()
        self._events.emit(event)

    def _on_targets(self) -> None:
        self._dispatcher.rename(self._speakers.queue_of)
        self._watchers.call()

    def _state(self) -> State:
        entries = [Entry.of(announcement) for announcement in self._dispatcher.announcements]
        return State(unfinished=entries, finished=self._rows.finished, quiet=self.quiet)

    def _resume(self, entry: Entry) -> None:
        announcement = entry.announcement()
        deliveries, endings = [], []
        for name in entry.playing:
            if name not in entry.repeats or not entry.repeats[name].left:
                reason = "The server went down while it played. It is not repeated."
                endings.append(Event(entry.id, name, "cancelled", reason, label=name))
        ended = {event.target for event in endings}
        for name in (name for name in (*entry.waiting, *entry.playing) if name not in ended):
            result = self._speakers.resolve([name])
            endings += (Event.failure(entry.id, *failure) for failure in result.errors.items())
            for speaker in result.speakers.values():
                deliveries.append(entry.delivery(announcement, speaker, name))
                if name in entry.playing and deliveries[-1].repeats_left:
                    deliveries[-1].move_to_repeat(self._settings.announcement_expiry)
        if deliveries or endings:
            self._dispatcher.add(announcement, deliveries, endings)
