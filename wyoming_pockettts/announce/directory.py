"""From a name in a message to the speakers that it means."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wyoming_pockettts.announce.addresses import (
    NEEDS_ACCESS,
    Entry,
    Group,
    PlaceName,
    is_entity_id,
    read_place,
    read_targets,
)
from wyoming_pockettts.announce.names import folded, printable, quoted
from wyoming_pockettts.announce.targets.base import Target
from wyoming_pockettts.announce.targets.topic import BrokerLink
from wyoming_pockettts.errors import NotFoundError, SettingsError
from wyoming_pockettts.home_assistant.clips import Clips
from wyoming_pockettts.home_assistant.entity import Entity, Feature
from wyoming_pockettts.home_assistant.house import PLACE_KINDS, House, Place
from wyoming_pockettts.settings import Settings

if TYPE_CHECKING:
    from wyoming_pockettts.home_assistant.home import Home

_LOGGER = logging.getLogger(__name__)
EVERYWHERE = "all"
MAX_FOUND = 64
_MAX_CHOICES = 20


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


@dataclass(frozen=True)
class Listed:
    """A name that can be offered to the user, who knows it by its `label`."""

    name: str
    label: str
    kind: str
    speakers: tuple[Speaker, ...]
    has_volume: bool
    members: tuple[str, ...]  # With all of a room that is set to use one.


class Directory:
    """Declared targets come first, then Home Assistant's entities and places, then found ones.

    A message can only name targets: it can never supply an address or a command.
    """

    def __init__(
        self,
        settings: Settings,
        link: BrokerLink,
        clips: Clips,
        on_change: Callable[[], None],
        given: Collection[str] | None = None,
    ) -> None:
        """`given` names the targets that were declared at start. Raises SettingsError."""
        self._given = set(settings.target if given is None else given)
        self.listed: list[Listed] = []
        self.home: Home | None = None
        self._link, self._clips, self._on_change = link, clips, on_change
        self._found: dict[str, tuple[str, Target]] = {}  # By zeroconf name.
        self._warned: set[str] = set()
        if settings.ha_access:
            from wyoming_pockettts.home_assistant import home

            self.home = home.Home(settings, clips, self._changed)
        elif settings.ha_url or settings.ha_token:
            raise SettingsError("--ha-url and --ha-token go together.", "Give both, or neither.")
        self._declare(settings)
        self._list()
        if not (self.home or settings.find_targets) and (problem := next(self._problems(), None)):
            raise SettingsError(problem)

    @property
    def complete(self) -> bool:
        """False until Home Assistant, if there is one, has listed all its speakers."""
        return self.home is None or self.house.complete

    def apply(self, settings: Settings) -> None:
        """Raises SettingsError, and then nothing has changed."""
        Directory(settings, self._link, self._clips, lambda: None)
        if not settings.find_targets:
            self._found.clear()
        self._declare(settings)
        self._changed()

    def resolve(self, names: Iterable[str], *, whole_rooms: bool = False) -> Resolution:
        """With `whole_rooms`, a room that is set to use one of its speakers gives them all."""
        result = Resolution()
        chosen = {} if whole_rooms else self._room_speakers()
        visited: set[str] = set()  # Groups may overlap, or even contain each other.
        pending = list(names)[::-1]
        while pending:
            name = pending.pop()
            if folded(name) in visited:
                continue
            visited.add(folded(name))
            try:
                name, entry = self._entry(name)
                if isinstance(entry, Group):
                    pending += entry.members[::-1]
                elif isinstance(entry, PlaceName):
                    for entity in self._entities_in(entry, chosen):
                        speaker = self._speaker(entity.entity_id, self._entity(entity.entity_id))
                        result.speakers.setdefault(speaker.queue, speaker)
                elif members := self._helper_members(entry):
                    pending += members[::-1]
                else:
                    speaker = self._speaker(name, entry)
                    result.speakers.setdefault(speaker.queue, speaker)
            except NotFoundError as error:
                result.errors[printable(name)] = error
        self._drop_members(result.speakers)
        return result

    def queue_of(self, address: str) -> str:
        """An entity's queue is its device's, once Home Assistant has said which that is."""
        entity = self.house.entities.get(address)
        return entity.speaker if entity else address

    def declares(self, name: str) -> bool:
        return folded(name) in self._declared

    def is_speaker(self, name: str) -> bool:
        """Whether the name is of one speaker, and not of a group or place. Raises NotFoundError."""
        return not isinstance(self._entry(name)[1], Group | PlaceName)

    def every_name(self) -> list[str]:
        """Of all that is declared, listed or found, whatever `all` is set to mean."""
        return [
            *(name for name, _ in self._declared.values()),
            *(entity.entity_id for entity in self.house.speakers(None, {})),
            *(entity.entity_id for entity in self._room_speakers().values()),
            *(name for name, _ in self._found.values()),
        ]

    def area_of(self, speaker: Speaker) -> str | None:
        """A speaker that Home Assistant does not know is in the area of its name."""
        entity = self.house.entities.get(speaker.target.address)
        named = self.place(PlaceName("area", speaker.name))
        return (entity.area if entity else None) or (named.id if named else None)

    def place(self, name: PlaceName) -> Place | None:
        key = folded(name.name)
        places = [place for place in self.house.places if place.kind == name.kind]
        by_name = (place for place in places if key in map(folded, place.names))
        return next((place for place in places if place.id == key), None) or next(by_name, None)

    def not_found(self, reason: str) -> NotFoundError:
        problem = self.home and self.home.listing.problem
        return NotFoundError(f"{reason} {problem}" if problem else reason, field="targets")

    def add_found(self, service: str, name: str, target: Target) -> None:
        if service in self._found:
            name = self._found[service][0]
        elif len(self._found) >= MAX_FOUND or target.address in self._names:
            return
        else:
            taken = {EVERYWHERE, *(folded(listed.name) for listed in self.listed)}
            if folded(name) in taken or self.place(PlaceName("area", name)):
                name = printable(f"{name[:100]} {service.partition('.')[0]}")
            _LOGGER.info("Found the target %r at %s", name, target.address)
        self._found[service] = name, target
        self._changed()

    @property
    def house(self) -> House:
        return self.home.listing.house if self.home else House()

    def _declare(self, settings: Settings) -> None:
        entries = read_targets(settings, self._link, self._entity)
        self._settings = settings
        self._declared = {folded(name): (name, entry) for name, entry in entries.items()}
        self._names = {  # Of the declared speakers, by address.
            entry.address: name
            for name, entry in reversed(entries.items())
            if not isinstance(entry, Group | PlaceName)
        }

    def _problems(self) -> Iterator[str]:
        """Names in the settings that mean nothing."""
        settings = self._settings
        for setting, names in (
            ("A group of --target", settings.target),
            ("--speaker-volume", settings.speaker_volume),
            ("--speaker-lead-in", settings.speaker_lead_in),
            ("--room-speaker", [*settings.room_speaker.values()]),
            ("--room-speaker", [f"area:{area}" for area in settings.room_speaker]),
        ):
            wanted = (
                name for name in names if folded(name) != EVERYWHERE or names is settings.target
            )
            for error in self.resolve(wanted).errors.values():
                yield f"{setting} is wrong. {error}"

    def _entry(self, name: str) -> tuple[str, Entry]:
        key = folded(name)
        if key in self._declared:
            return self._declared[key]
        if key == EVERYWHERE:
            return name, self._everywhere()
        place = read_place(name)
        if place or is_entity_id(key):
            if not self.home:
                raise NotFoundError(f"The target {quoted(name)} {NEEDS_ACCESS}.", field="targets")
            return (name, place) if place else (key, self._entity(key))
        places = [p for kind in PLACE_KINDS if self.place(p := PlaceName(kind, name))]
        found = [entry for entry in self._found.values() if folded(entry[0]) == key]
        if found and not (places and places[0].kind == "area"):
            return found[0]
        if places:
            return name, places[0]
        choices = ", ".join(listed.name for listed in self.listed[:_MAX_CHOICES])
        cure = f"Choose from: {choices}." if choices else "Add it with --target."
        raise self.not_found(f"There is no target {quoted(name)}. {cure}")

    def _everywhere(self) -> Group:
        """Whoever declares speakers at start has chosen those.

        A group only gives some a second name, and a satellite added on the page is one more.
        """
        names = [name for name, _ in self._declared.values()]
        if self._given.isdisjoint(self._names.values()):
            entities = self.house.speakers(None, self._room_speakers())
            names += [e.entity_id for e in entities] or [name for name, _ in self._found.values()]
        if not names:
            raise self.not_found("There are no targets to announce in. Add one with --target.")
        return Group(tuple(names))

    def _entities_in(self, name: PlaceName, chosen: Mapping[str, Entity]) -> list[Entity]:
        place = self.place(name)
        if place is None:
            raise self.not_found(f"Home Assistant has no {name.kind} {quoted(name.name)}.")
        if entities := self.house.speakers(place, chosen):
            return entities
        raise self.not_found(
            f"The {place.kind} {place.id} has no speaker. Assign one in Home Assistant."
        )

    def _helper_members(self, target: Target) -> tuple[str, ...]:
        """Each member of a group helper is told by itself, and so keeps its own volume."""
        entity = self.house.entities.get(target.address)
        return entity.members if entity and entity.platform == "group" else ()

    def _drop_members(self, speakers: dict[str, Speaker]) -> None:
        """Any other group plays on its members itself."""
        for speaker in list(speakers.values()):
            group = self.house.entities.get(speaker.target.address)
            for queue in map(self.queue_of, group.members if group and group.available else ()):
                if queue != speaker.queue and speaker.queue in speakers:
                    speakers.pop(queue, None)

    def _speaker(self, name: str, target: Target) -> Speaker:
        if name == target.address:
            name = self._names.get(name, name)
        return Speaker(name, self._label(name), self.queue_of(target.address), target)

    def _room_speakers(self) -> dict[str, Entity]:
        chosen = {}
        for room, name in self._settings.room_speaker.items():
            _, entry = self._declared.get(folded(name), (name, None))
            entity = self.house.entities.get(getattr(entry, "address", folded(name)))
            if entity and (area := self.place(PlaceName("area", room))):
                chosen[area.id] = entity
        return chosen

    def _entity(self, entity_id: str) -> Target:
        assert self.home  # noqa: S101 - each caller has checked
        return self.home.target(entity_id)

    def _label(self, name: str) -> str:
        if folded(name) not in self._declared:
            if entity := self.house.entities.get(name):
                return printable(self.house.label_of(entity))
            if place := self.place(read_place(name) or PlaceName("area", name)):
                return printable(place.names[0])
        is_slug = "_" in name and name.islower() and "." not in name
        return name.replace("_", " ").capitalize() if is_slug else name

    def _changed(self) -> None:
        self._list()
        if self.home and self.complete and not self._settings.find_targets:
            problems = set(self._problems())
            for problem in problems - self._warned:
                _LOGGER.warning("%s", problem)
            self._warned = problems
        self._on_change()

    def _list(self) -> None:
        house = self.house
        names = [
            *(name for name, _ in self._declared.values()),
            *(
                place.id if place.kind == "area" else f"{place.kind}:{place.id}"
                for place in house.places
                if house.speakers(place, self._room_speakers())
            ),
            *(e.entity_id for e in house.offered() if e.entity_id not in self._names),
            *(name for name, _ in self._found.values()),
        ]
        listed: dict[str, Listed] = {}
        for name in names:
            if folded(name) != EVERYWHERE or EVERYWHERE in self._declared:
                speakers = tuple(self.resolve([name]).speakers.values())
                mixers = (house.volume_control(speaker.target.address) for speaker in speakers)
                volume = any(mixer and mixer.can(Feature.VOLUME_SET) for mixer in mixers)
                kind = self._entry(name)[1].kind
                whole = self.resolve([name], whole_rooms=True).speakers.values()
                members = tuple(speaker.name for speaker in whole)
                item = Listed(name, self._label(name), kind, speakers, volume, members)
                listed.setdefault(folded(name), item)
        self.listed = list(listed.values())
