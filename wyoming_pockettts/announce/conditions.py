"""What the states of Home Assistant's entities decide: `until`, `occupied: wait` and quiet."""

from wyoming_pockettts.announce.announcement import Announcement, Delivery
from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.errors import NotFoundError, PocketTTSError
from wyoming_pockettts.settings.live import LiveSettings

_NO_VALUE = {None, "unavailable", "unknown"}  # As while Home Assistant or a device restarts.


class UnoccupiedError(PocketTTSError):
    """The message is only for rooms with someone in them."""

    code = "unoccupied"


class SaidElsewhereError(PocketTTSError):
    """The message has found someone in another room."""

    code = "said_elsewhere"


class FulfilledError(PocketTTSError):
    """What the message's `until` names has happened."""

    code = "until"


class Conditions:
    """`states` has those of the `followed` entities that are known. None is for a missing one."""

    def __init__(self, live: LiveSettings, speakers: Speakers, journal: Journal) -> None:
        self.states: dict[str, str | None] = {}
        self.recalling: set[str] = set()  # Entities whose history is being asked for.
        self._live, self._speakers, self._journal = live, speakers, journal
        self._turns: list[Delivery] = []  # All that have their turn, and some that have had it.

    def followed(self) -> set[str]:
        entities = {self._live.current.quiet_entity}
        for announcement in self._journal.open:
            entities.add(announcement.message.until)
            if announcement.message.awaits_people:
                entities.update(*map(self._sensors, announcement.deliveries))
        return set(filter(None, entities))

    def update(self) -> None:
        """Note what the states mean, as the next change may undo it."""
        for announcement in list(self._journal.open):
            self._check_until(announcement)
        entity, quiet = self._live.current.quiet_entity, self._journal.quiet_by_entity
        if entity is None or self.is_missing(entity):
            quiet = None
        elif self.states.get(entity) not in _NO_VALUE:
            quiet = self.states[entity] == "on"
        if quiet != self._journal.quiet_by_entity:
            self._journal.quiet_by_entity = quiet
            self._journal.save()

    def is_missing(self, entity: str) -> bool:
        absent = self.states.get(entity, "") is None and entity not in self._speakers.plan.coming
        return self._speakers.complete and absent

    def recall(self, announcement: Announcement, state: str) -> None:
        """Note a state that its `until` had while nobody was following."""
        self._check_until(announcement, state)

    def ending(self, delivery: Delivery) -> PocketTTSError | None:
        """Why one that waits is no longer to be said."""
        announcement, message = delivery.announcement, delivery.message
        self._check_until(announcement)
        if announcement.fulfilled:
            state = f"is {message.until_state}" if message.until_state else "has changed"
            return FulfilledError(f"It has ended, as {message.until} {state}.")
        if message.ask and any(each.answer for each in announcement.deliveries):
            return SaidElsewhereError("It was answered in another room.")
        if not message.awaits_people or delivery.times_said:
            return None
        more = any(each.startswith("binary_sensor.") for each in self._speakers.plan.coming)
        if self._speakers.complete and not (more or self._sensors(delivery)):
            return UnoccupiedError("Its room has no occupancy, presence or motion sensor.")
        if any(each.times_said for each in announcement.deliveries) and self.awaits_people(
            delivery
        ):
            return SaidElsewhereError("It was said in another room.")
        return None

    def awaits_state(self, delivery: Delivery) -> bool:
        """Soon after a start we have yet to learn whether it is needless, and its room's volume."""
        until, urgent = delivery.message.until, delivery.message.urgent
        if until in self.recalling:
            return not urgent
        if delivery.announcement.new.passed():
            return False
        by_room = self._live.current.speaker_volume or self._live.current.speaker_lead_in
        unlisted = not (self._speakers.complete or self._speakers.plan.listed)
        return bool((until and until not in self.states) or (by_room and unlisted and not urgent))

    def awaits_people(self, delivery: Delivery) -> bool:
        """Someone who walks on while it is being said does not take it to the next room."""
        if not delivery.message.awaits_people:
            return False
        left_behind = _has_begun(delivery.announcement) and not (
            delivery.met or delivery.times_said
        )
        return left_behind or not self._is_occupied(delivery)

    def awaits_question(self, delivery: Delivery) -> bool:
        """A question is asked in one room at a time, and shares it with no other speaker."""
        for other in self._turns:
            if not (other.has_turn and (delivery.message.ask or other.message.ask)):
                continue
            if other.announcement is delivery.announcement:
                return True
            if delivery.speaker and other.speaker and not delivery.message.urgent:
                area = self._speakers.area_of(delivery.speaker)
                beside = delivery.speaker.queue != other.speaker.queue
                if area and beside and area == self._speakers.area_of(other.speaker):
                    return True
        return False

    def begin(self, delivery: Delivery) -> None:
        """Give it its turn."""
        announcement = delivery.announcement
        if announcement.message.awaits_people and not _has_begun(announcement):
            for each in announcement.deliveries:
                each.met = self._is_occupied(each)
        self._turns = [*(each for each in self._turns if each.has_turn), delivery]
        delivery.has_turn = True

    def _check_until(self, announcement: Announcement, state: str | None = None) -> None:
        message, before = announcement.message, announcement.until_from
        if not message.until or announcement.fulfilled:
            return
        state = state or self.states.get(message.until)
        if before is None and self.is_missing(message.until):
            announcement.until_from = "missing"
            for delivery in () if message.repeat else announcement.deliveries:
                delivery.repeats_left = 0  # Nothing would end them.
            cause = f"Home Assistant has no entity {message.until}."
            error = NotFoundError(cause, "The message goes on without it.", field="until")
            self._journal.record(announcement.add(Delivery()), "failed", error)
        elif message.until_state:
            announcement.fulfilled = (state or "").casefold() == message.until_state.casefold()
            announcement.until_from = before or state
        elif before is not None:
            announcement.fulfilled = state not in _NO_VALUE and state != before
        # A button that was never pressed is unknown, but so is much while Home Assistant starts.
        elif state not in _NO_VALUE or (state == "unknown" and self._speakers.complete):
            announcement.until_from = state
        if announcement.fulfilled or announcement.until_from != before:
            self._journal.save()

    def _sensors(self, delivery: Delivery) -> list[str]:
        return self._speakers.sensors_of(delivery.speaker) if delivery.speaker else []

    def _is_occupied(self, delivery: Delivery) -> bool:
        return any(self.states.get(sensor) == "on" for sensor in self._sensors(delivery))


def _has_begun(announcement: Announcement) -> bool:
    return any(each.has_turn or each.times_said for each in announcement.deliveries)
