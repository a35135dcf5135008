"""What must outlast a restart: announcements still to be made, and messages already taken."""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.files import remove_abandoned, write_atomically

_LOGGER = logging.getLogger(__name__)
VERSION = 1
MAX_REMEMBERED = 2048
# One write covers a message's first steps, and stays out of the way of its first audio.
_WRITE_DELAY_SECONDS = 0.1


class Entry(BaseModel):
    """An unfinished announcement, with the names of its targets."""

    model_config = ConfigDict(defer_build=True)

    id: str
    message: Message
    deadline: float
    waiting: list[str]
    playing: list[str]
    retry_key: str | None = None


class _Content(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: int = VERSION
    remembered: dict[str, float]
    unfinished: list[Entry]


def fingerprint(*parts: object) -> str:
    """A short key that reveals nothing of its parts."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


class Journal:
    """One small file, rewritten off the event loop soon after each change."""

    def __init__(self, path: Path, unfinished: Callable[[], list[Entry]]) -> None:
        self.path = path
        self._unfinished = unfinished
        self._remembered: dict[str, float] = {}  # Until when, as Unix time; oldest first.
        self._writer: asyncio.Task[None] | None = None
        self._dirty = False
        self._failing = False
        self._closing = asyncio.Event()

    def knows(self, key: str) -> bool:
        return self._remembered.get(key, 0) > time.time()

    def remember(self, key: str, seconds: float) -> None:
        self._remembered.pop(key, None)
        self._remembered[key] = round(time.time() + seconds)
        if len(self._remembered) > MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        self.changed()

    def forget(self, key: str) -> None:
        if self._remembered.pop(key, None):
            self.changed()

    def changed(self) -> None:
        self._dirty = True
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_changes(), name="journal")

    async def load(self) -> list[Entry]:
        """Raises SettingsError for the journal of a newer release. A damaged one is dropped."""
        try:
            content = await asyncio.to_thread(self._read)
        except FileNotFoundError:
            return []
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            _LOGGER.warning("%s cannot be read. Announcements that waited are lost.", self.path)
            return []
        self._remembered = content.remembered
        return content.unfinished

    async def close(self) -> None:
        """Write what has changed, now."""
        self._closing.set()
        if self._writer:
            await self._writer

    def _read(self) -> _Content:
        remove_abandoned(self.path.parent)
        fields = json.loads(self.path.read_bytes())
        if fields["version"] > VERSION:
            raise SettingsError(
                f"{self.path} was written by a newer release. Upgrade again, or delete that file."
            )
        return _Content.model_validate(fields)

    async def _write_changes(self) -> None:
        while self._dirty:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WRITE_DELAY_SECONDS):
                    await self._closing.wait()
            self._dirty = False
            now = time.time()
            self._remembered = {k: until for k, until in self._remembered.items() if until > now}
            await asyncio.to_thread(self._write, dict(self._remembered), self._unfinished())

    def _write(self, remembered: dict[str, float], unfinished: list[Entry]) -> None:
        content = _Content(remembered=remembered, unfinished=unfinished)
        try:
            encoded = content.model_dump_json(exclude_none=True).encode()
            write_atomically(self.path, encoded, durable=False)
        except OSError as error:
            if not self._failing:
                _LOGGER.warning(
                    "Cannot write %s: %s. Announcements go on, but a restart would lose those "
                    "that wait.",
                    self.path,
                    error.strerror,
                )
            self._failing = True
        else:
            self._failing = False
