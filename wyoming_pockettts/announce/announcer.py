"""What MQTT, Home Assistant and HTTP ask of announcements, and what they are told."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

from wyoming_pockettts.announce.announcement import (
    MAX_HELD_SECONDS,
    Announcement,
    Delivery,
    Row,
    new_key,
    timestamp,
)
from wyoming_pockettts.announce.conditions import Conditions
from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.dispatcher import HALT_SECONDS, Dispatcher, DuplicateError, Ending
from wyoming_pockettts.announce.events import Outcome
from wyoming_pockettts.announce.inbox import Inbox, Payload, Reading, read_message, read_selection
from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.announce.message import MAX_TARGETS, Message, Selection
from wyoming_pockettts.announce.names import fingerprint, folded, printable
from wyoming_pockettts.announce.queue import QueueParts
from wyoming_pockettts.announce.quiet import QuietHours
from wyoming_pockettts.announce.speakers import EVERYWHERE, Resolution, Speakers
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import (
    BusyError,
    NotFoundError,
    PocketTTSError,
    RequestError,
    StoppingError,
)
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.service import SpeechService

_STOPPED = "It was stopped."
_SOUND = "text", "message", "voice", "language", "speed", "volume", "chime", "end_chime"
_LATE_SECONDS = 1.0  # A stop that is younger came in order, and times need not be compared.
_MAX_KEPT_STOPS = 100

Result = TypeVar("Result")


class NoTargetsError(PocketTTSError):
    """The message is for nobody."""

    code = "no_targets"

    def __init__(self) -> None:
        super().__init__(
            "Its list of targets is empty, which means nobody.",
            "To say it everywhere, leave the list out.",
        )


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
    """Commands take effect in the order of the calls, whether or not their results are awaited.

    Whatever is refused is reported in `events`. `changed` is called after each event, and when
    `targets` or `quiet` may have changed.
    """

    def __init__(
        self, live: LiveSettings, speakers: Speakers, service: SpeechService, chimes: Chimes
    ) -> None:
        self.speakers = speakers
        self.journal = journal = Journal(live.current)
        self.events, self.changed = journal.events, journal.changed
        self.quiet_hours = quiet = QuietHours(live, speakers, journal)
        self.conditions = conditions = Conditions(live, speakers, journal)
        self._live, self._inbox = live, Inbox()
        self._dispatcher = Dispatcher(
            QueueParts(live, speakers, service, chimes, journal, quiet, conditions)
        )
        self._closed = False
        # When each was sent, its id and its queues, for messages that are still being sent again.
        self._stops: deque[tuple[float, str | None, set[str] | None]] = deque(
            maxlen=_MAX_KEPT_STOPS
        )

    async def __aenter__(self) -> Self:
        await self.journal.load()
        self.journal.start()
        self._on_speakers()
        for delivery in [each for item in self.journal.open for each in item.deliveries]:
            if delivery.open:
                self._dispatcher.resume(delivery)
        self._dispatcher.advance()
        self._unwatch = self.speakers.watch(self._on_speakers)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._unwatch()
        await self._inbox.emptied(HALT_SECONDS)
        self._closed = True
        await self.halt()
        self.changed()
        await self.journal.close()

    def submit(
        self,
        payload: Payload,
        *,
        target: str | None = None,
        token: str | None = None,
        age: float = 0,
        refusal: RequestError | None = None,
    ) -> asyncio.Future[Announcement]:
        """Queue a message. `target` and `token` replace the payload's own.

        `age` is how many seconds ago it may have been sent. If no speaker took it, for a fault of
        its own or a full queue, the result has a `refusal`. A door gives one that it has found.
        """
        limit = self._live.current.max_text_chars
        reading = read_message(payload, limit, targets=target, token=token)
        reading.refusal = refusal or reading.refusal
        message = reading.message
        sent = time.time() - age - (message.age or 0)
        return self._put_message(lambda: self._take(reading, target, sent), message, target)

    def stop(
        self,
        payload: Payload = "",
        *,
        target: str | None = None,
        refusal: RequestError | None = None,
    ) -> asyncio.Future[int]:
        """End one message, those of some targets, or all, and count where they were open.

        The result raises RequestError, such as the door's own `refusal`, or BusyError.
        """
        came = time.time()

        async def stop() -> int:
            if refusal:
                raise refusal
            return await self._stop(payload, target, came)

        return self.command(stop, target=target, urgent=True)

    def again(
        self, payload: Payload = "", *, target: str | None = None, age: float = 0
    ) -> asyncio.Future[Announcement]:
        """Say once more what some targets said last, or the last of all where it was said."""
        came = time.time() - age

        async def take() -> Announcement:
            limit = self._live.current.max_text_chars
            asked = Message(token=read_message(payload, limit).message.token)  # For a refusal.
            try:
                chosen = read_selection(payload, limit)
                chosen = Selection(targets=chosen) if isinstance(chosen, str) else chosen
                room = {"targets": printable(target)} if target else {}
                asked = Message.from_fields(dict(chosen) | room)
                reading = Reading(self._last_said(asked))
            except RequestError as error:
                reading = Reading(asked, error)
            return await self._take(reading, target, came - (asked.age or 0))

        return self._put_message(take, Message(), target)

    def stop_row(self, key: str) -> int:
        """End the row, or the whole message, that has this key."""
        return self._dispatcher.cancel(
            lambda each: key in {each.key, each.announcement.serial}, None, _STOPPED
        )

    def command(
        self,
        action: Callable[[], Awaitable[Result]],
        *,
        target: str | None = None,
        urgent: bool = False,
    ) -> asyncio.Future[Result]:
        """Run an action in its turn among the messages, and report its error as an event."""

        async def run() -> Result:
            try:
                return await action()
            except PocketTTSError as error:
                self.refuse(error, target)
                raise

        try:
            return self._inbox.put(run, urgent=urgent)
        except BusyError as error:
            self.refuse(error, target)
            refused: asyncio.Future[Result] = asyncio.Future()
            refused.set_exception(error)
            refused.exception()  # It has been reported, so nobody need await it.
            return refused

    def refuse(
        self, error: PocketTTSError, target: str | None = None, message: Message | None = None
    ) -> Announcement:
        """Report a command that cannot be acted on."""
        key = (message.key or new_key()) if message else None
        announcement = Announcement(id=key, message=message or Message())
        announcement.refusal = error
        name = target and printable(target)
        self.journal.record(announcement.add(Delivery(target=name, label=name)), "failed", error)
        return announcement

    async def outcomes(self, announcement: Announcement) -> tuple[Outcome, ...]:
        """Wait until it has ended everywhere, and tell how. Raises StoppingError."""
        changed = asyncio.Event()
        with self.changed.added(changed.set):
            while not announcement.finished:
                if self._closed:
                    raise StoppingError
                await changed.wait()
                changed.clear()
        return announcement.outcomes()

    async def halt(self) -> None:
        """Stop speaking for good. It comes first, so that the last events can still be sent."""
        await self._dispatcher.halt()

    @property
    def quiet(self) -> bool:
        """The switch that makes any hour a quiet one. It outlasts a restart."""
        return self.journal.quiet

    @quiet.setter
    def quiet(self, on: bool) -> None:
        self.journal.quiet = on
        self.journal.save()
        self._dispatcher.advance()

    def targets(self) -> list[TargetInfo]:
        return [
            TargetInfo(
                named.name,
                named.kind,
                *self._dispatcher.state(speaker.queue for speaker in named.speakers),
                label=named.label,
                speakers=named.members,
                has_volume=named.has_volume,
            )
            for named in self.speakers.targets
        ]

    def overall(self) -> TargetInfo:
        """The state of all targets together."""
        return TargetInfo(EVERYWHERE, "group", *self._dispatcher.state(None))

    def rows(self) -> list[Row]:
        return self.journal.rows()

    def is_open(self, key: str) -> bool:
        """Whether an announcement with this id is waiting or playing."""
        return any(announcement.id == key for announcement in self.journal.open)

    def note_states(self, states: Mapping[str, str | None]) -> None:
        """Of entities that `conditions` follows."""
        self.conditions.states |= states
        self._dispatcher.advance()

    def _put_message(
        self, take: Callable[[], Awaitable[Announcement]], message: Message, target: str | None
    ) -> asyncio.Future[Announcement]:
        try:
            return self._inbox.put(take, urgent=message.urgent)
        except BusyError as error:
            refused: asyncio.Future[Announcement] = asyncio.Future()
            refused.set_result(self._with_token(message) or self.refuse(error, target, message))
            return refused

    def _last_said(self, asked: Message) -> Message:
        """It is a new, normal message, which is not held, as someone has asked for it."""
        queues = None if asked.targets is None else self._queues_of(asked.target_names)
        said = [
            each
            for item in (*self.journal.finished, *self.journal.open)
            for each in item.deliveries
            if _heard_at(each)
            if asked.key in {None, item.id} and item.message.purpose == "say"
            if queues is None or queues & self.speakers.resolve([each.target or ""]).speakers.keys()
        ]
        last = max(reversed(said), key=_heard_at, default=None)
        if last is None or last.announcement.forgotten:
            raise NotFoundError("There is no message that can be said again.")
        where = [each.target for each in said if each.announcement is last.announcement]
        return Message(
            **{name: getattr(last.message, name) for name in _SOUND},
            targets=asked.targets or list(filter(None, where))[:MAX_TARGETS],
            quiet="lower",
            token=asked.token,
        )

    def _queues_of(self, names: list[str]) -> set[str] | None:
        """None stands for all. Raises NotFoundError."""
        if EVERYWHERE in map(folded, names):
            return None
        found = self.speakers.resolve(names, whole_rooms=True)
        if found.errors and not found.speakers:
            error = next(iter(found.errors.values()))
            error.field = "target"
            raise error
        return set(found.speakers)

    async def _take(self, reading: Reading, target: str | None, sent: float) -> Announcement:
        message = reading.message
        if earlier := self._with_token(message):
            return earlier
        if reading.refusal:
            return self.refuse(reading.refusal, target, message)
        message = message.in_zone(self.quiet_hours.zone)
        deadline, found = self._deadline(message, sent), Resolution()
        endings: list[Ending] = [(Delivery(), "failed", fault) for fault in reading.faults]
        if message.until and not self._live.current.ha_access:
            cause, cure = "until needs Home Assistant.", "The message goes on without it."
            fault = RequestError(cause, cure, setting="ha_token", field="until")
            endings.append((Delivery(), "failed", fault))
            message = message.model_copy(update={"until": None, "until_state": None})
        if message.targets == [] and not message.urgent:
            endings.append((Delivery(), "cancelled", NoTargetsError()))
        else:
            found = await self.speakers.choose(
                message.target_names,
                urgent=message.urgent,
                occupied=message.occupancy,
                purpose=message.purpose,
            )
        if self._closed:
            return self.refuse(StoppingError(), target, message)
        announcement = Announcement(id=message.key or new_key(), message=message, sent=sent)
        self._dispatcher.place(announcement, found, deadline, endings)
        if message.token and not announcement.refusal:
            self.journal.remember(fingerprint(message.token))
        for stopped, key, queues in self._stops if message.age else ():
            if sent <= stopped - _LATE_SECONDS and key in {None, announcement.id}:
                self._dispatcher.cancel(
                    lambda each: each.announcement is announcement, queues, _STOPPED
                )
        return announcement

    def _with_token(self, message: Message) -> Announcement | None:
        """The announcement that the same call has made before. That is no news, so no event."""
        if not message.token:
            return None
        known = self.journal.knows(fingerprint(message.token))
        for earlier in (*self.journal.open, *(reversed(self.journal.finished) if known else ())):
            if earlier.message.token == message.token:
                return earlier
        if not known:
            return None
        reason = "A message with this token was taken before, and has ended."
        delivery = Delivery(status="duplicate", reason=reason, code=DuplicateError.code)
        return Announcement(id=message.key, message=message, deliveries=[delivery])

    def _deadline(self, message: Message, sent: float) -> Deadline:
        age = time.time() - sent
        if deadline := message.deadline(age):
            return deadline
        # One that was kept for us does not age while quiet hours would have held it.
        held = self.quiet_hours.held_until(message, None, sent)
        waits = min(held - sent, age, MAX_HELD_SECONDS) if held else 0
        waits = MAX_HELD_SECONDS if message.awaits_people else waits
        return Deadline.after(waits + self._live.current.announcement_expiry - age)

    async def _stop(self, payload: Payload, target: str | None, came: float) -> int:
        stop = read_selection(payload, self._live.current.max_text_chars)
        if isinstance(stop, str):
            stop = Selection(id=stop) if target or self.is_open(stop) else Selection(targets=stop)
        if stop.token and self.journal.knows(fingerprint(stop.token)):
            return 0
        names = [target] if target else stop.target_names
        if names and not self.speakers.plan.listed:  # Just after a start, no room is known yet.
            await self.speakers.choose(names)
        queues = self._queues_of(names) if target or stop.targets is not None else None
        if stop.token:
            self.journal.remember(fingerprint(stop.token))
        key, age = stop.key, stop.age or 0
        if stop.age is not None:
            self._stops.append((came - age, key, queues))

        def chosen(delivery: Delivery) -> bool:
            """A stop that comes late must not end an alarm that was sent after it."""
            sent_before = age < _LATE_SECONDS or delivery.announcement.sent <= came - age
            return sent_before and key in {None, delivery.announcement.id}

        return self._dispatcher.cancel(chosen, queues, _STOPPED)

    def _on_speakers(self) -> None:
        zone = getattr(self.speakers.time_zone, "key", None)
        if zone != self.journal.zone and (zone or self.speakers.complete):
            self.journal.zone = zone
            self.journal.save()
        self._dispatcher.advance()


def _heard_at(delivery: Delivery) -> str:
    """People ask while it is still ending, too. Empty if nobody has heard it."""
    return timestamp() if delivery.status == "playing" else delivery.heard_at or ""
