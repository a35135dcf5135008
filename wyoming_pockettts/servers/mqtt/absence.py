"""How long the server was away from the broker.

A message that the broker kept for us carries no time, so this is all that is known of its age.
"""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.announce.deadline import Deadline

_BACKLOG_SECONDS = 5.0  # In case the broker never shows us our own `online`.


class Absence:
    """The last contact is the modification time of an empty file, which outlasts a crash."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._last_contact: Deadline | None = None
        self._left: Deadline | None = None
        self._backlog_until = 0.0
        # Whether this attempt to connect, and the one before, showed what the broker was doing.
        self._in_sight = self._was_in_sight = False

    async def load(self) -> None:
        with suppress(OSError):
            self._last_contact = Deadline((await asyncio.to_thread(self._path.stat)).st_mtime)

    def begin_backlog(self) -> None:
        """Call before connecting: what the broker kept comes first."""
        self._left, self._backlog_until = self._last_contact, float("inf")
        self._was_in_sight, self._in_sight = self._in_sight, False

    def connected(self) -> None:
        self._backlog_until = min(self._backlog_until, time.monotonic() + _BACKLOG_SECONDS)

    def end_backlog(self) -> None:
        self._backlog_until = 0.0

    def age(self) -> float:
        """The most seconds that can have passed since the message now arriving was published."""
        if self._left is None or time.monotonic() > self._backlog_until:
            return 0.0
        return max(-self._left.remaining(), 0.0)

    def note_refusal(self) -> None:
        """A broker that has been down since we lost it has taken no messages meanwhile."""
        if self._was_in_sight:
            self._last_contact, self._in_sight = Deadline.after(0), True

    async def note_contact(self) -> None:
        self._last_contact, self._in_sight = Deadline.after(0), True
        await asyncio.to_thread(self._touch)

    def _touch(self) -> None:
        with suppress(OSError):  # The journal beside it reports a folder that cannot be written.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()
