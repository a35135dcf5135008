"""Listening in a running server.

A short reply that the house has said is heard once in a quiet moment, and is made again only if
that take was wrong. What was said is kept in memory, and nowhere else.
"""

import asyncio
import logging
import secrets
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal, Self

from wyoming_pockettts.errors import (
    ConflictError,
    ModelError,
    PocketTTSError,
    RequestError,
    SynthesisError,
)
from wyoming_pockettts.listening.comparison import compare_plan
from wyoming_pockettts.listening.sentences import SENTENCES
from wyoming_pockettts.listening.transcriber import (
    Transcriber,
    TranscriberError,
    TranscriberLanguageError,
)
from wyoming_pockettts.listening.verification import Sources, Verification
from wyoming_pockettts.problems import Problem, Problems
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.marks import Said
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.request import Audio
from wyoming_pockettts.system.waits import Waits

_LOGGER = logging.getLogger(__name__)

MAX_WORDS = 4
MAX_WAITING = 200
MAX_REMEMBERED = 1000
NEW_TAKES = 5
QUIET_SECONDS = 60.0
REST = 2.0  # Times a clip's work, after it: the listener must be free for the house's commands.
RETRY_SECONDS = 5.0, 300.0

RepliesState = Literal["off", "fixed_seed", "no_cache", "no_language", "waiting"]


@dataclass(frozen=True)
class Misheard:
    """A reply of which no take was heard right. `heard` is for the take that the house hears."""

    text: str
    voice: str
    language: str
    heard: str


@dataclass(frozen=True, kw_only=True)
class RepliesStatus:
    """Since the server started. `right` includes the `remade`, and `misheard` goes by clip."""

    state: RepliesState
    right: int
    remade: int
    waiting: int
    misheard: dict[str, Misheard]


@dataclass(frozen=True)
class _HeardTake:
    said: Said
    checksum: int
    misheard_as: str | None = None
    remade: bool = False


class Listening:
    """Works while it is entered. Use it from the event loop.

    Attributes:
        verification: The listening check that is running, if one is.
        verification_error: Why the last one ended without a report.

    """

    def __init__(self, sources: Sources, problems: Problems) -> None:
        self._sources, self._problems = sources, problems
        self._assist_languages: frozenset[str] = frozenset()
        self._waiting: dict[str, Said] = {}  # By cache key, the oldest first.
        self._heard: dict[str, _HeardTake] = {}
        self._news = asyncio.Event()
        self._spoke_at = self._rested_at = 0.0
        self._verifying: asyncio.Task[None] | None = None
        self.verification: Verification | None = None
        self.verification_error: PocketTTSError | None = None

    async def __aenter__(self) -> Self:
        self._uri_in_use = self.uri
        self._collecting = asyncio.create_task(self._collect())
        self._working = asyncio.create_task(self._work())
        return self

    async def __aexit__(self, *_: object) -> None:
        await _end(self._collecting, self._working, self._verifying)

    @property
    def uri(self) -> str | None:
        return self._sources.live.current.listener_uri

    @property
    def problems(self) -> list[Problem]:
        return self._problems.of("listener")

    @property
    def found(self) -> str | None:
        """The address of the Whisper add-on, whether or not it is the listener."""
        found: str | None = self._sources.live.found.get("listener")
        return found

    @property
    def assist_languages(self) -> frozenset[str]:
        """Those that a pipeline uses the Whisper add-on for.

        It is asked in no other, as it would download a model for that language and keep it loaded.
        """
        return self._assist_languages

    @assist_languages.setter
    def assist_languages(self, languages: frozenset[str]) -> None:
        if languages != self._assist_languages:
            self._assist_languages = languages
            self._news.set()

    async def apply_settings(self, _: Settings) -> None:
        """Another listener may hear what the last did not."""
        if self.uri != self._uri_in_use:
            self._uri_in_use, self.verification_error = self.uri, None
            misheard = [key for key, take in self._heard.items() if take.misheard_as is not None]
            self._waiting |= {key: self._heard.pop(key).said for key in misheard}
            if not self.uri:
                self._waiting.clear()
                self._heard.clear()
            self._problems.clear("listener")
            await _end(self._verifying, self._start_afresh())

    async def forget_speech(self) -> int:
        """Forget all that was said, with its cached audio. Returns how many sentences that was."""
        self._waiting.clear()
        self._heard.clear()
        await _end(self._start_afresh())
        return await self._sources.attempts.forget_all()

    def replies(self) -> RepliesStatus:
        takes = self._heard.values()
        misheard = {
            said.key: Misheard(
                str(said.request.text), said.request.voice or "", said.language, heard
            )
            for said, heard in ((take.said, take.misheard_as) for take in takes)
            if heard is not None
        }
        return RepliesStatus(
            state=self._state(),
            right=len(takes) - len(misheard),
            remade=sum(take.remade for take in takes),
            waiting=sum(said.key not in self._heard for said in self._due()),
            misheard=misheard,
        )

    async def audio_of(self, key: str) -> Audio | None:
        """What the house hears of a reply that was checked."""
        if take := self._heard.get(key):
            async with self._open(take.said) as plan:
                if plan and (pcm := await self._sources.attempts.cached(plan)):
                    return Audio(pcm=pcm, sample_rate=plan.sample_rate)
        return None

    def verify(self) -> None:
        """Start the listening check, unless it is running. Raises ConflictError."""
        if not self.uri:
            raise ConflictError(
                "No speech-to-text service is set.", "Name one first.", setting="listener"
            )
        if not self.verification:
            check = Verification(self._sources, Transcriber(self.uri), self._allowed_languages())
            self.verification, self.verification_error = check, None
            self._verifying = asyncio.create_task(self._verify(check))

    async def stop_verifying(self) -> None:
        await _end(self._verifying)
        self.verification = None

    async def _verify(self, check: Verification) -> None:
        try:
            await check.run()
        except PocketTTSError as error:
            self.verification_error = error
        except Exception:
            _LOGGER.exception("The listening check failed")
            self.verification_error = PocketTTSError("The check failed.", "See the log.")
        finally:
            self.verification = None
            self._news.set()  # Whoever ran it may have mended the listener.

    def _allowed_languages(self) -> frozenset[str]:
        return self._assist_languages if self.uri == self.found else frozenset(SENTENCES)

    def _state(self) -> RepliesState:
        settings = self._sources.live.current
        if not self.uri:
            return "off"
        if settings.seed is not None:
            return "fixed_seed"
        if not settings.cache:
            return "no_cache"
        spoken = (code for model in self._sources.models.values() for code in model.languages)
        return "no_language" if self._allowed_languages().isdisjoint(spoken) else "waiting"

    def _due(self) -> list[Said]:
        allowed = self._allowed_languages()
        return [said for said in self._waiting.values() if said.language in allowed]

    def _start_afresh(self) -> asyncio.Task[None]:
        """Returns the work so far, for the caller to end."""
        old, self._working = self._working, asyncio.create_task(self._work())
        old.cancel()
        return old

    async def _collect(self) -> None:
        while True:
            for said in await self._sources.attempts.said.take():
                if self.uri and said.language in SENTENCES and len(said.words.split()) <= MAX_WORDS:
                    self._waiting[said.key] = said
            for key in list(self._waiting)[:-MAX_WAITING]:
                del self._waiting[key]
            self._spoke_at = time.monotonic()
            self._news.set()

    async def _work(self) -> None:
        waits = Waits(*RETRY_SECONDS)
        while True:
            self._news.clear()
            try:
                await self._hear_all()
            except TranscriberError as error:
                self._problems.report("listener", error)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), waits.next())
            except Exception:
                _LOGGER.exception("Checking short replies failed")
                self._waiting.clear()
                await self._news.wait()
            else:
                self._problems.clear("listener")
                waits.reset()
                await self._news.wait()

    async def _hear_all(self) -> None:
        """Raises TranscriberError. For a language that it lacks, only when the rest are heard."""
        if not (uri := self.uri):
            return
        transcriber, lacking = Transcriber(uri), None
        # A service that someone named must be there. One that was only found need not be.
        if uri != self.found and not self._due():
            await transcriber.languages()
        await self._drop_outdated()
        for language in sorted({said.language for said in self._due()}):
            try:
                await self._await_quiet()
                await transcriber.describe(language)
            except TranscriberLanguageError as error:
                lacking = error
                continue
            while said := next((each for each in self._due() if each.language == language), None):
                if take := await self._hear(said, transcriber):
                    self._remember(take)
                self._waiting.pop(said.key, None)
        if lacking:
            raise lacking

    async def _drop_outdated(self) -> None:
        """A misheard reply goes from the list once it is respelled, or its voice has gone."""
        for key, take in list(self._heard.items()):
            if take.misheard_as is not None:
                async with self._open(take.said) as plan:
                    if not plan:
                        self._heard.pop(key, None)

    async def _hear(self, said: Said, transcriber: Transcriber) -> _HeardTake | None:
        """If no new take is right, the first stays: a small listener mishears many short ones."""
        attempts, first = self._sources.attempts, None
        for number in range(1 + NEW_TAKES):
            await self._await_quiet()
            began = time.monotonic()
            async with self._open(said) as plan:
                if not plan or said.language not in self._allowed_languages():
                    return None
                pcm = await (self._new_take(plan) if number else attempts.cached(plan)) or b""
                known, checksum = self._heard.get(said.key), zlib.crc32(pcm)
                is_forgotten = said.was_cached and not pcm
                if not number and (is_forgotten or (known and known.checksum == checksum)):
                    return None
                audio = Audio(pcm=pcm, sample_rate=plan.sample_rate)
                heard = await transcriber.transcribe(audio, said.language) if pcm else ""
                self._rested_at = time.monotonic() + (time.monotonic() - began) * REST
                if pcm and not (await asyncio.to_thread(compare_plan, plan, heard)).errors:
                    if number:
                        await attempts.keep(plan, pcm)
                    return _HeardTake(said, checksum, remade=number > 0)
                first = first or _HeardTake(said, checksum, misheard_as=heard)
                if plan.utterance.sampling.temperature == 0:
                    break  # Every take is the same.
        return first

    async def _new_take(self, plan: SentencePlan) -> bytes | None:
        with suppress(SynthesisError):
            return (await self._sources.attempts.speak(plan, secrets.randbits(32))).pcm
        return None

    def _remember(self, take: _HeardTake) -> None:
        self._heard.pop(take.said.key, None)
        self._heard[take.said.key] = take
        if len(self._heard) > MAX_REMEMBERED:
            del self._heard[next(iter(self._heard))]

    @asynccontextmanager
    async def _open(self, said: Said) -> AsyncIterator[SentencePlan | None]:
        """None if it is said otherwise by now, or if its model would have to be loaded for it."""
        sources, plan = self._sources, None
        async with AsyncExitStack() as stack:
            with suppress(RequestError, ModelError, SynthesisError):
                voice = await sources.catalog.find(said.request.voice, said.request.language)
                if sources.pool.status(sources.models[voice.model]).state == "ready":
                    plan = await stack.enter_async_context(sources.attempts.open(said.request))
            yield plan if plan and plan.key == said.key else None

    async def _await_quiet(self) -> None:
        while True:
            if self._sources.service.is_busy or self.verification:
                self._spoke_at = time.monotonic()
            left = max(self._spoke_at + QUIET_SECONDS, self._rested_at) - time.monotonic()
            if left <= 0:
                return
            await asyncio.sleep(min(left, 1))


async def _end(*tasks: asyncio.Task[None] | None) -> None:
    running = [task for task in tasks if task]
    for task in running:
        task.cancel()
    if running:
        await asyncio.wait(running)
