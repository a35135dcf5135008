"""Keeps the menu of voices current, and finds a voice in it."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.engines.registry import standby_language
from wyoming_pockettts.errors import NotFoundError, RequestError, VoiceError
from wyoming_pockettts.models.scheduler import Admission
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.callbacks import Callbacks
from wyoming_pockettts.system.languages import base_language, is_language
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.text.identify import identify_language
from wyoming_pockettts.voices.menu import Voice, VoiceMenu, make_voice, restated
from wyoming_pockettts.voices.store.details import name_key
from wyoming_pockettts.voices.store.library import StoredVoice, VoiceLibrary

_LOGGER = logging.getLogger(__name__)

# A known voice waits this long for news of an edit: the folder may be on a slow share.
_EDIT_PATIENCE_SECONDS = 0.2
# A listing waits this long for new files to be checked; slower ones show the next time.
_LISTING_PATIENCE_SECONDS = 0.5
# While anyone is spoken to, a new recording is checked only this often.
_BUSY_CHECK_SECONDS = 1.0
_SHOW_CHECKED_SECONDS = 0.3


@dataclass(frozen=True, kw_only=True)
class VoiceQuery:
    """What is asked of a voice. An empty one means the default."""

    name: str | None = None
    speaker: str | None = None  # Wyoming's word for one of the people in a Piper voice.
    source: VoiceSource | None = None  # In place of a name.
    model: str | None = None
    language: str | None = None
    strict: bool = True  # False takes any voice rather than none.
    language_first: bool = False  # If the voice cannot speak the language, one that can does.
    rereads: bool = True  # False goes by the last reading of the folder, which is quick.
    text: str = ""  # It tells the language, if nothing else is asked for.

    @property
    def language_code(self) -> str | None:
        return _code(self.language)

    @property
    def is_open(self) -> bool:
        """Whether it leaves both voice and language to us."""
        return not (self.name or self.source or self.model or self.language_code)


class VoiceCatalog:
    """Use it from the event loop only."""

    def __init__(
        self,
        live: LiveSettings,
        models: Mapping[str, Model],
        library: VoiceLibrary,
        admission: Admission,
        fixed: Voice | None,
    ) -> None:
        """Blocks. A `fixed` voice is the default, whatever is chosen."""
        self._live, self._models, self._library = live, models, library
        self._admission, self._fixed = admission, fixed
        self._scan: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._next_menu: asyncio.Future[None] | None = None
        self._stored: Sequence[StoredVoice] | None = None
        self._unchecked: Sequence[str] = ()
        self._faults: Mapping[str, VoiceError] = {}
        self.menu = VoiceMenu(models, [])
        self.changed: Callbacks[[]] = Callbacks()  # There is a new menu.

    async def listing(self) -> list[Voice]:
        """What can be spoken, with the latest changes to the folder. Never waits for a model."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_PATIENCE_SECONDS):
                await self.refresh()
                if self._checking:
                    await asyncio.wait([self._checking])
        if self._is_behind_the_models():
            await self.refresh()
        voices = self.menu.listing()
        if self._fixed and all(voice.name != self._fixed.name for voice in voices):
            voices.insert(0, self._fixed)
        return voices

    async def find(self, name: str | None = None, language: str | None = None) -> Voice:
        """The voice of that name, or the default. Raises RequestError, and waits for no model."""
        return await self.choose(VoiceQuery(name=name, language=language))

    async def set_default(self, name: str) -> None:
        """Change the default voice, until the `voice` setting is changed."""
        await self._look_for(name)
        await self._live.choose_voice(self.menu.find(name).name)
        await self.refresh()

    def default(self) -> Voice:
        """The voice of a request that names none. Raises NotFoundError if there is no voice."""
        if self._fixed:
            return self._fixed
        language = _code(self._live.current.language)
        for name in filter(None, (self._live.current.voice, self._live.given.voice)):
            with suppress(RequestError):
                return self._named_default(name, language)
        with suppress(NotFoundError):
            return self.menu.default_for(language)
        return self.menu.default_for(None)

    def default_model(self) -> Model:
        with suppress(NotFoundError):
            return self._models[self.default().model]
        return next(iter(self._models.values()))

    def default_fault(self) -> VoiceError | None:
        """How the default voice falls short of what the settings ask for."""
        settings = self._live.current
        if self._fixed or self._stored is None or not self.menu.languages:
            return None
        voice, language = self.default(), _code(settings.language)
        if language and not is_language(language) and language not in self.menu.languages:
            cause = f"The default language {language[:20]!r} is not a language code."
            return VoiceError(cause, "Write one such as de or pt-BR.", setting="language")
        if not settings.voice:
            return language_fault(voice, language)
        if self._awaits_check(settings.voice):
            return None
        try:
            self._named_default(settings.voice, language)
        except RequestError:
            return VoiceError(
                f"The default voice {settings.voice!r} is missing, so {voice.name!r} speaks.",
                "Choose another default voice, or bring that one back.",
            )
        return None

    def left_out(self) -> dict[str, VoiceError]:
        """Why each file cannot be used, and why no served model can be each stored voice."""
        return {**self._faults, **self.menu.refusals}

    def tells_language(self, query: VoiceQuery) -> bool:
        """Whether the voice for `query` depends on its text."""
        return query.is_open and not self._fixed and len(self.menu.languages) > 1

    async def choose(self, query: VoiceQuery) -> Voice:
        """The very voice that `query` means. Raises NotFoundError or VoiceError."""
        if query.model is not None and query.model not in self._models:
            raise NotFoundError(
                f"There is no model {query.model[:100]!r}.",
                f"Choose from: {', '.join(self._models)}.",
                field="model",
            )
        if query.source is not None:
            return await asyncio.to_thread(self._unnamed, query.source, query)
        patience = None
        awaited = self._awaits_check(query.name or self._live.current.voice)
        if self._stored is not None and not awaited and not self._is_behind_the_models():
            if not (query.rereads or self._unchecked):
                return self._pick(query)
            with suppress(RequestError):
                voice = self._pick(query)
                is_short = language_fault(voice, query.language_code) or (
                    query.is_open and self.default_fault()
                )
                if not (voice.stored or is_short):
                    return voice
                patience = _EDIT_PATIENCE_SECONDS
        # The user may just have added or edited it.
        await self._look_for(query.name, patience)
        try:
            return self._pick(query)
        except (NotFoundError, VoiceError) as error:
            raise self._library.fault_of(query.name or "") or error from None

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
        await self._live.reread_voice()
        now = (*await in_own_thread(self._library.index.snapshot), self._library.problems)
        if now != (self._stored, self._unchecked, self._faults):
            await self.refresh()

    async def close(self) -> None:
        tasks = [task for task in (self._scan, self._checking) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._next_menu:
            self._next_menu.cancel()

    def _awaits_check(self, name: str | None) -> bool:
        """As all do after an upgrade. Until then the menu lacks it, and a preset would stand in."""
        return name_key((name or "").partition("@")[0]) in self._unchecked

    def _is_behind_the_models(self) -> bool:
        return list(self.menu.models) != list(self._models)

    def _named_default(self, name: str, language: str | None) -> Voice:
        """A command line that was wyoming-piper's names a voice that we may not have."""
        if not self.menu.knows(name) and (its_language := standby_language(name)):
            return self.menu.default_for(its_language)
        return self.menu.find(name, language=language)

    async def _look_for(self, name: str | None, patience: float | None = None) -> None:
        """Refresh. If this voice or the default is new, it is checked ahead of all others."""
        await self.refresh(patience)
        if self._live.chosen_voice and self.default_fault():
            await self._live.reread_voice()  # A command that deletes it also undoes the choice.
        names = filter(None, (name, self._live.current.voice))
        keys = [name_key(each.partition("@")[0]) for each in names]
        if not self.menu.listing():
            keys += self._unchecked[:1]
        if keys := [key for key in keys if key in self._unchecked]:
            await in_own_thread(lambda: self._library.index.check(keys))
            await self.refresh()

    def _pick(self, query: VoiceQuery) -> Voice:
        language = query.language_code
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
        language, refusals = query.language_code, []
        models = [each for each in self._models.values() if query.model in {None, each.name}]
        for model in sorted(models, key=lambda model: language not in model.languages):
            if (refusal := model.refusal(source)) is None:
                return make_voice(source.preset or "custom", model, source, language)
            refusals.append(refusal)
        raise restated(refusals[0])

    async def _rescan(self) -> None:
        while read := self._next_menu:
            self._next_menu = None
            try:
                self._stored, self._unchecked, self.menu = await in_own_thread(self._read)
            except Exception as error:
                unexpected = not isinstance(error, OSError)
                _LOGGER.warning("Cannot read the voices: %s", error, exc_info=unexpected)
            else:
                self._faults = self._library.problems
                self.changed()
                if self._unchecked and (self._checking is None or self._checking.done()):
                    self._checking = asyncio.create_task(self._check_new_files())
            finally:
                if not read.done():
                    read.set_result(None)

    def _read(self) -> tuple[list[StoredVoice], list[str], VoiceMenu]:
        stored, unchecked = self._library.index.snapshot()
        menu = VoiceMenu(self._models, stored)
        if not self._fixed:
            identify_language("The first call loads a model.", menu.languages)
        return stored, unchecked, menu

    async def _check_new_files(self) -> None:
        while keys := self._unchecked:
            show_at = time.monotonic() + _SHOW_CHECKED_SECONDS
            for key in keys:
                await self._admission.wait_for_quiet(_BUSY_CHECK_SECONDS)
                await in_own_thread(partial(self._library.index.check, [key]))
                if time.monotonic() > show_at:
                    break
            await self.refresh()
            if self._unchecked == keys:  # A file is still being copied, or the folder is away.
                await asyncio.sleep(_SHOW_CHECKED_SECONDS)


def language_fault(voice: Voice, language: str | None) -> VoiceError | None:
    """Why the voice will read that language badly, if it will."""
    if language is None or language in voice.languages:
        return None
    return VoiceError(f"{voice.name!r} was not made for {language[:20]!r}.", "Add that language.")


def _code(language: str | None) -> str | None:
    code = base_language(language) if language else None
    return None if code == "auto" else code
