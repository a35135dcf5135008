"""Changing a player for an announcement, and putting it back as it was."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.targets.base import TargetError, TokenError
from wyoming_pockettts.home_assistant.client import HomeAssistant
from wyoming_pockettts.home_assistant.clips import is_clip_url
from wyoming_pockettts.home_assistant.entity import Entity, Feature
from wyoming_pockettts.system.files import write_atomically

_LOGGER = logging.getLogger(__name__)
POLL_SECONDS = 0.1
SETTLE_SECONDS = 1.5  # A player reports a change a moment after it has taken it.
RETRY_SECONDS = 2.0
_HOLD_SECONDS = 3.0  # For the next announcement, so that the music does not start in between.
_GIVE_UP_SECONDS = 86_400
_RESUME_SECONDS = 60  # Music that came back later than this would be a surprise.
_CLOSE_SECONDS = 1.0
_STEP = 0.04  # How far a player may round a level.


class _Volume(BaseModel):
    """What was changed. It is on the disk before the player is told."""

    model_config = ConfigDict(defer_build=True)

    before: float | None = None
    ours: float | None = None
    replaced: float | None = None  # By `ours`. It may be an earlier announcement's.
    confirmed: bool = False  # `ours` is as the player reported it.
    unmuted: bool = False


class _File(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: Literal[1] = 1
    players: dict[str, _Volume]


@dataclass
class _Changes:
    volume: _Volume = field(default_factory=_Volume)
    turned_on: bool = False
    media: dict[str, Any] | None = None  # The fields that play it again.
    position: float | None = None
    needed: bool = False  # By the next announcement, which will not wait for a slow player.
    putting_back: asyncio.Task[None] | None = None
    attempt: asyncio.Lock = field(default_factory=asyncio.Lock)
    failed: bool = False  # Putting back, which is being tried again.


class Restorer:
    """Once `keep` has been called, call `put_back`, whatever happens."""

    def __init__(self, api: HomeAssistant, path: Path) -> None:
        self._api, self._path = api, path
        self._players: defaultdict[str, _Changes] = defaultdict(_Changes)
        self._writing = asyncio.Lock()
        self._closing = asyncio.Event()

    async def open(self) -> None:
        """Put back what a crash has left."""
        try:
            stored = _File.model_validate_json(await asyncio.to_thread(self._path.read_bytes))
        except FileNotFoundError:
            return
        except (OSError, ValueError):
            _LOGGER.warning("%s cannot be read. Check your speakers' volumes.", self._path)
            return
        for entity_id, volume in stored.players.items():
            self._players[entity_id] = _Changes(volume)
            self._start_putting_back(entity_id, 0)

    async def close(self) -> None:
        """What is not back within a moment is put back at the next start."""
        self._closing.set()
        if tasks := [c.putting_back for c in self._players.values() if c.putting_back]:
            await asyncio.wait(tasks, timeout=_CLOSE_SECONDS)
        for task in tasks:
            task.cancel()

    async def keep(self, entity_id: str) -> None:
        """Take over from the announcement before, if its changes have not been undone yet."""
        if changes := self._players.get(entity_id):
            changes.needed = True
            async with changes.attempt:  # An action that is under way would come after ours.
                if changes.putting_back:
                    changes.putting_back.cancel()
                changes.putting_back, changes.needed = None, False

    async def put_back(self, entity_id: str, is_followed: Callable[[], bool]) -> None:
        """Return after one attempt, or once another announcement waits. It goes on by itself."""
        changes = self._players[entity_id]
        changes.needed = False
        if not (changes.media or changes.turned_on or changes.volume != _Volume()):
            del self._players[entity_id]
            return
        task = self._start_putting_back(entity_id, _HOLD_SECONDS if is_followed() else 0)
        while not (task.done() or changes.failed or is_followed()):
            await asyncio.wait([task], timeout=POLL_SECONDS)

    def note_music(self, player: Entity, platform: str) -> None:
        """Remember what a player is playing, if Home Assistant could start it again."""
        attributes, changes = player.attributes, self._players[player.entity_id]
        content = str(attributes.get("media_content_id") or "")
        # An app such as Spotify gives Cast an id that only the app can play.
        playable = content.startswith(("http://", "https://")) or (content and platform != "cast")
        if player.state in {"playing", "buffering"} and playable and not is_clip_url(content):
            kind = attributes.get("media_content_type") or "music"
            media = {"media_content_id": content, "media_content_type": kind}
            if media != changes.media:  # Otherwise we have only just started it again.
                changes.media, changes.position = media, _position(player)

    async def set_volume(self, entity_id: str, level: float | None, *, alarm: bool) -> None:
        """None is the player's own level. An alarm also ends muting. Raises TargetError."""
        changes = self._players[entity_id]
        volume = changes.volume
        if level is None and volume.ours is None and not alarm and not volume.unmuted:
            return
        player = await self._api.entity(entity_id)
        if not _is_our_level(volume, player):
            volume.before, volume.ours = player.volume, None
        if level is None and not alarm:
            await self._await_level(entity_id, await self._restore_volume(player, volume))
            volume.ours = None
            return
        if level is not None and player.state == "off" and player.can(Feature.TURN_ON):
            changes.turned_on = True  # Only a player that is on tells its volume.
            await self._call("turn_on", entity_id)
            player = await self._await(entity_id, lambda now: now.volume is not None)
            if not _is_our_level(volume, player):
                volume.before = player.volume
        try:
            restorable = volume.before is not None
            if level is not None and player.can(Feature.VOLUME_SET) and (restorable or alarm):
                volume.replaced, volume.ours, volume.confirmed = player.volume, level, False
                await self._store()
                await self._call("volume_set", entity_id, volume_level=level)
        except TargetError as error:
            _LOGGER.warning("Announcing on %s at the volume that it has. %s", entity_id, error)
        if alarm and player.attributes.get("is_volume_muted") and player.can(Feature.VOLUME_MUTE):
            volume.unmuted = True
            await self._store()
            await self._call("volume_mute", entity_id, is_volume_muted=False)

    async def confirm_volume(self, entity_id: str) -> None:
        """Learn how the player has rounded our level, so that one step by hand can be told."""
        volume = self._players[entity_id].volume
        if (ours := volume.ours) is not None and not volume.confirmed:
            with suppress(TargetError):
                player = await self._await(entity_id, lambda now: _near(now.volume, ours, _STEP))
                if _near(player.volume, ours, _STEP) and player.volume != volume.replaced:
                    volume.ours, volume.confirmed = player.volume, True

    def _start_putting_back(self, entity_id: str, delay: float) -> asyncio.Task[None]:
        changes = self._players[entity_id]
        changes.failed = False
        job = self._put_back(entity_id, changes, delay)
        changes.putting_back = asyncio.create_task(job, name="putting a player back")
        return changes.putting_back

    async def _put_back(self, entity_id: str, changes: _Changes, wait: float) -> None:
        give_up, resume_by = Deadline.after(_GIVE_UP_SECONDS), Deadline.after(_RESUME_SECONDS)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._closing.wait()
            async with changes.attempt:
                if changes.putting_back is not asyncio.current_task():
                    return  # A turn that ended within `keep` has started another.
                if resume_by.passed():
                    changes.media, changes.turned_on = None, False
                try:
                    await self._undo(entity_id, changes)
                except TargetError as error:
                    if not changes.failed:
                        _LOGGER.warning("Cannot put %s back as it was yet. %s", entity_id, error)
                    changes.failed = True
                    if isinstance(error, TokenError) or self._closing.is_set():
                        return
                    if not give_up.passed():
                        wait = min(max(2 * wait, RETRY_SECONDS), 60)
                        continue
                latest = changes.putting_back is asyncio.current_task()
                if latest and not changes.needed and self._players.get(entity_id) is changes:
                    del self._players[entity_id]
                    await self._store()
                return

    async def _undo(self, entity_id: str, changes: _Changes) -> None:
        player = await self._api.entity(entity_id)
        level = await self._restore_volume(player, changes.volume)
        content = str(player.attributes.get("media_content_id") or "")
        # Whatever someone has started meanwhile plays on.
        taken = player.state == "playing" and bool(content) and not is_clip_url(content)
        with suppress(TargetError):  # One attempt: the music may be unplayable.
            if taken or changes.needed:
                pass
            elif changes.media and player.state != "off":
                await self._resume(entity_id, changes.media, changes.position)
            elif changes.turned_on and player.can(Feature.TURN_OFF):
                await self._call("turn_off", entity_id)
        if level is not None and player.volume == changes.volume.replaced:
            await self._await_level(entity_id, changes.volume.ours)  # Its report is still to come.
        await self._await_level(entity_id, level)

    async def _await_level(self, entity_id: str, level: float | None) -> None:
        """Or else the next announcement would take our level for the player's own."""
        if level is not None:
            await self._await(entity_id, lambda now: _near(now.volume or level, level, _STEP / 2))

    async def _restore_volume(self, player: Entity, volume: _Volume) -> float | None:
        """Return the level that was set. One that someone has changed meanwhile is left."""
        level = volume.before if _is_our_level(volume, player) else None
        if level is not None:
            await self._call("volume_set", player.entity_id, volume_level=level)
        if volume.unmuted:
            await self._call("volume_mute", player.entity_id, is_volume_muted=True)
        volume.unmuted = False
        return level

    async def _resume(self, entity_id: str, media: dict[str, Any], position: float | None) -> None:
        def is_back(now: Entity) -> bool:
            content = now.attributes.get("media_content_id")
            return now.state == "playing" and not is_clip_url(str(content))

        await self._call("play_media", entity_id, **media)
        player = await self._await(entity_id, is_back, 3 * SETTLE_SECONDS if position else None)
        if position and is_back(player) and player.can(Feature.SEEK):
            await self._call("media_seek", entity_id, seek_position=position)

    async def _await(
        self, entity_id: str, wanted: Callable[[Entity], bool], seconds: float | None = None
    ) -> Entity:
        """The player once it is as wanted, or else as it is after a moment."""
        give_up = Deadline.after(seconds or SETTLE_SECONDS)
        while True:
            player = await self._api.entity(entity_id)
            changes = self._players.get(entity_id)
            if wanted(player) or give_up.passed() or (changes and changes.needed):
                return player
            await asyncio.sleep(POLL_SECONDS)

    async def _call(self, action: str, entity_id: str, **fields: Any) -> None:
        """Home Assistant runs an action even if we hang up, so the next one must come after it."""
        fields["entity_id"] = entity_id
        call = asyncio.create_task(self._api.call(f"media_player.{action}", fields))
        try:
            await asyncio.shield(call)
        except asyncio.CancelledError:
            with suppress(TargetError, TimeoutError):
                async with asyncio.timeout(SETTLE_SECONDS):
                    await call
            raise

    async def _store(self) -> None:
        async with self._writing:
            volumes = {key: changes.volume for key, changes in self._players.items()}
            changed = {key: v for key, v in volumes.items() if v.ours is not None or v.unmuted}
            content = _File(players=changed).model_dump_json().encode()
            with suppress(OSError):  # The journal beside it reports a folder that is not writable.
                await asyncio.to_thread(write_atomically, self._path, content, durable=False)


def _is_our_level(volume: _Volume, player: Entity) -> bool:
    """Also if the player does not tell, or has not yet reported our change."""
    if volume.ours is None:
        return False
    if player.volume is None or (not volume.confirmed and player.volume == volume.replaced):
        return True
    return _near(player.volume, volume.ours, 0.004 if volume.confirmed else _STEP)


def _near(level: float | None, other: float, within: float) -> bool:
    return level is not None and abs(level - other) <= within


def _position(player: Entity) -> float | None:
    """Where in a track the player is now. A live stream has no length, and no position."""
    attributes = player.attributes
    try:
        since = datetime.fromisoformat(attributes["media_position_updated_at"]).timestamp()
        position = float(attributes["media_position"]) + max(time.time() - since, 0)
        return position if position < float(attributes["media_duration"]) else None
    except (KeyError, TypeError, ValueError):
        return None
