"""Playing on Home Assistant's `assist_satellite` and `media_player` entities."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from typing import TYPE_CHECKING, Any

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.targets.base import (
    Playback,
    TargetError,
    TokenError,
    UnreachableError,
)
from wyoming_pockettts.home_assistant.clips import Clip
from wyoming_pockettts.home_assistant.entity import MUSIC_ASSISTANT, Entity, Feature

if TYPE_CHECKING:
    from wyoming_pockettts.home_assistant.home import Home

_LOGGER = logging.getLogger(__name__)
START_UP_SECONDS = 1.0  # What a player may need between fetching a clip and its first sound.
_STOP_SECONDS = 2.0
_POLL_SECONDS = 0.25
# For a Home Assistant that restarts, or a satellite that plays someone else's announcement.
_ALARM_WAIT_SECONDS = 120
# Integrations that take an announcement's own volume, in percent. To some, 0 means none given.
_OWN_VOLUME: Mapping[str, Callable[[int], dict[str, float]]] = {
    "sonos": lambda percent: {"volume": percent},
    MUSIC_ASSISTANT: lambda percent: {"announce_volume": percent},
    "squeezebox": lambda percent: {"announce_volume": percent / 100},
    "bang_olufsen": lambda percent: {"overlay_absolute_volume": percent},
}


class EntityTarget:
    """Hands the entity a URL. Home Assistant reports success even if nobody fetches it."""

    streams = False

    def __init__(self, entity_id: str, home: "Home") -> None:
        self.kind = entity_id.partition(".")[0]
        self.address = entity_id
        self._home = home

    async def play(self, playback: Playback) -> None:
        await playback.ready()
        entity = await self._reach(_ALARM_WAIT_SECONDS if playback.urgent else 0)
        house = await self._home.known_house()
        listed = house.entities.get(self.address, entity)
        mixer = house.volume_control(self.address) if entity.satellite else entity
        turn = _Turn(self._home, playback, entity, listed, mixer.entity_id if mixer else None)
        async with AsyncExitStack() as stack:
            await turn.run(stack)
            playback.heard = True

    async def _reach(self, seconds: float) -> Entity:
        """Wait so long for a Home Assistant that is down. Its entities come back after it."""
        give_up, was_down = Deadline.after(seconds), False
        while True:
            try:
                return await self._home.api.entity(self.address)
            except TargetError as error:
                was_down |= isinstance(error, UnreachableError)
                if not was_down or give_up.passed() or isinstance(error, TokenError):
                    raise
            await asyncio.sleep(2 * _POLL_SECONDS)


class _Turn:
    """One announcement on one entity: as it is now, and as the registries list it."""

    def __init__(
        self, home: "Home", playback: Playback, entity: Entity, listed: Entity, mixer: str | None
    ) -> None:
        self._home, self._api, self._restorer = home, home.api, home.restorer
        self._playback, self._entity, self._listed = playback, entity, listed
        self._mixer = mixer  # The player that has its volume.
        self._chosen = {"entity_id": entity.entity_id}
        self._extra: dict[str, Any] = {}
        self._level = playback.speaker_volume
        if entity.announces and listed.platform == MUSIC_ASSISTANT:
            self._extra["use_pre_announce"] = False  # Or its chime comes before each part.
        if entity.announces and listed.platform in _OWN_VOLUME and self._level is not None:
            self._extra |= _OWN_VOLUME[listed.platform](max(round(100 * self._level), 1))
            self._level = None
        # Stopping a player that announces would end its music, and not the announcement.
        # Cast lists its stop feature only while it has something to stop.
        self._stoppable = bool(listed.stop_button) or (
            not entity.announces and (entity.can(Feature.STOP) or listed.platform == "cast")
        )

    async def run(self, stack: AsyncExitStack) -> None:
        playback = self._playback
        base_url = await self._home.clips.base_url()
        async for wav, seconds in await stack.enter_async_context(aclosing(self._files())):
            if self._entity.satellite and not playback.urgent:
                await self._await_satellite({"listening", "processing", "responding"})
            if not playback.started and self._mixer:
                await self._prepare(self._mixer, stack)
            with self._home.clips.offer(wav) as clip:
                playback.start(stoppable=self._stoppable)
                await self._play(clip, f"{base_url}/{clip.name}", seconds)
                if not clip.fetched.is_set():
                    raise TargetError(
                        f"{self._entity.entity_id} never fetched its audio from {base_url}.",
                        "Open "
                        "that port, or set --clip-url to an address that the device and Home "
                        "Assistant can reach.",
                    )

    async def _files(self) -> AsyncGenerator[tuple[bytes, float], None]:
        # A part would be a gap in the speech. Only an alarm's early chime is worth one.
        if self._stoppable and not self._playback.urgent:
            yield await self._playback.wav()
        else:
            async with aclosing(self._playback.parts()) as parts:
                async for part in parts:
                    yield part

    async def _prepare(self, mixer: str, stack: AsyncExitStack) -> None:
        restorer, playback = self._restorer, self._playback
        stack.push_async_callback(restorer.put_back, mixer, playback.is_followed)
        await restorer.keep(mixer)
        try:
            if not self._entity.announces:
                player = await self._api.entity(mixer)
                restorer.note_music(player, self._listed.platform)
                louder = self._level is not None and self._level > (player.volume or 0)
                if louder and player.state == "playing" and player.can(Feature.PAUSE):
                    with suppress(TargetError):  # Some streams cannot be paused.
                        await self._api.call("media_player.media_pause", self._chosen)
            await restorer.set_volume(mixer, self._level, alarm=playback.urgent)
        except TargetError as error:
            _LOGGER.warning("Announcing on %s at the volume that it has. %s", mixer, error)
        stack.callback(asyncio.create_task(restorer.confirm_volume(mixer)).cancel)

    async def _await_satellite(self, busy: set[str], seconds: float | None = None) -> None:
        """Some stay in a busy state for good, so the wait has an end."""
        give_up = Deadline.after(seconds or self._home.timeout)
        while (await self._api.entity(self._entity.entity_id)).state in busy:
            if give_up.passed():
                break
            await asyncio.sleep(_POLL_SECONDS)

    async def _play(self, clip: Clip, url: str, seconds: float) -> None:
        """An alarm that is refused is tried once more."""
        play = self._announce if self._entity.satellite else self._play_media
        try:
            await play(clip, url, seconds)
        except TargetError:
            if not self._playback.urgent:
                raise
            # A satellite drops a conversation for us, but refuses during another announcement.
            await self._await_satellite({"responding"}, _ALARM_WAIT_SECONDS)
            clip.fetched.clear()
            await play(clip, url, seconds)

    async def _announce(self, _: Clip, url: str, seconds: float) -> None:
        fields = {**self._chosen, "media_id": url, "preannounce": False}
        await self._api.call("assist_satellite.announce", fields, lasts=seconds)

    async def _play_media(self, clip: Clip, url: str, seconds: float) -> None:
        fields = {"media_content_id": url, "media_content_type": "music", "announce": True}
        fields |= {"extra": self._extra} if self._extra else {}
        heard = asyncio.create_task(_heard(clip, seconds))
        try:
            # Most players return at once, and a few when the clip has ended.
            await self._api.call("media_player.play_media", self._chosen | fields, lasts=seconds)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._home.timeout):
                    await clip.fetched.wait()
            if clip.fetched.is_set():
                await heard
        except asyncio.CancelledError:
            if self._stoppable:
                await self._stop()
            raise
        finally:
            heard.cancel()

    async def _stop(self) -> None:
        with suppress(TimeoutError, TargetError):
            async with asyncio.timeout(_STOP_SECONDS):
                if button := self._listed.stop_button:
                    await self._api.call("button.press", {"entity_id": button})
                else:
                    await self._api.call("media_player.media_stop", self._chosen)


async def _heard(clip: Clip, seconds: float) -> None:
    await clip.fetched.wait()
    await asyncio.sleep(START_UP_SECONDS + seconds)
