"""Settings of announcements."""

import os
import re
from datetime import time
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from wyoming_pockettts.settings.base import SettingsGroup, UserPath
from wyoming_pockettts.system.network import split_address

_SUPERVISOR_URL = "http://supervisor/core"

# As Home Assistant checks it. One wrong id would make it refuse to tell the states of all others.
EntityId = Annotated[
    str, Field(pattern=r"^[a-z0-9]+(_[a-z0-9]+)*\.[a-z0-9]+(_+[a-z0-9]+)*$", max_length=255)
]


def check_topic(topic: str) -> str:
    """Return a topic that can be published to. Raises ValueError."""
    if not re.fullmatch(r"[^$#+][^#+]{0,255}", topic) or not topic.isprintable():
        raise ValueError(f"{topic!r} is not a topic such as home/speech, without + or #")
    return topic


def read_hours(hours: str) -> tuple[time, time]:
    """Read `22:00-07:00` or `22-7`. Raises ValueError."""
    clock = r"\s*([01]?\d|2[0-4])(?::([0-5]\d))?\s*"
    if match := re.fullmatch(rf"{clock}[-–]{clock}", hours):
        start, end = (time(int(match[n]) % 24, int(match[n + 1] or 0)) for n in (1, 3))
        if start != end:
            return start, end
    raise ValueError(f"{hours!r} is not two different times, such as 22:00-07:00")


class AnnounceSettings(SettingsGroup):
    """Announcements."""

    announcements: bool = Field(
        default=True, description="Announce on Home Assistant's speakers, if there is access to it."
    )
    target: dict[str, str] = Field(
        default_factory=dict,
        description="A place to announce in, as NAME=ADDRESS: tcp://HOST:PORT, a Home Assistant "
        "entity id, area:AREA, floor:FLOOR, label:LABEL, mqtt:TOPIC, command:PROGRAM or "
        "group:NAME,NAME.",
    )
    speaker_volume: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        default_factory=dict,
        description="The volume that a target's speakers announce at, as TARGET=LEVEL from 0 to 1. "
        "Default: the volume that they have.",
    )
    speaker_lead_in: dict[str, Annotated[float, Field(ge=0, le=10)]] = Field(
        default_factory=dict,
        description="Silence before each announcement, for speakers that wake slowly, as "
        "TARGET=SECONDS.",
    )
    room_speaker: dict[str, str] = Field(
        default_factory=dict,
        description="The one speaker to use in an area that has several, as AREA=ENTITY_ID.",
    )
    use_speaker: dict[str, bool] = Field(
        default_factory=dict,
        description="Whether messages to its room and to all go to a Home Assistant player, as "
        "ENTITY_ID=true or false. Default: to speakers, and not to screens or cameras.",
    )
    alarm_volume: float = Field(
        default=0.8, gt=0, le=1, description="The speakers' volume for urgent messages, up to 1."
    )
    find_targets: bool = Field(
        default=False, description="Find Wyoming satellites by zeroconf, and make them targets."
    )
    mqtt: SecretStr | None = Field(
        default=None, description="The broker: mqtt[s]://[USER:PASSWORD@]HOST[:PORT]."
    )
    mqtt_topic: str = Field(
        default="pockettts", description="The base topic. Each server needs its own."
    )
    mqtt_ca: UserPath | None = Field(
        default=None, description="The CA certificate of an mqtts broker. Default: the system's."
    )
    mqtt_version: Literal["3.1.1", "5"] = Field(default="3.1.1", description="The MQTT version.")
    mqtt_discovery: bool = Field(
        default=True, description="Appear as a device in Home Assistant's MQTT integration."
    )
    mqtt_discovery_prefix: str = Field(
        default="homeassistant", description="Home Assistant's discovery prefix."
    )
    ha_url: str | None = Field(
        default=None,
        description="Home Assistant, such as http://192.168.1.10:8123. "
        "Default: the Supervisor's, in an add-on.",
    )
    ha_token: SecretStr | None = Field(
        default=None,
        description="A long-lived Home Assistant token. Default: SUPERVISOR_TOKEN, in an add-on.",
    )
    clip_address: str = Field(
        default="0.0.0.0:10202",
        description="The HOST:PORT at which Home Assistant and its speakers fetch announcements. "
        "It is open only with Home Assistant access.",
    )
    clip_url: str | None = Field(
        default=None,
        description="The URL by which they reach that port, such as http://192.168.1.5:10202. "
        "Default: this machine's address.",
    )
    quiet_hours: str | None = Field(
        default=None,
        description="Times such as 22:00-07:00, in Home Assistant's time zone or else the "
        "server's. Urgent messages ignore them.",
    )
    quiet_entity: EntityId | None = Field(
        default=None,
        description="A Home Assistant entity, such as a schedule. Quiet hours are then whenever "
        "it is on.",
    )
    quiet_room: tuple[str, ...] = Field(
        default=(), description="A room or target that quiet hours apply to. Default: all."
    )
    quiet_mode: Literal["lower", "hold", "drop"] = Field(
        default="lower",
        description="Whether quiet hours lower announcements, hold them back or drop them.",
    )
    quiet_volume: float = Field(
        default=0.3, gt=0, le=1, description="The volume of lowered announcements, as a factor."
    )
    announcement_expiry: float = Field(
        default=600.0,
        gt=0,
        le=86_400,
        description="Seconds within which an announcement must start, unless it says otherwise.",
    )
    target_timeout: float = Field(
        default=10.0, gt=0, description="Seconds before a target that does not answer has failed."
    )
    max_announcements: int = Field(
        default=32, ge=1, description="Announcements waiting per target."
    )
    max_announcement_seconds: float = Field(
        default=300.0, gt=0, description="The length of one announcement, in seconds."
    )

    @property
    def ha_access(self) -> tuple[str, SecretStr] | None:
        """Home Assistant's URL and token. The Supervisor's token goes only to the Supervisor."""
        if self.ha_url and self.ha_token:
            return self.ha_url, self.ha_token
        if not self.ha_url and (token := os.environ.get("SUPERVISOR_TOKEN")):
            return _SUPERVISOR_URL, SecretStr(token)
        return None

    @field_validator("mqtt", "ha_token")
    @classmethod
    def _blank_secret_is_none(cls, secret: SecretStr | None) -> SecretStr | None:
        value = secret.get_secret_value().strip() if secret else ""
        return SecretStr(value) if value else None

    @field_validator("mqtt_version", mode="before")
    @classmethod
    def _number_is_a_version(cls, version: object) -> object:
        return "5" if version in (5, "5.0") else version

    @field_validator("mqtt_topic", "mqtt_discovery_prefix")
    @classmethod
    def _check_topic(cls, topic: str) -> str:
        return check_topic(topic.rstrip("/"))

    @field_validator("ha_url", "clip_url")
    @classmethod
    def _check_web_url(cls, url: str | None) -> str | None:
        if not url:
            return None
        parts = urlsplit(url)
        plain = parts.hostname and parts.port != 0 and not re.search(r"[@?#\s]", url)
        if parts.scheme not in {"http", "https"} or not plain:
            raise ValueError("use http[s]://HOST[:PORT]")
        return url.rstrip("/")

    @field_validator("clip_address")
    @classmethod
    def _check_clip_address(cls, address: str) -> str:
        split_address(address)
        return address

    @field_validator("quiet_hours")
    @classmethod
    def _check_hours(cls, hours: str | None) -> str | None:
        """The page keeps hours that are switched off as `off 22:00-07:00`."""
        if not hours or hours.partition(" ")[0] == "off":
            return None
        read_hours(hours)
        return hours
