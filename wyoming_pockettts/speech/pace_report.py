"""Says whether the machine keeps up with its listeners, and what to do if it does not."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import lighter_choice
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.models.speed import SLOW_SPEED
from wyoming_pockettts.speech.pacing import Pacer

_LOGGER = logging.getLogger(__name__)

_RECENT_REPLIES = 100
_LOG_EVERY_SECONDS = 3600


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


class PaceReport:
    """Use it from the event loop only."""

    def __init__(self, pool: ModelPool) -> None:
        self._pool = pool
        self._replies: deque[Pacer] = deque(maxlen=_RECENT_REPLIES)
        self._model: Model | None = None
        self._logged_at: dict[str, float] = {}
        self._subscribers: list[Callable[[], object]] = []

    def note(self, model: Model, pacer: Pacer) -> None:
        """A streamed reply has ended."""
        self._model = model
        self._replies.append(pacer)
        now, advice = time.monotonic(), self.read(model).advice
        if advice and now >= self._logged_at.get(model.name, -float("inf")) + _LOG_EVERY_SECONDS:
            self._logged_at[model.name] = now
            _LOGGER.warning("%s", advice)
        for subscriber in tuple(self._subscribers):
            subscriber()

    def subscribe(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` after each streamed reply. Returns the way to stop that."""
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback)

    def read(self, default: Model) -> Pace:
        """`default` is the model to tell of until a reply has been streamed."""
        model = self._model or default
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
                f"Give the server more of the processor{_or(lighter_choice(model))}."
            )
        held = round(latest.held_seconds, 2) if latest else 0.0
        return Pace(
            speed=speed, slow=slow, gaps=gaps, waits=waits, held_seconds=held, advice=advice
        )


def _or(choice: str | None) -> str:
    return f", or use {choice}" if choice else ""
