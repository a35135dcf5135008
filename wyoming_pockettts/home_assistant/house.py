"""Which of Home Assistant's entities speak for an area, a floor, a label or the whole house."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from wyoming_pockettts.home_assistant.entity import MUSIC_ASSISTANT, Entity, Feature

PlaceKind = Literal["area", "floor", "label"]
PLACE_KINDS: tuple[PlaceKind, ...] = ("area", "floor", "label")


@dataclass(frozen=True)
class Place:
    """An area, a floor or a label."""

    kind: PlaceKind
    id: str
    names: tuple[str, ...]  # Its name, and then its aliases.
    areas: tuple[str, ...]


@dataclass(frozen=True)
class House:
    """What Home Assistant had when it was last asked."""

    entities: Mapping[str, Entity] = field(default_factory=dict)
    places: tuple[Place, ...] = ()
    sensors: Mapping[str, list[str]] = field(default_factory=dict)  # Of occupancy, by area.
    complete: bool = False  # A Home Assistant that is starting has not made all its entities.

    def offered(self) -> list[Entity]:
        """The entities worth listing as targets."""
        return [entity for entity in self.entities.values() if entity.plays and not entity.hidden]

    def speakers(self, place: Place | None, chosen: Mapping[str, Entity]) -> list[Entity]:
        """One entity for each speaker there, or in the house. `chosen` ones speak for their area.

        Whatever may be showing a film is left out, as playing to it would end that.
        """
        speakers = [entity for entity in self.offered() if entity.is_speaker]
        if place:
            speakers = [entity for entity in speakers if entity.area in place.areas]
        # A group only repeats its members, unless it is all that a room has.
        rooms = {entity.area for entity in speakers if not entity.is_group}
        speakers = [e for e in speakers if not e.is_group or (place and e.area not in rooms)]
        for area, one in chosen.items():
            if one.available and (place is None or area in place.areas):
                speakers = [*(entity for entity in speakers if entity.area != area), one]
        if place and place.kind == "label":
            speakers += [e for e in self.offered() if e.is_speaker and place.id in e.labels]
        return _one_per_speaker(self._without_helpers(speakers))

    def label_of(self, entity: Entity) -> str:
        """Its name, with its integration where a room or another entity has the same."""
        name = entity.label or entity.entity_id
        others = [other.label for other in self.offered() if other is not entity]
        others += (place.names[0] for place in self.places)
        if name.casefold() not in map(str.casefold, others):
            return name
        kind = "satellite" if entity.satellite else entity.platform.replace("_", " ").title()
        return f"{name} ({kind or 'player'})"

    def volume_control(self, entity_id: str) -> Entity | None:
        """The player that has this entity's volume. A satellite's is its device's player."""
        entity = self.entities.get(entity_id)
        if entity is None or not entity.satellite:
            return entity
        players = (e for e in self.entities.values() if e.device and e.device == entity.device)
        return next((player for player in players if player.can(Feature.VOLUME_SET)), None)

    def _without_helpers(self, speakers: list[Entity]) -> Iterable[Entity]:
        """A group helper stands for those of its members that are speakers."""
        seen = set()
        for entity in speakers:  # It grows on the way, as helpers can be nested.
            if entity.platform != "group":
                yield entity
            elif entity.entity_id not in seen:
                seen.add(entity.entity_id)
                members = (self.entities.get(member) for member in entity.members)
                speakers.extend(e for e in members if e and e.plays and e.is_speaker)


def _one_per_speaker(entities: Iterable[Entity]) -> list[Entity]:
    def rank(e: Entity) -> tuple[bool, bool, bool, str]:
        return not e.available, not e.announces, e.platform == MUSIC_ASSISTANT, e.entity_id

    chosen: dict[str, Entity] = {}
    for entity in sorted(entities, key=rank):
        chosen.setdefault(entity.speaker, entity)
    return list(chosen.values())
