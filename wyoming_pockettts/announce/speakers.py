"""From the names in a message to the speakers that they mean."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Self

from wyoming_pockettts.announce.addresses import (
    EVERYWHERE,
    GIVE_ACCESS,
    Address,
    EntityId,
    Group,
    PlaceName,
    read_home_assistant_name,
    read_targets,
)
from wyoming_pockettts.announce.floor_plan import PLACE_KINDS, FloorPlan, Player, PlayerSource
from wyoming_pockettts.announce.message import MEDIA_FOLDER, Purpose
from wyoming_pockettts.announce.names import folded, printable, quoted
from wyoming_pockettts.announce.targets.base import Target
from wyoming_pockettts.announce.targets.topic import BrokerLink
from wyoming_pockettts.errors import NotFoundError, PocketTTSError, SettingsError
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.callbacks import Callbacks

__all__ = ["EVERYWHERE", "LeftOutError", "NamedTarget", "Resolution", "Speaker", "Speakers"]

_LOGGER = logging.getLogger(__name__)
MAX_FOUND = 64
_MAX_CHOICES = 20
_CHOOSE_PLAYERS = "The web page's Settings say which players are used, and let you change that."


class LeftOutError(PocketTTSError):
    """An alarm did not go to some of a room's players. `label` is the room's name."""

    code = "left_out"

    def __init__(self, label: str, cause: str) -> None:
        super().__init__(cause, _CHOOSE_PLAYERS)
        self.label = label


@dataclass(frozen=True)
class Speaker:
    """A loudspeaker, and the way to it. Two with the same `queue` are one and the same."""

    name: str
    label: str
    queue: str
    target: Target


@dataclass
class Resolution:
    """The speakers that some names mean, each once, and the names that mean none."""

    speakers: dict[str, Speaker] = field(default_factory=dict)  # By queue.
    errors: dict[str, NotFoundError] = field(default_factory=dict)
    areas: set[str] = field(default_factory=set)  # That were meant as a whole.
    left_out: dict[str, LeftOutError] = field(default_factory=dict)  # For an alarm, by area.
    provisional: bool = False  # Home Assistant has yet to list players that it may mean.


@dataclass(frozen=True)
class NamedTarget:
    """A name that can be offered to the user, who knows it by its `label`."""

    name: str
    label: str
    kind: str
    speakers: tuple[Speaker, ...]
    has_volume: bool
    members: tuple[str, ...]  # With all of a room that is set to use one.


class Speakers:
    """Declared targets come first, then Home Assistant's players and places, then found ones.

    A message can only name targets: it can never supply an address or a command.
    """

    def __init__(
        self, live: LiveSettings, problems: Problems, players: PlayerSource | None = None
    ) -> None:
        self.broker = BrokerLink()
        self.targets: list[NamedTarget] = []
        self._live, self._problems, self._players = live, problems, players
        self._watchers: Callbacks[[]] = Callbacks()
        self._found: dict[str, tuple[str, Target]] = {}  # By zeroconf name.
        self._finding: asyncio.Task[None] | None = None
        self._update()

    async def __aenter__(self) -> Self:
        self._live.follow(self._follow_settings)
        if self._players:
            self._players.changed.add(self._update)
        await self._follow_settings(self._live.current)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._finding:
            self._finding.cancel()
            await asyncio.wait([self._finding], timeout=0.3)

    @property
    def complete(self) -> bool:
        """False until Home Assistant, if there is one, has listed all its players."""
        return self._players is None or self.plan.complete

    @property
    def time_zone(self) -> tzinfo | None:
        """Home Assistant's, once it has told."""
        return self.plan.time_zone

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Hear when the targets or the time zone may have changed. Returns the undoing."""
        self._watchers.add(callback)
        return lambda: self._watchers.remove(callback)

    async def choose(
        self,
        names: Sequence[str],
        *,
        urgent: bool = False,
        occupied: bool | Sequence[str] | None = None,
        purpose: Purpose = "say",
    ) -> Resolution:
        """The speakers of a message, where no names mean everywhere.

        Home Assistant is asked first where its answer could matter.
        """
        result = self.choose_now(names, urgent=urgent, occupied=occupied, purpose=purpose)
        if self._players and (result.errors or (result.provisional and not self.plan.listed)):
            await self._players.refresh()
            result = self.choose_now(names, urgent=urgent, occupied=occupied, purpose=purpose)
        return result

    def choose_now(
        self,
        names: Sequence[str],
        *,
        urgent: bool = False,
        occupied: bool | Sequence[str] | None = None,
        purpose: Purpose = "say",
    ) -> Resolution:
        """As `choose`, by what is known already."""
        if purpose != "say" and not self._players:
            cause = f"{purpose} needs Home Assistant."
            error = NotFoundError(cause, GIVE_ACCESS, setting="ha_token", field=purpose)
            return Resolution(errors={purpose: error})
        if purpose == "link" and self._players:
            return Resolution({"link": Speaker("link", "Link", "link", self._players.links)})
        if occupied is True and not self._players:
            error = NotFoundError(
                "Only Home Assistant knows which rooms are occupied.",
                f"{GIVE_ACCESS} Or give a list of rooms.",
                setting="ha_token",
                field="occupied",
            )
            return Resolution(errors={"occupied": error})
        rooms = None if occupied is None or isinstance(occupied, bool) else occupied
        if urgent and (not names or self._is_everywhere(names)):
            result = self._for_alarm(names)
        else:
            wanted = names or ([EVERYWHERE] if rooms is None else rooms)
            result = self.resolve(wanted, whole_rooms=purpose == "ask")
        if rooms is not None:
            self._keep_occupied(result, names, rooms)
        if purpose == "ask":
            self._keep_listeners(result)
        if urgent:
            result.left_out = dict(self._left_out(result))
        result.provisional &= bool(self._players and self._players.expected)
        return result

    def resolve(self, names: Iterable[str], *, whole_rooms: bool = False) -> Resolution:
        """With `whole_rooms`, a room that is set to use one of its speakers gives them all."""
        result = Resolution()
        visited: set[str] = set()  # Groups may overlap.
        pending = list(names)[::-1]
        while pending:
            name = pending.pop()
            if folded(name) in visited:
                continue
            visited.add(folded(name))
            try:
                name, address = self._look_up(name, whole_rooms=whole_rooms)
                found = []
                result.provisional |= isinstance(address, PlaceName) or self._is_everywhere([name])
                if isinstance(address, Group):
                    pending += address.members[::-1]
                elif isinstance(address, PlaceName):
                    players = self._players_in(address, result.areas, whole_rooms=whole_rooms)
                    found = [self._speaker(p.entity_id, EntityId(p.entity_id)) for p in players]
                elif (helper := self.plan.players.get(address.address)) and (
                    helper.platform == "group" and helper.members
                ):
                    pending += helper.members[::-1]  # Each then keeps its own volume.
                else:
                    found = [self._speaker(name, address)]
                for speaker in found:
                    result.speakers.setdefault(speaker.queue, speaker)
            except NotFoundError as error:
                result.errors[printable(name)] = error
                result.provisional = True
        self._drop_members(result.speakers)
        return result

    def queue_of(self, address: str) -> str:
        """An entity's queue is its device's, once Home Assistant has said which that is."""
        player = self.plan.players.get(address)
        return player.queue if player else address

    def area_of(self, speaker: Speaker) -> str | None:
        """A speaker that Home Assistant does not know is in the area of its name."""
        player = self.plan.players.get(speaker.target.address)
        if player and player.area:
            return player.area
        named = self.plan.place("area", speaker.name)
        return named.id if named else None

    def sensors_of(self, speaker: Speaker) -> list[str]:
        """The entity ids of the occupancy, presence and motion sensors in its area."""
        return self.plan.sensors.get(self.area_of(speaker) or "", [])

    async def is_occupied(self, speaker: Speaker) -> bool:
        """By the sensors of its area, just now. Raises TargetError."""
        if self._players is None:
            return False
        if not self.plan.listed:  # A message from the journal may have its turn so early.
            await self._players.refresh()
        return await self._players.is_occupied(self.area_of(speaker))

    async def media(self, media_id: str, max_bytes: int) -> bytes:
        """A file of Home Assistant's media folder. Raises PocketTTSError."""
        if not media_id.startswith(MEDIA_FOLDER):
            raise NotFoundError("It is not in Home Assistant's media folder.")
        if self._players is None:
            raise NotFoundError("It needs Home Assistant.", GIVE_ACCESS, setting="ha_token")
        return await self._players.media(media_id, max_bytes)

    def volume_for(self, speaker: Speaker) -> float | None:
        return self._value_for(speaker, self._live.current.speaker_volume)

    def lead_in_for(self, speaker: Speaker) -> float:
        return self._value_for(speaker, self._live.current.speaker_lead_in) or 0

    def _value_for(self, speaker: Speaker, table: Mapping[str, float]) -> float | None:
        """The value of the name in `table` that covers this speaker and the fewest others."""
        covering: list[tuple[float, float]] = []
        for name, value in table.items():
            if self._is_everywhere([name]):
                covering.append((math.inf, value))
                continue
            queues = self.resolve([name], whole_rooms=True).speakers
            if self.queue_of(speaker.target.address) in queues:
                several = isinstance(self._look_up(name)[1], Group | PlaceName)
                covering.append((len(queues) if several else 0, value))
        return min(covering, key=lambda item: item[0])[1] if covering else None

    def _for_alarm(self, names: Sequence[str]) -> Resolution:
        """All that is declared, listed or found, whatever `all` is set to mean."""
        known = [
            *(name for name, _ in self._declared.values()),
            *(player.entity_id for player in self.plan.speakers(None, whole_rooms=True)),
            *(name for name, _ in self._found.values()),
        ]
        result = self.resolve([*known, *names] or [EVERYWHERE], whole_rooms=True)
        result.provisional = True
        result.areas |= {place.id for place in self.plan.places if place.kind == "area"}
        if known and self._players and not self.plan.listed:
            result.errors[EVERYWHERE] = self._not_found("Home Assistant's speakers are left out.")
        return result

    def _keep_occupied(
        self, result: Resolution, names: Sequence[str], rooms: Sequence[str]
    ) -> None:
        occupied = self.resolve(rooms, whole_rooms=True)
        areas = {room: area.id for room in rooms if (area := self.plan.place("area", room))}
        result.speakers = {
            queue: speaker
            for queue, speaker in result.speakers.items()
            if queue in occupied.speakers or self.area_of(speaker) in areas.values()
        }
        result.areas &= occupied.areas
        result.errors |= occupied.errors
        result.provisional |= occupied.provisional
        for room in areas.keys() - names:  # Someone may well be in a room that has no speaker.
            result.errors.pop(printable(room), None)

    def _keep_listeners(self, result: Resolution) -> None:
        """One satellite for each room, and if possible one that is there."""
        players = [
            p for p in self.plan.players.values() if p.listens and p.queue in result.speakers
        ]
        if result.speakers and not players:
            result.provisional = True
            result.errors["ask"] = NotFoundError(
                "There is no voice satellite there that can ask a question.",
                "Choose a room with one that can start a conversation, such as a Voice PE.",
                field="targets",
            )
        by_room = {p.area or p.queue: p for p in sorted(players, key=lambda p: p.available)}
        chosen = {p.queue: p.entity_id for p in by_room.values()}
        result.speakers = {
            queue: self._speaker(chosen[queue], EntityId(chosen[queue]))
            for queue in result.speakers
            if queue in chosen
        }

    def _left_out(self, result: Resolution) -> Iterator[tuple[str, LeftOutError]]:
        heard = set(map(self.area_of, result.speakers.values()))
        for area in sorted(result.areas):
            players = [
                player
                for player in self._unused_in([area])
                if player.queue not in result.speakers and not player.is_group
            ]
            if players:
                room = printable(self.plan.room_name(area) or area)
                cause = f"The alarm did not go to {self._explain(players)}"
                rest = (
                    "Another speaker there was used."
                    if area in heard
                    else "The room has no other speaker."
                )
                yield area, LeftOutError(room, f"{cause} {rest}")

    def _unused_in(self, areas: Sequence[str]) -> list[Player]:
        """One entity of each loudspeaker there that is left out."""
        players = [p for p in self.plan.players.values() if p.area in areas]
        return list(
            {p.queue: p for p in players[::-1] if p.entity_id in self.plan.left_out}.values()
        )

    def _explain(self, players: list[Player]) -> str:
        return " Nor to ".join(
            f"{self._label(player.entity_id)}. {self.plan.left_out[player.entity_id]}"
            for player in players[:_MAX_CHOICES]
        )

    def _is_everywhere(self, names: Iterable[str]) -> bool:
        """An `all` that the user has declared is a group like any other."""
        return EVERYWHERE in map(folded, names) and EVERYWHERE not in self._declared

    def _addresses(self) -> list[Target | EntityId]:
        """Of the single speakers that are declared."""
        return [a for _, a in self._declared.values() if not isinstance(a, Group | PlaceName)]

    def _look_up(self, name: str, *, whole_rooms: bool = False) -> tuple[str, Address]:
        key = folded(name)
        if key in self._declared:
            return self._declared[key]
        if key == EVERYWHERE:
            return name, self._everywhere(whole_rooms=whole_rooms)
        if address := read_home_assistant_name(name):
            if not self._players:
                raise _needs_home_assistant(name)
            return key if isinstance(address, EntityId) else name, address
        places = [PlaceName(kind, name) for kind in PLACE_KINDS if self.plan.place(kind, name)]
        found = [entry for entry in self._found.values() if folded(entry[0]) == key]
        if found and not (places and places[0].kind == "area"):
            return found[0]
        if places:
            return name, places[0]
        cause = f"There is no target {quoted(name)}."
        if choices := ", ".join(target.name for target in self.targets[:_MAX_CHOICES]):
            raise self._not_found(cause, f"Choose from: {choices}.")
        raise self._not_found(cause, "Add it.", "target")

    def _everywhere(self, *, whole_rooms: bool) -> Group:
        """Whoever declares some of Home Assistant's players has chosen among them.

        Any other speaker is one more, and a group only gives some a second name.
        """
        names = [name for name, _ in self._declared.values()]
        if not any(isinstance(address, EntityId) for address in self._addresses()):
            players = self.plan.speakers(None, whole_rooms=whole_rooms)
            names += [p.entity_id for p in players] or [name for name, _ in self._found.values()]
        if not names and self.plan.players:
            raise self._not_found("None of Home Assistant's players is used.", _CHOOSE_PLAYERS)
        if not names:
            raise self._not_found("There are no targets to announce in.", "Add one.", "target")
        return Group(tuple(names))

    def _players_in(self, name: PlaceName, areas: set[str], *, whole_rooms: bool) -> list[Player]:
        place = self.plan.place(name.kind, name.name)
        if place is None and name.kind == "device":
            raise self._not_found(f"Home Assistant has no device {quoted(name.name)} that plays.")
        if place is None:
            raise self._not_found(f"Home Assistant has no {name.kind} {quoted(name.name)}.")
        if players := self.plan.speakers(place, whole_rooms=whole_rooms):
            areas.update(place.areas)
            return players
        cause = f"The {place.kind} {place.id} has no speaker."
        if unused := self._unused_in(place.areas):
            cause += f" Messages do not go to {self._explain(unused)}"
            raise self._not_found(cause, _CHOOSE_PLAYERS)
        raise self._not_found(cause, "Assign one in Home Assistant.")

    def _not_found(self, cause: str, cure: str = "", setting: str | None = None) -> NotFoundError:
        if error := self._players and self._players.error:
            cause, cure, setting = f"{cause} {error.cause}", error.cure, error.setting
        return NotFoundError(cause, cure, setting=setting, field="targets")

    def _drop_members(self, speakers: dict[str, Speaker]) -> None:
        """A group of players plays on its members itself."""
        for speaker in list(speakers.values()):
            group = self.plan.players.get(speaker.target.address)
            for queue in map(self.queue_of, group.members if group and group.available else ()):
                if queue != speaker.queue and speaker.queue in speakers:
                    speakers.pop(queue, None)

    def _speaker(self, name: str, target: Target | EntityId) -> Speaker:
        if isinstance(target, EntityId):
            if not self._players:
                raise _needs_home_assistant(name)
            target = self._players.target(target.address)
        if name == target.address:
            name = self._declared_names.get(name, name)
        return Speaker(name, self._label(name), self.queue_of(target.address), target)

    def _label(self, name: str) -> str:
        if folded(name) not in self._declared:
            if player := self.plan.players.get(name):
                return printable(self.plan.label_of(player))
            named = read_home_assistant_name(name)
            named = named if isinstance(named, PlaceName) else PlaceName("area", name)
            if place := self.plan.place(named.kind, named.name):
                return printable(place.names[0])
        is_slug = "_" in name and name.islower() and "." not in name
        return name.replace("_", " ").capitalize() if is_slug else name

    async def _follow_settings(self, settings: Settings) -> None:
        if settings.find_targets and not self._finding:
            from wyoming_pockettts.announce.targets.finder import find_targets

            search = find_targets(settings, self._add_found)
            self._finding = asyncio.create_task(search, name="finding targets")
        elif self._finding and not settings.find_targets:
            self._finding.cancel()
            self._finding = None
            self._found.clear()
        self._update()

    def _add_found(self, service: str, name: str, target: Target) -> None:
        if service in self._found:
            name = self._found[service][0]
        elif len(self._found) >= MAX_FOUND or target.address in self._declared_names:
            return
        else:
            taken = {EVERYWHERE, *(folded(target.name) for target in self.targets)}
            if folded(name) in taken or self.plan.place("area", name):
                name = printable(f"{name[:100]} {service.partition('.')[0]}")
            _LOGGER.info("Found the target %r at %s", name, target.address)
        self._found[service] = name, target
        self._update()

    def _update(self) -> None:
        """Work out all that follows from the settings, Home Assistant and the network."""
        settings = self._live.current
        targets = read_targets(settings, self.broker)
        self._declared = {folded(name): (name, address) for name, address in targets.items()}
        self._declared_names = {
            address.address: name
            for name, address in reversed(targets.items())
            if not isinstance(address, Group | PlaceName)
        }
        plan = self._players.plan if self._players else FloorPlan()
        rooms = {
            area.id: player
            for room, name in settings.room_speaker.items()
            if (area := plan.place("area", room)) and (player := self._player_named(name, plan))
        }
        use = {
            player.entity_id: used
            for name, used in settings.use_speaker.items()
            if (player := self._player_named(name, plan))
        }
        self.plan = replace(plan, use=use, room_speakers=rooms)
        self.targets = list(self._named_targets())
        if self._players or not settings.ha_access:  # Otherwise nobody can tell.
            self._report_wrong_names(settings)
        self._watchers()

    def _player_named(self, name: str, plan: FloorPlan) -> Player | None:
        _, address = self._declared.get(folded(name), (name, None))
        return plan.players.get(address.address if isinstance(address, EntityId) else folded(name))

    def _named_targets(self) -> Iterator[NamedTarget]:
        plan = self.plan
        names = [
            *(name for name, _ in self._declared.values()),
            *(
                place.id if place.kind == "area" else f"{place.kind}:{place.id}"
                for place in plan.places
                if plan.speakers(place)
            ),
            *(p.entity_id for p in plan.offered() if p.entity_id not in self._declared_names),
            *(name for name, _ in self._found.values()),
        ]
        seen = set()
        for name in names:
            if folded(name) not in seen and not self._is_everywhere([name]):
                seen.add(folded(name))
                speakers = tuple(self.resolve([name]).speakers.values())
                players = (plan.players.get(speaker.target.address) for speaker in speakers)
                has_volume = any(player and player.mixer for player in players)
                whole = self.resolve([name], whole_rooms=True).speakers.values()
                members = tuple(speaker.name for speaker in whole)
                kind = self._look_up(name)[1].kind
                yield NamedTarget(name, self._label(name), kind, speakers, has_volume, members)

    def _report_wrong_names(self, settings: Settings) -> None:
        """Names in the settings that mean nothing, once all that they could mean is known."""
        rooms = [*settings.room_speaker.values(), *(f"area:{a}" for a in settings.room_speaker)]
        wrong = {}
        for setting, names in (
            ("target", settings.target),
            ("speaker_volume", settings.speaker_volume),
            ("speaker_lead_in", settings.speaker_lead_in),
            ("room_speaker", rooms),
            ("quiet_room", settings.quiet_room),
        ):
            for name in names if self.complete and not settings.find_targets else ():
                errors = {} if self._is_everywhere([name]) else self.resolve([name]).errors
                for member, error in errors.items():
                    whole = "" if member == name else f"A member of {quoted(name)} is missing. "
                    wrong[f"{setting} {name} {member}"] = SettingsError(
                        whole + error.cause, "Correct the name, or remove it.", setting=setting
                    )
        self._problems.replace("speakers", wrong)


def _needs_home_assistant(name: str) -> NotFoundError:
    cause = f"The target {quoted(name)} needs Home Assistant."
    return NotFoundError(cause, GIVE_ACCESS, setting="ha_token", field="targets")
