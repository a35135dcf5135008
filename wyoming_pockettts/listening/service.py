"""Listening in a running server: short replies when the house is quiet, and checks on request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from wyoming_pockettts.errors import ConflictError, PocketTTSError
from wyoming_pockettts.listening.hearing import Sources
from wyoming_pockettts.listening.ledger import Outcome
from wyoming_pockettts.listening.replies import Pace, ShortReplies
from wyoming_pockettts.listening.transcriber import Transcriber, TranscriberError
from wyoming_pockettts.listening.verification import Verification
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)

RepliesState = Literal["off", "fixed_seed", "no_cache", "waiting", "checking", "day_spent"]


@dataclass(frozen=True, kw_only=True)
class RepliesStatus:
    """`misheard` are the replies that no seed got right, by the name of their clip."""

    state: RepliesState
    right: int
    waiting: int
    misheard: dict[str, Outcome]
    problems: list[str]


class Listening:
    """Works while it is entered.

    Attributes:
        found: A listener that the add-on has found. It is used unless the setting names one.
        verification: The check that is running, if one is.
        verification_error: Why the last one ended without a report.
        rounds: How many rounds of short replies have ended by themselves.

    """

    def __init__(
        self,
        service: Sources,
        pace: Pace | None = None,
    ) -> None:
        self._service, self._pace = service, pace or Pace()
        self._settings = service.live.current
        self._stirred = asyncio.Event()  # There was speech, or a change of listener.
        self._round: asyncio.Task[None] | None = None
        self._verifying: asyncio.Task[None] | None = None
        self._problem: str | None = None
        self.found: str | None = None
        self.verification: Verification | None = None
        self.verification_error: str | None = None
        self.rounds = 0

    async def __aenter__(self) -> Self:
        service = self._service
        self._replies = await asyncio.to_thread(ShortReplies, service, self._pace, _warn)
        self._following = asyncio.create_task(self._follow_speech())
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        await _end(self._following, self._watching, self._round, self._verifying)

    @property
    def uri(self) -> str | None:
        named = self._settings.listener
        return None if named == "off" else named or self.found

    async def apply_settings(self, settings: Settings) -> None:
        before, self._settings = self.uri, settings
        if self.uri != before:
            self._problem = self.verification_error = None
            self._replies.problems = {}
            self._stir()
            await _end(self._verifying)

    def offer(self, uri: str) -> None:
        """Take note of a listener that was found."""
        if self.found != uri:
            self.found = uri
            if self.uri == uri:
                _LOGGER.info("Speech is checked by the speech-to-text service at %s", uri)
                self._stir()

    def replies(self) -> RepliesStatus:
        state, outcomes = self._state(), self._replies.outcomes
        problems = [self._problem, *self._replies.problems.values()] if self.uri else []
        return RepliesStatus(
            state=state,
            right=sum(outcome.right for outcome in outcomes.values()),
            waiting=self._replies.waiting,
            misheard={key: outcome for key, outcome in outcomes.items() if not outcome.right},
            problems=list(dict.fromkeys(filter(None, problems))),
        )

    def verify(self) -> None:
        """Start the listening check, unless it is running. Raises ConflictError."""
        if not self.uri:
            raise ConflictError("No speech-to-text service is set.", "Name one with --listener.")
        if not self.verification:
            check = Verification(self._service, Transcriber(self.uri))
            self.verification, self.verification_error = check, None
            self._stir()
            self._verifying = asyncio.create_task(self._verify(check))
            self._verifying.add_done_callback(lambda _: setattr(self, "verification", None))

    async def stop_verifying(self) -> None:
        await _end(self._verifying)

    def _state(self) -> RepliesState:
        settings = self._service.live.current
        if not self.uri:
            return "off"
        if settings.seed is not None:
            return "fixed_seed"
        if not settings.cache:
            return "no_cache"
        if self._replies.is_day_spent:
            return "day_spent"
        is_working = self._round and not self._round.done() and self._replies.waiting
        return "checking" if is_working else "waiting"

    async def _follow_speech(self) -> None:
        while True:
            for said in await self._service.attempts.said.take():
                self._stir()
                if self.uri:
                    self._replies.note(said)

    def _stir(self) -> None:
        self._stirred.set()
        if self._round:
            self._round.cancel()

    async def _watch(self) -> None:
        while True:
            while await self._is_stirred_within(self._pace.quiet_seconds) or (
                self._service.service.is_busy or self.verification
            ):
                self._stirred.clear()
            if not self._stirred.is_set() and self._state() in {"waiting", "day_spent"}:
                self._round = asyncio.create_task(self._guarded(self._check_replies))
                await asyncio.wait([self._round])
            await self._is_stirred_within(self._pace.round_seconds)

    async def _is_stirred_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stirred.wait()
        return self._stirred.is_set()

    async def _check_replies(self) -> None:
        try:
            await self._replies.check(Transcriber(self.uri or ""))
        except TranscriberError as error:
            # One notice, however its failing changes, until it has worked again.
            if not self._problem:
                _warn(str(error))
            self._problem = str(error)
        else:
            self._problem = None
        self.rounds += 1

    async def _verify(self, check: Verification) -> None:
        try:
            await check.run()
        except PocketTTSError as error:
            self.verification_error = str(error)
        except Exception:
            _LOGGER.exception("The listening check failed")
            self.verification_error = "The check failed. See the log."
        else:
            self._replies.problems = {}  # Whoever ran it may have mended the listener.

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            expected = isinstance(error, PocketTTSError | OSError)
            _LOGGER.warning("Listening was broken off. %s", error, exc_info=not expected)


def _warn(notice: str) -> None:
    _LOGGER.warning("%s", notice)


async def _end(*tasks: asyncio.Task[None] | None) -> None:
    running = [task for task in tasks if task]
    for task in running:
        task.cancel()
    if running:
        await asyncio.wait(running)
