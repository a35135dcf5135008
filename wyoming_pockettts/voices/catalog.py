"""Chooses the voice that is asked for, and keeps the menu of voices current."""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.errors import NotFoundError, RequestError, VoiceError
from wyoming_pockettts.files import write_atomically
from wyoming_pockettts.languages import base_language
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.threads import in_own_thread
from wyoming_pockettts.voices.menu import UnknownChoiceError, Voice, VoiceMenu, make_voice
from wyoming_pockettts.voices.store.library import VoiceLibrary

_LOGGER = logging.getLogger(__name__)

_CHOICE_VERSION = 1
# A known voice waits this long for news of an edit: another file may be slow to check.
_EDIT_PATIENCE_SECONDS = 0.2


@dataclass(frozen=True, kw_only=True)
class VoiceQuery:
    """What is asked of a voice. An empty one means the default."""

    name: str | None = None
    source: VoiceSource | None = None  # In place of a name.
    model: str | None = None
    language: str | None = None
    strict: bool = True  # False takes the default voice for one that is unknown.


class VoiceCatalog:
    """Use it from the event loop only."""

    def __init__(
        self,
        settings: Settings,
        models: Mapping[str, Model],
        library: VoiceLibrary,
        fixed: Voice | None,
    ) -> None:
        """Blocks. A `fixed` voice is the default, whatever is chosen."""
        self._settings = settings
        self._models = models
        self._library = library
        self._choice_file = settings.data_dir / "default-voice.json"
        self._chosen = self._read_choice()
        self._scan: asyncio.Task[None] | None = None
        self._next_menu: asyncio.Future[None] | None = None
        self._fixed = fixed
        self._stored_known = False
        self.menu = VoiceMenu(models, [])

    def refresh_soon(self) -> asyncio.Future[None]:
        """Read the voices folder again. The future ends when the menu shows it as it is now."""
        self._next_menu = self._next_menu or asyncio.Future()
        if self._scan is None or self._scan.done():
            self._scan = asyncio.create_task(self._rescan())
        return self._next_menu

    async def refresh(self, patience: float | None = None) -> None:
        await asyncio.wait([self.refresh_soon()], timeout=patience)

    async def close(self) -> None:
        if self._scan:
            self._scan.cancel()
            await asyncio.wait([self._scan])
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
        await self.refresh()
        name = self.menu.find(name).name
        choice = {"version": _CHOICE_VERSION, "voice": name, "setting": self._settings.voice}
        await asyncio.to_thread(write_atomically, self._choice_file, json.dumps(choice).encode())
        self._chosen = name

    async def choose(self, query: VoiceQuery) -> tuple[Voice, str | None]:
        """The voice for `query`, and a notice if it is not the one that was asked for."""
        if query.model is not None and query.model not in self._models:
            choices = ", ".join(self._models)
            raise NotFoundError(
                f"There is no model {query.model[:100]!r}. Choose from: {choices}.", "model"
            )
        patience = None
        if self._stored_known:
            with suppress(RequestError):
                voice = self._pick(query)
                if not (voice.stored or self._mismatch(query, voice)):
                    return voice, None
                patience = _EDIT_PATIENCE_SECONDS
        # The user may just have added or edited it.
        await self.refresh(patience)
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

    def _mismatch(self, query: VoiceQuery, voice: Voice) -> str | None:
        """How `voice` falls short of what the query, or else the settings, asked for."""
        language = _code(query.language)
        is_default = not (query.name or query.source or query.model or language)
        if is_default and not self._fixed:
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
        if query.source is not None:
            return self._unnamed(query.source, query.model, language)
        if query.name and not (self._fixed and query.name == self._fixed.name):
            return self.menu.find(query.name, query.model, language)
        default = self.default()
        if query.model in {None, default.model} and language in {None, *default.languages}:
            return default
        return self.menu.default_for(language, query.model)

    def _unnamed(self, source: VoiceSource, wanted: str | None, language: str | None) -> Voice:
        models = [model for model in self._models.values() if wanted in {None, model.name}]
        models.sort(key=lambda model: language not in model.languages)
        for model in models:
            if model.refusal(source) is None:
                return make_voice(source.preset or "custom", model, source, language)
        raise VoiceError(str(models[0].refusal(source)), "voice")

    async def _rescan(self) -> None:
        while read := self._next_menu:
            self._next_menu = None
            try:
                menu = await in_own_thread(lambda: VoiceMenu(self._models, self._library.scan()))
            except Exception as error:
                unexpected = not isinstance(error, OSError)
                _LOGGER.warning("Cannot read the voices: %s", error, exc_info=unexpected)
            else:
                for name, reason in menu.refusals.items() - self.menu.refusals.items():
                    _LOGGER.warning("The voice %r cannot speak. %s", name, reason)
                self.menu, self._stored_known = menu, True
            finally:
                if not read.done():
                    read.set_result(None)

    def _read_choice(self) -> str | None:
        with suppress(OSError, ValueError, LookupError, TypeError):
            choice = json.loads(self._choice_file.read_bytes())
            if choice["version"] == _CHOICE_VERSION and choice["setting"] == self._settings.voice:
                return str(choice["voice"])
        return None


def _code(language: str | None) -> str | None:
    code = base_language(language) if language else None
    return None if code == "auto" else code
