"""Chooses the voice that is asked for, and keeps the menu of voices current."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.errors import NotFoundError, RequestError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.text.identify import identify_language
from wyoming_pockettts.voices.menu import UnknownChoiceError, Voice, VoiceMenu, make_voice
from wyoming_pockettts.voices.store.details import name_key
from wyoming_pockettts.voices.store.library import StoredVoice, VoiceLibrary

_LOGGER = logging.getLogger(__name__)

# A known voice waits this long for news of an edit: the folder may be on a slow share.
_EDIT_PATIENCE_SECONDS = 0.2
# While anyone is spoken to, a new recording is checked only this often.
_BUSY_CHECK_SECONDS = 1.0
_SHOW_CHECKED_SECONDS = 0.3
_QUIET_POLL_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class VoiceQuery:
    """What is asked of a voice. An empty one means the default."""

    name: str | None = None
    source: VoiceSource | None = None  # In place of a name.
    model: str | None = None
    language: str | None = None
    strict: bool = True  # False takes the default voice for one that is unknown.
    language_first: bool = False  # If the voice cannot speak the language, one that can does.
    text: str = ""  # It tells the language, if nothing else is asked for.

    @property
    def is_open(self) -> bool:
        """Whether it leaves both voice and language to us."""
        return not (self.name or self.source or self.model or _code(self.language))


class VoiceCatalog:
    """Use it from the event loop only."""

    def __init__(
        self,
        settings: Settings,
        models: Mapping[str, Model],
        library: VoiceLibrary,
        fixed: Voice | None,
        is_busy: Callable[[], bool] = lambda: False,
    ) -> None:
        """Blocks. A `fixed` voice is the default, whatever is chosen."""
        self._settings = settings
        self._models = models
        self._library = library
        self._is_busy = is_busy
        self._chosen = library.choice.read()
        self._scan: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._next_menu: asyncio.Future[None] | None = None
        self._fixed = fixed
        self._stored: Sequence[StoredVoice] | None = None
        self._unchecked: Sequence[str] = ()
        self.menu = VoiceMenu(models, [])
        self.renewed = asyncio.Event()  # Set with each new menu, for one follower to clear.

    def refresh_soon(self) -> asyncio.Future[None]:
        """Read the voices folder again. The future ends when the menu shows it.

        New recordings follow as they are checked.
        """
        self._next_menu = self._next_menu or asyncio.Future()
        if self._scan is None or self._scan.done():
            self._scan = asyncio.create_task(self._rescan())
        return self._next_menu

    async def refresh(self, patience: float | None = None) -> None:
        await asyncio.wait([self.refresh_soon()], timeout=patience)

    async def refresh_if_changed(self) -> None:
        library = self._library
        now = await in_own_thread(lambda: (*library.index.snapshot(), library.choice.read()))
        if now != (self._stored, self._unchecked, self._chosen):
            await self.refresh()

    async def settle(self, patience: float) -> None:
        """Refresh, and wait a little for new recordings too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self.refresh()
                if self._checking:
                    await asyncio.wait([self._checking])

    async def wait_for_quiet(self, most_seconds: float) -> None:
        end = time.monotonic() + most_seconds
        while self._is_busy() and time.monotonic() < end:  # noqa: ASYNC110
            await asyncio.sleep(_QUIET_POLL_SECONDS)

    async def close(self) -> None:
        tasks = [task for task in (self._scan, self._checking) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._next_menu:
            self._next_menu.cancel()

    def listing(self) -> list[Voice]:
        voices = self.menu.listing()
        if self._fixed and all(voice.name != self._fixed.name for voice in voices):
            voices.insert(0, self._fixed)
        return voices

    def default(self) -> Voice:
        """The voice of a request that names none. Raises NotFoundError if there is no voice."""
        if self._fixed:
            return self._fixed
        language = _code(self._settings.language)
        for name in (self._chosen, self._settings.voice):
            with suppress(RequestError):
                if name:
                    return self.menu.find(name, language=language)
        with suppress(NotFoundError):
            return self.menu.default_for(language)
        return self.menu.default_for(None)

    def default_model(self) -> Model:
        with suppress(NotFoundError):
            return self._models[self.default().model]
        return next(iter(self._models.values()))

    async def set_default(self, name: str) -> None:
        """Change the default voice, until the `voice` setting is changed."""
        await self._look_for(name)
        await asyncio.to_thread(self._library.choice.write, self.menu.find(name).name)
        await self.refresh()

    def tells_language(self, query: VoiceQuery) -> bool:
        """Whether the voice for `query` depends on its text."""
        return query.is_open and not self._fixed and len(self.menu.languages) > 1

    async def choose(self, query: VoiceQuery) -> tuple[Voice, str | None]:
        """The voice for `query`, and a notice if it is not the one that was asked for."""
        if query.model is not None and query.model not in self._models:
            choices = ", ".join(self._models)
            raise NotFoundError(
                f"There is no model {query.model[:100]!r}.",
                f"Choose from: {choices}.",
                field="model",
            )
        if query.source is not None:
            voice = await asyncio.to_thread(self._unnamed, query.source, query)
            return voice, self._mismatch(query, voice)
        patience = None
        if self._stored is not None:
            with suppress(RequestError):
                voice = self._pick(query)
                if not (voice.stored or self._mismatch(query, voice)):
                    return voice, None
                patience = _EDIT_PATIENCE_SECONDS
        # The user may just have added or edited it.
        await self._look_for(query.name, patience)
        try:
            voice = self._pick(query)
        except (NotFoundError, VoiceError) as cause:
            error = self._library.fault_of(query.name or "") or cause
            if query.strict:
                raise error from None
            voice = self.default()
            with suppress(NotFoundError):
                voice = self._pick(replace(query, name=None))
            problem = error.problem if isinstance(error, UnknownChoiceError) else error
            return voice, f"{problem} {voice.name!r} speaks instead."
        return voice, self._mismatch(query, voice)

    async def _look_for(self, name: str | None, patience: float | None = None) -> None:
        """Refresh. If this voice or the default is new, it is checked ahead of all others."""
        await self.refresh(patience)
        names = filter(None, (name, self._chosen or self._settings.voice))
        keys = [name_key(each.partition("@")[0]) for each in names]
        if not self.menu.listing():
            keys += self._unchecked[:1]
        if keys := [key for key in keys if key in self._unchecked]:
            await in_own_thread(lambda: self._library.index.check(keys))
            await self.refresh()

    def _mismatch(self, query: VoiceQuery, voice: Voice) -> str | None:
        """How `voice` falls short of what the query, or else the settings, asked for."""
        language = _code(query.language)
        if query.is_open and not self._fixed and voice.name == self.default().name:
            if not (name := self._chosen or self._settings.voice):
                language = _code(self._settings.language)
            else:
                try:
                    self.menu.find(name)
                except RequestError:
                    return f"The default voice {name!r} is missing. {voice.name!r} speaks instead."
        if language and language not in voice.languages:
            return f"{voice.name!r} was not made for {language[:20]!r}. Serve a model that was."
        return None

    def _pick(self, query: VoiceQuery) -> Voice:
        language = _code(query.language)
        if query.name and not (self._fixed and query.name == self._fixed.name):
            voice = self.menu.find(query.name, query.model, language)
            if query.language_first and language in self.menu.languages - set(voice.languages):
                return self.menu.default_for(language)
            return voice
        default = self.default()
        if self.tells_language(query):
            language = identify_language(query.text, self.menu.languages)
        if query.model in {None, default.model} and language in {None, *default.languages}:
            return default
        return self.menu.default_for(language, query.model)

    def _unnamed(self, source: VoiceSource, query: VoiceQuery) -> Voice:
        """Blocks: a model may read the source's file."""
        language = _code(query.language)
        models = [each for each in self._models.values() if query.model in {None, each.name}]
        models.sort(key=lambda model: language not in model.languages)
        for model in models:
            if model.refusal(source) is None:
                return make_voice(source.preset or "custom", model, source, language)
        raise VoiceError(str(models[0].refusal(source)), field="voice")

    async def _rescan(self) -> None:
        while read := self._next_menu:
            self._next_menu = None
            try:
                stored, unchecked, chosen, menu = await in_own_thread(self._read)
            except Exception as error:
                unexpected = not isinstance(error, OSError)
                _LOGGER.warning("Cannot read the voices: %s", error, exc_info=unexpected)
            else:
                for name, reason in menu.refusals.items() - self.menu.refusals.items():
                    _LOGGER.warning("The voice %r cannot speak. %s", name, reason)
                self._stored, self._unchecked, self._chosen = stored, unchecked, chosen
                self.menu = menu
                self.renewed.set()
                if unchecked and (self._checking is None or self._checking.done()):
                    self._checking = asyncio.create_task(self._check_new_files())
            finally:
                if not read.done():
                    read.set_result(None)

    def _read(self) -> tuple[list[StoredVoice], list[str], str | None, VoiceMenu]:
        stored, unchecked = self._library.index.snapshot()
        menu = VoiceMenu(self._models, stored)
        if not self._fixed:
            identify_language("The first call loads a model.", menu.languages)
        return stored, unchecked, self._library.choice.read(), menu

    async def _check_new_files(self) -> None:
        while keys := self._unchecked:
            show_at = time.monotonic() + _SHOW_CHECKED_SECONDS
            for key in keys:
                await self.wait_for_quiet(_BUSY_CHECK_SECONDS)
                await in_own_thread(partial(self._library.index.check, [key]))
                if time.monotonic() > show_at:
                    break
            await self.refresh()
            if self._unchecked == keys:  # A file is still being copied, or the folder is away.
                await asyncio.sleep(_SHOW_CHECKED_SECONDS)


def _code(language: str | None) -> str | None:
    code = base_language(language) if language else None
    return None if code == "auto" else code
