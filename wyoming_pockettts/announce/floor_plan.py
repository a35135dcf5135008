"""Home Assistant's rooms and players, and which players speak for a room or the whole house."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Literal, Protocol

from wyoming_pockettts.announce.names import folded
from wyoming_pockettts.announce.targets.base import Target
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.system.callbacks import Callbacks

DOMAINS = ("assist_satellite", "media_player")
PlaceKind = Literal["area", "floor", "label", "device"]
PLACE_KINDS: tuple[PlaceKind, ...] = ("area", "floor", "label", "device")
PlayerKind = Literal["speaker", "unsure", "screen", "camera", "no_address"]

CANNOT_PLAY = "It cannot play audio from a web address, which is how messages are sent."
_WHY_NOT = {
    "screen": "It has a screen, and would lose what it is showing.",
    "camera": "It is a camera or a doorbell, which may be outdoors.",
}


@dataclass(frozen=True)
class Place:
    """An area, a floor, a label or a device."""

    kind: PlaceKind
    id: str
    names: tuple[str, ...]  # Its name, and then its aliases.
    areas: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Player:
    """An `assist_satellite` or a `media_player`, as Home Assistant's registries describe it."""

    entity_id: str
    name: str
    platform: str  # Its integration.
    device: str | None
    kind: PlayerKind
    queue: str  # Equal for all entities through which one loudspeaker is reached.
    area: str | None
    available: bool
    announces: bool
    listens: bool  # It is a satellite that can ask a question.
    hidden: bool
    second_way: bool  # Its integration offers other integrations' speakers again.
    labels: frozenset[str]
    device_labels: frozenset[str]
    is_group: bool
    members: tuple[str, ...]  # Of a group, where they are known.
    # Entities of its device:
    mixer: str | None = None  # The one that has its volume.
    satellite: str | None = None  # The one that holds its conversations.
    stop_button: str | None = None  # The one that ends its announcement.

    @property
    def plays(self) -> bool:
        return self.kind != "no_address"


@dataclass(frozen=True, kw_only=True)
class FloorPlan:
    """What Home Assistant had when it was last asked, and what the user has chosen of it."""

    players: Mapping[str, Player] = field(default_factory=dict)
    places: tuple[Place, ...] = ()
    sensors: Mapping[str, list[str]] = field(default_factory=dict)  # Of occupancy, by area.
    time_zone: tzinfo | None = None
    listed: bool = False
    complete: bool = False  # A Home Assistant that is starting has not made all its entities.
    coming: frozenset[str] = frozenset()  # Entities of any kind that are registered, but not made.
    use: Mapping[str, bool] = field(default_factory=dict)  # By entity id.
    room_speakers: Mapping[str, Player] = field(default_factory=dict)  # By area.

    def place(self, kind: PlaceKind, name: str) -> Place | None:
        """By its id, name or alias."""
        key = folded(name)
        if kind == "device":  # Only by its id.
            known = any(player.device == name for player in self.players.values())
            return Place(kind, name, (name,), ()) if known else None
        places = [place for place in self.places if place.kind == kind]
        by_name = (place for place in places if key in map(folded, place.names))
        return next((place for place in places if place.id == key), None) or next(by_name, None)

    def room_name(self, area: str | None) -> str | None:
        place = self.place("area", area) if area else None
        return place.names[0] if place else None

    def offered(self) -> list[Player]:
        """The players worth listing as targets."""
        return [
            player
            for player in self.players.values()
            if player.plays and (not player.hidden or self.use.get(player.entity_id))
        ]

    def speakers(self, place: Place | None, *, whole_rooms: bool = False) -> list[Player]:
        """One player for each loudspeaker there, or in the house.

        With `whole_rooms`, a room that is set to use one of its speakers gives them all.
        """
        if place and place.kind == "device":
            own = [p for p in self.players.values() if p.device == place.id]
            return self._one_per_loudspeaker(self._without_helpers(own))
        usable = [p for p in self.players.values() if p.entity_id not in self.left_out]
        speakers = [p for p in usable if place is None or p.area in place.areas]
        # A group only repeats its members, unless it is all that a room has.
        rooms = {p.area for p in speakers if not p.is_group}
        speakers = [
            p
            for p in speakers
            if not p.is_group
            or self.use.get(p.entity_id)
            or (p.area not in rooms if place else p.platform == "group")
        ]
        for area, one in self.room_speakers.items():
            if one.available and (place is None or area in place.areas):
                speakers = [*(p for p in speakers if whole_rooms or p.area != area), one]
        speakers = list(self._without_helpers(speakers))
        if place and place.kind == "label":
            unsure = [
                p for p in self.offered() if p.kind == "unsure" and p.entity_id not in self.use
            ]
            speakers += (p for p in (*usable, *unsure) if place.id in p.device_labels)
            labelled = [p for p in self.players.values() if place.id in p.labels]
            speakers += self._without_helpers(labelled)
        return self._one_per_loudspeaker(speakers)

    @cached_property
    def left_out(self) -> dict[str, str]:
        """Why a player speaks only where a message names it, by entity id."""
        players = self.players.values()
        # Otherwise a loudspeaker's other entity would take over.
        refused = {p.queue for p in players if self.use.get(p.entity_id) is False}
        reasons, unsure = {}, []
        for player in players:
            if not player.plays:
                reasons[player.entity_id] = CANNOT_PLAY
            elif self.use.get(player.entity_id):
                continue
            elif player.queue in refused:
                reasons[player.entity_id] = "You have chosen not to use it."
            elif player.hidden:
                reasons[player.entity_id] = "It is hidden in Home Assistant."
            elif player.kind in _WHY_NOT:
                reasons[player.entity_id] = _WHY_NOT[player.kind]
            elif player.kind == "unsure":
                unsure.append(player)
        others = (p for p in players if p.entity_id not in reasons and p not in unsure)
        served = {p.area for p in others if not p.is_group}
        for player in unsure:
            if player.area is None or player.area in served:
                room = "its room has another" if player.area else "it is in no room"
                reasons[player.entity_id] = f"Nothing shows that it is a speaker, and {room}."
        return reasons

    def reasons(self) -> dict[str, str]:
        """Why a player gets no message to its room or to the whole house, by entity id."""
        places = *(place for place in self.places if place.kind == "area"), None
        used = {player.queue: player for place in places for player in self.speakers(place)}
        reasons = {}
        for key, player in self.players.items():
            if (other := used.get(player.queue)) is player:
                continue
            if other:
                reasons[key] = f"It is the same speaker as {self.label_of(other)}, which is used."
            elif key in self.left_out:
                reasons[key] = self.left_out[key]
            elif player.is_group:
                reasons[key] = "It is a group, and its members speak by themselves."
            else:
                reasons[key] = "Its room is set to use another speaker."
        return reasons

    def label_of(self, player: Player) -> str:
        """Its name, with its integration where a room or another player has the same."""
        name = player.name or player.entity_id
        others = [other.name for other in self.players.values() if other is not player]
        others += (place.names[0] for place in self.places)
        if name.casefold() not in map(str.casefold, others):
            return name
        is_satellite = player.satellite == player.entity_id
        kind = "satellite" if is_satellite else player.platform.replace("_", " ").title()
        return f"{name} ({kind or 'player'})"

    def _without_helpers(self, speakers: list[Player]) -> Iterator[Player]:
        """A group helper stands for those of its members that are used."""
        seen = set()
        for player in speakers:  # It grows on the way, as helpers can be nested.
            if player.platform != "group":
                yield player
            elif player.entity_id not in seen:
                seen.add(player.entity_id)
                members = (self.players.get(member) for member in player.members)
                # A helper can hide its members, which says nothing of what they are.
                speakers += (
                    p
                    for p in members
                    if p and self.use.get(p.entity_id, True)
                    if p.entity_id not in self.left_out or (p.hidden and p.kind == "speaker")
                )

    def _one_per_loudspeaker(self, players: Iterable[Player]) -> list[Player]:
        def rank(p: Player) -> tuple[bool | str, ...]:
            wanted = self.use.get(p.entity_id) or p in self.room_speakers.values()
            wants = p.plays, p.available, wanted, p.announces, not p.second_way
            return *(not want for want in wants), p.entity_id

        chosen: dict[str, Player] = {}
        for player in sorted(players, key=rank):
            chosen.setdefault(player.queue, player)
        return list(chosen.values())


class PlayerSource(Protocol):
    """What announcements need of Home Assistant."""

    plan: FloorPlan
    changed: Callbacks[[]]

    @property
    def error(self) -> PocketTTSError | None:
        """Why `plan` may be empty or old."""

    @property
    def expected(self) -> bool:
        """Whether more players will be listed without anyone's help."""

    async def refresh(self) -> None:
        """Wait briefly for a new plan."""

    def target(self, entity_id: str) -> Target: ...

    @property
    def links(self) -> Target:
        """Keeps a message under an address."""

    async def media(self, media_id: str, max_bytes: int) -> bytes:
        """A file of the media folder. Raises PocketTTSError."""

    async def is_occupied(self, area: str | None) -> bool:
        """Raises TargetError."""
