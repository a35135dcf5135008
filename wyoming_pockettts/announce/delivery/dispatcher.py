"""All queues together, and the limits on what they hold."""

import asyncio
import time
from collections.abc import Callable, Iterable

from wyoming_pockettts.announce.delivery.journal import Entry
from wyoming_pockettts.announce.delivery.queue import EXPIRED, Announcement, Delivery, SpeakerQueue
from wyoming_pockettts.announce.delivery.quiet import QuietHours
from wyoming_pockettts.announce.events import Event
from wyoming_pockettts.errors import BusyError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.service import SpeechService

MAX_QUEUES = 128
# Audio kept for targets that are behind the others. Past it, they get a new synthesis.
MAX_WAITING_AUDIO_BYTES = 16 * 2**20
_HALT_SECONDS = 0.25


class Dispatcher:
    """A queue exists only while it has something to do.

    `forget` gets the retry key of an announcement that has failed or expired everywhere.
    """

    def __init__(
        self,
        settings: Settings,
        service: SpeechService,
        emit: Callable[[Event], None],
        on_change: Callable[[], None],
        forget: Callable[[str], None],
    ) -> None:
        self.announcements: dict[Announcement, None] = {}  # The unfinished ones, in order.
        self._service, self._emit, self._on_change = service, emit, on_change
        self._forget = forget
        self._limit = settings.max_announcements
        self._quiet = QuietHours(settings)
        self._queues: dict[str, SpeakerQueue] = {}
        self._halted = False

    def add(self, delivery: Delivery) -> None:
        """Raises BusyError."""
        announcement, key = delivery.announcement, delivery.speaker.queue
        if announcement.deadline <= time.time():
            self._emit(delivery.event("expired", EXPIRED))
            return
        if key not in self._queues:
            if len(self._queues) >= MAX_QUEUES:
                raise BusyError(f"{MAX_QUEUES} targets are busy. Send the announcement later.")
            self._queues[key] = SpeakerQueue(
                self._service, self._quiet, self._report, self._changed
            )
        queue = self._queues[key]
        if self._halted:
            queue.halt()  # The message waits in the journal for the next start.
        # Each priority has its own room, so that a flood cannot keep an alarm out.
        if sum(other.urgent == delivery.urgent for other in queue.waiting) >= self._limit:
            raise BusyError(
                f"The queue of {delivery.speaker.name} is full: {self._limit} announcements "
                "are waiting. Send fewer, or raise --max-announcements."
            )
        self.announcements[announcement] = None
        announcement.deliveries.append(delivery)
        queue.add(delivery)

    def cancel(self, key: str | None, queues: Iterable[str] | None) -> int:
        """End the announcement with this id in these queues; None means any."""
        return sum(
            queue.cancel(lambda d: key in {None, d.announcement.id}, "It was stopped.")
            for queue in self._among(queues)
        )

    def rename(self, new_key: Callable[[str], str]) -> None:
        """Move busy queues to where later deliveries, stops and states will look for them."""
        for key in list(self._queues):
            if (new := new_key(key)) not in self._queues:
                self._queues[new] = self._queues.pop(key)

    def state(self, queues: Iterable[str] | None) -> tuple[bool, int]:
        """Whether any of these queues speaks, and how many deliveries wait in them."""
        chosen = self._among(queues)
        return any(q.speaking for q in chosen), sum(len(q.waiting) for q in chosen)

    def entries(self) -> list[Entry]:
        return [
            Entry.model_construct(
                id=item.id,
                message=item.message,
                deadline=item.deadline,
                waiting=[d.speaker.name for d in item.deliveries if not d.started],
                playing=[d.speaker.name for d in item.deliveries if d.started],
                retry_key=item.retry_key,
            )
            for item in self.announcements
        ]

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

    def _among(self, queues: Iterable[str] | None) -> list[SpeakerQueue]:
        keys = self._queues if queues is None else queues
        return [self._queues[key] for key in keys if key in self._queues]

    def _report(self, delivery: Delivery, event: Event) -> None:
        announcement = delivery.announcement
        if event.final:
            announcement.deliveries.remove(delivery)
            if event.status in {"done", "cancelled"}:
                announcement.retry_key = None
            if not announcement.deliveries:
                del self.announcements[announcement]
                if announcement.retry_key:
                    self._forget(announcement.retry_key)
                announcement.discard_audio()
        if event.final or event.reason:
            self._limit_audio()
        self._emit(event)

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
