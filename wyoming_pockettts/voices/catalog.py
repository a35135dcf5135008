"""Decides who speaks a request, and keeps the menu of voices current."""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wyoming_pockettts.compat.qts import fixed_voice
from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.errors import NotFoundError, RequestError, VoiceError
from wyoming_pockettts.files import write_atomically
from wyoming_pockettts.languages import base_language
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.threads import in_own_thread
from wyoming_pockettts.voices.menu import Voice, VoiceMenu, make_voice
from wyoming_pockettts.voices.store.details import name_key
from wyoming_pockettts.voices.store.library import VoiceDetails, VoiceLibrary

_LOGGER = logging.getLogger(__name__)

_CHOICE_VERSION = 1
# A known voice waits this long for news of an edit: another file may be slow to check.
_EDIT_PATIENCE_SECONDS = 0.2


class Casting:
    """Use it from the event loop only."""

    def __init__(
        self, settings: Settings, models: Mapping[str, Model], library: VoiceLibrary
    ) -> None:
        """Blocks."""
        self._settings = settings
        self._models = models
        self._library = library
        self._choice_file = settings.data_dir / "default-voice.json"
        self._chosen = self._read_choice()
        self._scan: asyncio.Task[None] | None = None
        self._next_menu: asyncio.Future[None] | None = None
        self._fixed: Voice | None = None
        self._stored_known = False
        if fixed := fixed_voice(settings, models):
            model, source, language = fixed
            voice = make_voice(source.preset or "default", model, source, language)
            self._fixed = replace(voice, details=VoiceDetails(language=language))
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

    async def choose_default(self, name: str) -> None:
        """Change the default voice, until the `voice` setting is changed."""
        await self.refresh()
        name = self.menu.find(name).name
        choice = {"version": _CHOICE_VERSION, "voice": name, "setting": self._settings.voice}
        await asyncio.to_thread(write_atomically, self._choice_file, json.dumps(choice).encode())
        self._chosen = name

    async def cast(self, request: Request) -> tuple[Voice, str | None]:
        """The voice for `request`, and a notice if it is not the one that was asked for."""
        if request.model is not None and request.model not in self._models:
            choices = ", ".join(self._models)
            raise NotFoundError(
                f"There is no model {request.model[:100]!r}. Choose from: {choices}.", "model"
            )
        patience = None
        if self._stored_known:
            with suppress(RequestError):
                voice = self._pick(request)
                if not (voice.stored or self._mismatch(request, voice)):
                    return voice, None
                patience = _EDIT_PATIENCE_SECONDS
        # The user may just have added or edited it.
        await self.refresh(patience)
        try:
            voice = self._pick(request)
        except (NotFoundError, VoiceError) as cause:
            error = self._broken_file(request.voice) or cause
            if request.strict:
                raise error from None
            voice = self.default()
            with suppress(NotFoundError):
                voice = self._pick(replace(request, voice=None))
            problem = str(error).partition(" Choose from")[0]
            return voice, f"{problem} {voice.name!r} speaks instead."
        return voice, self._mismatch(request, voice)

    def _mismatch(self, request: Request, voice: Voice) -> str | None:
        """How `voice` falls short of what the request, or else the settings, asked for."""
        language = _code(request.language)
        is_default = not (request.voice or request.speaker or request.model or language)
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

    def _broken_file(self, name: str | None) -> VoiceError | None:
        for file_name, why in self._library.problems.items():
            if name and name_key(Path(file_name).stem) == name_key(name):
                return VoiceError(f"{file_name} cannot be used. {why}", "voice")
        return None

    def _pick(self, request: Request) -> Voice:
        language = _code(request.language)
        if request.speaker is not None:
            return self._unnamed(request.speaker, request.model, language)
        if request.voice and not (self._fixed and request.voice == self._fixed.name):
            return self.menu.find(request.voice, request.model, language)
        default = self.default()
        if request.model in {None, default.model} and language in {None, *default.languages}:
            return default
        return self.menu.default_for(language, request.model)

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
