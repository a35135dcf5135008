"""Has short replies heard while the house is quiet, and keeps the audio of each that is right."""

import asyncio
import logging
import time
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from wyoming_pockettts.errors import ModelError, RequestError, SynthesisError
from wyoming_pockettts.listening.comparison import Comparison, compare_plan, may_mislead
from wyoming_pockettts.listening.hearing import Sources
from wyoming_pockettts.listening.ledger import Ledger, Outcome, Reply, ledger_file, write_ledger
from wyoming_pockettts.listening.phrases import phrases_of
from wyoming_pockettts.listening.transcriber import Transcriber, TranscriberLanguageError
from wyoming_pockettts.speech.attempts import Said
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.request import Audio

_LOGGER = logging.getLogger(__name__)

MAX_WORDS = 4
_MAX_CHARS = 200  # Of its text, and of its instructions.
_CONTROL_SENTENCES = 3


@dataclass(frozen=True, kw_only=True)
class Pace:
    """When and how much is checked."""

    quiet_seconds: float = 60.0  # Without speech, before a round begins.
    round_seconds: float = 600.0  # Between rounds, if nothing is spoken.
    rest: float = 2.0  # Times a clip's work, after it: the listener must be free for the house.
    tries: int = 6
    clips_a_day: int = 500
    seconds_a_day: float = 1800.0


class _DayIsSpentError(Exception):
    """The day's share of work is done."""


@dataclass(frozen=True)
class _Attempt:
    audio: Audio
    heard: str
    comparison: Comparison


class ShortReplies:
    """Making it blocks; then use it from the event loop. A round may be cancelled at any time.

    Attributes:
        outcomes: Those of the replies that are in use, by cache key.
        waiting: How many more the last round found to check.
        problems: Why a voice is not checked today, by voice and language.

    """

    def __init__(self, service: Sources, pace: Pace, notify: Callable[[str], None]) -> None:
        self._service, self._pace, self._notify = service, pace, notify
        self._file = ledger_file(service.live.current)
        self._on_disk = self._file.exists()
        self._ledger = Ledger.read(self._file)
        self._written = ""
        self._rested_at = 0.0
        self._understood: set[tuple[str, str]] = set()
        self.outcomes: dict[str, Outcome] = {}
        self.waiting = 0
        self.problems: dict[tuple[str, str], str] = {}

    @property
    def is_day_spent(self) -> bool:
        ledger, pace = self._ledger, self._pace
        spent = ledger.clips >= pace.clips_a_day or ledger.seconds >= pace.seconds_a_day
        return spent and ledger.day == _today()

    def note(self, said: Said) -> None:
        """Learn of a sentence that the house has said."""
        request = said.request
        voice, text = request.voice or "", str(request.text)
        self._ledger.note_voice(voice, said.language)
        if len(text) <= _MAX_CHARS and len(said.words.split()) <= MAX_WORDS:
            reply = Reply.model_construct(
                text=text,
                voice=voice,
                language=request.language,
                speed=request.speed,
                volume=request.volume,
                temperature=request.temperature,
                instructions=request.instructions,
                sample_rate=request.sample_rate,
            )
            self._ledger.note_said(reply)

    async def check(self, transcriber: Transcriber) -> None:
        """One round, until all is checked or the day's work is done. Raises TranscriberError."""
        await self._begin(transcriber)
        try:
            due = await self._survey()
            self.waiting = len(due)
            with suppress(_DayIsSpentError):
                for reply in due:
                    async with self._open(reply) as plan:
                        if plan and await self._is_understood(plan, transcriber):
                            await self._check(plan, transcriber)
                            await self._save()
                    self.waiting -= 1
        finally:
            await self._save()

    async def _begin(self, transcriber: Transcriber) -> None:
        if self._on_disk and not await asyncio.to_thread(self._file.exists):
            self._ledger.said, self._ledger.outcomes, self._written = [], {}, ""
        ledger = self._ledger
        if ledger.listener != transcriber.uri:  # This one may hear what the last did not.
            ledger.outcomes = {key: each for key, each in ledger.outcomes.items() if each.right}
        if (ledger.day, ledger.listener) != (_today(), transcriber.uri):
            self.problems, self._understood = {}, set()
        if ledger.day != _today():
            ledger.day, ledger.clips, ledger.seconds = _today(), 0, 0.0
        ledger.listener = transcriber.uri

    async def _survey(self) -> list[Reply]:
        """Those that have no outcome, as a new voice, speed or pronunciation makes a new key."""
        due: dict[str, Reply] = {}
        outcomes = {}
        for reply in await self._replies():
            async with self._open(reply) as plan:
                if not (plan and plan.key):
                    continue
                outcome = self._ledger.outcomes.get(plan.key)
                if outcome and (not outcome.kept or await self._service.attempts.cached(plan)):
                    outcomes[plan.key] = outcome
                    self._ledger.note_outcome(plan.key, outcome)
                else:
                    due.setdefault(plan.key, reply)
        self.outcomes = outcomes
        return list(due.values())

    async def _replies(self) -> list[Reply]:
        """What the house has said, and then the stock replies of each voice, commonest first."""
        voices = [*reversed(self._ledger.voices)]
        for model in list(self._service.models.values()):
            with suppress(RequestError):
                voice = await self._service.catalog.find(None, model.languages[0])
                voices.append((voice.name, model.languages[0]))
        stock = [
            (rank, Reply(text=text, voice=name, language=language))
            for name, language in dict.fromkeys(voices)
            if (phrases := phrases_of(language))
            for rank, text in enumerate(phrases.replies)
        ]
        stock.sort(key=lambda ranked: ranked[0])
        return [*reversed(self._ledger.said), *(reply for _, reply in stock)]

    @asynccontextmanager
    async def _open(self, reply: Reply) -> AsyncIterator[SentencePlan | None]:
        """None if it cannot be checked. Loading a model could push out one that the house needs."""
        service, plan = self._service, None
        try:
            voice = await service.catalog.find(reply.voice, reply.language)
            if service.pool.status(service.models[voice.model]).state == "ready":
                async with service.attempts.open(reply.request()) as plan:
                    yield plan if phrases_of(plan.utterance.language or "") else None
        except (RequestError, ModelError, SynthesisError) as error:
            _LOGGER.debug("Not checking %r: %s", reply.text, error)
        if plan is None:
            yield None

    async def _is_understood(self, plan: SentencePlan, transcriber: Transcriber) -> bool:
        """Whether this listener can judge this voice at all, which whole sentences show."""
        subject = voice, language = plan.voice.meant.name, plan.utterance.language or ""
        if subject not in self._understood and subject not in self.problems:
            try:
                await transcriber.describe(language)
                await self._hear_sentences(voice, language, transcriber)
            except TranscriberLanguageError as error:
                self.problems[subject] = str(error)
                self._notify(str(error))
            else:
                self._understood.add(subject)
        return subject in self._understood

    async def _hear_sentences(self, voice: str, language: str, transcriber: Transcriber) -> None:
        phrases = phrases_of(language)
        for text in phrases.sentences[:_CONTROL_SENTENCES] if phrases else ():
            async with self._open(Reply(text=text, voice=voice, language=language)) as plan:
                attempt = plan and await self._attempt(plan, 0, transcriber)
                if attempt and attempt.comparison.errors * 2 <= attempt.comparison.words:
                    return
        raise TranscriberLanguageError(
            f"The listener at {transcriber.uri} does not understand whole sentences in {language}, "
            "so short replies stay unchecked.",
            "Either it is set to another language, or the voice "
            "is unclear. Run the listening check to hear which.",
        )

    async def _check(self, plan: SentencePlan, transcriber: Transcriber) -> None:
        text, language = plan.sentence.text, plan.utterance.language or ""
        attempts: list[_Attempt] = []
        for number in range(self._pace.tries):
            seed = zlib.crc32(text.encode(errors="replace")) + number
            if attempt := await self._attempt(plan, seed, transcriber):
                attempts.append(attempt)
                # At temperature 0, all seeds sound the same.
                if not attempt.comparison.errors or plan.utterance.sampling.temperature == 0:
                    break
        best = await asyncio.to_thread(_best, attempts, text, language)
        key = plan.key or ""
        if best:
            await self._service.attempts.keep(plan, best.audio.pcm)
        shown = best or (attempts[-1] if attempts else None)
        self.outcomes[key] = outcome = Outcome(
            text=text,
            voice=plan.voice.meant.name,
            language=language,
            right=bool(best and not best.comparison.errors),
            heard=shown.heard if shown else "",
            kept=bool(best),
            sample_rate=plan.sample_rate,
        )
        self._ledger.note_outcome(key, outcome)

    async def _attempt(
        self, plan: SentencePlan, seed: int, transcriber: Transcriber
    ) -> _Attempt | None:
        """None if the model fails with this seed."""
        if self.is_day_spent:
            raise _DayIsSpentError
        await asyncio.sleep(self._rested_at - time.monotonic())
        language, began = plan.utterance.language or "", time.monotonic()
        self._ledger.clips += 1
        try:
            audio = await self._service.attempts.speak(plan, seed)
            heard = await transcriber.transcribe(audio, language)
        except SynthesisError:
            return None
        finally:
            self._ledger.seconds += (worked := time.monotonic() - began)
            self._rested_at = time.monotonic() + worked * self._pace.rest
        return _Attempt(audio, heard, await asyncio.to_thread(compare_plan, plan, heard))

    async def _save(self) -> None:
        if (content := self._ledger.model_dump_json()) != self._written:
            self._on_disk = await asyncio.to_thread(write_ledger, self._file, content)
            self._written = content


def _best(attempts: list[_Attempt], text: str, language: str) -> _Attempt | None:
    """The right attempt, or the nearest: a listener mishears too, and chance would choose worse."""
    safe = [
        each for each in attempts if not may_mislead(text, each.heard, each.comparison, language)
    ]
    return max(
        safe,
        key=lambda attempt: (not attempt.comparison.errors, attempt.comparison.likeness),
        default=None,
    )


def _today() -> str:
    return datetime.now(UTC).astimezone().date().isoformat()
