"""Reading Home Assistant's states and registries into a House."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from wyoming_pockettts.home_assistant.entity import DOMAINS, MUSIC_ASSISTANT, Entity, Json
from wyoming_pockettts.home_assistant.house import House, Place

OCCUPANCY = ("occupancy", "presence", "motion")


@dataclass(frozen=True)
class Listings:
    """Home Assistant's answers. `registry` has the short keys of `list_for_display`."""

    states: list[Json]
    registry: list[Json]
    devices: list[Json]
    areas: list[Json]
    floors: list[Json]
    labels: list[Json]


def read_house(listings: Listings, earlier: House) -> House:
    """An entity that is registered but has no state yet stays as it was in `earlier`."""
    registry = _Registry(listings)
    entities, sensors = {}, defaultdict(list)
    for state in listings.states:
        entity_id = state["entity_id"]
        domain = entity_id.partition(".")[0]
        if domain in DOMAINS:
            entities[entity_id] = registry.entity(state)
        elif (
            domain == "binary_sensor"
            and "attributes" in state
            and (area := registry.area(entity_id))
        ):
            sensors[area].append(entity_id)
    _join_copies(entities, registry)
    _place_members(entities)
    late = {key for key in registry.entries if key.partition(".")[0] in DOMAINS} - entities.keys()
    entities |= {key: earlier.entities[key] for key in late & earlier.entities.keys()}
    return House(entities, tuple(_places(listings)), dict(sensors), late <= entities.keys())


class _Registry:
    def __init__(self, listings: Listings) -> None:
        self.entries = {entry["ei"]: entry for entry in listings.registry}
        self.devices = {device["id"]: device for device in listings.devices}
        self._stop_buttons = {
            entry.get("di"): entry["ei"]
            for entry in listings.registry
            if (entry.get("pl"), entry.get("tk")) == ("sonos", "cancel_announcement")
        }

    def device(self, entity_id: str) -> Json:
        return self.devices.get(self.entries.get(entity_id, {}).get("di"), {})

    def area(self, entity_id: str) -> str | None:
        device = self.device(entity_id)
        parent = self.devices.get(device.get("parent_device_id"), {})
        own: str | None = self.entries.get(entity_id, {}).get("ai")
        return own or device.get("area_id") or parent.get("area_id")

    def identifiers(self, entity_id: str) -> set[str]:
        return {_plain(str(pair[-1])) for pair in self.device(entity_id).get("identifiers", ())}

    def entity(self, state: Json) -> Entity:
        bare = Entity.from_state(state)
        entity_id, attributes = bare.entity_id, bare.attributes
        entry, device = self.entries.get(entity_id, {}), self.device(entity_id)
        area, kind = self.area(entity_id), attributes.get("device_class")
        # A group helper without a unique id is in no registry.
        helper = isinstance(attributes.get("entity_id"), list)
        group = attributes.get("mass_player_type") == "group"
        members = attributes.get("entity_id" if helper else "group_members")
        device_name = device.get("name_by_user") or device.get("name")
        return replace(
            bare,
            # A satellite's own name is its device's with "Assist satellite" after it.
            label=str((bare.satellite and device_name) or attributes.get("friendly_name") or ""),
            platform="group" if helper else entry.get("pl", ""),
            hidden=bool(entry.get("hb")),
            device=entry.get("di"),
            area=area,
            labels=frozenset((*entry.get("lb", ()), *device.get("labels", ()))),
            # The entities of one device are one speaker, unless they are zones in other areas.
            speaker=f"device:{entry['di']}:{area}" if entry.get("di") else entity_id,
            is_speaker=helper
            or kind == "speaker"
            or (bare.announces and kind not in {"tv", "projector"}),
            is_group=helper or group or device.get("model") == "Google Cast Group",
            members=tuple(members or ()) if helper or group else (),
            stop_button=self._stop_buttons.get(entry.get("di")),
        )


def _join_copies(entities: dict[str, Entity], registry: _Registry) -> None:
    """Music Assistant offers other integrations' players again, each as an announcing speaker.

    Its id for one is the player's own id or entity id. Failing that, the names are equal.
    """
    originals = [e for e in entities.values() if e.platform not in {MUSIC_ASSISTANT, "group"}]
    for copy in [e for e in entities.values() if e.platform == MUSIC_ASSISTANT]:
        ids = registry.identifiers(copy.entity_id)
        same = [
            e for e in originals if ids & {_plain(e.entity_id), *registry.identifiers(e.entity_id)}
        ]
        named = [
            e
            for e in originals
            if e.label and _plain(e.label) == _plain(copy.label)
            if e.area == copy.area or None in {e.area, copy.area}
        ]
        if original := max(same or named, key=lambda e: e.is_speaker, default=None):
            area = copy.area or original.area
            entities[copy.entity_id] = replace(
                copy,
                speaker=original.speaker,
                area=area,
                is_speaker=copy.is_speaker and (original.is_speaker or original.hidden),
                is_group=copy.is_group or original.is_group,
            )
            for entity in originals:
                if entity.speaker == original.speaker and not entity.area:
                    entities[entity.entity_id] = replace(entity, area=area)


def _place_members(entities: dict[str, Entity]) -> None:
    """A member with no area of its own is where its group is."""
    for group in [entity for entity in entities.values() if entity.area]:
        for member in group.members:
            if member in entities and not entities[member].area:
                entities[member] = replace(entities[member], area=group.area)


def _places(listings: Listings) -> Iterator[Place]:
    def names(item: Json) -> tuple[str, ...]:
        return item["name"], *item.get("aliases", ())

    for area in listings.areas:
        yield Place("area", area["area_id"], names(area), (area["area_id"],))
    for floor in listings.floors:
        key = floor["floor_id"]
        areas = tuple(area["area_id"] for area in listings.areas if area.get("floor_id") == key)
        yield Place("floor", key, names(floor), areas)
    for label in listings.labels:
        key = label["label_id"]
        areas = tuple(area["area_id"] for area in listings.areas if key in area.get("labels", ()))
        yield Place("label", key, names(label), areas)


def _plain(text: str) -> str:
    """Cast writes its ids without the dashes that Music Assistant keeps."""
    return re.sub(r"[\s_-]", "", text).casefold()
