"""The one list of what is wrong just now, for `/health`, the page, `doctor` and the log."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from wyoming_pockettts.errors import PocketTTSError, where_is
from wyoming_pockettts.system.callbacks import Callbacks

_LOGGER = logging.getLogger(__name__)

MAX_PER_SUBJECT = 20

Subject = Literal[
    "model",
    "standby",
    "speed",
    "broker",
    "home_assistant",
    "speakers",
    "listener",
    "lexicon",
    "settings",
    "voices",
]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """`name` tells the problems of one subject apart, and `where` says where `setting` is."""

    subject: Subject
    name: str
    cause: str
    cure: str
    setting: str | None
    where: str
    since: float = field(compare=False)  # Unix time. New words for the same problem keep it.

    def __str__(self) -> str:
        return " ".join(filter(None, (self.cause, self.cure, self.where)))


class Problems:
    """Each part reports its own, and clears them when they are mended. Any thread may call.

    `changed` is called on the thread that made the change.
    """

    def __init__(self, logged: Collection[Subject] = get_args(Subject)) -> None:
        self._logged = logged
        self.changed: Callbacks[[]] = Callbacks()
        self._lock = threading.Lock()
        self._current: dict[tuple[Subject, str], Problem] = {}

    def __iter__(self) -> Iterator[Problem]:
        with self._lock:
            return iter([self._current[key] for key in sorted(self._current)])

    def of(self, subject: Subject) -> list[Problem]:
        return [problem for problem in self if problem.subject == subject]

    def report(self, subject: Subject, error: PocketTTSError, name: str = "") -> None:
        """Saying the same again changes nothing, and logs nothing."""
        self._update(subject, {name: error}, whole=False)

    def clear(self, subject: Subject, name: str = "") -> None:
        self._update(subject, {name: None}, whole=False)

    def replace(self, subject: Subject, errors: Mapping[str, PocketTTSError]) -> None:
        """Report these, by name, and clear the subject's others."""
        self._update(subject, errors, whole=True)

    def _update(
        self, subject: Subject, errors: Mapping[str, PocketTTSError | None], *, whole: bool
    ) -> None:
        log: Callable[..., None] = _LOGGER.log if subject in self._logged else lambda *_: None
        with self._lock:
            old = {name: each for (of, name), each in self._current.items() if of == subject}
            new = {} if whole else {name: old[name] for name in old if name not in errors}
            for name, error in errors.items():
                if error and len(new) < MAX_PER_SUBJECT:
                    new[name] = Problem(
                        subject=subject,
                        name=name,
                        cause=error.cause,
                        cure=error.cure,
                        setting=error.setting,
                        where=where_is(error.setting),
                        since=old[name].since if name in old else time.time(),
                    )
            for name in old.keys() - new.keys():
                del self._current[subject, name]
                log(logging.INFO, "No longer a problem: %s", old[name].cause)
            for name, problem in new.items():
                if problem != old.get(name):
                    log(logging.WARNING, "%s", problem)
                    self._current[subject, name] = problem
        if new != old:
            self.changed()
