"""Gives each announcement to the queues of its speakers, within the limits on what they hold."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace

from wyoming_pockettts.announce import queue
from wyoming_pockettts.announce.announcement import Announcement, Delivery
from wyoming_pockettts.announce.conditions import UnoccupiedError
from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.events import Status
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.queue import EXPIRED, QueueParts, SpeakerQueue
from wyoming_pockettts.announce.speakers import Resolution, Speaker
from wyoming_pockettts.errors import BusyError, PocketTTSError

MAX_QUEUES = 128
HALT_SECONDS = 0.25
_UNLISTED = "Home Assistant has not listed its speakers yet."

Ending = tuple[Delivery, Status, PocketTTSError | str]


class DuplicateError(PocketTTSError):
    """The same message is still open."""

    code = "duplicate"

    def __init__(self) -> None:
        super().__init__("A message with this id and text is still waiting or playing.")


class Dispatcher:
    """A queue exists only while it has something to do or to remember.

    While Home Assistant starts, a delivery with no target stands for the speakers to come.
    """

    def __init__(self, parts: QueueParts) -> None:
        self._parts, self._journal, self._speakers = parts, parts.journal, parts.speakers
        self._queues: dict[str, SpeakerQueue] = {}
        self._unplaced: dict[Delivery, asyncio.TimerHandle] = {}
        self._halted = False

    def place(
        self,
        announcement: Announcement,
        found: Resolution,
        deadline: Deadline,
        endings: list[Ending],
    ) -> None:
        """Queue it at the speakers that it lacks, and report where it is over before it began."""
        self._drop_queues()
        repeated = self._repeated_at(announcement)
        taken = self._sort(announcement, found.speakers.values(), deadline, repeated, endings)
        if found.provisional and None in repeated:
            endings.append((Delivery(), "duplicate", DuplicateError()))
        elif found.provisional and self._has_room(self._unplaced, announcement.message):
            taken.append(Delivery(deadline=deadline))
        else:
            endings += _misses(found)
        if not (taken or endings or announcement.deliveries):
            nobody = UnoccupiedError("None of its rooms is occupied.")
            endings.append((Delivery(), "cancelled", nobody))
        if not taken and not repeated:
            errors = (why for _, status, why in reversed(endings) if status == "failed")
            announcement.refusal = next((e for e in errors if isinstance(e, PocketTTSError)), None)
        for delivery in (*(ending[0] for ending in endings), *taken):
            announcement.add(delivery)
        for ending in endings:
            self._journal.record(*ending)
        for delivery in taken:
            self._enqueue(delivery)

    def resume(self, delivery: Delivery) -> None:
        """Go on with what was open when the server stopped."""
        message = delivery.message
        starts_again = message.urgent and not delivery.deadline.passed()
        was_playing = delivery.status == "playing" and not starts_again
        # Its wait is cut to its interval, in case the clock now stands far back.
        delivery.due = Deadline.after(max(min(delivery.due.remaining(), message.interval), 0))
        if was_playing and not delivery.repeats_left:
            reason = "The server went down while it played. It is not repeated."
            self._journal.record(delivery, "cancelled", reason)
        elif delivery.deadline.remaining() + delivery.repeats_left * message.interval <= 0:
            delivery.repeats_left = 0
            self._journal.record(delivery, "expired", f"{EXPIRED} The server was down.")
        elif delivery.target is None:
            self._enqueue(delivery)
        else:
            if was_playing:
                delivery.move_to_repeat(self._parts.live.current.announcement_expiry)
            found = (
                self._choose(message) if message.link else self._speakers.resolve([delivery.target])
            )
            self._return_to_speaker(delivery, found)

    def cancel(
        self, chosen: Callable[[Delivery], bool], queues: Iterable[str] | None, reason: str
    ) -> int:
        """End the chosen deliveries in these queues, and count them. None means all queues."""
        unplaced = [each for each in self._unplaced if queues is None and chosen(each)]
        for delivery in unplaced:
            self._unplaced.pop(delivery).cancel()
            self._journal.record(delivery, "cancelled", reason)
        return len(unplaced) + sum(each.cancel(chosen, reason) for each in self._among(queues))

    def advance(self) -> None:
        """Act on a change of the speakers, of a state or of quiet."""
        self._parts.conditions.update()
        self._drop_queues()
        # An entity's queue is its device's, once Home Assistant has said which that is.
        for key, each in list(self._queues.items()):
            if (new := self._speakers.queue_of(each.address)) not in self._queues:
                self._queues[new] = self._queues.pop(key)
        for delivery in list(self._unplaced):
            self._place_again(delivery)
        for each in self._among(None):
            each.advance()
        self._journal.changed()

    def state(self, queues: Iterable[str] | None) -> tuple[bool, int]:
        """Whether any of these queues speaks, and how many deliveries wait in them."""
        chosen = self._among(queues)
        return any(each.speaking for each in chosen), sum(each.length for each in chosen)

    async def halt(self) -> None:
        self._halted = True
        for timer in self._unplaced.values():
            timer.cancel()
        if tasks := [task for each in self._among(None) if (task := each.halt())]:
            _, slow = await asyncio.wait(tasks, timeout=HALT_SECONDS)
            for task in slow:
                task.cancel()
            await asyncio.wait(tasks, timeout=HALT_SECONDS)
        for announcement in self._journal.open:
            announcement.discard_audio()

    def _sort(
        self,
        announcement: Announcement,
        speakers: Iterable[Speaker],
        deadline: Deadline,
        repeated: set[str | None],
        endings: list[Ending],
    ) -> list[Delivery]:
        """The deliveries that can be queued. The others join `endings`."""
        message, taken = announcement.message, []
        has = {name for each in announcement.deliveries for name in self._names_of(each)}
        busy = {key for key, each in self._queues.items() if not each.idle}
        for speaker in speakers:
            if has & {speaker.name, speaker.queue}:
                continue
            delivery = Delivery(target=speaker.name, label=speaker.label, deadline=deadline)
            delivery.speaker = speaker
            if repeated & {speaker.name, speaker.queue}:
                endings.append((delivery, "duplicate", DuplicateError()))
            elif deadline.passed() and message.times == 1:
                endings.append((delivery, "expired", EXPIRED))
            elif refusal := self._refusal(speaker, message, busy):
                endings.append((delivery, "failed", refusal))
            else:
                busy.add(speaker.queue)
                delivery.repeats_left = message.times - 1
                taken.append(delivery)
        return taken

    def _names_of(self, delivery: Delivery) -> set[str | None]:
        if delivery.speaker is None:
            return {delivery.target}
        return {delivery.target, self._speakers.queue_of(delivery.speaker.target.address)}

    def _repeated_at(self, announcement: Announcement) -> set[str | None]:
        """The speakers at which it would repeat an open message of the same id and text.

        One that only waits for a speaker in trouble has ended as far as the others go. So has one
        that was stopped, or whose `until` has happened, even if it still sounds.
        """
        message = announcement.message
        names: set[str | None] = set()
        for first in self._journal.open:
            if first is announcement:
                break
            same = (first.id, first.message.words) == (announcement.id, message.words)
            if same and first.message.rank >= message.rank and not first.fulfilled:
                wanted = [each for each in first.deliveries if not each.stopped]
                going = any(each.open and not each.code for each in wanted)
                for each in wanted:
                    if each.open or (going and each.times_said):
                        names |= self._names_of(each)
        return names

    def _refusal(self, speaker: Speaker, message: Message, busy: set[str]) -> BusyError | None:
        if speaker.queue not in busy and len(busy) >= MAX_QUEUES * (2 if message.urgent else 1):
            return BusyError(f"{len(busy)} speakers are busy.", "Send the announcement later.")
        if all(self._has_room(each.waiting, message) for each in self._among([speaker.queue])):
            return None
        limit = self._parts.live.current.max_announcements
        return BusyError(
            f"The queue of {speaker.name} is full: {limit} announcements are waiting.",
            "Send fewer, or raise the limit.",
            setting="max_announcements",
        )

    def _has_room(self, waiting: Iterable[Delivery], message: Message) -> bool:
        """Each priority has its own, so that a flood cannot keep an alarm out."""
        others = sum(each.message.rank == message.rank for each in waiting)
        return others < self._parts.live.current.max_announcements

    def _enqueue(self, delivery: Delivery) -> None:
        if (speaker := delivery.speaker) is None:
            seconds = min(queue.LINK_DOWN_SECONDS, delivery.deadline.remaining())
            timer = asyncio.get_running_loop().call_later(seconds, self._give_up, delivery)
            self._unplaced[delivery] = timer
            self._journal.record(delivery, "queued", _UNLISTED, "not_listed")
            return
        if speaker.queue not in self._queues:
            self._queues[speaker.queue] = SpeakerQueue(self._parts, speaker)
        if self._halted:
            self._queues[speaker.queue].halt()  # It waits in the journal for the next start.
        self._queues[speaker.queue].add(delivery)

    def _return_to_speaker(self, delivery: Delivery, found: Resolution) -> None:
        """Its name may mean none, or several, since the settings have changed."""
        if not found.speakers:
            delivery.repeats_left = 0
            self._journal.record(delivery, "failed", next(iter(found.errors.values()), None))
        for number, speaker in enumerate(found.speakers.values()):
            each = delivery.announcement.add(replace(delivery)) if number else delivery
            if each.target != speaker.name:
                each.target, each.label = speaker.name, speaker.label
            each.speaker = speaker
            self._enqueue(each)

    def _choose(self, message: Message) -> Resolution:
        return self._speakers.choose_now(
            message.target_names,
            urgent=message.urgent,
            occupied=message.occupancy,
            purpose=message.purpose,
        )

    def _place_again(self, unplaced: Delivery) -> None:
        """Give a message to the speakers that Home Assistant has named since it came."""
        announcement, found = unplaced.announcement, self._choose(unplaced.message)
        if found.provisional:
            self.place(announcement, Resolution(found.speakers), unplaced.deadline, [])
            return
        self._unplaced.pop(unplaced).cancel()
        announcement.deliveries.remove(unplaced)
        self.place(announcement, found, unplaced.deadline, [])
        self._journal.save()
        if announcement.finished and announcement in self._journal.open:  # It owes a last event.
            self._journal.record(announcement.add(unplaced), "cancelled", "No other was listed.")

    def _give_up(self, unplaced: Delivery) -> None:
        del self._unplaced[unplaced]
        error = next(iter(self._choose(unplaced.message).errors.values()), _UNLISTED)
        self._journal.record(unplaced, "failed", error, "not_listed")

    def _drop_queues(self) -> None:
        self._queues = {key: each for key, each in self._queues.items() if not each.disposable}

    def _among(self, queues: Iterable[str] | None) -> list[SpeakerQueue]:
        keys = self._queues if queues is None else queues
        return [self._queues[key] for key in keys if key in self._queues]


def _misses(found: Resolution) -> list[Ending]:
    """A television that an alarm leaves alone is no failure."""
    left_out = found.left_out.items()
    return [
        *((Delivery(target=area, label=why.label), "cancelled", why) for area, why in left_out),
        *((Delivery(target=name, label=name), "failed", why) for name, why in found.errors.items()),
    ]
