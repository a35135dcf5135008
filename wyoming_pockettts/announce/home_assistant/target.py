"""Home Assistant's `assist_satellite` and `media_player` entities."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from wyoming_pockettts.announce.home_assistant.clips import Clip, Clips
from wyoming_pockettts.announce.home_assistant.house import Entity
from wyoming_pockettts.announce.targets.base import Playback, TargetError

if TYPE_CHECKING:
    from wyoming_pockettts.announce.home_assistant.client import HomeAssistant

START_UP_SECONDS = 1.0  # What a player may need between fetching a clip and its first sound.
_STOP_SECONDS = 2.0
_POLL_SECONDS = 0.25


class EntityTarget:
    """Hands the entity a URL. Home Assistant reports success even if nobody fetches it."""

    def __init__(self, entity_id: str, api: "HomeAssistant", clips: Clips, timeout: float) -> None:
        self.kind = entity_id.partition(".")[0]
        self.address = entity_id
        self._api, self._clips, self._timeout = api, clips, timeout

    async def play(self, playback: Playback) -> None:
        wav, seconds = await playback.wav()
        base_url = await self._clips.base_url()
        entity = await self._when_free(urgent=playback.urgent)
        with self._clips.offer(wav) as clip:
            playback.start(stoppable=entity.stoppable)
            url = f"{base_url}/{clip.name}"
            if entity.satellite:
                fields = {"entity_id": self.address, "media_id": url, "preannounce": False}
                await self._api.call("assist_satellite.announce", fields, lasts=seconds)
            else:
                await self._play_media(entity, clip, url, seconds)
            if not clip.fetched.is_set():
                raise TargetError(
                    f"{self.address} never fetched its audio from {base_url}. Open that port, or "
                    "set --clip-url to an address that the device and Home Assistant can reach."
                )

    async def _when_free(self, *, urgent: bool) -> Entity:
        """A satellite refuses while it announces, and drops a conversation for us.

        Some stay in a busy state for good, so the wait has an end.
        """
        busy = {"responding"} if urgent else {"listening", "processing", "responding"}
        clock = asyncio.get_running_loop().time
        give_up = clock() + self._timeout
        while True:
            entity = await self._api.entity(self.address)
            if not entity.satellite or entity.state not in busy or clock() >= give_up:
                return entity
            await asyncio.sleep(_POLL_SECONDS)

    async def _play_media(self, entity: Entity, clip: Clip, url: str, seconds: float) -> None:
        chosen = {"entity_id": self.address}
        fields = {**chosen, "media_content_id": url, "media_content_type": "music"}
        heard = asyncio.create_task(_heard(clip, seconds))
        try:
            # Most players return at once, and a few when the clip has ended.
            await self._api.call(
                "media_player.play_media", {**fields, "announce": True}, lasts=seconds
            )
            with suppress(TimeoutError):
                async with asyncio.timeout(self._timeout):
                    await clip.fetched.wait()
            if clip.fetched.is_set():
                await heard
        except asyncio.CancelledError:
            if entity.stoppable:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_STOP_SECONDS):
                        await self._api.call("media_player.media_stop", chosen)
            raise
        finally:
            heard.cancel()


async def _heard(clip: Clip, seconds: float) -> None:
    await clip.fetched.wait()
    await asyncio.sleep(START_UP_SECONDS + seconds)
