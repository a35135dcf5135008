"""The state of an entity that can speak, and the habits of its integration."""

import tomllib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntFlag
from pathlib import Path
from typing import Self

from wyoming_pockettts.announce.floor_plan import PlayerKind
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, Json

_SATELLITE_ANNOUNCE, _SATELLITE_CONVERSE = 1, 2


class Feature(IntFlag):
    """Bits of a media player's `supported_features`."""

    PAUSE = 1
    SEEK = 2
    VOLUME_SET = 4
    VOLUME_MUTE = 8
    TURN_ON = 128
    TURN_OFF = 256
    PLAY_MEDIA = 512
    SELECT_SOURCE = 2048
    STOP = 4096
    REPEAT_SET = 262_144
    ANNOUNCE = 1_048_576


@dataclass(frozen=True, kw_only=True)
class Habits:
    """A row of platforms.toml, which explains the fields."""

    kind: PlayerKind = "unsure"
    speaker_models: str = ""
    screen_names: str = ""
    second_way: bool = False
    volume: tuple[str, int] | None = None
    extra: Json = field(default_factory=dict)
    stops: bool = False
    whole: bool = False
    patience: float = 0
    may_replace: bool = False
    replays_ids: bool = False
    tells_stop: bool = False


PLATFORMS = {
    platform: Habits(**row)
    for platform, row in tomllib.loads(
        Path(__file__).with_name("platforms.toml").read_text("utf-8")
    ).items()
}


def habits_of(platform: str) -> Habits:
    """Also for an integration that the table lacks."""
    return PLATFORMS.get(platform) or Habits(replays_ids=True)


@dataclass(frozen=True)
class Entity:
    """An `assist_satellite` or a `media_player`, as it is at one moment."""

    entity_id: str
    state: str
    attributes: Json
    updated: str = ""

    @classmethod
    def from_state(cls, state: Json) -> Self:
        updated = state.get("last_updated", "")
        return cls(state["entity_id"], state["state"], state["attributes"], updated)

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
    def listens(self) -> bool:
        return self.satellite and bool(self._features & _SATELLITE_CONVERSE)

    @property
    def sounding(self) -> bool:
        return self.state in {"playing", "buffering"}

    @property
    def content(self) -> str:
        return str(self.attributes.get("media_content_id") or "")

    @property
    def speaking(self) -> bool:
        """Whether it plays speech that another program has had Home Assistant make."""
        return self.sounding and "/api/tts_proxy/" in self.content

    @property
    def volume(self) -> float | None:
        """None while it is off, too."""
        level = self.attributes.get("volume_level")
        return float(level) if isinstance(level, int | float) else None

    @property
    def muted(self) -> bool:
        return bool(self.attributes.get("is_volume_muted"))

    @property
    def unchanged_for(self) -> float:
        """In seconds."""
        return seconds_since(self.updated) if self.updated else 0

    @property
    def _features(self) -> int:
        return int(self.attributes.get("supported_features") or 0)


async def read_entity(ha: HomeAssistant, entity_id: str) -> Entity:
    """Raises HomeAssistantError, also if it is missing or unavailable."""
    state = await ha.state(entity_id)
    if state is None or not (entity := Entity.from_state(state)).available:
        raise HomeAssistantError(
            f"{entity_id} is unavailable.", "Check the device's power and network."
        )
    return entity


def seconds_since(moment: str) -> float:
    """For one of Home Assistant's times. Raises ValueError."""
    return max((datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds(), 0)
