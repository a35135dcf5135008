"""From a name in a message to the speakers that it means."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from wyoming_pockettts.announce.addresses import (
    AREA_PREFIX,
    NEEDS_ACCESS,
    Area,
    Entry,
    Group,
    folded,
    is_entity_id,
    read_targets,
)
from wyoming_pockettts.announce.home_assistant.clips import Clips
from wyoming_pockettts.announce.home_assistant.house import House
from wyoming_pockettts.announce.home_assistant.listing import Listing
from wyoming_pockettts.announce.home_assistant.target import EntityTarget
from wyoming_pockettts.announce.message import printable, quoted
from wyoming_pockettts.announce.targets.base import Target
from wyoming_pockettts.announce.targets.topic import BrokerLink
from wyoming_pockettts.errors import NotFoundError, SettingsError
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)
EVERYWHERE = "all"
MAX_FOUND = 64
_MAX_CHOICES = 20


@dataclass(frozen=True)
class Speaker:
    """A loudspeaker, and the way to it. Two with the same `queue` are one and the same."""

    name: str
    queue: str
    target: Target


@dataclass
class Resolution:
    """The speakers that some names mean, each once, and the names that mean none."""

    speakers: dict[str, Speaker] = field(default_factory=dict)  # By queue.
    errors: dict[str, NotFoundError] = field(default_factory=dict)


@dataclass(frozen=True)
class Listed:
    """A name that can be offered to the user."""

    name: str
    kind: str
    queues: tuple[str, ...]


class Directory:
    """Declared targets come first, then Home Assistant's entities and areas, then found ones.

    A message can only name targets: it can never supply an address or a command.
    """

    def __init__(
        self, settings: Settings, link: BrokerLink, clips: Clips, on_change: Callable[[], None]
    ) -> None:
        """Raises SettingsError."""
        self.listed: list[Listed] = []
        self._settings, self._clips, self._on_change = settings, clips, on_change
        self._house = House()
        self._listing: Listing | None = None
        self._found: dict[str, tuple[str, Target]] = {}  # By zeroconf name.
        if access := settings.ha_access:
            from wyoming_pockettts.announce.home_assistant.client import HomeAssistant

            self._api = HomeAssistant(*access, settings.target_timeout)
            self._listing = Listing(self._api, self._set_house)
        elif settings.ha_url or settings.ha_token:
            raise SettingsError("--ha-url and --ha-token go together. Give both, or neither.")
        entries = read_targets(settings, link, self._entity)
        self._declared = {folded(name): (name, entry) for name, entry in entries.items()}
        self._names = {
            entry.address: name
            for name, entry in reversed(entries.items())
            if not isinstance(entry, Group | Area)
        }
        self._list()
        if not self.changeable and (errors := self.resolve(entries).errors):
            raise SettingsError(f"A group of --target is wrong. {next(iter(errors.values()))}")

    @property
    def changeable(self) -> bool:
        """Whether there can be targets that were not declared."""
        return bool(self._listing or self._settings.find_targets)

    @property
    def complete(self) -> bool:
        """False until Home Assistant, if there is one, has listed its speakers."""
        return self._listing is None or self._listing.loaded

    async def run(self) -> None:
        """Follow Home Assistant and the network, until cancelled."""
        async with asyncio.TaskGroup() as group:
            if self._listing:
                group.create_task(self._listing.run())
            if self._settings.find_targets:
                from wyoming_pockettts.announce.targets.finder import find_targets

                group.create_task(find_targets(self._settings, self._add_found))

    async def look_up(self, names: list[str]) -> Resolution:
        """Like `resolve`, but asks Home Assistant first where its answer could matter."""
        result = self.resolve(names)
        entities = any(isinstance(d.target, EntityTarget) for d in result.speakers.values())
        if self._listing and (result.errors or (entities and not self._listing.loaded)):
            await self._listing.refresh()
            return self.resolve(names)
        return result

    def resolve(self, names: Iterable[str]) -> Resolution:
        result = Resolution()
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
                    continue
                for speaker in self._speakers(name, entry):
                    result.speakers.setdefault(speaker.queue, speaker)
            except NotFoundError as error:
                result.errors[printable(name)] = error
        return result

    def queue_of(self, address: str) -> str:
        """An entity's queue is its device's, once Home Assistant has said which that is."""
        entity = self._house.entities.get(address)
        return entity.speaker if entity else address

    def _entry(self, name: str) -> tuple[str, Entry]:
        key = folded(name)
        if key in self._declared:
            return self._declared[key]
        if key == EVERYWHERE:
            return name, self._everywhere()
        if is_entity_id(key) or key.startswith(AREA_PREFIX):
            if not self._listing:
                raise NotFoundError(f"The target {quoted(name)} {NEEDS_ACCESS}.", "targets")
            if is_entity_id(key):
                return self._names.get(key, key), self._entity(key)
            return name, Area(name.partition(":")[2])
        if self._area_id(name):
            return name, Area(name)
        for found in self._found.values():
            if folded(found[0]) == key:
                return found
        choices = ", ".join(listed.name for listed in self.listed[:_MAX_CHOICES])
        cure = f"Choose from: {choices}." if choices else "Add it with --target."
        raise self._not_found(f"There is no target {quoted(name)}. {cure}")

    def _everywhere(self) -> Group:
        names = (
            [name for name, _ in self._declared.values()]
            or [entity.entity_id for entity in self._house.announcing()]
            or [name for name, _ in self._found.values()]
        )
        if not names:
            raise self._not_found("There are no targets to announce in. Add one with --target.")
        return Group(tuple(names))

    def _speakers(self, name: str, entry: Target | Area) -> Iterator[Speaker]:
        if not isinstance(entry, Area):
            yield Speaker(name, self.queue_of(entry.address), entry)
            return
        area = self._area_id(entry.name)
        if area is None:
            raise self._not_found(f"Home Assistant has no area {quoted(entry.name)}.")
        entities = self._house.in_area(area)
        if not entities:
            raise self._not_found(f"The area {area} has no speaker. Assign one in Home Assistant.")
        for entity in entities:
            name = self._names.get(entity.entity_id, entity.entity_id)
            yield Speaker(name, entity.speaker, self._entity(entity.entity_id))

    def _area_id(self, name: str) -> str | None:
        key, areas = folded(name), self._house.areas
        if key in areas:
            return key
        return next((area for area, names in areas.items() if key in map(folded, names)), None)

    def _entity(self, entity_id: str) -> Target:
        return EntityTarget(entity_id, self._api, self._clips, self._settings.target_timeout)

    def _not_found(self, reason: str) -> NotFoundError:
        problem = self._listing and self._listing.problem
        return NotFoundError(f"{reason} {problem}" if problem else reason, "targets")

    def _set_house(self, house: House) -> None:
        self._house = house
        self._list()
        self._on_change()

    def _add_found(self, service: str, name: str, target: Target) -> None:
        if service in self._found:
            name = self._found[service][0]
        elif len(self._found) >= MAX_FOUND or target.address in self._names:
            return
        else:
            taken = {EVERYWHERE, *(folded(listed.name) for listed in self.listed)}
            if folded(name) in taken or self._area_id(name):
                name = printable(f"{name[:100]} {service.partition('.')[0]}")
            _LOGGER.info("Found the target %r at %s", name, target.address)
        self._found[service] = name, target
        self._list()
        self._on_change()

    def _list(self) -> None:
        offered = [s for s in self._house.offered() if s.entity_id not in self._names]
        names = [
            *(name for name, _ in self._declared.values()),
            *(area for area in self._house.areas if self._house.in_area(area)),
            *(entity.entity_id for entity in offered),
            *(name for name, _ in self._found.values()),
        ]
        listed: dict[str, Listed] = {}
        for name in names:
            if folded(name) != EVERYWHERE or EVERYWHERE in self._declared:
                queues = tuple(self.resolve([name]).speakers)
                listed.setdefault(folded(name), Listed(name, self._entry(name)[1].kind, queues))
        self.listed = list(listed.values())
