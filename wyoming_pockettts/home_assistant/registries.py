"""Reading Home Assistant's states and registries into a floor plan."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from wyoming_pockettts.announce.floor_plan import DOMAINS, FloorPlan, Place, Player, PlayerKind
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, Json
from wyoming_pockettts.home_assistant.entity import Entity, Feature, habits_of

_OCCUPANCY = ("occupancy", "presence", "motion")
_MUSIC_ASSISTANT = "music_assistant"


async def read_floor_plan(ha: HomeAssistant, earlier: FloorPlan) -> FloorPlan:
    """Raises HomeAssistantError."""
    try:
        states = await ha.rest("GET", "states", thin_out=_thin_out)
        entries = (await ha.command("config/entity_registry/list_for_display"))["entities"]
        devices = await ha.command("config/device_registry/list")
        areas = await ha.command("config/area_registry/list")
        # Releases that have no floors or labels do not know these commands.
        floors, labels = [], []
        if any(area.get("floor_id") for area in areas):
            floors = await ha.command("config/floor_registry/list")
        if any(item.get("labels") or item.get("lb") for item in (*areas, *devices, *entries)):
            labels = await ha.command("config/label_registry/list")
        registries = _Registries(
            {entry["ei"]: entry for entry in entries},
            {device["id"]: device for device in devices},
            tuple(_places(areas, floors, labels)),
        )
        return await asyncio.to_thread(registries.floor_plan, states, ha.config, earlier)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise HomeAssistantError(
            "Home Assistant lists its players in a form that this release does not know.",
            "Upgrade this program.",
        ) from error


def _kind_of(entity: Entity, platform: str, device: Json) -> PlayerKind:
    """The table knows best, except where a class or a model says otherwise."""
    habits, device_class = habits_of(platform), entity.attributes.get("device_class")
    model = str(device.get("model") or "")
    if entity.satellite:
        return "speaker" if entity.plays else "no_address"
    if habits.kind == "no_address":
        return "no_address"
    # Some lose their features while they are away, and must not vanish from the outcomes.
    if not entity.plays and (entity.available or habits.kind != "speaker"):
        return "no_address"
    if device_class in {"tv", "projector"} or _matches(
        habits.screen_names, f"{model} {device.get('name') or ''}"
    ):
        return "screen"
    is_speaker = device_class == "speaker" or _matches(habits.speaker_models, model)
    if habits.kind != "camera" and (is_speaker or (habits.kind == "unsure" and entity.announces)):
        return "speaker"
    return habits.kind


@dataclass(frozen=True)
class _Registries:
    entries: dict[str, Json]  # With the short keys of `list_for_display`.
    devices: dict[str, Json]
    places: tuple[Place, ...]

    def floor_plan(self, states: list[Json], config: Json, earlier: FloorPlan) -> FloorPlan:
        """A player or sensor that is registered but has no state yet stays as in `earlier`."""
        entities, sensors = [], defaultdict(list)
        for state in states:
            entity_id = state["entity_id"]
            domain = entity_id.partition(".")[0]
            if domain in DOMAINS:
                entities.append(Entity.from_state(state))
            elif domain == "binary_sensor" and "attributes" in state:
                sensors[self._area(entity_id) or ""].append(entity_id)
        coming = frozenset(self.entries.keys() - {state["entity_id"] for state in states})
        for area, known in earlier.sensors.items():
            sensors[area] += (sensor for sensor in known if sensor in coming)
        sensors.pop("", None)
        players = {entity.entity_id: self._player(entity, entities) for entity in entities}
        self._join_second_ways(players)
        _place_members(players)
        late = {key for key in coming if key.partition(".")[0] in DOMAINS}
        players |= {key: earlier.players[key] for key in late & earlier.players.keys()}
        return FloorPlan(
            players=players,
            places=self.places,
            sensors=dict(sensors),
            time_zone=_time_zone(config),
            listed=True,
            complete=late <= players.keys(),
            coming=coming,
        )

    def _device(self, entity_id: str) -> Json:
        return self.devices.get(self.entries.get(entity_id, {}).get("di", ""), {})

    def _area(self, entity_id: str) -> str | None:
        device = self._device(entity_id)
        parent = self.devices.get(device.get("parent_device_id", ""), {})
        own: str | None = self.entries.get(entity_id, {}).get("ai")
        return own or device.get("area_id") or parent.get("area_id")

    def _identifiers(self, entity_id: str) -> set[str]:
        """The ids and network addresses of its device."""
        device = self._device(entity_id)
        pairs = *device.get("identifiers", ()), *device.get("connections", ())
        return {_plain(str(pair[-1])) for pair in pairs}

    def _player(self, entity: Entity, entities: list[Entity]) -> Player:
        entity_id, attributes = entity.entity_id, entity.attributes
        entry, device = self.entries.get(entity_id, {}), self._device(entity_id)
        area, device_id = self._area(entity_id), entry.get("di")
        # A group helper without a unique id is in no registry.
        helper = isinstance(attributes.get("entity_id"), list)
        group = attributes.get("mass_player_type") == "group"
        members = attributes.get("entity_id" if helper else "group_members")
        platform = "group" if helper else entry.get("pl", "")
        device_name = device.get("name_by_user") or device.get("name")
        beside = [
            e
            for e in entities
            if device_id and self.entries.get(e.entity_id, {}).get("di") == device_id
        ]
        mixers = (
            e for e in (beside if entity.satellite else [entity]) if e.can(Feature.VOLUME_SET)
        )
        buttons = (
            other["ei"]
            for other in (self.entries.values() if platform == "sonos" else ())
            if (other.get("di"), other.get("tk")) == (device_id, "cancel_announcement")
        )
        return Player(
            entity_id=entity_id,
            # A satellite's own name is its device's with "Assist satellite" after it.
            name=str((entity.satellite and device_name) or attributes.get("friendly_name") or ""),
            platform=platform,
            device=device_id,
            kind=_kind_of(entity, platform, device),
            # The entities of one device are one speaker, unless they are zones in other areas.
            queue=f"device:{device_id}:{area}" if device_id else entity_id,
            area=area,
            available=entity.available,
            announces=entity.announces,
            listens=entity.listens,
            hidden=bool(entry.get("hb")),
            second_way=habits_of(platform).second_way,
            labels=frozenset(entry.get("lb", ())),
            device_labels=frozenset(device.get("labels", ())),
            is_group=helper or group or device.get("model") == "Google Cast Group",
            members=tuple(members or ()) if helper or group else (),
            mixer=next((e.entity_id for e in mixers), None),
            satellite=next((e.entity_id for e in (entity, *beside) if e.satellite), None),
            stop_button=next(buttons, None),
        )

    def _join_second_ways(self, players: dict[str, Player]) -> None:
        """Music Assistant and DLNA offer other integrations' players again, and all as speakers.

        Their id for one is the player's own id, address or entity id. Failing that, the names are
        equal. Music Assistant comes last, as it may offer a DLNA player.
        """
        copies = [player for player in players.values() if player.second_way]
        for copy in sorted(copies, key=lambda player: player.platform == _MUSIC_ASSISTANT):
            others = [
                p
                for p in players.values()
                if p.platform not in {copy.platform, _MUSIC_ASSISTANT, "group"}
            ]
            ids = self._identifiers(copy.entity_id)
            same = [
                p
                for p in others
                if p.queue == copy.queue
                or ids & {_plain(p.entity_id), *self._identifiers(p.entity_id)}
            ]
            named = [
                p
                for p in others
                if p.name and _plain(p.name) == _plain(copy.name)
                if p.area == copy.area or None in {p.area, copy.area}
            ]
            if original := max(same or named, key=lambda p: p.kind == "speaker", default=None):
                area = copy.area or original.area
                # Hiding the original is how users choose the copy.
                inherits = original.kind in {"screen", "camera"} and not original.hidden
                players[copy.entity_id] = replace(
                    copy,
                    queue=original.queue,
                    area=area,
                    kind=original.kind if inherits and copy.plays else copy.kind,
                    is_group=copy.is_group or original.is_group,
                    satellite=original.satellite,
                )
                for player in others:
                    if player.queue == original.queue and not player.area:
                        players[player.entity_id] = replace(player, area=area)


def _place_members(players: dict[str, Player]) -> None:
    """A member with no area of its own is where its group is."""
    for group in [player for player in players.values() if player.area]:
        for member in group.members:
            if member in players and not players[member].area:
                players[member] = replace(players[member], area=group.area)


def _places(areas: list[Json], floors: list[Json], labels: list[Json]) -> Iterator[Place]:
    def names(item: Json) -> tuple[str, ...]:
        return item["name"], *item.get("aliases", ())

    for area in areas:
        yield Place("area", area["area_id"], names(area), (area["area_id"],))
    for floor in floors:
        key = floor["floor_id"]
        inside = tuple(area["area_id"] for area in areas if area.get("floor_id") == key)
        yield Place("floor", key, names(floor), inside)
    for label in labels:
        key = label["label_id"]
        inside = tuple(area["area_id"] for area in areas if key in area.get("labels", ()))
        yield Place("label", key, names(label), inside)


def _time_zone(config: Json) -> tzinfo | None:
    try:
        return ZoneInfo(config["time_zone"])
    except (ZoneInfoNotFoundError, KeyError, ValueError):
        return None


def _thin_out(item: dict[str, Any]) -> dict[str, Any]:
    """Drop other entities' states while parsing: a large home has thousands."""
    entity_id = item.get("entity_id")
    if "attributes" not in item or not isinstance(entity_id, str) or entity_id.startswith(DOMAINS):
        return item
    attributes = item["attributes"]
    senses = isinstance(attributes, dict) and attributes.get("device_class") in _OCCUPANCY
    return item if senses else {"entity_id": entity_id}


def _matches(pattern: str, text: str) -> bool:
    return bool(pattern and re.search(pattern, text, re.IGNORECASE))


def _plain(text: str) -> str:
    """Integrations write one id with and without its prefix, dashes and colons."""
    return re.sub(r"^uuid:|[\s_:-]", "", text.casefold())
