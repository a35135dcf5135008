"""Home Assistant's speakers and areas, as read from its states and registries."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

DOMAINS = ("assist_satellite", "media_player")
# Bits of `supported_features`.
_SATELLITE_ANNOUNCE = 1
_PLAYER_PLAY, _PLAYER_STOP, _PLAYER_ANNOUNCE = 512, 4096, 1_048_576

Json = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Entity:
    """An `assist_satellite` or `media_player` entity."""

    entity_id: str
    state: str
    features: int
    screen: bool
    hidden: bool = False
    device: str | None = None
    area: str | None = None

    @classmethod
    def from_state(cls, state: Json, **registry: Any) -> Self:
        attributes = state["attributes"]
        return cls(
            entity_id=state["entity_id"],
            state=state["state"],
            features=int(attributes.get("supported_features") or 0),
            screen=attributes.get("device_class") in {"tv", "projector"},
            **registry,
        )

    @property
    def satellite(self) -> bool:
        return self.entity_id.startswith("assist_satellite.")

    @property
    def plays(self) -> bool:
        return bool(self.features & (_SATELLITE_ANNOUNCE if self.satellite else _PLAYER_PLAY))

    @property
    def announces(self) -> bool:
        """Whether it speaks over what it was playing, and does not replace it."""
        return self.plays and (self.satellite or bool(self.features & _PLAYER_ANNOUNCE))

    @property
    def stoppable(self) -> bool:
        """Stopping a player that announces would end its music, and not the announcement."""
        return not self.announces and bool(self.features & _PLAYER_STOP)

    @property
    def speaker(self) -> str:
        """Equal for the entities of one device, unless they are zones in different areas."""
        return f"device:{self.device}:{self.area}" if self.device else self.entity_id


@dataclass(frozen=True)
class House:
    """What Home Assistant had when it was last asked."""

    entities: Mapping[str, Entity] = field(default_factory=dict)
    areas: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # id: name and aliases

    @classmethod
    def read(
        cls, states: list[Json], registry: list[Json], devices: list[Json], areas: list[Json]
    ) -> Self:
        """`registry` has the short keys of `config/entity_registry/list_for_display`."""
        entries = {entry["ei"]: entry for entry in registry}
        own_areas = {device["id"]: device.get("area_id") for device in devices}
        device_areas = {
            device["id"]: device.get("area_id") or own_areas.get(device.get("parent_device_id"))
            for device in devices
        }
        entities = {}
        for state in states:
            if state["entity_id"].partition(".")[0] in DOMAINS:
                entry = entries.get(state["entity_id"], {})
                entities[state["entity_id"]] = Entity.from_state(
                    state,
                    hidden=bool(entry.get("hb")),
                    device=entry.get("di"),
                    area=entry.get("ai") or device_areas.get(entry.get("di")),
                )
        names = {area["area_id"]: (area["name"], *area.get("aliases", ())) for area in areas}
        return cls(entities, names)

    def offered(self) -> list[Entity]:
        """The entities worth listing as targets."""
        return [s for s in self.entities.values() if s.plays and not s.hidden]

    def in_area(self, area: str) -> list[Entity]:
        """A television is left out: playing to it would switch it on, or end the film."""
        return _one_per_device(s for s in self.offered() if s.area == area and not s.screen)

    def announcing(self) -> list[Entity]:
        return _one_per_device(s for s in self.offered() if s.announces and not s.screen)


def _one_per_device(entities: Iterable[Entity]) -> list[Entity]:
    chosen: dict[str, Entity] = {}
    for entity in sorted(
        entities, key=lambda s: (s.state == "unavailable", not s.announces, s.entity_id)
    ):
        chosen.setdefault(entity.speaker, entity)
    return list(chosen.values())
