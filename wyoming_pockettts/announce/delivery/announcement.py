"""An announcement that is under way, and how far it is at each of its speakers."""

import secrets
import time
from dataclasses import dataclass, field

from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.events import Event, Outcome, Status
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.speakers import Speaker
from wyoming_pockettts.announce.targets.base import Playback

MAX_HELD_SECONDS = 86_400


@dataclass(eq=False)
class Announcement:
    """A message that is not finished at all of its speakers."""

    id: str
    message: Message
    deadline: Deadline  # For its first time.
    retry_key: str | None = None  # To be forgotten if it fails or expires at every speaker.
    serial: str = field(default_factory=lambda: secrets.token_hex(6))  # Ids need not be unique.
    deliveries: list["Delivery"] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    audio: MessageAudio | None = None

    def discard_audio(self) -> None:
        if self.audio:
            self.audio.discard()
            self.audio = None


@dataclass(eq=False)
class Delivery:
    """One announcement at one speaker, with all its repeats."""

    announcement: Announcement
    speaker: Speaker
    deadline: Deadline
    repeats_left: int  # After the time that is waiting or playing.
    due: Deadline = field(default_factory=lambda: Deadline.after(0))
    times_said: int = 0
    next_due: Deadline | None = None  # Counted from the start of this time, once it has had one.
    held: bool = False
    playback: Playback | None = None  # While it has its turn.
    ending: tuple[Status, str] | None = None  # Why its turn is being cut short.
    finished: bool = False

    @property
    def message(self) -> Message:
        return self.announcement.message

    @property
    def urgent(self) -> bool:
        return self.message.urgent

    @property
    def started(self) -> bool:
        return self.playback is not None and self.playback.started

    @property
    def expired(self) -> bool:
        """Quiet hours go by the clock, so what they held is not let out past its time by it."""
        by_the_clock = self.held and self.message.expires and self.deadline.unix <= time.time()
        return self.deadline.passed() or bool(by_the_clock)

    def hold(self, until: float, expiry: float) -> None:
        """A message with no expiry of its own waits for the end of quiet, a day at most."""
        self.held = True
        seconds = min(until - time.time(), self.due.remaining() + MAX_HELD_SECONDS) + expiry
        if self.message.expires is None and seconds > self.deadline.remaining():
            self.deadline = Deadline.after(seconds)

    def move_to_repeat(self, expiry: float) -> None:
        """An expiry in seconds counts for each time anew."""
        wait = max(self.next_due.remaining(), 0) if self.next_due else self.message.interval
        self.repeats_left -= 1
        self.due, self.next_due, self.held = Deadline.after(wait), None, False
        self.deadline = self.message.deadline(-wait) or Deadline.after(wait + expiry)

    def event(self, status: Status, reason: str | None = None, code: str | None = None) -> Event:
        return Event(
            self.announcement.id,
            self.speaker.name,
            status,
            reason,
            code,
            label=self.speaker.label,
            repeats_left=self.repeats_left,
            times_said=self.times_said,
        )
