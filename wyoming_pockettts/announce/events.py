"""What is reported about announcements, and to whom."""

import dataclasses
import logging
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, Generic, Literal, ParamSpec, Self

from wyoming_pockettts.announce.names import printable
from wyoming_pockettts.errors import PocketTTSError

_LOGGER = logging.getLogger(__name__)
_REPLAYED_EVENTS = 1024

Status = Literal["queued", "playing", "done", "failed", "expired", "cancelled"]
P = ParamSpec("P")


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How an announcement ended at one speaker. `label` is the name that people know it by."""

    target: str | None
    label: str | None
    status: Status
    reason: str | None
    code: str | None
    times_said: int  # The status of a repeated message is only that of its last time.


@dataclasses.dataclass(frozen=True)
class Event:
    """One step of one announcement at one target. A refused payload may have no target.

    An announcement's very last event is `finished`, and has the outcomes of all its targets.
    """

    id: str | None
    target: str | None
    status: Status
    reason: str | None = None
    code: str | None = None
    field: str | None = None
    time: str = dataclasses.field(default_factory=_now)
    label: str | None = None
    repeats_left: int = 0
    times_said: int = 0
    finished: bool = False
    outcomes: tuple[Outcome, ...] = ()

    @classmethod
    def failure(cls, key: str | None, target: str | None, error: PocketTTSError) -> Self:
        target = target and printable(target)
        field = getattr(error, "field", None)
        return cls(key, target, "failed", str(error), error.code, field, label=target)

    @property
    def final(self) -> bool:
        """Whether nothing more follows at this target."""
        return self.status not in {"queued", "playing"} and not self.repeats_left

    @property
    def outcome(self) -> Outcome:
        return Outcome(
            self.target, self.label, self.status, self.reason, self.code, self.times_said
        )

    def as_last(self, earlier: Iterable[Outcome] = ()) -> Self:
        return dataclasses.replace(self, finished=True, outcomes=(*earlier, self.outcome))

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


class Listeners(Generic[P]):
    """Callbacks on the event loop. One that fails disturbs neither the others nor the caller."""

    def __init__(self) -> None:
        self._callbacks: dict[object, Callable[P, object]] = {}

    def add(self, callback: Callable[P, object]) -> Callable[[], None]:
        """Return the function that removes it again."""
        key = object()
        self._callbacks[key] = callback

        def remove() -> None:
            self._callbacks.pop(key, None)

        return remove

    def call(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for callback in list(self._callbacks.values()):
            try:
                callback(*args, **kwargs)
            except Exception:
                _LOGGER.exception("A listener to announcements failed")


class EventLog:
    """Logs events and hands them on. The latest are kept for a listener that comes late."""

    def __init__(self) -> None:
        self._listeners: Listeners[[Event]] = Listeners()
        self._latest: deque[Event] = deque(maxlen=_REPLAYED_EVENTS)

    def subscribe(self, callback: Callable[[Event], object], *, replay: bool) -> Callable[[], None]:
        for event in self._latest if replay else ():
            callback(event)
        return self._listeners.add(callback)

    def outcomes(self, key: str) -> tuple[Outcome, ...]:
        """Of the latest announcement with this id, if it finished not long ago."""
        return next((e.outcomes for e in reversed(self._latest) if e.finished and e.id == key), ())

    def emit(self, event: Event) -> None:
        level = logging.WARNING if event.status in {"failed", "expired"} else logging.DEBUG
        place = f" at {event.target}" if event.target else ""
        _LOGGER.log(
            level, "Announcement %r%s: %s. %s", event.id, place, event.status, event.reason or ""
        )
        self._latest.append(event)
        self._listeners.call(event)
