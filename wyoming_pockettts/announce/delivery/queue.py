"""The queue of one loudspeaker: one announcement at a time, in order, urgent ones first."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.delivery.quiet import QuietHours
from wyoming_pockettts.announce.directory import Speaker
from wyoming_pockettts.announce.events import Event, Status
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.targets.base import Playback
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)
EXPIRED = "It could not start before it expired."
_CANNOT_STOP = "This target cannot be stopped, so the announcement plays to its end."
_CLOCK_CHECK_SECONDS = 60  # The wall clock may be set while messages are held.


@dataclass(eq=False)
class Announcement:
    """A message that is not finished at all of its targets."""

    id: str
    message: Message
    deadline: float  # Unix time.
    retry_key: str | None = None  # To be forgotten if it fails or expires at every target.
    deliveries: list["Delivery"] = field(default_factory=list)
    audio: MessageAudio | None = None

    def discard_audio(self) -> None:
        if self.audio:
            self.audio.discard()
            self.audio = None


@dataclass(eq=False)
class Delivery:
    """One announcement at one target."""

    announcement: Announcement
    speaker: Speaker
    playback: Playback | None = None  # While it has its turn.
    expiry: asyncio.TimerHandle | None = None
    ending: tuple[Status, str] | None = None  # Why its turn is being cut short.
    finished: bool = False

    @property
    def urgent(self) -> bool:
        return self.announcement.message.urgent

    @property
    def started(self) -> bool:
        return self.playback is not None and self.playback.started

    def event(self, status: Status, reason: str | None = None) -> Event:
        return Event(self.announcement.id, self.speaker.name, status, reason)


class SpeakerQueue:
    """Calls `report` for each step of a delivery, and `on_change` when its own state changes."""

    def __init__(
        self,
        service: SpeechService,
        quiet: QuietHours,
        report: Callable[[Delivery, Event], None],
        on_change: Callable[[], None],
    ) -> None:
        self.waiting: list[Delivery] = []
        self.current: Delivery | None = None
        self.task: asyncio.Task[None] | None = None
        self.speaking = False
        self._service, self._quiet = service, quiet
        self._report, self._on_change = report, on_change
        self._hold: asyncio.TimerHandle | None = None
        self._halted = False

    @property
    def idle(self) -> bool:
        return not (self.current or self.waiting)

    def add(self, delivery: Delivery) -> None:
        ahead = self._urgent_waiting() if delivery.urgent else len(self.waiting)
        held = not delivery.urgent and self._quiet.held_until(time.time())
        self._wait(delivery, ahead, "It is held until quiet hours end." if held else None)
        current = self.current
        if delivery.urgent and current and not current.urgent and not current.ending:
            self._cut_short("queued", "An urgent announcement interrupted it.")
        self._advance()

    def cancel(self, chosen: Callable[[Delivery], bool], reason: str) -> int:
        """End the chosen deliveries, and count them."""
        waiting = [delivery for delivery in self.waiting if chosen(delivery)]
        for delivery in waiting:
            self.waiting.remove(delivery)
            self._finish(delivery, delivery.event("cancelled", reason))
        current = self.current
        playing = current is not None and not current.finished and chosen(current)
        if current and playing and not self._cut_short("cancelled", reason):
            cause = _CANNOT_STOP if self.waiting else f"{_CANNOT_STOP} Its queue is cleared."
            self._finish(current, current.event("cancelled", cause))
        self._advance()
        return len(waiting) + playing

    def halt(self) -> None:
        """Start nothing more. What has not been heard yet stays in the queue, for the journal."""
        if self._halted:
            return
        self._halted = True
        for timer in self._hold, *(delivery.expiry for delivery in self.waiting):
            if timer:
                timer.cancel()
        if self.current and self.task:
            if not self.current.ending:
                status: Status = "cancelled" if self.current.started else "queued"
                self.current.ending = status, "The server is stopping."
            self.task.cancel()

    def _urgent_waiting(self) -> int:
        return sum(delivery.urgent for delivery in self.waiting)

    def _wait(self, delivery: Delivery, position: int, reason: str | None) -> None:
        self.waiting.insert(position, delivery)
        if not self._halted:
            seconds = delivery.announcement.deadline - time.time()
            delivery.expiry = asyncio.get_running_loop().call_later(seconds, self._expire, delivery)
        self._report(delivery, delivery.event("queued", reason))

    def _expire(self, delivery: Delivery) -> None:
        if delivery is not self.current:
            self.waiting.remove(delivery)
            self._finish(delivery, delivery.event("expired", EXPIRED))
            self._advance()
        elif not delivery.ending:
            self._cut_short("expired", EXPIRED)

    def _cut_short(self, status: Status, reason: str) -> bool:
        """End the current turn, if the target allows it."""
        current = self.current
        if not (current and current.playback and current.playback.stoppable and self.task):
            return False
        if not current.ending:  # A second cancellation would break the target's clean-up.
            self.task.cancel()
        current.ending = status, reason
        return True

    def _advance(self) -> None:
        if self._hold:
            self._hold.cancel()
        if self.waiting and not (self.current or self._halted):
            held_until = not self.waiting[0].urgent and self._quiet.held_until(time.time())
            if held_until:
                seconds = min(held_until - time.time(), _CLOCK_CHECK_SECONDS)
                self._hold = asyncio.get_running_loop().call_later(seconds, self._advance)
            else:
                self._begin(self.waiting.pop(0))
        if not self.current:
            self.speaking = False
        self._on_change()

    def _begin(self, delivery: Delivery) -> None:
        def on_start() -> None:
            if delivery.expiry:
                delivery.expiry.cancel()
            self.speaking = True
            self._report(delivery, delivery.event("playing"))
            self._on_change()

        announcement = delivery.announcement
        if announcement.audio is None:
            announcement.audio = MessageAudio(self._service, announcement.message)
        delivery.playback = Playback(
            announcement.audio,
            gain=1.0 if delivery.urgent else self._quiet.gain(time.time()),
            urgent=delivery.urgent,
            on_start=on_start,
        )
        self.current = delivery
        self.task = asyncio.create_task(
            delivery.speaker.target.play(delivery.playback), name="announcement"
        )
        self.task.add_done_callback(lambda task: self._end(delivery, task))

    def _end(self, delivery: Delivery, task: asyncio.Task[None]) -> None:
        event = _outcome(delivery, task)
        self.current = self.task = delivery.playback = delivery.ending = None
        # A microphone stays gated from one announcement to the next.
        self.speaking = self.speaking and bool(self.waiting) and event.status != "failed"
        if delivery.expiry:
            delivery.expiry.cancel()
        if event.status == "queued":
            ahead = 0 if delivery.urgent else self._urgent_waiting()
            self._wait(delivery, ahead, event.reason)
        elif not delivery.finished:
            self._finish(delivery, event)
        self._advance()

    def _finish(self, delivery: Delivery, event: Event) -> None:
        if delivery.expiry:
            delivery.expiry.cancel()
        delivery.finished = True
        self._report(delivery, event)


def _outcome(delivery: Delivery, task: asyncio.Task[None]) -> Event:
    if task.cancelled():
        return delivery.event(*(delivery.ending or ("cancelled", "The server is stopping.")))
    error = task.exception()
    if error is None:
        return delivery.event("done")
    if not isinstance(error, PocketTTSError):
        _LOGGER.error("An announcement failed unexpectedly", exc_info=error)
        error = PocketTTSError("An unexpected error occurred. The server's log has the details.")
    return Event.failure(delivery.announcement.id, delivery.speaker.name, error)
