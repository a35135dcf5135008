"""How speech is doing: its status, and its part of the list of problems."""

import asyncio
import logging
from collections import deque
from dataclasses import dataclass
from typing import Literal

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import lighter_choice
from wyoming_pockettts.errors import ModelError, NotFoundError, PocketTTSError, SynthesisError
from wyoming_pockettts.models.pool import SLOW_SPEED, ModelPool, ModelStatus
from wyoming_pockettts.models.selection import ServedModels
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.speech.pacing import Pacer
from wyoming_pockettts.system.callbacks import Callbacks
from wyoming_pockettts.text.lexicon import Lexicon
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.menu import restated
from wyoming_pockettts.voices.resolver import VoicePreparer, VoiceResolver

_LOGGER = logging.getLogger(__name__)

POLL_SECONDS = 2.0
_RECENT_NOTICES = 10
_RECENT_REPLIES = 100
# One failure may be its text's fault.
_FAILURES_IN_A_ROW = 2

State = Literal["starting", "downloading", "ready", "degraded"]


@dataclass(frozen=True, kw_only=True)
class Pace:
    """How the model of the latest streamed reply keeps up.

    `speed` is in times real time. `gaps` fell inside a sentence and `waits` between two, in the
    last hundred replies. `held_seconds` is that of the latest one.
    """

    speed: float | None
    slow: bool
    gaps: int
    waits: int
    held_seconds: float
    advice: str | None


@dataclass(frozen=True, kw_only=True)
class Status:
    """`speaking` is the model that really answers a request for the default voice.

    `notices` are the latest times that something other than what was asked for happened.
    """

    state: State
    cause: str | None
    speaking: str | None
    standby: bool
    models: tuple[ModelStatus, ...]
    notices: tuple[str, ...]
    pace: Pace


class Monitor:
    """Use it from the event loop only. Only `run` and `check_lexicon` wait for anything."""

    def __init__(  # noqa: PLR0913
        self,
        problems: Problems,
        *,
        models: ServedModels,
        pool: ModelPool,
        catalog: VoiceCatalog,
        resolver: VoiceResolver,
        preparer: VoicePreparer,
        lexicon: Lexicon,
    ) -> None:
        self.changed: Callbacks[[]] = Callbacks()  # Called soon after each request has ended.
        self._problems, self._models, self._pool, self._lexicon = problems, models, pool, lexicon
        self._catalog, self._resolver, self._preparer = catalog, resolver, preparer
        self._notices: deque[str] = deque(maxlen=_RECENT_NOTICES)
        self._failures: deque[PocketTTSError] = deque(maxlen=_FAILURES_IN_A_ROW)
        self._replies: deque[Pacer] = deque(maxlen=_RECENT_REPLIES)
        self._streamed_by: Model | None = None
        self._slow: set[str] = set()  # A model that only makes files may be as slow as it likes.

    def note_request(
        self, notices: list[str], *, spoke: bool, failure: PocketTTSError | None
    ) -> None:
        """A request that had a voice has ended."""
        for notice in notices:
            _LOGGER.warning("%s", notice)
            if notice in self._notices:
                self._notices.remove(notice)
            self._notices.append(notice)
        failures = [*self._failures]
        if isinstance(failure, ModelError | SynthesisError):
            self._failures.append(failure)
        elif spoke and not failure:
            self._failures.clear()
        if notices or failures != [*self._failures]:
            self.update()
        asyncio.get_running_loop().call_soon(self.changed)

    def note_stream(self, model: Model, pacer: Pacer) -> None:
        """A request that was played as it came has ended."""
        self._streamed_by = model
        self._replies.append(pacer)
        if self._pool.is_slow(model) != (model.name in self._slow):
            self._slow ^= {model.name}
            self.update()

    async def run(self) -> None:
        """Notice what is mended while nobody asks for speech."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.check_lexicon()
            self.update()

    async def check_lexicon(self) -> None:
        errors = await asyncio.to_thread(self._lexicon.problems)
        self._problems.replace("lexicon", {error.cause: error for error in errors})

    def update(self) -> None:
        """Make the list of problems say what is so."""
        served = self._models.values()
        self._problems.replace("model", self._model_faults())
        self._problems.replace("standby", self._standby_faults())
        slow = {model.name: _too_slow(model) for model in served if model.name in self._slow}
        self._problems.replace("speed", slow)
        self._problems.replace("voices", self._voice_faults())

    def status(self) -> Status:
        pool, served = self._pool, self._models.values()
        standbys = filter(None, map(pool.standby_for, served))
        models = {model.name: pool.status(model) for model in (*served, *standbys)}
        speaking = default = self._catalog.default_model()
        standby = pool.standby_for(default)
        faults = [*self._model_faults().values()]
        is_silent = len(self._failures) == _FAILURES_IN_A_ROW
        try:
            voice = self._catalog.default()
        except NotFoundError:
            is_silent = True
        else:
            speaking = self._resolver.foresee(self._resolver.answer_with(voice)).model
            if error := self._preparer.failure(voice):
                faults.append(restated(error, f"The default voice {voice.name!r} cannot be made."))
        faults += [
            error for name, error in self._standby_faults().items() if name not in self._models
        ]
        # A model that was unloaded to save memory loads again when it is asked for.
        able = pool.has_loaded(speaking) and not (pool.failure(speaking) or is_silent)
        state: State = "degraded" if faults else "ready" if able else "starting"
        if state == "starting" and pool.status(speaking).state == "downloading":
            state = "downloading"
        return Status(
            state=state,
            cause=" ".join(map(str, faults)) or None,
            speaking=speaking.name if able else None,
            standby=able and standby is not None and speaking.name == standby.name,
            models=tuple(models.values()),
            notices=tuple(self._notices),
            pace=self._pace(self._streamed_by or speaking),
        )

    def _model_faults(self) -> dict[str, PocketTTSError]:
        faults: dict[str, PocketTTSError] = {}
        for name, model in self._models.items():
            if error := self._pool.failure(model):
                old = self._models.predecessor_of(model)
                meanwhile = f" {old.name} goes on speaking." if old else ""
                cure = error.cure or "The server tries again by itself."
                faults[name] = ModelError(error.cause + meanwhile, cure, setting=error.setting)
        try:
            self._catalog.default()
        except NotFoundError as error:
            # A repository's voices are known only once it has loaded.
            if self._pool.has_loaded(self._catalog.default_model()):
                faults["no voice"] = error
        if len(self._failures) == _FAILURES_IN_A_ROW:
            last = self._failures[-1]
            cause = f"The last {_FAILURES_IN_A_ROW} requests failed. {last.cause}"
            faults["requests"] = SynthesisError(cause, last.cure, setting=last.setting)
        return faults

    def _standby_faults(self) -> dict[str, PocketTTSError]:
        """By the name of the model that one speaks for, or its own if it has failed too."""
        faults: dict[str, PocketTTSError] = {}
        for name, model in self._models.items():
            standby = self._pool.standby_for(model)
            old = self._models.predecessor_of(model)
            if standby is None or (old and old.name != standby.name):
                continue
            if error := self._pool.failure(standby):
                cause = f"The standby cannot speak for {name}. {error.cause}"
                faults[standby.name] = ModelError(cause, error.cure, setting=error.setting)
            elif self._pool.has_loaded(standby):
                faults[name] = ModelError(
                    f"The {standby.attribution.name} voice {standby.name} speaks in place of "
                    f"the voices of {name}.",
                    f"They are back as soon as {name} can be loaded.",
                )
        return faults

    def _voice_faults(self) -> dict[str, PocketTTSError]:
        faults: dict[str, PocketTTSError] = {}
        if fault := self._catalog.default_fault():
            faults["default voice"] = fault
        for name, error in self._catalog.left_out().items():
            faults[name] = restated(error, f"{name} is left out of the voices.")
        for voice in self._catalog.menu.listing():
            if failure := self._preparer.failure(voice):
                faults[voice.name] = restated(failure, f"The voice {voice.name!r} cannot be made.")
        return faults

    def _pace(self, model: Model) -> Pace:
        speed = self._pool.status(model).speed
        slow = speed is not None and speed < SLOW_SPEED
        gaps = sum(reply.gaps for reply in self._replies)
        waits = sum(reply.waits for reply in self._replies)
        latest = self._replies[-1] if self._replies else None
        advice = None
        if speed is not None and (slow or (latest and latest.gaps)):
            cause = (
                "so speech starts late and waits between sentences"
                if slow
                else "but the machine was too busy for the latest reply"
            )
            advice = (
                f"{model.name} runs at {speed:.2g} times real time here, {cause}. Lately, "
                f"listeners had {gaps} gap{'s' * (gaps != 1)} inside a sentence. "
                f"{_too_slow(model).cure}"
            )
        held = round(latest.held_seconds, 2) if latest else 0.0
        return Pace(
            speed=speed, slow=slow, gaps=gaps, waits=waits, held_seconds=held, advice=advice
        )


def _too_slow(model: Model) -> ModelError:
    """It has no figures, so that it stays one problem from reply to reply."""
    lighter = lighter_choice(model)
    return ModelError(
        f"{model.name} is too slow here, so speech starts late and waits between sentences.",
        f"Give the server more of the processor{f', or use {lighter}' if lighter else ''}.",
        setting="model" if lighter else None,
    )
