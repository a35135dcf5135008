"""The stack of settings of a running server, and its one current value."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wyoming_pockettts.errors import RequestError, SettingsError
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Check, Entry, Layer, Merged, Values, layer_of, merge
from wyoming_pockettts.settings.stored import (
    SCREEN,
    format_stored,
    patched,
    read_stored,
    read_voice,
    screen_layer,
    stored_file,
    write_stored,
    write_voice,
)
from wyoming_pockettts.system.stored import DamagedError

Follower = Callable[[Settings], Awaitable[None]]


@dataclass(frozen=True)
class _Changing:
    """The layers that can change while the server runs."""

    voice: str | None
    screen: Layer
    found: Values


class LiveSettings:
    """Making it blocks, and raises SettingsError; then use it from the event loop.

    From the top, the layers are the chosen default voice, those given at start, the Settings
    screen's, and what the Supervisor has found. A program that names all its settings itself goes
    without the `screen`.
    """

    def __init__(
        self,
        given: Settings | Sequence[Layer],
        check: Check = lambda _: (),
        problems: Problems | None = None,
        found: Values | None = None,
        *,
        screen: bool = True,
    ) -> None:
        self._given_layers = [layer_of(given)] if isinstance(given, Settings) else given
        self.given = merge(self._given_layers, check).settings
        self._check = check
        self._problems = problems or Problems()
        self._followers: list[Follower] = []
        self._merged: Merged
        self._lock = asyncio.Lock()
        try:
            stored = screen_layer(read_stored(stored_file(self.given)) if screen else {})
        except SettingsError as error:
            error.cure = error.cure or "Choose your settings again, or restore a backup."
            stored = screen_layer({}, error)
        layers = _Changing(read_voice(self.given), stored, found or {})
        self._settle(layers, self._merge(layers))

    @property
    def current(self) -> Settings:
        return self._merged.settings

    @property
    def stored(self) -> Values:
        """What the Settings screen has stored."""
        return dict(self._layers.screen.values)

    @property
    def left_out(self) -> list[tuple[Entry, SettingsError]]:
        """Stored entries that cannot be used here, and why. They stay in the file."""
        return _of_screen(self._merged)

    @property
    def found(self) -> Values:
        """What the Supervisor has found, also where another layer overrides it."""
        return dict(self._layers.found)

    @property
    def chosen_voice(self) -> str | None:
        return self._layers.voice

    def origin_of(self, name: str) -> str | None:
        """In words, the layer that decides a setting. None if it is at its default."""
        layer = self._merged.origins.get(name)
        return layer.origin if layer else None

    def follow(self, apply: Follower) -> None:
        """Have `apply` called with each change, once `current` has it.

        It may refuse one with SettingsError, and all are then called with the old value.
        """
        self._followers.append(apply)

    def read(self) -> Values:
        """What a change starts from: the file as it is now. Blocks, and raises RequestError."""
        try:
            return read_stored(stored_file(self.given))
        except DamagedError:
            return self.stored  # Whoever has only the page cannot mend the file.
        except SettingsError as error:
            raise _refusal(error) from error

    async def change(
        self, changes: Mapping[str, Any] | Callable[[Values], Values], *, strict: bool = True
    ) -> None:
        """Store and apply changes, or those that a function makes of the stored values.

        Raises RequestError or OSError, and then nothing has changed. Without `strict`, an entry
        that cannot be used here is stored and left out.
        """

        async def work() -> None:
            old = await asyncio.to_thread(self.read)
            values = patched(old, changes(old) if callable(changes) else changes)
            format_stored(values)
            layers = replace(self._layers, screen=screen_layer(values))
            path = stored_file(self.given)
            await self._move_to(layers, lambda: write_stored(path, values), strict=strict)

        await self._in_turn(work)

    async def choose_voice(self, voice: str | None) -> None:
        """Store the default voice; None undoes the choice. Raises RequestError or OSError."""
        await self._in_turn(
            lambda: self._move_to(
                replace(self._layers, voice=voice), lambda: write_voice(self.given, voice)
            )
        )

    async def reread_voice(self) -> None:
        """Follow a choice that another process made or undid."""

        async def work() -> None:
            if (voice := await asyncio.to_thread(read_voice, self.given)) != self.chosen_voice:
                await self._move_to(replace(self._layers, voice=voice))

        await self._in_turn(work)

    async def add_found(self, values: Values) -> None:
        """What is not named stays as it was found before. Raises RequestError."""

        async def work() -> None:
            if (found := self._layers.found | values) != self._layers.found:
                await self._move_to(replace(self._layers, found=found))

        await self._in_turn(work)

    async def _in_turn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def locked() -> None:
            async with self._lock:
                await work()

        try:
            # A client that leaves must not leave some parts changed and others not.
            await asyncio.shield(locked())
        except SettingsError as error:
            raise _refusal(error) from error

    async def _move_to(
        self, layers: _Changing, store: Callable[[], None] = lambda: None, *, strict: bool = False
    ) -> None:
        old, new = self._merged, await asyncio.to_thread(self._merge, layers)
        known = [entry for entry, _ in self.left_out]
        for entry, error in _of_screen(new) if strict else ():
            if entry not in known:
                raise _refusal(error, entry.name)
        followers = self._followers if new.settings != old.settings else []
        told = []
        self._merged = new
        try:
            for apply in followers:
                await apply(new.settings)
                told.append(apply)
            await asyncio.to_thread(store)
        except Exception:
            self._merged = old
            for apply in told:
                await apply(old.settings)
            raise
        self._settle(layers, new)

    def _merge(self, layers: _Changing) -> Merged:
        chosen = Layer("the web page", {"voice": layers.voice} if layers.voice else {})
        found = Layer("the Supervisor", layers.found, lenient=True)
        return merge([chosen, *self._given_layers, layers.screen, found], self._check)

    def _settle(self, layers: _Changing, merged: Merged) -> None:
        self._layers, self._merged = layers, merged
        errors = {
            layer.origin: SettingsError(
                f"Nothing from {layer.origin} is used. {layer.fault.cause}", layer.fault.cure
            )
            for layer in (*self._given_layers, layers.screen)
            if layer.fault
        }
        for each in merged.left_out:
            # An entry's key is no part of the text, as an item of a list may be a secret.
            errors[f"{each.layer.origin} {each.entry.name} {len(errors)}"] = SettingsError(
                f"Ignoring {each.entry.name[:80]} from {each.layer.origin}. {each.error.cause}",
                each.error.cure or "Correct it or remove it there.",
                setting=each.error.setting,
            )
        self._problems.replace("settings", errors)


def _of_screen(merged: Merged) -> list[tuple[Entry, SettingsError]]:
    return [(each.entry, each.error) for each in merged.left_out if each.layer.origin == SCREEN]


def _refusal(error: SettingsError, field: str | None = None) -> RequestError:
    return RequestError(error.cause, error.cure, setting=error.setting, field=field)
