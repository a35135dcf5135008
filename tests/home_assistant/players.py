"""Players for the real Home Assistant, run by its Python.

Each has the features, class and habits that its namesake has in Home Assistant's source, and notes
what a listener would hear. Any of them can be told to refuse, stall or vanish.
"""

import asyncio
import io
import logging
import time
import wave
from datetime import timedelta
from pathlib import Path

from homeassistant.components import assist_satellite, media_player
from homeassistant.components.assist_pipeline import PipelineEvent, PipelineEventType
from homeassistant.config_entries import ConfigEntry
from homeassistant.exceptions import HomeAssistantError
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


class Loudspeaker:
    """What players and satellites share."""

    domain, model = "media_player", None
    _attr_should_poll = False

    def __init__(self, name, log):
        self._attr_name, self._log = name, log
        self._sound = None
        self._refusals = self._stalls = 0

    def misbehave(self, refuse=0, stall=0):
        """Refuse so many clips, and then take so many without ever fetching them."""
        self._refusals, self._stalls = refuse, stall

    def vanish(self, gone=True):
        if gone:
            self.silence()
        self._attr_available = not gone
        self.async_write_ha_state()

    def note(self, what, **details):
        self._log.append({"player": self.entity_id, "what": what, "at": time.time(), **details})

    def silence(self):
        if self._sound:
            self._sound.cancel()

    def takes_clip(self):
        if self._refusals:
            self._refusals -= 1
            self.note("refused")
            raise HomeAssistantError("The device refused the clip")
        if self._stalls:
            self._stalls -= 1
            self.note("stalled")
            return False
        return True

    async def hear(self, url, volume=None):
        """Notes "start" and "end". The latter has `whole` if nothing cut the clip short."""
        asked = time.time()
        async with async_get_clientsession(self.hass).get(url, raise_for_status=True) as reply:
            audio = await reply.read()
        with wave.open(io.BytesIO(audio)) as file:
            seconds = file.getnframes() / file.getframerate()
        path = Path(self.hass.config.path(f"{len(self._log)}-{url[-12:]}"))
        self.note("start", volume=self.level(volume), seconds=seconds, file=str(path), asked=asked)
        whole = False
        try:
            await self.hass.async_add_executor_job(path.write_bytes, audio)
            await asyncio.sleep(seconds)
            whole = True
        finally:
            self.note("end", file=str(path), whole=whole, vanished=not self.available)

    def start(self, sound):
        self._sound = asyncio.create_task(sound)
        return self._sound


class Player(Loudspeaker, media_player.MediaPlayerEntity):
    """Drops what it plays for a clip, and returns at once."""

    def reset(self, state="playing", volume=0.2, muted=False, content=MUSIC, repeat=None):
        self.silence()
        self.misbehave()
        self._attr_state, self._attr_volume_level = State(state), volume
        self._attr_is_volume_muted, self._attr_repeat, self._attr_available = muted, repeat, True
        self.load(content if state == "playing" else None, position=100)

    def load(self, content, position=0):
        self._attr_media_content_id, self._attr_media_content_type = content, "music"
        self._attr_media_position, self._attr_media_duration = position, 3000
        self._attr_media_position_updated_at = dt.utcnow()
        self.async_write_ha_state()

    def become(self, state):
        self._attr_state = State(state)
        self.async_write_ha_state()

    def level(self, percent):
        own = self.volume_level if percent is None else percent / 100
        return 0 if self.is_volume_muted else own

    async def async_set_volume_level(self, volume):
        self.note("volume", volume=volume)
        self._attr_volume_level = volume
        self.hass.loop.call_later(0.15, self.async_write_ha_state)  # It is reported back later.

    async def async_mute_volume(self, mute):
        self._attr_is_volume_muted = mute
        self.async_write_ha_state()

    async def async_play_media(self, media_type, media_id, **options):
        if media_id != MUSIC and not self.takes_clip():
            return
        self.silence()
        self.note("replaced", content=media_id)
        self._attr_state = State.PLAYING
        self.load(media_id)
        if media_id != MUSIC:
            self.start(self._play_clip(media_id))

    async def _play_clip(self, url):
        await self.hear(url)
        while self.repeat in {"one", "all"}:
            await self.hear(url)
        self.become("idle")

    async def async_media_pause(self):
        self.note("paused")
        self.silence()
        self.become("paused")

    async def async_media_play(self):
        self.become("playing")

    async def async_media_stop(self):
        self.silence()
        self.become("idle")

    async def async_media_seek(self, position):
        self.load(self.media_content_id, position)

    async def async_set_repeat(self, repeat):
        self._attr_repeat = repeat
        self.async_write_ha_state()

    async def async_turn_on(self):
        self.become("idle")

    async def async_turn_off(self):
        self.become("off")


class Sonos(Player):
    """Returns at once, and plays over the music at `extra.volume`."""

    integration = "sonos"
    _attr_device_class = SPEAKER
    _attr_supported_features = Feature.PLAY_MEDIA | Feature.MEDIA_ANNOUNCE | VOLUME | TRANSPORT

    async def async_play_media(self, media_type, media_id, **options):
        assert options["announce"]
        if self.takes_clip():
            self.start(self.hear(media_id, options["extra"].get("volume")))


class OldSonos(Sonos):
    """Has the same features, but plays the clip in place of its music, at its own volume."""

    async_play_media = Player.async_play_media


class MusicAssistant(Sonos):
    """Calls each of its players a speaker that announces, and returns when it has played."""

    integration = "music_assistant"

    async def async_play_media(self, media_type, media_id, **options):
        assert options["announce"]
        if self.takes_clip():
            volume = options["extra"].get("announce_volume")
            await asyncio.wait([self.start(self.hear(media_id, volume))])


class VideoCast(Player):
    """Has no class, and transport features only while it has media."""

    integration = "cast"

    @property
    def supported_features(self):
        return Feature.PLAY_MEDIA | POWER | VOLUME | (TRANSPORT if self.media_content_id else 0)


class Cast(VideoCast):
    _attr_device_class = SPEAKER


class CastGroup(Cast):
    """Does not tell its members, which show its music as their own."""

    model, members = "Google Cast Group", ("media_player.left", "media_player.right")

    async def async_play_media(self, media_type, media_id, **options):
        await super().async_play_media(media_type, media_id)
        for member in self.members:
            self.hass.data[media_player.DATA_COMPONENT].get_entity(member).reset(content=media_id)


class AppleTv(Player):
    """Home Assistant streams to it, so the action lasts as long as the clip. It shows no URL."""

    integration, model = "apple_tv", "Apple TV 4K (gen 2)"
    _attr_supported_features = (
        Feature.PLAY_MEDIA | Feature.VOLUME_SET | Feature.REPEAT_SET | POWER | TRANSPORT
    )

    def load(self, content, position=0):
        super().load(content and "com.apple.music.1440857781", position)

    async def async_play_media(self, media_type, media_id, **options):
        assert media_type == "music"  # With "url", it would start an app.
        if self.takes_clip():
            self._attr_state = State.PLAYING
            self.load(None)
            await asyncio.wait([self.start(self._play_clip(media_id))])


class HomePod(AppleTv):
    model = "HomePod Mini"


class Heos(Player):
    integration = "heos"
    _attr_supported_features = Feature.PLAY_MEDIA | Feature.REPEAT_SET | VOLUME | TRANSPORT


class Dlna(Player):
    """Has no features while it is away, and can stop only while it plays."""

    integration = "dlna_dmr"

    @property
    def supported_features(self):
        transport = TRANSPORT if self.state in {State.PLAYING, State.PAUSED} else 0
        features = Feature.PLAY_MEDIA | Feature.REPEAT_SET | VOLUME | transport
        return features if self.available else Feature(0)


class Homemade(Player):
    integration = "somebodys_own"
    _attr_supported_features = Feature.PLAY_MEDIA | VOLUME


class Camera(Player):
    integration = "unifiprotect"
    _attr_device_class = SPEAKER
    _attr_supported_features = Feature.PLAY_MEDIA | Feature.STOP | Feature.VOLUME_SET


class Echo(Player):
    integration = "alexa_devices"
    _attr_device_class = SPEAKER
    _attr_supported_features = Feature.PLAY_MEDIA | VOLUME | TRANSPORT

    async def async_play_media(self, media_type, media_id, **options):
        self.note("searched")


class Television(Player):
    integration = "samsungtv"
    _attr_device_class = media_player.MediaPlayerDeviceClass.TV
    _attr_supported_features = Feature.PLAY_MEDIA | VOLUME | POWER


class Roku(Player):
    integration = "roku"
    _attr_device_class = media_player.MediaPlayerDeviceClass.RECEIVER
    _attr_supported_features = (
        Feature.PLAY_MEDIA | Feature.PAUSE | Feature.PLAY | Feature.VOLUME_STEP | POWER
    )


class VoicePe(Loudspeaker, assist_satellite.AssistSatelliteEntity):
    """Says "finished" after 2 s if it has not begun by then, and plays all the same."""

    domain, integration = "assist_satellite", "esphome"
    _attr_supported_features = assist_satellite.AssistSatelliteEntityFeature.ANNOUNCE

    def reset(self, state="idle", connects_after=0, **_):
        """With the state `listening` or `responding`, it is in a conversation."""
        self.silence()
        self.misbehave()
        self._attr_available, self._connects_after = True, connects_after
        self.become(state)

    def become(self, state):
        self._set_state(assist_satellite.entity.AssistSatelliteState(state))

    def level(self, percent):
        return 1

    async def _cancel_running_pipeline(self):
        if self.state != "idle" and not self._is_announcing:
            self.note("conversation cut")

    async def async_announce(self, announcement):
        self.note("shown", text=announcement.message)
        if not self.takes_clip():
            await asyncio.sleep(2)
            return
        sound = self.start(self._connect(announcement.media_id))
        await asyncio.wait([sound], timeout=2 if self._connects_after > 2 else None)

    async def _connect(self, url):
        await asyncio.sleep(self._connects_after)
        if url.startswith("wait:"):  # Another program's announcement of so many seconds.
            await asyncio.sleep(float(url.partition(":")[2]))
        else:
            await self.hear(url)

    def async_get_configuration(self):
        return assist_satellite.AssistSatelliteConfiguration([], [], 1)

    async def async_set_configuration(self, config):
        raise NotImplementedError

    def on_pipeline_event(self, event):
        raise NotImplementedError

    def announce_for(self, seconds):
        """Play another program's announcement."""
        job = self.async_internal_announce(media_id=f"wait:{seconds}", preannounce=False)
        self.hass.async_create_background_task(job, "another announcement")


class Asker(VoicePe):
    """Listens after a question. Its pipeline's events are those that Home Assistant's own gives."""

    _attr_supported_features = assist_satellite.AssistSatelliteEntityFeature(3)
    _cancel_running_pipeline = assist_satellite.AssistSatelliteEntity._cancel_running_pipeline  # noqa: SLF001

    def reset(self, replies=(), listens_for=0.3, hangs_as=None, **state):
        """Each question gets the next of `replies`. None is silence.

        With the state `hangs_as`, it never begins to listen.
        """
        super().reset(**state)
        self._replies, self._listens_for, self._hangs_as = list(replies), listens_for, hangs_as

    def on_pipeline_event(self, event):
        pass

    async def async_start_conversation(self, start_announcement):
        await self.async_announce(start_announcement)
        if self._hangs_as != "responding":
            self.tts_response_finished()  # As ESPHome's does, which leaves it idle.
        if self._hangs_as:
            self.note("hanging")
        else:
            self._pipeline_task = asyncio.create_task(self._listen())

    async def _listen(self):
        tell = self._internal_on_pipeline_event
        reply = self._replies.pop(0) if self._replies else None
        seconds, self._listens_for = self._listens_for, 0.3
        try:
            tell(PipelineEvent(PipelineEventType.STT_START))
            self.note("listening")
            await asyncio.sleep(seconds)
            if reply:
                tell(PipelineEvent(PipelineEventType.STT_END, {"stt_output": {"text": reply}}))
        finally:
            self.note("listened")
            tell(PipelineEvent(PipelineEventType.RUN_END))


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
ASKERS = {
    "kitchen": (Asker, "Kitchen voice", "Kitchen", "20:f8:01"),
    "bedroom": (Asker, "Bedroom voice", "Bedroom", "20:f8:02"),
    "buro": (VoicePe, "Old voice", "Büro", "20:f8:03"),
    "kitchen_sonos": (Sonos, "Shelf", "Kitchen", "RINCON_04"),
}
EVERY_MAKE = {
    "sonos": (Sonos, "Sonos One", "Living room", "RINCON_02"),
    "apple_tv": (AppleTv, "Apple TV", "Living room", "A1"),
    "television": (Television, "The Frame", "Living room", "S1"),
    "television_dlna": (Dlna, "[TV] The Frame", "Living room", "uuid:0001"),
    "left": (Cast, "Left", "Kitchen", "c1"),
    "right": (Cast, "Right", "Kitchen", "c2"),
    "pair": (CastGroup, "Pair", "Kitchen", "c3"),
    "echo": (Echo, "Echo Dot", "Kitchen", "G090"),
    "homepod": (HomePod, "HomePod", "Bedroom", "A2"),
    "heos": (Heos, "Denon Home", "Büro", "1234"),
    "dlna": (Dlna, "Streamer", "Bath", "uuid:0002"),
    "homemade": (Homemade, "Tin can", "Shed", "1"),
    "old_sonos": (OldSonos, "Play 5", "Cellar", "RINCON_03"),
    "assistant": (MusicAssistant, "Turntable", "Loft", "aa:bb:dd"),
    "camera": (Camera, "Drive camera", "Drive", "U1"),
    "voice_pe": (VoicePe, "Voice PE", "Hall", "20:f8:3b"),
}


async def furnish(hass, log, *, every_make=False, askers=False):
    """Returns the players by entity id."""
    areas, devices = area_registry.async_get(hass), device_registry.async_get(hass)
    entities = entity_registry.async_get(hass)
    upstairs = floor_registry.async_get(hass).async_create("Upstairs")
    work = label_registry.async_get(hass).async_create("Work")
    areas.async_create("Bedroom", floor_id=upstairs.floor_id)
    areas.async_create("Büro", labels={work.label_id})
    players = {}
    house = EVERY_MAKE if every_make else ASKERS if askers else HOUSE
    for slug, (kind, name, area, identifier) in house.items():
        entry = _entry(hass)
        device = devices.async_get_or_create(
            config_entry_id=entry.entry_id,
            identifiers={(kind.integration, identifier)},
            name=name,
            model=kind.model,
        )
        devices.async_update_device(device.id, area_id=areas.async_get_or_create(area).id)
        registered = entities.async_get_or_create(
            kind.domain, kind.integration, slug, suggested_object_id=slug, device_id=device.id
        )
        player = players[registered.entity_id] = kind(name, log)
        player._attr_unique_id = slug  # noqa: SLF001
        platform = EntityPlatform(
            hass=hass,
            logger=logging.getLogger(__name__),
            domain=kind.domain,
            platform_name=kind.integration,
            platform=None,
            scan_interval=timedelta(hours=1),
            entity_namespace=None,
        )
        platform.async_prepare()
        await platform.async_add_entities([player])
        entities.async_update_entity(
            registered.entity_id, device_id=device.id, config_entry_id=entry.entry_id
        )
        player.reset()
    for area in "kitchen", "bedroom":
        sensor = entities.async_get_or_create(
            "binary_sensor", "test", area, suggested_object_id=area
        )
        entities.async_update_entity(sensor.entity_id, area_id=area)
        hass.states.async_set(sensor.entity_id, "off", {"device_class": "occupancy"})
    _let_reload(hass, players, log)
    return players


def _entry(hass):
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
    return entry


def _let_reload(hass, players, log):
    """As with ESPHome, a reload returns before the device is connected and has a new entity."""
    entities, reload_others = entity_registry.async_get(hass), hass.config_entries.async_reload

    async def connect(old, platform, registered):
        await asyncio.sleep(0.3)
        new = players[old.entity_id] = type(old)(old.name, log)
        new._attr_unique_id = old.unique_id  # noqa: SLF001
        await platform.async_add_entities([new])
        entities.async_update_entity(
            new.entity_id,
            device_id=registered.device_id,
            config_entry_id=registered.config_entry_id,
        )
        new.reset()

    async def reload(entry_id):
        if hass.config_entries.async_get_entry(entry_id).domain != "test":
            return await reload_others(entry_id)
        [registered] = entity_registry.async_entries_for_config_entry(entities, entry_id)
        old = players[registered.entity_id]
        old.note("reloaded")
        platform = old.platform
        await platform.async_remove_entity(old.entity_id)
        hass.async_create_task(connect(old, platform, registered))
        return True

    hass.config_entries.async_reload = reload
