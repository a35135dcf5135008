"""The queue of one speaker: one announcement at a time, by priority and then in order."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from wyoming_pockettts.announce.announcement import Delivery, timestamp
from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.conditions import Conditions, UnoccupiedError
from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.events import Status
from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.announce.quiet import QuietHours
from wyoming_pockettts.announce.speakers import Speaker, Speakers
from wyoming_pockettts.announce.targets.base import (
    LinkDownError,
    NotNowError,
    Playback,
    SpeakerBusyError,
    StoppedAtSpeakerError,
)
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import PocketTTSError, RequestError
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)
EXPIRED = "It could not start before it expired."
# How long a speaker may stay away before it counts as dead. An alarm waits twice as long.
AWAY_SECONDS = 60.0
LINK_DOWN_SECONDS = 300.0  # The same for Home Assistant or the broker, which restart slowly.
FIRST_RETRY_SECONDS = 1.0
# Audio kept for speakers that are behind the others. Past it, they get a new synthesis.
MAX_WAITING_AUDIO_BYTES = 16 * 2**20
_LONGEST_RETRY_SECONDS, _ALARM_RETRY_SECONDS = 10.0, 2.0
_DEAD_SECONDS = 600.0  # For so long after its last failure, a dead speaker is not waited for.
_RESUME_SECONDS = 120.0  # One that was interrupted had started in time, so it gets this much more.
_NEARLY_OVER_SECONDS = 0.5
_CLOCK_CHECK_SECONDS = 1.0  # The clock may be set at any time.
_ALARM_NEAR_SECONDS = 30  # Nothing else starts so shortly before an alarm is repeated.
_CANNOT_STOP = "This speaker cannot be stopped, so it plays what it has been given to the end."
_STOPPING = "The server is stopping."


class DroppedError(PocketTTSError):
    """The message is not worth disturbing anyone, now or later."""

    code = "quiet_hours"


@dataclass(frozen=True)
class QueueParts:
    """What all queues work with."""

    live: LiveSettings
    speakers: Speakers
    service: SpeechService
    chimes: Chimes
    journal: Journal
    quiet: QuietHours
    conditions: Conditions


@dataclass
class _Attempt:
    """A delivery that has the speaker."""

    delivery: Delivery
    playback: Playback
    task: asyncio.Task[None]
    ending: tuple[Status, str] | None = None  # Why it is being cut short.


class _Outage:
    """A run of attempts that the speaker could not take."""

    def __init__(self, error: NotNowError) -> None:
        self.error, self.patience = error, _patience(error)
        self.retry = Deadline.after(0)
        self.rank = 0  # A message above it does not wait for the retry.
        self.given_up = False
        self.tried: Delivery | None = None  # The latest.
        self._began = self._latest = time.monotonic()
        self._waits = Waits(FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)

    @property
    def forgotten(self) -> bool:
        return time.monotonic() - self._latest > _DEAD_SECONDS

    def goes_on_with(self, error: NotNowError) -> bool:
        """A dead speaker that fails in a new way has come back, and is waited for again."""
        changed = self.given_up and error.cause != self.error.cause
        return _patience(error) == self.patience and not (changed or self.forgotten)

    def note(self, error: NotNowError, delivery: Delivery) -> None:
        self.error, self.rank, self._latest = error, delivery.message.rank, time.monotonic()
        self._began = min(self._began, self._latest - error.away_for)
        wait = FIRST_RETRY_SECONDS / 2 if self.patience == math.inf else self._waits.next()
        alarm = delivery.message.urgent
        self.retry = Deadline.after(min(wait, _ALARM_RETRY_SECONDS) if alarm else wait)

    def outlasts(self, delivery: Delivery) -> bool:
        patience = max(self.patience, 2 * AWAY_SECONDS * delivery.message.urgent)
        return self._latest - self._began >= patience


def _patience(error: NotNowError) -> float:
    if isinstance(error, SpeakerBusyError):
        return math.inf
    return LINK_DOWN_SECONDS if isinstance(error, LinkDownError) else AWAY_SECONDS


class SpeakerQueue:
    """Goes by the settings as they are when a turn comes, and not when the message was sent."""

    def __init__(self, parts: QueueParts, speaker: Speaker) -> None:
        self.address = speaker.target.address  # Of one way to the speaker.
        self.waiting: list[Delivery] = []
        self.speaking = False
        self._parts, self._journal = parts, parts.journal
        self._attempt: _Attempt | None = None
        self._outage: _Outage | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._halted = False

    @property
    def idle(self) -> bool:
        return not (self._attempt or self.waiting)

    @property
    def disposable(self) -> bool:
        """Whether a new queue would behave the same."""
        return self.idle and (self._outage is None or self._outage.forgotten)

    @property
    def length(self) -> int:
        """How many have not begun to sound, including one whose audio is still being made."""
        return len(self.waiting) + bool(self._attempt and not self._attempt.playback.started)

    def add(self, delivery: Delivery) -> None:
        self._insert(delivery, first=False)
        self._journal.record(delivery, "queued", *self._obstacle(delivery))
        self.advance()

    def cancel(self, chosen: Callable[[Delivery], bool], reason: str) -> int:
        """End the chosen deliveries with all their repeats, and count them."""
        ended = [delivery for delivery in self.waiting if chosen(delivery)]
        for delivery in ended:
            self.waiting.remove(delivery)
            delivery.repeats_left = 0
            self._conclude(delivery, "cancelled", reason)
        attempt = self._attempt
        ending = attempt and attempt.ending and attempt.ending[0] == "cancelled"
        if attempt and not ending and chosen(attempt.delivery):
            ended.append(attempt.delivery)
            attempt.delivery.repeats_left, attempt.delivery.stopped = 0, True
            if not self._cut_short(attempt, "cancelled", reason):
                self._conclude(attempt.delivery, "cancelled", _CANNOT_STOP)
        self.advance()
        return len(ended)

    def halt(self) -> asyncio.Task[None] | None:
        """Start nothing more, and return what is ending. The rest stays in the journal."""
        if self._timer:
            self._timer.cancel()
        if (attempt := self._attempt) and not self._halted:
            if not attempt.ending:
                over = attempt.playback.started and not attempt.delivery.message.urgent
                attempt.ending = "cancelled" if over else "queued", _STOPPING
            attempt.task.cancel()
        self._halted = True
        return attempt.task if attempt else None

    def advance(self) -> None:
        """Do whatever the time, the settings and the queue now call for."""
        if self._timer:
            self._timer.cancel()
        before = self.speaking, self.length
        if not self._halted:
            self._review()
            following, attempt = self._next(), self._attempt
            if following and not attempt:
                self._begin(following)
            elif following and attempt and following.message.interrupts(attempt.delivery.message):
                self._interrupt(attempt)
            self._set_timer()
        if not self._attempt:
            self.speaking = False
        if before != (self.speaking, self.length):
            self._journal.changed()

    def _held_until(self, delivery: Delivery) -> float | None:
        until = self._parts.quiet.held_until(delivery.message, delivery.speaker, time.time())
        if until and delivery.due.passed():
            delivery.hold(until, self._parts.live.current.announcement_expiry)
        return until

    def _obstacle(self, delivery: Delivery) -> tuple[PocketTTSError | str | None, str | None]:
        """What keeps it waiting, other than the messages before it, and the code for that."""
        if self._parts.conditions.awaits_people(delivery):
            return "It waits for someone to come into the room.", UnoccupiedError.code
        if until := self._held_until(delivery):
            return self._parts.quiet.explain(until), DroppedError.code
        outage, sounding = self._outage, self._attempt and self._attempt.playback.started
        if outage and not (outage.given_up or sounding):
            return outage.error, outage.error.code
        return None, None

    def _review(self) -> None:
        """Keep the reason of each waiting one true, and end those that are too late."""
        for delivery in list(self.waiting):
            why, code = self._obstacle(delivery) if delivery.due.passed() else (None, None)
            if needless := self._parts.conditions.ending(delivery):
                delivery.repeats_left = 0
                self.waiting.remove(delivery)
                self._conclude(delivery, "cancelled", needless)
            elif self._is_dropped(delivery):
                self.waiting.remove(delivery)
                self._conclude(delivery, "cancelled", DroppedError("Quiet hours dropped it."))
            elif delivery.expired:
                self.waiting.remove(delivery)
                self._conclude(delivery, "expired", self._too_late(delivery))
            elif code or delivery.code:
                delivery.explain(why, code)
        attempt = self._attempt
        if self._outage and not (self._outage.given_up or attempt or self._ready()):
            self._outage = (
                None  # Nobody tries the speaker now, so its absence is not known to last.
            )
        if (
            attempt
            and attempt.delivery.expired
            and not (attempt.playback.started or attempt.ending)
        ):
            self._cut_short(attempt, "expired", self._too_late(attempt.delivery))

    def _ready(self) -> list[Delivery]:
        """Those that wait only for the speaker."""
        return [each for each in self.waiting if self._is_ready(each)]

    def _is_ready(self, delivery: Delivery) -> bool:
        conditions = self._parts.conditions
        return delivery.due.passed() and not (
            self._held_until(delivery)
            or conditions.awaits_people(delivery)
            or conditions.awaits_state(delivery)
            or self._parts.quiet.awaits_room(delivery.message, delivery.speaker)
            or conditions.awaits_question(delivery)
        )

    def _is_dropped(self, delivery: Delivery) -> bool:
        return self._parts.quiet.drops(delivery.message, delivery.speaker) and self._is_ready(
            delivery
        )

    def _too_late(self, delivery: Delivery) -> str:
        if self._parts.quiet.held_until(delivery.message, delivery.speaker, time.time()):
            return f"{EXPIRED} Quiet hours held it."
        return f"{EXPIRED} {delivery.reason}" if delivery.code else EXPIRED

    def _next(self) -> Delivery | None:
        """The one that could start now."""
        outage, alarm_near = self._outage, False
        for delivery in () if self._halted else self.waiting:
            message = delivery.message
            if alarm_near and not message.urgent:
                return None
            if self._is_ready(delivery):
                waits = outage and message.rank <= outage.rank and not outage.retry.passed()
                return None if waits else delivery
            alarm_near |= message.urgent and 0 < delivery.due.remaining() < _ALARM_NEAR_SECONDS
        return None

    def _set_timer(self) -> None:
        attempt = self._attempt
        pending = [attempt.delivery] if attempt and not attempt.playback.started else []
        if pending := pending + self.waiting:
            moments = [moment for each in pending for moment in (each.due, each.deadline)]
            moments += [self._outage.retry] if self._outage else []
            waits = (moment.remaining() for moment in moments)
            # Also one that has passed since `advance` looked.
            seconds = min([_CLOCK_CHECK_SECONDS, *(wait for wait in waits if wait > -0.001)])
            self._timer = asyncio.get_running_loop().call_later(seconds, self.advance)

    def _insert(self, delivery: Delivery, *, first: bool) -> None:
        """Put it first or last among those of its priority."""
        lowest_before = delivery.message.rank + first
        place = sum(other.message.rank >= lowest_before for other in self.waiting)
        self.waiting.insert(place, delivery)

    def _interrupt(self, attempt: _Attempt) -> None:
        """One that is as good as over may finish, or it would be heard twice."""
        left = attempt.playback.ends_at() - asyncio.get_running_loop().time()
        if not attempt.ending and left > _NEARLY_OVER_SECONDS:
            self._cut_short(attempt, "queued", "A more urgent message interrupted it.")

    def _cut_short(self, attempt: _Attempt, status: Status, reason: str) -> bool:
        """End the attempt, and say whether at once. Otherwise it ends with its part."""
        if attempt.playback.stoppable and not attempt.ending:
            attempt.task.cancel()  # Only once: a second time would break the target's clean-up.
        attempt.playback.cut_short = True
        attempt.ending = status, reason
        return attempt.playback.stoppable

    def _begin(self, delivery: Delivery) -> None:
        def on_start() -> None:
            self.speaking = True
            delivery.next_due = Deadline.after(message.interval)
            self._journal.record(delivery, "playing")

        parts, announcement, message = self._parts, delivery.announcement, delivery.message
        speaker, settings = delivery.speaker, parts.live.current
        assert speaker  # noqa: S101 - no other is queued
        if announcement.audio is None or announcement.audio.failed:
            speakers = (each.speaker for each in announcement.deliveries if each.open)
            streamed = any(each and each.target.streams for each in speakers)
            announcement.audio = MessageAudio(
                message,
                parts.service,
                parts.chimes,
                settings,
                streamed=streamed,
                media=parts.speakers.media,
            )
        level = message.speaker_volume
        if level is None:
            level = settings.alarm_volume if message.urgent else parts.speakers.volume_for(speaker)
        playback = Playback(
            audio=announcement.audio,
            text=announcement.audio.caption,
            gain=parts.quiet.gain(message, speaker),
            urgent=message.urgent,
            speaker_volume=level,
            lead_in=parts.speakers.lead_in_for(speaker),
            on_start=on_start,
            is_followed=lambda: bool(self._next()),
        )
        self.waiting.remove(delivery)
        parts.conditions.begin(delivery)
        task = asyncio.create_task(self._play(delivery, speaker, playback), name="announcement")
        attempt = self._attempt = _Attempt(delivery, playback, task)
        task.add_done_callback(lambda _: self._end(attempt))

    async def _play(self, delivery: Delivery, speaker: Speaker, playback: Playback) -> None:
        if delivery.message.occupied is True and not await self._parts.speakers.is_occupied(
            speaker
        ):
            raise UnoccupiedError("No sensor shows anyone in its room.")
        await speaker.target.play(playback)
        playback.heard = True

    def _end(self, attempt: _Attempt) -> None:
        delivery, task = attempt.delivery, attempt.task
        error = None if task.cancelled() else task.exception()
        self._attempt, delivery.has_turn = None, False
        if not (task.cancelled() or isinstance(error, NotNowError | UnoccupiedError)):
            self._outage = None
        # A microphone stays gated from one announcement to the next.
        self.speaking = self.speaking and bool(self._next()) and error is None
        if delivery.open:
            self._judge(attempt, error)
        self._limit_audio()
        self.advance()
        self._journal.changed()

    def _judge(self, attempt: _Attempt, error: BaseException | None) -> None:
        delivery, playback = attempt.delivery, attempt.playback
        if playback.heard:
            self._note_done(delivery, playback)
        elif error is None or (attempt.ending and isinstance(error, NotNowError)):
            status, reason = attempt.ending or ("cancelled", _STOPPING)
            if status != "queued":
                self._conclude(delivery, status, reason)
                return
            if playback.started:
                delivery.allow(_RESUME_SECONDS)
            self._insert(delivery, first=True)
            self._journal.record(delivery, "queued", reason)
        elif isinstance(error, NotNowError):
            self._try_later(delivery, error)
        elif isinstance(error, UnoccupiedError | StoppedAtSpeakerError):
            self._conclude(delivery, "cancelled", error)
        elif isinstance(error, PocketTTSError):
            if isinstance(error, RequestError):
                delivery.repeats_left = 0  # It would fail each time.
            self._conclude(delivery, "failed", error)
        else:
            _LOGGER.error("An announcement failed unexpectedly", exc_info=error)
            unknown = PocketTTSError("An unexpected error occurred.", "The log has the details.")
            self._conclude(delivery, "failed", unknown)

    def _note_done(self, delivery: Delivery, playback: Playback) -> None:
        delivery.answer, delivery.link = playback.answer, playback.link
        if playback.answer:
            delivery.repeats_left = 0
        if delivery.message.ask and not playback.answer:
            self._conclude(delivery, "done", "Nobody answered.", "unanswered")
        else:
            self._conclude(delivery, "done", *playback.audio.notice)

    def _try_later(self, delivery: Delivery, error: NotNowError) -> None:
        """Once the speaker counts as dead, all that waited for it fail, so that none pile up."""
        outage, news = self._outage, delivery.status == "playing"
        if not (outage and outage.goes_on_with(error)):
            outage = self._outage = _Outage(error)
            news = True
        outage.note(error, delivery)
        self._insert(delivery, first=True)
        # One refusal must not cost an alarm, whatever the speaker did before.
        once_more = delivery.message.urgent and outage.tried is not delivery and not error.away_for
        outage.given_up, outage.tried = outage.outlasts(delivery) and not once_more, delivery
        if not outage.given_up:
            if news:
                self._journal.record(delivery, "queued", error)
            return
        outage.retry = Deadline.after(0)
        for each in self._ready():
            if outage.outlasts(each):
                self.waiting.remove(each)
                self._conclude(each, "failed", error)

    def _conclude(
        self,
        delivery: Delivery,
        status: Status,
        why: PocketTTSError | str | None = None,
        code: str | None = None,
    ) -> None:
        """One time is over. A speaker that failed may be back for the next."""
        message = delivery.message
        if (own := message.deadline()) and own.passed():
            delivery.repeats_left = 0
        delivery.times_said += status == "done"
        if status == "done" or isinstance(why, StoppedAtSpeakerError):
            delivery.heard_at = timestamp()
        short = not delivery.repeats_left and delivery.times_said < (message.repeat or 0)
        if status == "done" and short and not (why or delivery.answer):
            why, code = (
                f"It was said {delivery.times_said} of {message.repeat} times.",
                "incomplete",
            )
        self._journal.record(delivery, status, why, code)
        if delivery.open:
            missed = "" if status == "done" else f" The last time was missed. {delivery.reason}"
            delivery.move_to_repeat(self._parts.live.current.announcement_expiry)
            self._insert(delivery, first=False)
            self._journal.record(delivery, "queued", f"It will be repeated.{missed}")

    def _limit_audio(self) -> None:
        kept = 0
        for item in self._journal.open:
            if item.audio and not any(delivery.has_turn for delivery in item.deliveries):
                kept += item.audio.size
                if kept > MAX_WAITING_AUDIO_BYTES:
                    item.discard_audio()
