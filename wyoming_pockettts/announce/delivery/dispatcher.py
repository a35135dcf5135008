"""All queues together, and the limits on what they hold."""

import asyncio
from collections.abc import Callable, Iterable

from wyoming_pockettts.announce.delivery.announcement import Announcement, Delivery
from wyoming_pockettts.announce.delivery.queue import EXPIRED, SpeakerQueue
from wyoming_pockettts.announce.delivery.turns import Turns
from wyoming_pockettts.announce.events import Event
from wyoming_pockettts.errors import BusyError

MAX_QUEUES = 128
# Audio kept for speakers that are behind the others. Past it, they get a new synthesis.
MAX_WAITING_AUDIO_BYTES = 16 * 2**20
_HALT_SECONDS = 0.25


class Dispatcher:
    """A queue exists only while it has something to do."""

    def __init__(
        self,
        turns: Turns,
        emit: Callable[[Announcement, Event], None],
        on_change: Callable[[], None],
    ) -> None:
        self.announcements: dict[Announcement, None] = {}  # The unfinished ones, in order.
        self._turns, self._emit, self._on_change = turns, emit, on_change
        self._queues: dict[str, SpeakerQueue] = {}
        self._halted = False

    def add(
        self, announcement: Announcement, deliveries: list[Delivery], endings: list[Event]
    ) -> list[BusyError]:
        """Queue the deliveries, and report `endings`, where it is over before it has begun.

        Returns the refusals of full queues, which have been reported too.
        """
        refusals, busy = [], set(self._queues)
        for delivery in deliveries:
            if delivery.expired and not delivery.repeats_left:
                endings.append(delivery.event("expired", EXPIRED))
            elif refusal := self._refusal(delivery, busy):
                refusals.append(refusal)
                delivery.repeats_left = 0
                endings.append(delivery.event("failed", str(refusal), refusal.code))
            else:
                busy.add(delivery.speaker.queue)
                announcement.deliveries.append(delivery)
        self.announcements[announcement] = None
        for event in endings:
            self._publish(announcement, event, last=event is endings[-1])
        for delivery in list(announcement.deliveries):
            self._queue(delivery.speaker.queue).add(delivery)
        return refusals

    def cancel(self, chosen: Callable[[Delivery], bool], queues: Iterable[str] | None) -> int:
        """End the chosen deliveries in these queues; None means all queues."""
        return sum(queue.cancel(chosen, "It was stopped.") for queue in self._among(queues))

    def advance(self) -> None:
        """Act on changed settings."""
        for queue in self._among(None):
            queue.advance()

    def rename(self, new_key: Callable[[str], str]) -> None:
        """Move busy queues to where later deliveries, stops and states will look for them."""
        for key, queue in list(self._queues.items()):
            first = queue.current or next(iter(queue.waiting), None)
            if first and (new := new_key(first.speaker.target.address)) not in self._queues:
                self._queues[new] = self._queues.pop(key)

    def state(self, queues: Iterable[str] | None) -> tuple[bool, int]:
        """Whether any of these queues speaks, and how many deliveries wait in them."""
        chosen = self._among(queues)
        return any(queue.speaking for queue in chosen), sum(queue.length for queue in chosen)

    async def halt(self) -> None:
        self._halted = True
        for queue in self._among(None):
            queue.halt()
        if tasks := [queue.task for queue in self._queues.values() if queue.task]:
            _, slow = await asyncio.wait(tasks, timeout=_HALT_SECONDS)
            for task in slow:
                task.cancel()
            await asyncio.wait(tasks, timeout=_HALT_SECONDS)
        for announcement in self.announcements:
            announcement.discard_audio()

    def _refusal(self, delivery: Delivery, busy: set[str]) -> BusyError | None:
        """Each priority has its own room, so that a flood cannot keep an alarm out."""
        key, limit = delivery.speaker.queue, self._turns.settings.max_announcements
        if key not in busy and len(busy) >= MAX_QUEUES * (2 if delivery.urgent else 1):
            return BusyError(f"{len(busy)} targets are busy.", "Send the announcement later.")
        waiting = self._queues[key].waiting if key in self._queues else []
        if sum(other.urgent == delivery.urgent for other in waiting) >= limit:
            return BusyError(
                f"The queue of {delivery.speaker.name} is full: {limit} announcements are waiting.",
                "Send fewer, or raise --max-announcements.",
            )
        return None

    def _queue(self, key: str) -> SpeakerQueue:
        if key not in self._queues:
            self._queues[key] = SpeakerQueue(self._turns, self._report, self._changed)
        if self._halted:
            self._queues[key].halt()  # The message waits in the journal for the next start.
        return self._queues[key]

    def _among(self, queues: Iterable[str] | None) -> list[SpeakerQueue]:
        keys = self._queues if queues is None else queues
        return [self._queues[key] for key in keys if key in self._queues]

    def _report(self, delivery: Delivery, event: Event) -> None:
        if event.final:
            delivery.announcement.deliveries.remove(delivery)
        self._publish(delivery.announcement, event, last=True)
        if event.final or event.reason:
            self._limit_audio()
        self._on_change()

    def _publish(self, announcement: Announcement, event: Event, *, last: bool) -> None:
        """`last` says that no other ending is about to be reported."""
        if event.status in {"done", "cancelled"} and not event.code:
            announcement.retry_key = None
        if event.final and last and not announcement.deliveries:
            del self.announcements[announcement]
            announcement.discard_audio()
            event = event.as_last(announcement.outcomes)
        elif event.final:
            announcement.outcomes.append(event.outcome)
        self._emit(announcement, event)

    def _limit_audio(self) -> None:
        kept = 0
        for item in self.announcements:
            if item.audio and not any(delivery.playback for delivery in item.deliveries):
                kept += item.audio.size
                if kept > MAX_WAITING_AUDIO_BYTES:
                    item.discard_audio()

    def _changed(self) -> None:
        self._queues = {key: queue for key, queue in self._queues.items() if not queue.idle}
        self._on_change()
