"""Who speaks for a request: the voice that it asks for, or else which stands in for that."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace

from wyoming_pockettts.engines.base import Model, VoiceSource
from wyoming_pockettts.engines.first_use import FirstUseModels
from wyoming_pockettts.engines.hub.model import UNKNOWN_KIND
from wyoming_pockettts.engines.registry import standby_language
from wyoming_pockettts.errors import (
    ModelError,
    NotFoundError,
    PocketTTSError,
    RequestError,
    SynthesisError,
    VoiceError,
)
from wyoming_pockettts.models.pool import Loaded, ModelPool, retry_waits
from wyoming_pockettts.models.selection import ServedModels
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.system.waits import Waits
from wyoming_pockettts.voices.catalog import VoiceCatalog, VoiceQuery, language_fault
from wyoming_pockettts.voices.menu import Voice, make_voice
from wyoming_pockettts.voices.store.index import VoiceIndex

_LOGGER = logging.getLogger(__name__)

_MOST_FAILURES = 1024
MAX_FIRST_USE_MODELS = 16  # Any client can name a voice, and each is a download.


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A voice that may speak for `query`. `notices` say how it differs from what was asked for."""

    query: VoiceQuery
    meant: Voice  # The one that speaks when every model and recording works.
    voice: Voice
    model: Model
    as_asked: bool = True
    notices: tuple[str, ...] = ()

    def instead(self, voice: Voice, model: Model, why: str) -> "Answer":
        notices = (*self.notices, why)
        return replace(self, voice=voice, model=model, as_asked=False, notices=notices)


@dataclass(frozen=True, kw_only=True)
class LoadedVoice(Answer):
    """An answer that is ready to speak."""

    loaded: Loaded


@dataclass(frozen=True)
class _Failure:
    error: PocketTTSError
    waits: Waits
    retry_at: float


class VoicePreparer:
    """Each try may start a process, so they are shared and spaced out. Use it from the loop."""

    def __init__(self, models: Mapping[str, Model], index: VoiceIndex, pool: ModelPool) -> None:
        self._models, self._index, self._pool = models, index, pool
        self._tries: dict[Hashable, asyncio.Task[None]] = {}
        self._failures: dict[Hashable, _Failure] = {}
        self._ready_presets: set[Hashable] = set()

    def failure(self, voice: Voice) -> PocketTTSError | None:
        """Why the last try failed, if it did."""
        failure = self._failures.get(self.identity(voice))
        return failure.error if failure else None

    async def prepare(self, voice: Voice, *, await_retry: bool = True) -> PocketTTSError | None:
        """Returns why the voice cannot speak. Cancelling leaves the work running."""
        key = self.identity(voice)
        if key in self._ready_presets:
            return None
        failure = self._failures.get(key)
        if key not in self._tries and not (failure and time.monotonic() < failure.retry_at):
            self._tries[key] = asyncio.create_task(self._try(voice, key))
        if key in self._tries and (await_retry or not failure):
            await asyncio.wait([self._tries[key]])
        failure = self._failures.get(key)
        return failure.error if failure else None

    def identity(self, voice: Voice) -> Hashable:
        """A new recording under an old name is a new voice."""
        return voice.model, voice.source, self._index.file_at(voice.source.file)

    async def close(self) -> None:
        for task in self._tries.values():
            task.cancel()
        await asyncio.gather(*self._tries.values(), return_exceptions=True)

    async def _try(self, voice: Voice, key: Hashable) -> None:
        try:
            async with self._pool.use(self._models[voice.model]) as loaded:
                await in_own_thread(lambda: loaded.engine.prepare(voice.source))
        except (ModelError, SynthesisError, VoiceError) as error:
            self._note_failure(key, error)
        except OSError as error:
            cause = SynthesisError(
                f"The voice cannot be read or stored: {error}.", "Check the data folder."
            )
            self._note_failure(key, cause)
        except Exception:  # Whoever speaks in the voice meets it again, and reports it.
            _LOGGER.debug("Preparing %r was cut short", voice.name, exc_info=True)
        else:
            self._failures.pop(key, None)
            if voice.source.preset:
                self._ready_presets.add(key)
        finally:
            del self._tries[key]

    def _note_failure(self, key: Hashable, error: PocketTTSError) -> None:
        before = self._failures.pop(key, None)
        waits = before.waits if before else retry_waits()
        self._failures[key] = _Failure(error, waits, time.monotonic() + waits.next())
        if len(self._failures) > _MOST_FAILURES:
            del self._failures[next(iter(self._failures))]


class FirstUse:
    """Serves the voice or language of another of Piper's pipelines when it is first asked for.

    Making it blocks; then use it from the event loop.
    """

    def __init__(
        self, settings: Settings, served: ServedModels, catalog: VoiceCatalog, pool: ModelPool
    ) -> None:
        self._served, self._catalog, self._pool = served, catalog, pool
        self._models = FirstUseModels(settings, next(iter(served.values())))
        self.locales = self._models.locales
        self._offers = {v.name: v for v in map(_own_voice, self._models.for_each_language())}
        self._tried: dict[str, Model] = {}

    def offers(self) -> list[Voice]:
        """A voice for each language that is not served yet. Home Assistant asks for no others."""
        spoken = self._catalog.menu.languages
        return [voice for voice in self._offers.values() if voice.languages[0] not in spoken]

    async def serve(self, query: VoiceQuery) -> VoiceQuery:
        """Add the model that `query` needs, if any. Returns what to ask the menu for."""
        name, menu = query.name or "", self._catalog.menu
        if not self._models.replaces_piper or query.model or query.source or menu.knows(name):
            return query
        if name in self._offers:
            language: str | None = self._offers[name].languages[0]
        elif name:
            language = await asyncio.to_thread(self._models.language_of, name)
        else:
            language = query.language and base_language(query.language)
        if not language:
            return query
        for found in await asyncio.to_thread(
            self._models.candidates, name, language, is_spoken=language in menu.languages
        ):
            if found.name not in self._tried and len(self._tried) >= MAX_FIRST_USE_MODELS:
                continue
            model = self._tried.setdefault(found.name, found)
            with suppress(ModelError):  # The next may do.
                async with self._pool.use(model):
                    _LOGGER.info("Serving %s, as %.100r is asked for", model.name, name or language)
                    await self._served.add(model)
                break
            _LOGGER.warning("%s", self._pool.failure(model))
        await self._catalog.refresh()
        menu = self._catalog.menu
        if language in menu.languages and not menu.knows(name):
            return replace(query, name=None, language=language)
        return query


def _own_voice(model: Model) -> Voice:
    preset = model.presets()[0]
    name = preset.name if preset.name == model.name else f"{preset.name}@{model.name}"
    voice = make_voice(name, model, VoiceSource(preset=preset.name))
    return replace(voice, description=preset.description)


@dataclass
class VoiceResolver:
    """Use it from the event loop only.

    For a voice that does not exist, `look_up` takes the voice of its language, or else the default.
    For one that cannot speak just now, `_stand_ins` is the list.
    """

    models: ServedModels
    catalog: VoiceCatalog
    pool: ModelPool
    preparer: VoicePreparer
    first_use: FirstUse

    @asynccontextmanager
    async def open(self, query: VoiceQuery) -> AsyncIterator[LoadedVoice]:
        """Choose a voice, and keep its model loaded for the block."""
        query = await self.first_use.serve(query)
        failure = await self._await_repository(query)
        try:
            answer = await self.look_up(query)
        except (NotFoundError, VoiceError) as error:
            if failure:
                raise failure from error
            raise
        async with self.load(answer) as loaded:
            yield loaded

    async def look_up(self, query: VoiceQuery) -> Answer:
        """The voice that `query` means, whether or not it can speak. Raises RequestError."""
        catalog, notices, as_asked = self.catalog, [], True
        try:
            voice = await catalog.choose(query)
        except (NotFoundError, VoiceError) as error:
            as_asked = False
            if error.field == "model" or query.source:
                raise
            if voice_of_language := self._for_piper_name(query):
                voice = voice_of_language  # As it should after a move from Piper, so no notice.
            elif query.strict:
                raise
            else:
                voice = catalog.default()
                with suppress(NotFoundError):
                    voice = await catalog.choose(replace(query, name=None))
                notices.append(f"{error.cause} {voice.name!r} speaks instead.")
        else:
            if query.is_open and voice == catalog.default() and (fault := catalog.default_fault()):
                as_asked = False
                notices.append(str(fault))
            elif fault := language_fault(voice, query.language_code):
                notices.append(str(fault))
            if query.speaker and voice.speakers:
                if name := voice.speakers.get(query.speaker):
                    voice = catalog.menu.find(name, voice.model)
                else:
                    notices.append(f"{voice.name!r} has no speaker {query.speaker[:100]!r}.")
        return replace(self.answer_with(voice, query), as_asked=as_asked, notices=tuple(notices))

    def tells_language(self, query: VoiceQuery) -> bool:
        """Whether the voice for `query` depends on its text."""
        return self.catalog.tells_language(query)

    def answer_with(self, voice: Voice, query: VoiceQuery | None = None) -> Answer:
        """The answer to a request for this voice. By default, one that accepts any stand-in."""
        query = query or VoiceQuery(name=voice.name, strict=False)
        return Answer(query=query, meant=voice, voice=voice, model=self.models[voice.model])

    def foresee(self, answer: Answer) -> Answer:
        """Who would speak now, as far as is known. It loads nothing."""
        return self._in_order(answer)[0]

    @asynccontextmanager
    async def load(self, answer: Answer) -> AsyncIterator[LoadedVoice]:
        """Keep the voice's model loaded for the block, or that of the first stand-in that works.

        Raises ModelError, VoiceError or SynthesisError.
        """
        # Another try runs behind the stand-in's speech.
        if self.pool.failure(answer.model):
            self.pool.retry_if_due(answer.model)
        elif self.preparer.failure(answer.voice):
            await self.preparer.prepare(answer.voice, await_retry=False)
        errors: dict[tuple[str, str], PocketTTSError] = {}
        while untried := [each for each in self._in_order(answer) if _key(each) not in errors]:
            async with AsyncExitStack() as stack:
                try:
                    loaded = await stack.enter_async_context(self.pool.use(untried[0].model))
                    await self._prepare(untried[0])
                except (ModelError, SynthesisError, VoiceError) as error:
                    errors[_key(untried[0])] = error
                    continue
                yield LoadedVoice(**vars(untried[0]), loaded=loaded)
                return
        own, standby = errors[_key(answer)], self.pool.standby_for(answer.model)
        if standby and (also := self.pool.failure(standby)):
            cause = f"{own.cause} The standby failed too. {also.cause}"
            raise ModelError(cause, own.cure, setting=own.setting)
        raise own.with_traceback(None)

    def _in_order(self, answer: Answer) -> list[Answer]:
        """Those that are known to have failed come last, as another try may be slow."""
        return sorted([*self._stand_ins(answer), answer], key=self._has_failed)

    def _stand_ins(self, answer: Answer) -> Iterator[Answer]:
        """Who speaks for a voice that cannot, the best first. None while it can."""
        query, voice, model = answer.query, answer.voice, answer.model
        # A program that names a voice would rather have an error than some other voice.
        insists = query.strict and bool(query.name or query.model or query.source)
        failure = self.pool.failure(model)

        # 1. The same voice on the model that spoke before, until its successor is ready.
        names_model = query.strict and (query.model or "@" in (query.name or ""))
        old = None if names_model or query.source else self.models.predecessor_of(model)
        if old and (other := self._on(old, voice, same=insists)):
            yield answer.instead(other, old, f"{old.name} speaks until {model.name} is ready.")

        # 2. The model's first preset, if the model works but cannot make this voice.
        error = None if failure or insists else self.preparer.failure(voice)
        name = self.catalog.menu.first_presets.get(model.name)
        if error and name and name != voice.source.preset:
            other = make_voice(name, model, VoiceSource(preset=name))
            why = f"The voice {voice.name!r} cannot be made, so {name!r} speaks instead. {error}"
            yield answer.instead(replace(other, details=voice.details), model, why)

        # 3. The standby, if the model cannot be loaded.
        if standby := self.pool.standby_for(model):
            other = make_voice(standby.name, standby, VoiceSource(preset=standby.name))
            # Speed and volume carry over; a temperature means something else to another engine.
            details = voice.details.model_copy(update={"temperature": None})
            maker = standby.attribution.name
            why = f"The {maker} standby {standby.name} speaks, as {model.name} cannot be loaded."
            yield answer.instead(replace(other, details=details), standby, why)

        # 4. The same voice, or else one of its language, on any other model.
        for each in self.models.values() if failure and not insists else ():
            if each is not model and (other := self._on(each, voice, same=False)):
                yield answer.instead(other, each, f"{failure} {other.name!r} speaks instead.")

    def _on(self, model: Model, voice: Voice, *, same: bool) -> Voice | None:
        menu, language = self.catalog.menu, voice.languages[0]
        if language in model.languages:
            with suppress(RequestError):
                return menu.find(voice.name, model.name)
            with suppress(RequestError):
                return None if same else menu.default_for(language, model.name)
        return None

    def _for_piper_name(self, query: VoiceQuery) -> Voice | None:
        with suppress(NotFoundError):
            if language := standby_language(query.name or ""):
                return self.catalog.menu.default_for(language, query.model)
        return None

    def _has_failed(self, answer: Answer) -> bool:
        return bool(self.pool.failure(answer.model) or self.preparer.failure(answer.voice))

    async def _prepare(self, answer: Answer) -> None:
        """A voice that came with the request, and the standby's, are made as they speak."""
        voice = answer.voice
        is_ours = (voice.stored or voice.source.preset) and voice.model in self.models
        if is_ours and (error := await self.preparer.prepare(voice)):
            raise error

    async def _await_repository(self, query: VoiceQuery) -> ModelError | None:
        """A repository's voices are known once it is downloaded. Returns why that failed."""
        model = self.models.get(query.model or "") or next(iter(self.models.values()))
        if model.kind != UNKNOWN_KIND:
            return None
        with suppress(RequestError):
            if query.name and self.catalog.menu.find(query.name, query.model):
                return None
        failure = self.pool.failure(model)
        is_bridged = not query.model and self.models.predecessor_of(model)
        if (failure or is_bridged) and self.catalog.menu.listing():
            self.pool.retry_if_due(model)  # Those who can speak do not wait for another try.
            return failure
        try:
            async with self.pool.use(model):
                await self.catalog.refresh()
        except ModelError as error:
            return error
        return None


def _key(answer: Answer) -> tuple[str, str]:
    return answer.model.name, answer.voice.name
