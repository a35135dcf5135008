"""Changing a player for an announcement, and putting it back as it was."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from wyoming_pockettts.announce.floor_plan import FloorPlan
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, TokenError
from wyoming_pockettts.home_assistant.clips import is_clip_url
from wyoming_pockettts.home_assistant.entity import (
    Entity,
    Feature,
    habits_of,
    read_entity,
    seconds_since,
)
from wyoming_pockettts.system.stored import StoredFile
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)
POLL_SECONDS = 0.1
SETTLE_SECONDS = 1.5  # A player reports a change a moment after it has taken it.
RETRY_SECONDS = 2.0
RESUME_SECONDS = 300  # Music that came back later than this would be a surprise.
_HOLD_SECONDS = 3.0  # For the next announcement, so that the music does not start in between.
_GIVE_UP_SECONDS = 86_400
_CLOSE_SECONDS = 1.0
_STEP = 0.04  # How far a player may round a level.


@dataclass
class _Changes:
    """What was changed. It is on the disk before the player is told."""

    before: float | None = None  # The player's own volume.
    ours: float | None = None
    replaced: float | None = None  # By `ours`. It may be an earlier announcement's.
    confirmed: bool = False  # `ours` is as the player reported it.
    unmuted: bool = False
    turned_on: bool = False
    paused: bool = False
    repeat: str | None = None
    source: str | None = None  # Its input, such as a television or a station.
    music: dict[str, Any] | None = None  # The fields that play it again.
    position: float | None = None  # In the track.
    track: int | None = None  # In a Sonos's queue.
    if_replaced: bool = False  # The music may well go on under the announcement.
    group: str | None = None  # The Cast group whose music it played.
    for_members: bool = False  # It is such a group.
    time: float = 0  # When it was last in use.

    @property
    def to_undo(self) -> bool:
        switched = self.unmuted, self.turned_on, self.paused, self.repeat, self.source
        return self.ours is not None or any((*switched, self.music, self.group))


@dataclass
class _Held:
    """A player that is in use, or on its way back."""

    changes: _Changes = field(default_factory=_Changes)
    needed: bool = False  # By the next announcement, which will not wait for a slow player.
    putting_back: asyncio.Task[None] | None = None
    attempt: asyncio.Lock = field(default_factory=asyncio.Lock)
    failed: bool = False  # Putting back, which is being tried again.


class Restorer:
    """Once `keep` has been called, call `put_back`, whatever happens."""

    def __init__(self, ha: HomeAssistant, path: Path) -> None:
        self._ha, self._file = ha, StoredFile(path, version=2, disposable=True)
        self._held: defaultdict[str, _Held] = defaultdict(_Held)
        self._writing = asyncio.Lock()
        self._closing = asyncio.Event()

    async def open(self) -> None:
        """Put back what a crash has left."""
        stored = await asyncio.to_thread(
            self._file.read, lambda file: {k: _Changes(**v) for k, v in file["players"].items()}
        )
        for entity_id, changes in (stored or {}).items():
            self._held[entity_id] = _Held(changes)
            self._start_putting_back(entity_id, 0)

    async def close(self) -> None:
        """What is not back within a moment is put back at the next start."""
        self._closing.set()
        if tasks := [held.putting_back for held in self._held.values() if held.putting_back]:
            await asyncio.wait(tasks, timeout=_CLOSE_SECONDS)
        for task in tasks:
            task.cancel()

    def is_muted(self, player: Entity) -> bool:
        """Also if only an alarm has ended that for the moment."""
        held = self._held.get(player.entity_id)
        return player.muted or bool(held and held.changes.unmuted)

    def own_volume(self, player: Entity) -> float | None:
        """The one that it has, or will be given back."""
        held = self._held.get(player.entity_id)
        return held.changes.before if held and _is_ours(held.changes, player) else player.volume

    async def keep(self, entity_id: str) -> None:
        """Take over from the announcement before, if its changes have not been undone yet."""
        if held := self._held.get(entity_id):
            held.needed = True
            async with held.attempt:  # An action that is under way would come after ours.
                if held.putting_back:
                    held.putting_back.cancel()
                held.putting_back, held.needed, held.failed = None, False, False
        self._held[entity_id].changes.time = time.time()

    async def put_back(self, entity_id: str, is_followed: Callable[[], bool]) -> None:
        """Return after one attempt, or once another announcement waits. It goes on by itself."""
        held = self._held[entity_id]
        held.needed, held.changes.time = False, time.time()
        if not held.changes.to_undo:
            del self._held[entity_id]
            return
        task = self._start_putting_back(entity_id, _HOLD_SECONDS if is_followed() else 0)
        while not (task.done() or held.failed or is_followed()):
            await asyncio.wait([task], timeout=POLL_SECONDS)

    async def note_music(self, player: Entity, plan: FloorPlan, *, for_sure: bool) -> None:
        """Remember what a player is playing, if Home Assistant could start it again."""
        listed = plan.players.get(player.entity_id)
        platform, changes = listed.platform if listed else "", self._held[player.entity_id].changes
        if platform == "cast" and listed and not listed.is_group:
            changes.group = await self._cast_group(player, plan) or changes.group
        if not changes.group:
            _note_music(changes, player, platform)
            changes.if_replaced = not for_sure
        if for_sure and player.state == "off":
            changes.turned_on = True  # The clip will do that.
        elif for_sure and player.state in {"playing", "on"} and not changes.source:
            source, known = (player.attributes.get(key) for key in ("source", "source_list"))
            if player.can(Feature.SELECT_SOURCE) and source in (known or ()):
                changes.source = source
        if changes.to_undo:
            await self._store()

    async def pause(self, entity_id: str) -> None:
        """Or the music would be heard at our volume."""
        self._held[entity_id].changes.paused = True
        await self._store()
        with suppress(HomeAssistantError):  # Some streams cannot be paused.
            await self._call("media_pause", entity_id)

    async def end_repeat(self, player: Entity) -> None:
        """Or it would play the clip again and again."""
        if (mode := player.attributes.get("repeat")) in {"one", "all"}:
            self._held[player.entity_id].changes.repeat = mode
            await self._store()
            with suppress(HomeAssistantError):  # Then it is stopped when the clip has ended.
                if player.can(Feature.REPEAT_SET):
                    await self._call("repeat_set", player.entity_id, repeat="off")

    async def set_volume(self, entity_id: str, level: float | None, *, alarm: bool) -> None:
        """None is the player's own level. An alarm ends muting, and turns nothing down.

        Raises HomeAssistantError.
        """
        changes = self._held[entity_id].changes
        if level is None and changes.ours is None and not alarm and not changes.unmuted:
            return
        player = await read_entity(self._ha, entity_id)
        if not _is_ours(changes, player):
            changes.before, changes.ours = player.volume, None
        if level is None and not alarm:
            await self._await_level(entity_id, await self._restore_volume(player, changes))
            changes.ours = None
            return
        if level is not None and player.state == "off" and player.can(Feature.TURN_ON):
            changes.turned_on = True  # Only a player that is on tells its volume.
            await self._call("turn_on", entity_id)
            player = await self._await(entity_id, lambda now: now.volume is not None)
            if not _is_ours(changes, player):
                changes.before = player.volume
        if alarm and level is not None and (own := changes.before or 0) >= level:
            level = None if changes.ours is None else own
        try:
            restorable = changes.before is not None
            if level is not None and player.can(Feature.VOLUME_SET) and (restorable or alarm):
                changes.replaced, changes.ours, changes.confirmed = player.volume, level, False
                await self._store()
                await self._call("volume_set", entity_id, volume_level=level)
        except HomeAssistantError as error:
            _LOGGER.warning("Announcing on %s at the volume that it has. %s", entity_id, error)
        if alarm and player.muted and player.can(Feature.VOLUME_MUTE):
            changes.unmuted = True
            await self._store()
            await self._call("volume_mute", entity_id, is_volume_muted=False)

    async def confirm_volume(self, entity_id: str) -> None:
        """Learn how the player has rounded our level, so that one step by hand can be told."""
        changes = self._held[entity_id].changes
        if (ours := changes.ours) is not None and not changes.confirmed:
            with suppress(HomeAssistantError):
                player = await self._await(entity_id, lambda now: _near(now.volume, ours, _STEP))
                if _near(player.volume, ours, _STEP) and player.volume != changes.replaced:
                    changes.ours, changes.confirmed = player.volume, True

    async def _cast_group(self, member: Entity, plan: FloorPlan) -> str | None:
        """A member shows its group's music as its own. The group is then held in its place."""
        groups = [key for key, p in plan.players.items() if p.platform == "cast" and p.is_group]
        for key in groups if member.sounding and member.content else ():
            state = await self._ha.state(key)
            group = Entity.from_state(state) if state else None
            if group and group.sounding and group.content == member.content:
                is_new = key not in self._held
                _note_music(self._held[key].changes, group, "cast")
                if is_new:
                    self._held[key].changes.for_members = True
                    self._start_putting_back(key, POLL_SECONDS)
                return key
        # Another member's announcement may have ended the group's music already.
        for key in filter(self._held.__contains__, groups):
            content = (self._held[key].changes.music or {}).get("media_content_id")
            if content and (not member.sounding or member.content == content):
                return key
        return None

    def _start_putting_back(self, entity_id: str, delay: float) -> asyncio.Task[None]:
        held = self._held[entity_id]
        held.failed = False
        job = self._put_back(entity_id, held, delay)
        held.putting_back = asyncio.create_task(job, name="putting a player back")
        return held.putting_back

    async def _put_back(self, entity_id: str, held: _Held, wait: float) -> None:
        changes, waits = held.changes, Waits(RETRY_SECONDS, 60)
        give_up = asyncio.get_running_loop().time() + _GIVE_UP_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._closing.wait()
            while members := self._members_in_use(entity_id):
                changes.time = max(member.changes.time for member in members)
                await asyncio.sleep(POLL_SECONDS)
            async with held.attempt:
                if held.putting_back is not asyncio.current_task():
                    return  # A turn that ended within `keep` has started another.
                if time.time() - changes.time > RESUME_SECONDS:
                    changes.music = changes.source = None
                    changes.turned_on = changes.paused = False
                try:
                    await self._undo(entity_id, held)
                except HomeAssistantError as error:
                    if not held.failed:
                        _LOGGER.warning("Cannot put %s back as it was yet. %s", entity_id, error)
                    held.failed = True
                    if isinstance(error, TokenError) or self._closing.is_set():
                        return
                    if asyncio.get_running_loop().time() < give_up:
                        wait = waits.next()
                        continue
                latest = held.putting_back is asyncio.current_task()
                if latest and not held.needed and self._held.get(entity_id) is held:
                    del self._held[entity_id]
                    await self._store()
                return

    def _members_in_use(self, group: str) -> list[_Held]:
        """The group's music would cut their announcements short."""
        members = (held for held in self._held.values() if held.changes.group == group)
        return [held for held in members if not held.failed or not self._ha.connected.is_set()]

    async def _undo(self, entity_id: str, held: _Held) -> None:
        changes, player = held.changes, await read_entity(self._ha, entity_id)
        level = await self._restore_volume(player, changes)
        if changes.repeat and not held.needed:
            if player.sounding and is_clip_url(player.content) and player.can(Feature.STOP):
                await self._call("media_stop", entity_id)
            if player.attributes.get("repeat") == "off":
                await self._call("repeat_set", entity_id, repeat=changes.repeat)
            changes.repeat = None
        with suppress(HomeAssistantError):  # One attempt: the music may be unplayable.
            if not held.needed:
                await self._go_on(player, changes)
        if level is not None and player.volume == changes.replaced:
            await self._await_level(entity_id, changes.ours)  # Its report is still to come.
        await self._await_level(entity_id, level)

    async def _go_on(self, player: Entity, changes: _Changes) -> None:
        """Whatever someone has started meanwhile plays on."""
        replaced = is_clip_url(player.content)
        taken = player.state == "playing" and bool(player.content) and not replaced
        if changes.music and changes.for_members:
            # A group may play on without the members that have left it for the announcement.
            if not taken or player.content == changes.music["media_content_id"]:
                await self._resume(player, changes)
        elif taken or (changes.if_replaced and not replaced):
            return
        elif changes.paused and player.state == "paused" and not replaced:
            await self._call("media_play", player.entity_id)
        elif changes.music and player.state != "off":
            await self._resume(player, changes)
        elif changes.turned_on and player.can(Feature.TURN_OFF):
            await self._call("turn_off", player.entity_id)
        elif (
            changes.source not in {None, player.attributes.get("source")} and player.state != "off"
        ):
            await self._call("select_source", player.entity_id, source=changes.source)

    async def _await_level(self, entity_id: str, level: float | None) -> None:
        """Or else the next announcement would take our level for the player's own."""
        if level is not None:
            await self._await(entity_id, lambda now: _near(now.volume or level, level, _STEP / 2))

    async def _restore_volume(self, player: Entity, changes: _Changes) -> float | None:
        """Return the level that was set. One that someone has changed meanwhile is left."""
        level = changes.before if _is_ours(changes, player) else None
        if level is not None:
            await self._call("volume_set", player.entity_id, volume_level=level)
        if changes.unmuted:
            await self._call("volume_mute", player.entity_id, is_volume_muted=True)
        changes.unmuted = False
        return level

    async def _resume(self, player: Entity, changes: _Changes) -> None:
        def is_back(now: Entity) -> bool:
            return now.state == "playing" and not is_clip_url(now.content)

        entity_id, position = player.entity_id, changes.position
        if changes.track is None:
            await self._call("play_media", entity_id, **(changes.music or {}))
        else:
            await self._call("sonos.play_queue", entity_id, queue_position=changes.track)
        player = await self._await(entity_id, is_back, 3 * SETTLE_SECONDS if position else None)
        if position and is_back(player) and player.can(Feature.SEEK):
            await self._call("media_seek", entity_id, seek_position=position)

    async def _await(
        self, entity_id: str, wanted: Callable[[Entity], bool], seconds: float | None = None
    ) -> Entity:
        """The player once it is as wanted, or else as it is after a moment."""
        clock = asyncio.get_running_loop().time
        give_up = clock() + (seconds or SETTLE_SECONDS)
        while True:
            player = await read_entity(self._ha, entity_id)
            held = self._held.get(entity_id)
            if wanted(player) or clock() > give_up or (held and held.needed):
                return player
            await asyncio.sleep(POLL_SECONDS)

    async def _call(self, action: str, entity_id: str, **fields: Any) -> None:
        """Home Assistant runs an action even if we stop waiting, so the next must come after it."""
        action = action if "." in action else f"media_player.{action}"
        call = asyncio.create_task(self._ha.call(action, {**fields, "entity_id": entity_id}))
        try:
            await asyncio.shield(call)
        except asyncio.CancelledError:
            with suppress(HomeAssistantError, TimeoutError):
                async with asyncio.timeout(SETTLE_SECONDS):
                    await call
            raise

    async def _store(self) -> None:
        async with self._writing:
            players = {k: asdict(h.changes) for k, h in self._held.items() if h.changes.to_undo}
            with suppress(OSError):  # The journal beside it reports a folder that is not writable.
                await asyncio.to_thread(self._file.write, {"players": players})


def _note_music(changes: _Changes, player: Entity, platform: str) -> None:
    content = player.content
    # An app such as Spotify gives Cast an id that only the app can play.
    playable = content.startswith(("http://", "https://")) or habits_of(platform).replays_ids
    if player.sounding and content and playable and not (is_clip_url(content) or player.speaking):
        kind = player.attributes.get("media_content_type") or "music"
        music = {"media_content_id": content, "media_content_type": kind}
        if music != changes.music:  # Otherwise we have only just started it again.
            queued = platform == "sonos" and player.attributes.get("media_duration")
            track = player.attributes.get("queue_position") if queued else None
            changes.music, changes.position = music, _position(player)
            changes.track, changes.time = track - 1 if track else None, time.time()


def _is_ours(changes: _Changes, player: Entity) -> bool:
    """Whether it has our level. Also if it does not tell, or has not yet reported our change."""
    if changes.ours is None:
        return False
    if player.volume is None or (not changes.confirmed and player.volume == changes.replaced):
        return True
    return _near(player.volume, changes.ours, 0.004 if changes.confirmed else _STEP)


def _near(level: float | None, other: float, within: float) -> bool:
    return level is not None and abs(level - other) <= within


def _position(player: Entity) -> float | None:
    """Where in a track the player is now. A live stream has no length, and no position."""
    attributes = player.attributes
    try:
        since = seconds_since(attributes["media_position_updated_at"])
        position = float(attributes["media_position"]) + since
        return position if position < float(attributes["media_duration"]) else None
    except (KeyError, TypeError, ValueError):
        return None
