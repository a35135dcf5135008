"""The settings of a running server, which the Settings screen can change."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from wyoming_pockettts.errors import RequestError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.stored import (
    Check,
    Combined,
    DamagedError,
    Entry,
    Values,
    combine,
    format_stored,
    patched,
    read_stored,
    stored_file,
    write_stored,
)

_LOGGER = logging.getLogger(__name__)

_LEFT_OUT = "Some stored settings cannot be used. The Settings screen lists them at its top."

Follower = Callable[[Settings], Awaitable[None]]


@dataclass(frozen=True)
class StartNotes:
    """For the page: where given settings came from, in words, and what was wrong with them."""

    origins: Mapping[str, str] = field(default_factory=dict)
    problems: tuple[str, ...] = ()


class LiveSettings:
    """Making it blocks; then use it from the event loop.

    `check` raises SettingsError for settings that the server could not start with.
    """

    def __init__(
        self, given: Settings, check: Check = lambda _: None, notes: StartNotes | None = None
    ) -> None:
        self.given = given
        self.notes = notes or StartNotes()
        self.stored: Values = {}
        self._check = check
        self._followers: list[Follower] = []
        self._changing = asyncio.Lock()
        self._unreadable: list[str] = []
        try:
            self.stored = read_stored(stored_file(given))
        except DamagedError as error:
            self._unreadable = [f"{error} Choose your settings again, or restore a backup."]
        except SettingsError as error:
            self._unreadable = [str(error)]
        self._combined = combine(given, self.stored, check)
        for problem in (*self._unreadable, *(why for _, why in self.left_out)):
            _LOGGER.warning("Not using all that the Settings screen stored. %s", problem)

    @property
    def current(self) -> Settings:
        return self._combined.settings

    @property
    def left_out(self) -> list[tuple[Entry, str]]:
        """Stored entries that cannot be used here, and why. They stay in the file."""
        return self._combined.left_out

    @property
    def problems(self) -> list[str]:
        """What is wrong with the files of settings."""
        unused = [_LEFT_OUT] if self.left_out else []
        return [*self.notes.problems, *self._unreadable, *unused]

    def read(self) -> Values:
        """What a change starts from: the file as it is now. Blocks, and raises RequestError."""
        try:
            return read_stored(stored_file(self.given))
        except DamagedError:
            return self.stored  # Whoever has only the page cannot mend the file.
        except SettingsError as error:
            raise RequestError(str(error)) from error

    def follow(self, apply: Follower) -> None:
        """Have `apply` called with each change. It may refuse one with SettingsError."""
        self._followers.append(apply)

    async def change(
        self, changes: Mapping[str, Any] | Callable[[Values], Values], *, strict: bool = True
    ) -> None:
        """Store and apply changes, or those that a function makes of the stored values.

        Raises RequestError or OSError, and then nothing has changed. Without `strict`, an entry
        that cannot be used here is stored and left out.
        """
        try:
            # A client that leaves must not leave some parts changed and others not.
            await asyncio.shield(self._change(changes, strict=strict))
        except SettingsError as error:
            raise RequestError(str(error)) from error

    async def _change(
        self, changes: Mapping[str, Any] | Callable[[Values], Values], *, strict: bool
    ) -> None:
        async with self._changing:
            path = stored_file(self.given)
            old = await asyncio.to_thread(self.read)
            values = patched(old, changes(old) if callable(changes) else changes)
            format_stored(values)
            combined = await asyncio.to_thread(combine, self.given, values, self._check)
            known = [entry for entry, _ in self.left_out]
            for entry, why in combined.left_out if strict else ():
                if entry not in known:
                    raise RequestError(why, field=entry.name)
            await self._apply(combined, lambda: write_stored(path, values))
            self.stored, self._combined, self._unreadable = values, combined, []

    async def _apply(self, combined: Combined, store: Callable[[], None]) -> None:
        changed = []
        try:
            for apply in self._followers if combined.settings != self.current else ():
                await apply(combined.settings)
                changed.append(apply)
            await asyncio.to_thread(store)
        except Exception:
            for apply in changed:
                await apply(self.current)
            raise
