"""The one record of a message. Events, outcomes and rows are views of it."""

import dataclasses
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.events import Answer, Event, Link, Outcome, Status
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.names import fingerprint
from wyoming_pockettts.announce.speakers import Speaker
from wyoming_pockettts.errors import PocketTTSError, where_is

MAX_HELD_SECONDS = 86_400
_NEW_SECONDS = 3.0

StoredDeadline = Annotated[
    Deadline,
    PlainValidator(lambda unix: Deadline(float(unix))),
    PlainSerializer(Deadline.for_storing, return_type=float),
]


def timestamp(seconds_ago: float = 0) -> str:
    """In a form that sorts by time."""
    moment = datetime.fromtimestamp(time.time() - seconds_ago, UTC)
    return moment.isoformat(timespec="milliseconds")


def new_key() -> str:
    """For a message, or in place of an id."""
    return secrets.token_hex(6)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One message at one speaker, as it is listed. `row` is its key, and `message` its message's.

    `repeats_left` counts a time that is waiting. A `partial` one is done, but not as was asked.
    """

    row: str
    message: str
    id: str | None
    text: str
    chime: str | None
    end_chime: str | None
    target: str | None
    label: str | None
    status: Status
    reason: str | None
    code: str | None
    setting: str | None
    where: str
    priority: str
    urgent: bool
    times_said: int
    repeats_left: int
    partial: bool
    open: bool
    time: str


@dataclass(eq=False, kw_only=True)
class Delivery:
    """An announcement at one speaker, with all its repeats, or a fault that kept it from one."""

    target: str | None = None
    label: str | None = None
    status: Status = "queued"
    reason: str | None = None
    code: str | None = None
    field: str | None = None
    setting: str | None = None
    time: str = dataclasses.field(default_factory=timestamp)
    times_said: int = 0
    heard_at: str | None = None  # When it last ended, or someone at the speaker broke in.
    link: Link | None = None
    repeats_left: int = 0  # After the time that is waiting or playing.
    due: StoredDeadline = dataclasses.field(default_factory=lambda: Deadline.after(0))
    deadline: StoredDeadline = dataclasses.field(default_factory=lambda: Deadline.after(0))

    def __post_init__(self) -> None:
        """These are not stored."""
        self.announcement: Announcement
        self.speaker: Speaker | None = None
        self.next_due: Deadline | None = None  # Counted from the start of this time.
        self.answer: Answer | None = None  # What people say is kept off the disk.
        self.stopped = False  # It stays open until its speaker has been put back.
        self.held = False
        self.has_turn = False
        self.met = False  # Someone was in its room when the message began to be said.

    @property
    def message(self) -> Message:
        return self.announcement.message

    @property
    def open(self) -> bool:
        return self.status in {"queued", "playing"} or self.repeats_left > 0

    @property
    def expired(self) -> bool:
        """Quiet hours go by the clock, so what they held is not let out past its time by it."""
        by_the_clock = self.held and self.message.expires and self.deadline.unix <= time.time()
        return self.deadline.passed() or bool(by_the_clock)

    @property
    def key(self) -> str:
        return fingerprint(self.announcement.serial, self.target, self.field)

    def explain(self, why: PocketTTSError | str | None, code: str | None = None) -> None:
        if isinstance(why, PocketTTSError):
            self.reason, self.code = f"{why.cause} {why.cure}".rstrip(), why.code
            self.field, self.setting = why.field, why.setting
        else:
            self.reason, self.code, self.field, self.setting = why, code, None, None

    def hold(self, until: float, expiry: float) -> None:
        """A message with no expiry of its own waits for the end of quiet, a day at most."""
        self.held = True
        seconds = min(until - time.time(), self.due.remaining() + MAX_HELD_SECONDS) + expiry
        if self.message.expires is None:
            self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """Let it start within at least so long from now."""
        if seconds > self.deadline.remaining():
            self.deadline = Deadline.after(seconds)

    def move_to_repeat(self, expiry: float) -> None:
        """An expiry in seconds counts for each time anew."""
        wait = max(self.next_due.remaining(), 0) if self.next_due else self.message.interval
        self.repeats_left -= 1
        self.due, self.next_due, self.held = Deadline.after(wait), None, False
        self.deadline = self.message.deadline(-wait) or Deadline.after(wait + expiry)

    def outcome(self) -> Outcome:
        return Outcome(
            target=self.target,
            label=self.label,
            status=self.status,
            reason=self.reason and f"{self.reason} {where_is(self.setting)}".rstrip(),
            code=self.code,
            times_said=self.times_said,
            answer=self.answer,
            link=self.link,
        )

    def event(self) -> Event:
        announcement, message = self.announcement, self.message
        # Whoever waits for this id's end must not take a duplicate for the first one's.
        last = announcement.finished and not announcement.duplicate
        return Event(
            **vars(self.outcome()),
            id=announcement.id,
            token=message.token,
            text=message.start,
            priority=message.priority or "normal",
            field=self.field,
            time=self.time,
            repeats_left=self.repeats_left,
            finished=last,
            outcomes=announcement.outcomes() if last else (),
        )

    def row(self) -> Row:
        message = self.message
        chime, end_chime = (
            "default" if name is True else name or None
            for name in (message.chime, message.end_chime)
        )
        return Row(
            row=self.key,
            message=self.announcement.serial,
            id=self.announcement.id,
            text=message.start,
            chime=chime,
            end_chime=end_chime,
            target=self.target,
            label=self.label,
            status=self.status,
            reason=self.reason,
            code=self.code,
            setting=self.setting,
            where=where_is(self.setting),
            priority=message.priority or "normal",
            urgent=message.urgent,
            times_said=self.times_said,
            repeats_left=self.repeats_left + (self.status == "queued" and message.times > 1),
            partial=self.status == "done" and self.code is not None,
            open=self.open,
            time=self.time,
        )


@dataclass(eq=False, kw_only=True)
class Announcement:
    """A message that has come in, and what has become of it."""

    id: str | None = None
    message: Message
    serial: str = dataclasses.field(default_factory=new_key)  # Ids need not be unique.
    sent: float = 0  # Unix time.
    until_from: str | None = None  # The state that its `until` had at first.
    until_seen: float | None = None  # Its last change that we know of, by Home Assistant's clock.
    fulfilled: bool = False
    forgotten: bool = False  # Its message no longer has all of its text.
    deliveries: list[Delivery] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        """These are not stored."""
        self.audio: MessageAudio | None = None
        self.new = Deadline.after(_NEW_SECONDS)  # Until then, states may still be on their way.
        self.refusal: PocketTTSError | None = None  # Why no speaker took it.
        for delivery in self.deliveries:
            delivery.announcement = self

    @property
    def finished(self) -> bool:
        return not any(delivery.open for delivery in self.deliveries)

    @property
    def duplicate(self) -> bool:
        return all(delivery.status == "duplicate" for delivery in self.deliveries)

    def add(self, delivery: Delivery) -> Delivery:
        delivery.announcement = self
        self.deliveries.append(delivery)
        return delivery

    def outcomes(self) -> tuple[Outcome, ...]:
        """Of the speakers at which it has ended."""
        return tuple(delivery.outcome() for delivery in self.deliveries if not delivery.open)

    def discard_audio(self) -> None:
        if self.audio:
            self.audio.discard()
            self.audio = None
