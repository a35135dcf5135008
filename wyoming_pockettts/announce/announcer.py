"""The one place where announcements come in, whichever door they came through."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from wyoming_pockettts.announce.addresses import folded
from wyoming_pockettts.announce.delivery.dispatcher import Dispatcher
from wyoming_pockettts.announce.delivery.journal import Journal, fingerprint
from wyoming_pockettts.announce.delivery.queue import Announcement, Delivery
from wyoming_pockettts.announce.delivery.quiet import QuietHours
from wyoming_pockettts.announce.directory import EVERYWHERE, Directory, Resolution
from wyoming_pockettts.announce.events import Event, EventLog, Listeners
from wyoming_pockettts.announce.home_assistant.clips import Clips
from wyoming_pockettts.announce.message import (
    Message,
    Payload,
    given_id,
    read_message,
    read_payload,
)
from wyoming_pockettts.announce.targets.topic import BrokerLink
from wyoming_pockettts.errors import BusyError, PocketTTSError, RequestError, StoppingError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)
REPEAT_SECONDS = 600  # For so long, the same id, text and targets are the same announcement.


@dataclass(frozen=True)
class TargetInfo:
    """A target as the user sees it. A group or area speaks while any of its members does."""

    name: str
    kind: str
    speaking: bool
    queued: int


class Announcer:
    """Takes messages, and reports what becomes of each at each of its targets.

    Raises SettingsError for a target that cannot be used.
    """

    def __init__(self, settings: Settings, service: SpeechService) -> None:
        self.broker = BrokerLink()
        self.clips = Clips(settings)
        self._settings = settings
        self._events = EventLog()
        self._watchers: Listeners[[]] = Listeners()
        self._quiet = QuietHours(settings)
        self._directory = Directory(settings, self.broker, self.clips, self._on_targets)
        self._dispatcher = Dispatcher(
            settings, service, self._on_event, self._watchers.call, self._allow_retry
        )
        # Servers that share a data folder have different base topics.
        name = f"{fingerprint(settings.mqtt_topic)}.json"
        self.journal = Journal(settings.data_dir / "announcements" / name, self._dispatcher.entries)
        self._in_order = asyncio.Lock()
        self._closed = False
        self._following: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if self._settings.target or self._settings.mqtt or self._directory.changeable:
            await self._resume()
        if self._directory.changeable:
            self._following = asyncio.create_task(self._directory.run(), name="targets")
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._following:
            self._following.cancel()
        await self.halt()
        self._closed = True
        await self.journal.close()
        if self._following:
            await asyncio.wait([self._following], timeout=0.3)

    async def submit(self, payload: Payload, *, target: str | None = None, age: float = 0) -> str:
        """Queue an announcement and return its id. `target` replaces the payload's targets.

        `age` is how many seconds ago it may have been sent. Every refusal is an event, and if no
        target takes the message, it is also raised: RequestError or BusyError.
        """
        key = secrets.token_hex(6)
        try:
            content = read_payload(payload, self._settings.max_text_chars)
            key = given_id(content) or key
            message = read_message(content, self._settings.max_text_chars)
        except RequestError as error:
            self.refuse(error, key, target)
            raise
        names = [target] if target is not None else message.target_names or [EVERYWHERE]
        identity = fingerprint(key, message.words, names)
        deadline = self._deadline(message, time.time() - age)
        announcement = Announcement(key, message, deadline, identity)
        async with self._in_order:
            if self.journal.knows(identity):
                _LOGGER.info("Announcement %r came again, and is not repeated", key)
                return key
            result = await self._directory.look_up(names)
            if self._closed:
                self.refuse(StoppingError(), key, target)
                raise StoppingError
            refusals = self._queue(announcement, result)
        if refusals and not announcement.deliveries:
            raise refusals[0]
        if message.id is not None and announcement.deliveries:
            self.journal.remember(identity, REPEAT_SECONDS)
        return key

    async def stop(self, id: str | None = None, target: str | None = None) -> int:  # noqa: A002
        """End one announcement, those of one target, or all; return how many were still open.

        Raises NotFoundError for an unknown target.
        """
        if target is None or folded(target) == EVERYWHERE:
            return self._dispatcher.cancel(id, None)
        result = self._directory.resolve([target])
        if result.errors and not result.speakers:
            error = next(iter(result.errors.values()))
            error.field = "target"
            self.refuse(error, None, target)
            raise error
        return self._dispatcher.cancel(id, result.speakers)

    async def halt(self) -> None:
        """Stop speaking for good. A door calls it first if the last events must leave by it."""
        await self._dispatcher.halt()

    def refuse(self, error: PocketTTSError, key: str | None, target: str | None) -> None:
        """Report a message that cannot be acted on."""
        self._events.emit(Event.failure(key, target, error))

    def targets(self) -> list[TargetInfo]:
        return [
            TargetInfo(listed.name, listed.kind, *self._dispatcher.state(listed.queues))
            for listed in self._directory.listed
        ]

    def overall(self) -> TargetInfo:
        """The state of all targets together."""
        return TargetInfo(EVERYWHERE, "group", *self._dispatcher.state(None))

    @property
    def targets_complete(self) -> bool:
        """False while `targets` may still lack Home Assistant's."""
        return self._directory.complete

    def is_open(self, key: str) -> bool:
        """Whether an announcement with this id is waiting or playing."""
        return any(announcement.id == key for announcement in self._dispatcher.announcements)

    def subscribe(
        self, callback: Callable[[Event], object], *, replay: bool = False
    ) -> Callable[[], None]:
        """Hear of each event, with `replay` the latest past ones too. Returns the undoing."""
        return self._events.subscribe(callback, replay=replay)

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Hear when `targets` may have changed. Returns the undoing."""
        return self._watchers.add(callback)

    def _deadline(self, message: Message, sent: float) -> float:
        if (deadline := message.deadline(sent)) is not None:
            return deadline
        expiry = self._settings.announcement_expiry
        held = self._quiet.held_until(sent) or self._quiet.held_until(sent + expiry)
        return (held if held and not message.urgent else sent) + expiry

    def _queue(self, announcement: Announcement, result: Resolution) -> list[PocketTTSError]:
        refusals: dict[str, PocketTTSError] = dict(result.errors)
        for speaker in result.speakers.values():
            try:
                self._dispatcher.add(Delivery(announcement, speaker))
            except BusyError as error:
                refusals[speaker.name] = error
        for name, refusal in refusals.items():
            self.refuse(refusal, announcement.id, name)
        return list(refusals.values())

    def _on_event(self, event: Event) -> None:
        self.journal.changed()
        self._events.emit(event)

    def _on_targets(self) -> None:
        self._dispatcher.rename(self._directory.queue_of)
        self._watchers.call()

    def _allow_retry(self, identity: str) -> None:
        self.journal.forget(identity)

    async def _resume(self) -> None:
        for entry in await self.journal.load():
            for name in entry.playing:
                reason = "The server went down while it played. It is not repeated."
                self._on_event(Event(entry.id, name, "cancelled", reason))
            retry_key = None if entry.playing else entry.retry_key
            announcement = Announcement(entry.id, entry.message, entry.deadline, retry_key)
            self._queue(announcement, self._directory.resolve(entry.waiting))
            self.journal.changed()
