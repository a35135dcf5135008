"""The queue of one speaker: one announcement at a time, in order, urgent ones first."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.delivery.announcement import Delivery
from wyoming_pockettts.announce.delivery.turns import Turns, UnoccupiedError
from wyoming_pockettts.announce.events import Event, Status
from wyoming_pockettts.errors import PocketTTSError, RequestError

_LOGGER = logging.getLogger(__name__)
EXPIRED = "It could not start before it expired."
_CANNOT_STOP = "This target cannot be stopped, so it plays what it has been given to the end."
_STOPPING = "The server is stopping."
_CLOCK_CHECK_SECONDS = 1.0  # The clock may be set at any time.
_ALARM_NEAR_SECONDS = 30  # Nothing else starts so shortly before an alarm is repeated.


class SpeakerQueue:
    """Calls `report` for each step of a delivery, and `on_change` when its own state changes."""

    def __init__(
        self,
        turns: Turns,
        report: Callable[[Delivery, Event], None],
        on_change: Callable[[], None],
    ) -> None:
        self.waiting: list[Delivery] = []
        self.current: Delivery | None = None
        self.task: asyncio.Task[None] | None = None
        self.speaking = False
        self._turns, self._report, self._on_change = turns, report, on_change
        self._timer: asyncio.TimerHandle | None = None
        self._halted = False

    @property
    def idle(self) -> bool:
        return not (self.current or self.waiting)

    @property
    def length(self) -> int:
        """How many have not begun to sound, including one whose audio is still being made."""
        return len(self.waiting) + bool(self.current and not self.current.started)

    def add(self, delivery: Delivery) -> None:
        reason = "It is held until quiet hours end." if self._hold(delivery) else None
        self._wait(delivery, reason, first=False)
        self.advance()

    def cancel(self, chosen: Callable[[Delivery], bool], reason: str) -> int:
        """End the chosen deliveries with all their repeats, and count them."""
        waiting = [delivery for delivery in self.waiting if chosen(delivery)]
        for delivery in waiting:
            self.waiting.remove(delivery)
            delivery.repeats_left = 0
            self._conclude(delivery, delivery.event("cancelled", reason))
        current = self.current
        playing = current is not None and not current.finished and chosen(current)
        if current and playing:
            current.repeats_left = 0
            if not self._cut_short("cancelled", reason):
                cause = _CANNOT_STOP if self.waiting else f"{_CANNOT_STOP} Its queue is cleared."
                self._conclude(current, current.event("cancelled", cause))
        self.advance()
        return len(waiting) + playing

    def halt(self) -> None:
        """Start nothing more. What has not been heard yet stays in the queue, for the journal."""
        if self._halted:
            return
        self._halted = True
        if self._timer:
            self._timer.cancel()
        if self.current and self.task:
            if not self.current.ending:
                self.current.ending = "cancelled" if self.current.started else "queued", _STOPPING
            self.task.cancel()

    def advance(self) -> None:
        """Do whatever the time, the settings and the queue now call for."""
        if self._timer:
            self._timer.cancel()
        before = self.speaking, self.length
        if not self._halted:
            self._expire()
            following, current = self._next(), self.current
            if following and not current:
                self._begin(following)
            elif (
                following
                and following.urgent
                and current
                and not (current.urgent or current.ending)
            ):
                self._cut_short("queued", "An urgent announcement interrupted it.")
            self._set_timer()
        if not self.current:
            self.speaking = False
        if self.idle or before != (self.speaking, self.length):
            self._on_change()

    def _hold(self, delivery: Delivery) -> bool:
        until = None if delivery.urgent else self._turns.quiet.held_until(time.time())
        if until and delivery.due.passed():
            delivery.hold(until, self._turns.settings.announcement_expiry)
        return bool(until)

    def _next(self) -> Delivery | None:
        """The one that could start now."""
        for delivery in () if self._halted else self.waiting:
            if delivery.due.passed() and not self._hold(delivery):
                return delivery
            if delivery.urgent and delivery.due.remaining() < _ALARM_NEAR_SECONDS:
                return next((d for d in self.waiting if d.urgent and d.due.passed()), None)
        return None

    def _expire(self) -> None:
        for delivery in list(self.waiting):
            self._hold(delivery)
            if delivery.expired:
                self.waiting.remove(delivery)
                self._conclude(delivery, delivery.event("expired", EXPIRED))
        current = self.current
        if current and not (current.started or current.ending) and current.expired:
            self._cut_short("expired", EXPIRED)

    def _set_timer(self) -> None:
        if pending := [d for d in (*self.waiting, self.current) if d and not d.started]:
            waits = [moment.remaining() for d in pending for moment in (d.due, d.deadline)]
            # Also one that has passed since `advance` looked.
            seconds = min([_CLOCK_CHECK_SECONDS, *(wait for wait in waits if wait > -0.001)])
            self._timer = asyncio.get_running_loop().call_later(seconds, self.advance)

    def _wait(self, delivery: Delivery, reason: str | None, *, first: bool) -> None:
        """Put it first or last among those of its priority."""
        urgent = sum(other.urgent for other in self.waiting)
        start, end = (0, urgent) if delivery.urgent else (urgent, len(self.waiting))
        self.waiting.insert(start if first else end, delivery)
        self._report(delivery, delivery.event("queued", reason))

    def _cut_short(self, status: Status, reason: str) -> bool:
        """End the current turn, and say whether at once. Otherwise it ends with its part."""
        current = self.current
        if not (current and current.playback and self.task):
            return False
        if current.playback.stoppable and not current.ending:
            self.task.cancel()  # Only once: a second time would break the target's clean-up.
        current.playback.cut_short = True
        current.ending = status, reason
        return current.playback.stoppable

    def _begin(self, delivery: Delivery) -> None:
        def on_start() -> None:
            self.speaking = True
            delivery.next_due = Deadline.after(delivery.message.interval)
            self._report(delivery, delivery.event("playing"))

        self.waiting.remove(delivery)
        self.current = delivery
        delivery.playback = self._turns.playback(delivery, on_start, lambda: bool(self._next()))
        self.task = asyncio.create_task(
            self._turns.play(delivery.speaker, delivery.message, delivery.playback),
            name="announcement",
        )
        self.task.add_done_callback(lambda task: self._end(delivery, task))

    def _end(self, delivery: Delivery, task: asyncio.Task[None]) -> None:
        event = _outcome(delivery, task)
        self.current = self.task = delivery.playback = delivery.ending = None
        # A microphone stays gated from one announcement to the next.
        self.speaking = self.speaking and bool(self._next()) and event.status != "failed"
        if not delivery.finished:
            if event.status == "queued":
                self._wait(delivery, event.reason, first=True)
            else:
                self._conclude(delivery, event)
        self.advance()
        self._on_change()

    def _conclude(self, delivery: Delivery, event: Event) -> None:
        """One time is over. A speaker that failed may be back for the next."""
        own = delivery.message.deadline()
        if own and own.passed():
            delivery.repeats_left = 0
        delivery.finished = not delivery.repeats_left
        delivery.times_said += event.status == "done"
        event = replace(event, repeats_left=delivery.repeats_left, times_said=delivery.times_said)
        self._report(delivery, event)
        if not delivery.finished:
            delivery.move_to_repeat(self._turns.settings.announcement_expiry)
            self._wait(delivery, "It will be repeated.", first=False)


def _outcome(delivery: Delivery, task: asyncio.Task[None]) -> Event:
    if task.cancelled() and not (delivery.playback and delivery.playback.heard):
        return delivery.event(*(delivery.ending or ("cancelled", _STOPPING)))
    error = None if task.cancelled() else task.exception()
    if error is None:
        return delivery.event("done", delivery.playback.audio.notice if delivery.playback else None)
    if isinstance(error, UnoccupiedError):
        return delivery.event("cancelled", str(error), error.code)
    if not isinstance(error, PocketTTSError):
        _LOGGER.error("An announcement failed unexpectedly", exc_info=error)
        error = PocketTTSError("An unexpected error occurred.", "The server's log has the details.")
    if isinstance(error, RequestError):
        delivery.repeats_left = 0  # It would fail each time.
    failure = Event.failure(delivery.announcement.id, delivery.speaker.name, error)
    return replace(failure, label=delivery.speaker.label)
