"""One of Home Assistant's entities that can speak."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag
from typing import Any, Self

DOMAINS = ("assist_satellite", "media_player")
MUSIC_ASSISTANT = "music_assistant"
_SATELLITE_ANNOUNCE = 1

Json = Mapping[str, Any]


class Feature(IntFlag):
    """Bits of a media player's `supported_features`."""

    PAUSE = 1
    SEEK = 2
    VOLUME_SET = 4
    VOLUME_MUTE = 8
    TURN_ON = 128
    TURN_OFF = 256
    PLAY_MEDIA = 512
    STOP = 4096
    ANNOUNCE = 1_048_576


@dataclass(frozen=True, kw_only=True)
class Entity:
    """An `assist_satellite` or `media_player`. What follows `attributes` is from the registries."""

    entity_id: str
    state: str
    attributes: Json
    label: str = ""
    platform: str = ""  # Its integration.
    hidden: bool = False
    device: str | None = None
    area: str | None = None
    labels: frozenset[str] = frozenset()
    speaker: str = ""  # Equal for all entities through which one loudspeaker is reached.
    is_speaker: bool = False  # And not something that may be showing a film.
    is_group: bool = False
    members: tuple[str, ...] = ()  # Of a group, where they are known.
    stop_button: str | None = None  # An entity that ends its announcement.

    @classmethod
    def from_state(cls, state: Json, **registry: Any) -> Self:
        fields = {name: state[name] for name in ("entity_id", "state", "attributes")}
        return cls(**fields, **registry)

    def can(self, feature: Feature) -> bool:
        return not self.satellite and bool(self._features & feature)

    @property
    def available(self) -> bool:
        return self.state != "unavailable"

    @property
    def satellite(self) -> bool:
        return self.entity_id.startswith("assist_satellite.")

    @property
    def plays(self) -> bool:
        if self.satellite:
            return bool(self._features & _SATELLITE_ANNOUNCE)
        return self.can(Feature.PLAY_MEDIA)

    @property
    def announces(self) -> bool:
        """Whether it speaks over what it was playing, and does not replace it."""
        return self.plays and (self.satellite or self.can(Feature.ANNOUNCE))

    @property
    def volume(self) -> float | None:
        """None while it is off, too."""
        level = self.attributes.get("volume_level")
        return float(level) if isinstance(level, int | float) else None

    @property
    def _features(self) -> int:
        return int(self.attributes.get("supported_features") or 0)
