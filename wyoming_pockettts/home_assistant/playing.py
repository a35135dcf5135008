"""Playing on Home Assistant's `assist_satellite` and `media_player` entities."""

import asyncio
import logging
import math
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.floor_plan import CANNOT_PLAY, FloorPlan, PlayerSource
from wyoming_pockettts.announce.targets.base import (
    LinkDownError,
    MutedError,
    NotNowError,
    Playback,
    SpeakerBusyError,
    StoppedAtSpeakerError,
    TargetError,
)
from wyoming_pockettts.home_assistant.client import (
    HomeAssistant,
    HomeAssistantError,
    OverdueError,
    RefusedError,
    TokenError,
    UnreachableError,
)
from wyoming_pockettts.home_assistant.clips import Clip, Clips
from wyoming_pockettts.home_assistant.entity import Entity, Feature, habits_of, read_entity
from wyoming_pockettts.home_assistant.questions import ask, free, hangs
from wyoming_pockettts.home_assistant.restoring import Restorer
from wyoming_pockettts.settings.live import LiveSettings

_LOGGER = logging.getLogger(__name__)
START_UP_SECONDS = 1.0  # What a player may need between fetching a clip and its first sound.
POLL_SECONDS = 0.4
STUCK_SECONDS = 120.0  # Some satellites stay in a busy state for good.
# ESPHome says "finished" after 2 s if it has not begun by then, and plays all the same.
FALSE_END_SECONDS = 3.0
_STOP_SECONDS = 2.0
_CONVERSATION = {"listening", "processing", "responding"}
_FOR_GOOD = {"unauthorized", "invalid_format"}  # Refusals that another try would meet too.


@contextmanager
def as_target_errors() -> Iterator[None]:
    """Tell the queue whether what Home Assistant did not do is worth another try."""
    try:
        yield
    except HomeAssistantError as error:
        final = isinstance(error, TokenError) or getattr(error, "reason", None) in _FOR_GOOD
        later = LinkDownError if isinstance(error, UnreachableError) else NotNowError
        kind = TargetError if final else later
        raise kind(error.cause, error.cure, setting=error.setting) from error


@dataclass(frozen=True)
class _GroupClip:
    """What some joined players are playing: a part of a message's audio."""

    audio: MessageAudio
    part: int
    clip: Clip
    seconds: float


@dataclass
class PlayContext:
    """What all turns share, and what they have learned of the players."""

    ha: HomeAssistant
    live: LiveSettings
    clips: Clips
    restorer: Restorer
    replacing: set[str] = field(default_factory=set)  # They claim to announce, and do not.
    # When each satellite began the other program's announcement for which it has refused us.
    announcing_since: dict[str, str] = field(default_factory=dict)
    group_clips: dict[str, _GroupClip] = field(default_factory=dict)  # By the group's leader.


class EntityTarget:
    """Hands the entity a URL. Home Assistant reports success even if nobody fetches it."""

    streams = False

    def __init__(self, entity_id: str, players: PlayerSource, context: PlayContext) -> None:
        self.kind = entity_id.partition(".")[0]
        self.address = entity_id
        self._players, self._context = players, context

    async def play(self, playback: Playback) -> None:
        await playback.ready()
        if not self._players.plan.listed:  # A message from the journal may have its turn so early.
            await self._players.refresh()
        with as_target_errors():
            entity = await self._entity()
            turn = _EntityTurn(self._context, playback, entity, self._players.plan)
            try:
                async with AsyncExitStack() as stack:
                    await turn.run(stack)
                    playback.heard = True
            finally:
                if turn.hung:  # Only now, as its volume cannot be put back while it is reloaded.
                    await free(self._context.ha, self.address)

    async def _entity(self) -> Entity:
        """An action on a missing or unavailable entity would "succeed"."""
        state, plan = await self._context.ha.state(self.address), self._players.plan
        listed = plan.players.get(self.address)
        if state is None and not listed and plan.complete:
            raise TargetError(f"Home Assistant has no entity {self.address}.", "Check its id.")
        if state is None:  # Home Assistant is starting, and has not made it yet.
            raise LinkDownError(f"Home Assistant has not set up {self.address} yet.")
        if not (entity := Entity.from_state(state)).available:
            raise _unavailable(entity)
        no_address = listed and habits_of(listed.platform).kind == "no_address"
        if no_address or not entity.plays:
            raise TargetError(
                f"{self.address} cannot play announcements. {CANNOT_PLAY}", "Choose another player."
            )
        return entity


class _EntityTurn:
    """One announcement on one entity."""

    def __init__(
        self, context: PlayContext, playback: Playback, entity: Entity, plan: FloorPlan
    ) -> None:
        self._context, self._ha, self._restorer = context, context.ha, context.restorer
        self._playback, self._entity, self._plan = playback, entity, plan
        self._id, self._asks = entity.entity_id, bool(playback.audio.message.ask)
        listed = plan.players.get(self._id)
        self._habits = habits_of(listed.platform if listed else "")
        # The player that has its volume, and the satellite that holds its conversations.
        self._mixer = (listed.mixer if listed else None) if entity.satellite else self._id
        self._satellite = self._id if entity.satellite else listed.satellite if listed else None
        self._stop_button = listed.stop_button if listed else None
        self._announces = entity.announces and self._id not in context.replacing
        self._silent = False  # It plays, but nobody can hear it.
        self.hung = False  # The satellite is in a question that will not end.
        # Players that are joined for music play one stream, which some take only from the first.
        joined = [] if self._announces else entity.attributes.get("group_members") or []
        self._leader = str(joined[0]) if len(joined) > 1 else self._id

    @property
    def _stoppable(self) -> bool:
        if self._announces:  # Stopping such a player would end its music, and not the clip.
            return bool(self._stop_button)
        return self._entity.can(Feature.STOP) or self._habits.stops

    async def run(self, stack: AsyncExitStack) -> None:
        playback, clips = self._playback, self._context.clips
        await self._check_free()
        await self._check_mute()
        part = 0
        async for wav, seconds in await stack.enter_async_context(aclosing(self._files())):
            base_url = await clips.base_url()
            if not playback.started and self._mixer:
                await self._check_free()
                await self._prepare(self._mixer, stack)
            await self._await_free()
            # A question can be given up at once: an alarm's own call ends the listening.
            playback.start(stoppable=self._stoppable or self._asks)
            try:
                await self._play_part(part := part + 1, wav, seconds, base_url)
            except asyncio.CancelledError:
                if self._stoppable:
                    await self._stop()
                raise
        if self._silent:
            raise self._muted()

    async def _files(self) -> AsyncGenerator[tuple[bytes, float], None]:
        # A part would be a gap in the speech. Only an alarm's early chime is worth one.
        if (self._stoppable or self._habits.whole or self._asks) and not self._playback.urgent:
            yield await self._playback.wav()
        else:
            async with aclosing(self._playback.parts()) as parts:
                async for part in parts:
                    yield part

    async def _check_free(self) -> None:
        """An alarm may cut a conversation, but a satellite refuses it during an announcement."""
        urgent = self._playback.urgent
        if self._satellite and (state := await self._ha.state(self._satellite)):
            satellite = Entity.from_state(state)
            refused = self._context.announcing_since.get(self._satellite) == satellite.updated
            refused &= not (self._entity.satellite and hangs(satellite, urgent=urgent))
            talking = not urgent and satellite.unchanged_for < STUCK_SECONDS
            if satellite.state in _CONVERSATION and (refused or talking):
                raise self._busy()
        if not urgent and not self._announces:
            player = await read_entity(self._ha, self._id)
            if player.speaking and player.unchanged_for < STUCK_SECONDS:
                raise self._busy()
            playing = self._context.group_clips.get(self._leader)
            if playing and playing.audio is not self._playback.audio:
                raise self._busy()

    async def _await_free(self) -> None:
        """Between two parts it waits, or the first would be said again."""
        while True:
            try:
                return await self._check_free()
            except SpeakerBusyError:
                if not self._playback.started:
                    raise
            await asyncio.sleep(POLL_SECONDS)

    async def _check_mute(self) -> None:
        if not (self._mixer and (state := await self._ha.state(self._mixer))):
            return
        mixer = Entity.from_state(state)
        if self._playback.urgent:
            self._silent = mixer.muted and not mixer.can(Feature.VOLUME_MUTE)
        elif self._restorer.is_muted(mixer):
            raise self._muted()
        elif self._playback.speaker_volume is None and not self._habits.volume:
            # It is played all the same, as an amplifier with a fixed output may say so too.
            self._silent = self._restorer.own_volume(mixer) == 0 and mixer.can(Feature.VOLUME_SET)

    async def _prepare(self, mixer: str, stack: AsyncExitStack) -> None:
        restorer, playback = self._restorer, self._playback
        stack.push_async_callback(restorer.put_back, mixer, playback.is_followed)
        await restorer.keep(mixer)
        level = None if self._announces and self._habits.volume else playback.speaker_volume
        try:
            if not self._announces or self._habits.may_replace:
                player = await read_entity(self._ha, mixer)
                await restorer.note_music(player, self._plan, for_sure=not self._announces)
                louder = level is not None and level > (player.volume or 0)
                begun = self._leader in self._context.group_clips
                if louder and not begun and player.state == "playing" and player.can(Feature.PAUSE):
                    await restorer.pause(mixer)
                if not self._announces:
                    await restorer.end_repeat(player)
            await restorer.set_volume(mixer, level, alarm=playback.urgent)
        except HomeAssistantError as error:
            _LOGGER.warning("Announcing on %s at the volume that it has. %s", mixer, error)
        stack.callback(asyncio.create_task(restorer.confirm_volume(mixer)).cancel)

    async def _play_part(self, part: int, wav: bytes, seconds: float, base_url: str) -> None:
        """A player that is joined to one which has been given this part only waits with it."""
        group_clips, audio = self._context.group_clips, self._playback.audio
        if (other := group_clips.get(self._leader)) and (other.audio, other.part) == (audio, part):
            self._note_end(other.clip, other.seconds)
            await self._await_fetch(other.clip, base_url)
            await self._watch(
                f"{base_url}/{other.clip.name}", other.clip.fetched_at + other.seconds
            )
            return
        with self._context.clips.offer(wav) as clip:
            group_clips[self._leader] = ours = _GroupClip(audio, part, clip, seconds)
            self._note_end(clip, seconds)
            try:
                await (self._ask if self._asks else self._play)(clip, base_url, seconds)
            finally:
                if group_clips.get(self._leader) is ours:
                    del group_clips[self._leader]

    def _note_end(self, clip: Clip, seconds: float) -> None:
        def end() -> float:
            return clip.fetched_at + seconds if clip.fetched.is_set() else math.inf

        if self._stoppable:
            self._playback.ends_at = end

    async def _play(self, clip: Clip, base_url: str, seconds: float) -> None:
        """Return once the clip was fetched and has had its time, whatever the action says."""
        clock = asyncio.get_running_loop().time
        url, began = f"{base_url}/{clip.name}", clock()
        try:
            await self._hand_over(url, seconds)
        except HomeAssistantError as error:
            # A player goes on without Home Assistant, but a satellite's audio comes through it.
            plays_on = isinstance(error, UnreachableError) and not self._entity.satellite
            cut = clock() < clip.fetched_at + seconds and (self._playback.urgent or not plays_on)
            if cut or not clip.fetched.is_set():
                await self._explain_refusal(error)
                raise
        returned = clock()
        await self._await_fetch(clip, base_url)
        end = clip.fetched_at + seconds
        stopped = max(began + FALSE_END_SECONDS, clip.fetched_at) < returned < end - 1
        if self._entity.satellite and self._habits.tells_stop and stopped:
            raise self._stopped()
        await self._watch(url, end, ended=self._entity.satellite and returned >= end)

    async def _ask(self, clip: Clip, base_url: str, seconds: float) -> None:
        """Once it was fetched, a question is not asked again, however the listening ends."""
        answer = None
        try:
            answer = await ask(
                self._ha, self._id, self._playback, f"{base_url}/{clip.name}", seconds
            )
        except HomeAssistantError as error:
            if isinstance(error, OverdueError):
                with suppress(HomeAssistantError):
                    state = (await read_entity(self._ha, self._id)).state
                    self.hung = state in {"idle", "responding"}
            if not clip.fetched.is_set():
                await self._explain_refusal(error)
                raise
            if isinstance(error, UnreachableError):
                raise TargetError(f"The answer was lost. {error.cause}") from error
            _LOGGER.debug("A question got no answer. %s", error)
        await self._await_fetch(clip, base_url)  # Words are no answer to what nobody has heard.
        self._playback.answer = answer if answer and answer.sentence.strip() else None

    async def _hand_over(self, url: str, seconds: float) -> None:
        """Most players return at once. Satellites and a few others do when the clip has ended."""
        fields: dict[str, Any] = {"entity_id": self._leader}
        if self._entity.satellite:
            action = "assist_satellite.announce"
            fields |= {"media_id": url, "preannounce": False}
            fields |= {"message": self._playback.text} if self._playback.text else {}
        else:
            action = "media_player.play_media"
            fields |= {"media_content_id": url, "media_content_type": "music", "announce": True}
            fields |= {"extra": extra} if (extra := self._extra()) else {}
        await self._ha.call(action, fields, lasts=seconds + self._habits.patience)

    def _extra(self) -> dict[str, Any]:
        extra, level = dict(self._habits.extra), self._playback.speaker_volume
        if self._habits.volume and level is not None:
            if self._playback.urgent:
                level = max(level, self._entity.volume or 0)
            key, scale = self._habits.volume
            percent = max(round(100 * level), 1)  # To some, 0 means that none was given.
            extra[key] = percent if scale == 100 else percent / 100
        return extra if self._announces else {}

    async def _explain_refusal(self, error: HomeAssistantError) -> None:
        if isinstance(error, RefusedError) and self._entity.satellite:
            satellite = await read_entity(self._ha, self._id)
            # Its refusal for being busy is the one that has no message.
            if error.wordless and hangs(satellite, urgent=self._playback.urgent):
                self.hung = True
                cure = "If that lasts, reload its integration in Home Assistant."
                raise NotNowError(f"{self._id} does not end what it began.", cure) from error
            if satellite.state == "responding":
                self._context.announcing_since[self._id] = satellite.updated
                raise self._busy() from error

    async def _await_fetch(self, clip: Clip, base_url: str) -> None:
        try:
            async with asyncio.timeout(self._context.live.current.target_timeout):
                await clip.fetched.wait()
        except TimeoutError:
            await read_entity(self._ha, self._id)  # It may have gone meanwhile.
            raise NotNowError(
                f"{self._id} never fetched its audio from {base_url}.",
                "Open that port, or give an address that the device and Home Assistant can reach.",
                setting="clip_url",
            ) from None

    async def _watch(self, url: str, end: float, *, ended: bool = False) -> None:
        """Wait for the clip's end, and a moment more. It cannot end by itself before `end`."""
        clock, seen, last = asyncio.get_running_loop().time, False, False
        while not last:
            left = 0 if ended else end + START_UP_SECONDS - clock()
            last = left <= POLL_SECONDS
            await asyncio.sleep(min(left, POLL_SECONDS))
            try:
                state = await self._ha.state(self._id)
            except HomeAssistantError:
                continue  # A speaker plays on without Home Assistant.
            if state is None or state["attributes"].get("restored"):  # It is starting again.
                continue
            player, early = Entity.from_state(state), clock() < end - POLL_SECONDS
            if player.sounding and player.content == url:
                seen = True
                if self._announces and self._habits.may_replace:
                    await self._note_replacing(player)
            elif not player.available:
                if clock() - player.unchanged_for < end:  # We may be looking long after it went.
                    raise _unavailable(player)
            elif early and seen and not self._announces:
                if player.sounding and self._playback.urgent:
                    raise NotNowError(f"Something else was played on {self._id} during the alarm.")
                raise self._stopped()

    async def _note_replacing(self, player: Entity) -> None:
        """It has dropped its music for the clip, and so has ignored the clip's volume too."""
        self._context.replacing.add(self._id)
        self._announces = False
        playback = self._playback
        with suppress(HomeAssistantError):
            await self._restorer.set_volume(
                self._id, playback.speaker_volume, alarm=playback.urgent
            )
            await self._restorer.end_repeat(player)

    async def _stop(self) -> None:
        with suppress(TimeoutError, HomeAssistantError):
            async with asyncio.timeout(_STOP_SECONDS):
                if self._announces:
                    await self._ha.call("button.press", {"entity_id": self._stop_button})
                else:
                    await self._ha.call("media_player.media_stop", {"entity_id": self._leader})

    def _busy(self) -> SpeakerBusyError:
        return SpeakerBusyError(f"{self._id} is in a conversation, or is saying something else.")

    def _muted(self) -> MutedError:
        return MutedError(f"{self._id} is muted.", "Unmute it, or turn it up.")

    def _stopped(self) -> StoppedAtSpeakerError:
        return StoppedAtSpeakerError("Someone stopped it at the speaker.")


def _unavailable(entity: Entity) -> NotNowError:
    cure = "Check the device's power and network."
    error = NotNowError(f"{entity.entity_id} is unavailable.", cure)
    error.away_for = entity.unchanged_for
    return error
