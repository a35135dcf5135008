"""Players for the real Home Assistant, run by its Python.

Each has the features, class and habits that its namesake has in Home Assistant's source, and notes
what a listener would hear.
"""

import asyncio
import io
import logging
import time
import wave
from datetime import timedelta
from pathlib import Path

from homeassistant.components import media_player
from homeassistant.config_entries import ConfigEntry
from homeassistant.helpers import (
    area_registry,
    device_registry,
    entity_registry,
    floor_registry,
    label_registry,
)
from homeassistant.helpers.aiohttp_client import async_get_clientsession
from homeassistant.helpers.entity_platform import EntityPlatform
from homeassistant.util import dt

Feature, State = media_player.MediaPlayerEntityFeature, media_player.MediaPlayerState
SPEAKER = media_player.MediaPlayerDeviceClass.SPEAKER
VOLUME = Feature.VOLUME_SET | Feature.VOLUME_MUTE
TRANSPORT = Feature.PAUSE | Feature.PLAY | Feature.STOP | Feature.SEEK
POWER = Feature.TURN_ON | Feature.TURN_OFF
MUSIC = "http://music.example/album.mp3"


class Player(media_player.MediaPlayerEntity):
    _attr_should_poll = False

    def __init__(self, name, log):
        self._attr_name, self._log = name, log
        self._sound = None

    def reset(self, state="playing", volume=0.2, muted=False, content=MUSIC):
        self.silence()
        self._attr_state, self._attr_volume_level = State(state), volume
        self._attr_is_volume_muted = muted
        self.load(content if state == "playing" else None, position=100)

    def load(self, content, position=0):
        self._attr_media_content_id, self._attr_media_content_type = content, "music"
        self._attr_media_position, self._attr_media_duration = position, 3000
        self._attr_media_position_updated_at = dt.utcnow()
        self.async_write_ha_state()

    def note(self, what, **details):
        self._log.append({"player": self.entity_id, "what": what, "at": time.time(), **details})

    def silence(self):
        if self._sound:
            self._sound.cancel()

    async def hear(self, url, volume=None):
        async with async_get_clientsession(self.hass).get(url, raise_for_status=True) as reply:
            audio = await reply.read()
        with wave.open(io.BytesIO(audio)) as file:
            seconds = file.getnframes() / file.getframerate()
        path = Path(self.hass.config.path(f"{len(self._log)}-{url[-12:]}"))
        level = 0 if self.is_volume_muted else self.volume_level if volume is None else volume / 100
        self.note("start", volume=level, seconds=seconds, file=str(path))
        try:
            await self.hass.async_add_executor_job(path.write_bytes, audio)
            await asyncio.sleep(seconds)
        finally:
            self.note("end")

    async def async_set_volume_level(self, volume):
        self.note("volume", volume=volume)
        self._attr_volume_level = volume
        self.hass.loop.call_later(0.15, self.async_write_ha_state)  # It is reported back later.

    async def async_mute_volume(self, mute):
        self._attr_is_volume_muted = mute
        self.async_write_ha_state()

    async def async_play_media(self, media_type, media_id, **options):
        self.note("replaced")
        self.load(media_id)


class Sonos(Player):
    """Returns at once, and plays over the music at `extra.volume`."""

    integration = "sonos"
    _attr_device_class = SPEAKER
    _attr_supported_features = Feature.PLAY_MEDIA | Feature.MEDIA_ANNOUNCE | VOLUME | TRANSPORT

    async def async_play_media(self, media_type, media_id, **options):
        assert options["announce"]
        self._sound = asyncio.create_task(self.hear(media_id, options["extra"].get("volume")))


class MusicAssistant(Player):
    """Calls each of its players a speaker that announces, and returns when it has played."""

    integration = "music_assistant"
    _attr_device_class = SPEAKER
    _attr_supported_features = Feature.PLAY_MEDIA | Feature.MEDIA_ANNOUNCE | VOLUME | TRANSPORT

    async def async_play_media(self, media_type, media_id, **options):
        assert options["announce"]
        await self.hear(media_id, options["extra"].get("announce_volume"))


class VideoCast(Player):
    """Has no class, replaces what it plays, and has transport features only while it has media."""

    integration = "cast"

    @property
    def supported_features(self):
        return Feature.PLAY_MEDIA | POWER | VOLUME | (TRANSPORT if self.media_content_id else 0)

    async def async_play_media(self, media_type, media_id, **options):
        self.silence()
        self._attr_state = State.PLAYING
        await super().async_play_media(media_type, media_id)
        if media_id != MUSIC:
            self._sound = asyncio.create_task(self._play_clip(media_id))

    async def _play_clip(self, url):
        await self.hear(url)
        self._become(State.IDLE)

    def _become(self, state):
        self._attr_state = state
        self.async_write_ha_state()

    async def async_media_pause(self):
        self._become(State.PAUSED)

    async def async_media_stop(self):
        self.silence()
        self._become(State.IDLE)

    async def async_media_seek(self, position):
        self.load(self.media_content_id, position)

    async def async_turn_on(self):
        self._become(State.IDLE)

    async def async_turn_off(self):
        self._become(State.OFF)


class Cast(VideoCast):
    _attr_device_class = SPEAKER


class Roku(Player):
    integration = "roku"
    _attr_device_class = media_player.MediaPlayerDeviceClass.RECEIVER
    _attr_supported_features = (
        Feature.PLAY_MEDIA | Feature.PAUSE | Feature.PLAY | Feature.VOLUME_STEP | POWER
    )


CHROMECAST = "0c7d9c1e-55aa-4f10-9d3b-7e2f6a41b8c0"
# Entity id: kind, name, area, and the id that its integration gives the device.
HOUSE = {
    "living_sonos": (Sonos, "Living room", "Living room", "RINCON_01"),
    "living_copy": (MusicAssistant, "Lounge", "Living room", "RINCON_01"),
    "roku": (Roku, "Roku", "Living room", "YH00"),
    "chromecast": (VideoCast, "Chromecast", "Living room", CHROMECAST.replace("-", "")),
    "chromecast_copy": (MusicAssistant, "Big screen", "Living room", CHROMECAST),
    "kitchen_cast": (Cast, "Kitchen speaker", "Kitchen", "5f1e"),
    "buro": (MusicAssistant, "Desk", "Büro", "aa:bb:cc"),
    "bedroom_cast": (Cast, "Bedside", "Bedroom", "77d2"),
}


async def furnish(hass, log):
    """Returns the players by entity id."""
    areas, devices = area_registry.async_get(hass), device_registry.async_get(hass)
    entities = entity_registry.async_get(hass)
    upstairs = floor_registry.async_get(hass).async_create("Upstairs")
    work = label_registry.async_get(hass).async_create("Work")
    areas.async_create("Bedroom", floor_id=upstairs.floor_id)
    areas.async_create("Büro", labels={work.label_id})
    entry = ConfigEntry(
        domain="test",
        title="Test",
        data={},
        options={},
        source="user",
        version=1,
        minor_version=1,
        unique_id=None,
        discovery_keys={},
        subentries_data=(),
    )
    hass.config_entries._entries[entry.entry_id] = entry  # noqa: SLF001
    players = {}
    for slug, (kind, name, area, identifier) in HOUSE.items():
        device = devices.async_get_or_create(
            config_entry_id=entry.entry_id, identifiers={(kind.integration, identifier)}, name=name
        )
        devices.async_update_device(device.id, area_id=areas.async_get_or_create(area).id)
        registered = entities.async_get_or_create(
            "media_player", kind.integration, slug, suggested_object_id=slug, device_id=device.id
        )
        player = players[registered.entity_id] = kind(name, log)
        player._attr_unique_id = slug  # noqa: SLF001
        platform = EntityPlatform(
            hass=hass,
            logger=logging.getLogger(__name__),
            domain="media_player",
            platform_name=kind.integration,
            platform=None,
            scan_interval=timedelta(hours=1),
            entity_namespace=None,
        )
        platform.async_prepare()
        await platform.async_add_entities([player])
        entities.async_update_entity(registered.entity_id, device_id=device.id)
        player.reset()
    for area in "kitchen", "bedroom":
        sensor = entities.async_get_or_create(
            "binary_sensor", "test", area, suggested_object_id=area
        )
        entities.async_update_entity(sensor.entity_id, area_id=area)
        hass.states.async_set(sensor.entity_id, "off", {"device_class": "occupancy"})
    return players
