"""Which models are served. That can change while the server runs."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wyoming_pockettts.engines import registry
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.hub.model import RepositoryModel
from wyoming_pockettts.engines.registry import AUTO, find_model
from wyoming_pockettts.errors import ModelError, NotFoundError, RequestError, SettingsError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.callbacks import Callbacks

_LOGGER = logging.getLogger(__name__)


def named_models(settings: Settings) -> list[Model]:
    """Those that were named at start, without `auto`. Blocks."""
    return [find_model(name, settings) for name in _references(settings) if name != AUTO]


def served_models(settings: Settings, given: Sequence[Model] | None = None) -> list[Model]:
    """The default first: those named, or else the language's and any model that is here. Blocks.

    Then come the extra ones. The latest for the default language goes before an unnamed default.
    """
    references = _references(settings)
    named = list(given or (find_model(reference, settings) for reference in references))
    # `auto` may turn out to be a model that is named too.
    explicit = [model.name for model in given or named_models(settings)]
    if twice := next((name for name in explicit if explicit.count(name) > 1), None):
        raise SettingsError(
            f"Two models are both named {twice}.", "Rename or drop one.", setting="model"
        )
    extras = [find_model(reference, settings) for reference in reversed(settings.extra_model)]
    default, *others = named or [registry.model_of_voice(settings) or find_model(AUTO, settings)]
    first = [default]
    if not given and references[:1] in ([], [AUTO]):
        # A repository's language is only a guess until it is here, and it may not exist at all.
        known = [model for model in extras if not isinstance(model, RepositoryModel)]
        rivals = [model for model in known if model.languages[0] == default.languages[0]]
        if rivals and not registry.model_of_voice(settings):
            first = [*rivals, *(first if default.disk_bytes() else ())]
    here = [] if named else registry.pocket_models_here(settings)
    if all(model.kind == "piper" for model in named):
        here += registry.piper_models_here(settings)
    by_name: dict[str, Model] = {}
    for model in (*first, *others, *extras, *here):
        by_name.setdefault(model.name, model)
    return list(by_name.values())


def choose_size(settings: Settings, *, again: bool = False) -> None:
    """Settle what `auto` means, before anything is downloaded. It may block for a second."""
    if language := _auto_language(settings):
        with suppress(OSError):  # The standard size, then, and the download names the fault.
            registry.choose_size(language, settings, again=again)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """A model that can be served. A `fixed` one was named at start, or is the default."""

    name: str
    kind: str
    languages: tuple[str, ...]
    size: str | None
    download_bytes: int | None
    disk_bytes: int
    speed: float | None
    served: bool
    fixed: bool


class ServedModels(Mapping[str, Model]):
    """By name, the default first. Read it from any thread, and change it from the event loop.

    A model that is no longer served can still be looked up, for the requests that have begun.
    One that is to be replaced stays served until its successor is ready.
    """

    def __init__(
        self, settings: Settings, given: Sequence[Model] | None, pool: ModelPool, *, warm: bool
    ) -> None:
        """Blocks. `given` models take the place of those that the settings name.

        Without `warm` nothing loads unasked, so no successor is waited for.
        """
        self.changed: Callbacks[[]] = Callbacks()
        self._settings, self._given, self._pool, self._warm = settings, given, pool, warm
        self._served: dict[str, Model] = {}
        self._ever: dict[str, Model] = {}
        self._added: dict[str, Model] = {}
        self._predecessors: dict[str, Model] = {}  # By the name of the successor.
        self._unwanted: dict[str, Model] = {}  # Their files go once they need not speak.
        self._changing = asyncio.Lock()
        self._machine = registry.describe_machine()
        if not given:
            # A command may run outside the server's container, so only a server chooses again.
            choose_size(settings, again=warm)
        self._served, self._predecessors = self._select(settings)
        self._asked = self._chosen_names()
        if given and settings.model:
            self._asked |= {model.name for model in given}

    def __getitem__(self, name: str) -> Model:
        return self._ever[name]

    def __contains__(self, name: object) -> bool:
        return name in self._served

    def __iter__(self) -> Iterator[str]:
        return iter(self._served)

    def __len__(self) -> int:
        return len(self._served)

    def predecessor_of(self, model: Model) -> Model | None:
        """The model that goes on speaking while this one is downloaded and built."""
        return None if self._pool.has_loaded(model) else self._predecessors.get(model.name)

    def awaited(self) -> list[Model]:
        """Those to load unasked. One that merely lies in the data folder is not among them."""
        changing = [*self._predecessors.values(), *map(self.__getitem__, self._predecessors)]
        return [*changing, *(model for name, model in self._served.items() if name in self._asked)]

    def preset_names(self) -> set[str]:
        """Those of the served models, and of every published Pocket model. Blocks."""
        served = (preset for model in self._served.values() for preset in model.presets())
        return {*registry.published_presets(), *(preset.name for preset in served)}

    async def add(self, model: Model) -> None:
        """Serve one more until the server stops. It loads when it is asked for."""
        async with self._changing:
            if model.name not in self:
                self._added[model.name] = model
                self._unwanted.pop(model.name, None)
                await self._serve(self._settings)

    async def apply_settings(self, settings: Settings) -> None:
        """Follow `extra_model`. Raises SettingsError, and then nothing has changed."""
        async with self._changing:
            if settings.extra_model == self._settings.extra_model:
                return
            new = [name for name in settings.extra_model if name not in self._settings.extra_model]
            asked = await asyncio.to_thread(_find, new, self._settings)
            for model in asked:
                # Two owners' repositories can have one name.
                if model.name not in self:
                    self._ever[model.name] = model
                elif model.attribution != self[model.name].attribution:
                    raise SettingsError(f"Another model is named {model.name}.", "Remove it first.")
                self._unwanted.pop(model.name, None)
                self._asked.add(model.name)
            await self._serve(
                self._settings.model_copy(update={"extra_model": settings.extra_model})
            )
            for model in asked if self._warm else ():
                self._pool.retry_now(self[model.name])

    async def retry(self, reference: str) -> None:
        """Try at once to load a served model that has failed. Raises SettingsError."""
        [model] = await asyncio.to_thread(_find, [reference], self._settings)
        if model.name in self and self._pool.failure(self[model.name]):
            self._pool.retry_now(self[model.name])

    async def review(self) -> None:
        """Have `auto` follow the machine, and let a model go whose successor is ready."""
        async with self._changing:
            try:
                changed = await asyncio.to_thread(self._review_size)
                ready = any(self._pool.has_loaded(self[name]) for name in self._predecessors)
                if changed or ready:
                    await self._serve(self._settings)
            except (OSError, ModelError, SettingsError) as error:
                _LOGGER.warning("The choice of models was not finished. %s", error)

    async def offers(self) -> list[Offer]:
        """The served models, each language's sizes, and Piper's voices if it is installed."""

        def look() -> list[tuple[Model, int, bool]]:
            fixed = self._fixed()
            models = {model.name: model for model in registry.offered_models(self._settings)}
            return [
                (model, model.disk_bytes(), name in fixed)
                for name, model in (self._served | models | self._served).items()
            ]

        return [self._offer(*found) for found in await asyncio.to_thread(look)]

    async def find_removable(self, name: str) -> Model:
        """Raises RequestError for a model that is unknown, named at start or the default."""
        if name in await asyncio.to_thread(self._fixed):
            raise RequestError(
                f"{name} was chosen at start.",
                "Choose another there to remove it.",
                setting="model",
                field="model",
            )
        if name in self._ever:
            return self[name]
        for model in await asyncio.to_thread(registry.known_models, self._settings):
            if model.name == name:
                return model
        raise NotFoundError(f"There is no model {name[:100]!r}.", field="model")

    async def references_to(self, model: Model) -> list[str]:
        """The entries of `extra_model` that mean it, such as `de` for `german`."""
        references = self._settings.extra_model
        extras = await asyncio.to_thread(_find, references, self._settings)
        return [
            ref for ref, each in zip(references, extras, strict=True) if each.name == model.name
        ]

    async def remove_files(self, name: str) -> None:
        """Stop serving a model, and delete what was downloaded and built for it.

        Take it out of `extra_model` first. Raises RequestError, SettingsError or OSError.
        """
        async with self._changing:
            model = await self.find_removable(name)
            if await self.references_to(model):
                raise RequestError(
                    f"{name} was added at start.",
                    "Remove it there.",
                    setting="extra_model",
                    field="model",
                )
            going = [model]
            if standby := await asyncio.to_thread(self._spare_standby, model):
                going.append(standby)
            for each in going:
                self._added.pop(each.name, None)
                self._unwanted[each.name] = each
            await self._serve(self._settings)

    async def _serve(self, settings: Settings) -> None:
        try:
            served, predecessors = await asyncio.to_thread(self._select, settings)
        except ModelError as error:
            raise SettingsError(error.cause, error.cure, setting=error.setting) from error
        before, self._settings = self._served, settings
        self._served, self._predecessors = served, predecessors
        self.changed()
        going = {name: model for name, model in self._unwanted.items() if name not in served}
        for name, model in (before | going).items():
            if name not in served:
                await self._pool.retire(model)
        for name, model in going.items():
            del self._unwanted[name]
            await asyncio.to_thread(model.remove)

    def _select(self, settings: Settings) -> tuple[dict[str, Model], dict[str, Model]]:
        """What to serve, and who speaks for those that are not ready. Blocks."""
        found = served_models(settings, self._given)
        wanted = {
            # Each name keeps its first object, which is the one that the pool has.
            model.name: self._ever.setdefault(model.name, model)
            for model in (*found, *self._added.values())
            if model.name not in self._unwanted
        }
        if not wanted:  # The model that was removed is the one that `auto` means.
            del self._unwanted[found[0].name]
            wanted[found[0].name] = self[found[0].name]
        first_of_language = {model.languages[0]: model for model in reversed(wanted.values())}
        predecessors = {
            model.name: self._ever.setdefault(old.name, old)
            for model in first_of_language.values()
            if self._warm and not self._is_ready(model) and (old := self._former_speaker(model))
        }
        return wanted | {old.name: old for old in predecessors.values()}, predecessors

    def _former_speaker(self, successor: Model) -> Model | None:
        """A model of its language that spoke before, in this run or an earlier one. Blocks."""
        here = [] if self._given else registry.pocket_models_here(self._settings)
        models = (*self._served.values(), *here)
        alike = [model for model in models if model.languages[0] == successor.languages[0]]
        able = [model for model in alike if self._is_ready(model)]
        if not successor.disk_bytes():
            # A new release or processor needs a new build, which unlike a download needs no hub.
            able += [model for model in alike if model.disk_bytes()]
        return next(iter(able), None)

    def _is_ready(self, model: Model) -> bool:
        return self._pool.has_loaded(model) or registry.is_built(model)

    def _spare_standby(self, model: Model) -> Model | None:
        """Its standby, if that was fetched only for it. Blocks."""
        standby = self._pool.standby_of(model)
        if standby is None or standby.name in self._added or standby.name in self._chosen_names():
            return None
        others = (each for each in self._served.values() if each.name != model.name)
        needed = any(
            (its := self._pool.standby_of(each)) and its.name == standby.name for each in others
        )
        return None if needed else self._ever.get(standby.name, standby)

    def _review_size(self) -> bool:
        """Whether `auto` means another model now, or can do without one. Blocks."""
        if self._given or not (language := _auto_language(self._settings)):
            return False
        settings = self._settings
        before = find_model(AUTO, settings).name
        # Not whenever the file names another machine: two servers may share the folder.
        if (machine := registry.describe_machine()) != self._machine:
            self._machine = machine
            registry.choose_size(language, settings, again=True)
        registry.settle_size(language, settings)
        spare = set(registry.spare_sizes(language, settings))
        for name in spare and spare - self._chosen_names():
            self._unwanted[name] = self._ever.get(name) or find_model(name, settings)
        return bool(spare) or find_model(AUTO, settings).name != before

    def _chosen_names(self) -> set[str]:
        """The models that the user has asked for. Blocks."""
        settings = self._settings
        named = [] if self._given else named_models(settings)
        models = [*named, *_find(settings.extra_model, settings)]
        return {model.name for model in (*models, registry.model_of_voice(settings)) if model}

    def _fixed(self) -> set[str]:
        """Blocks. An unnamed default is not fixed once an extra model has taken its place."""
        settings = self._settings
        fixed = {model.name for model in self._given or named_models(settings)}
        extras = {model.name for model in _find(settings.extra_model, settings)}
        return fixed | ({next(iter(self))} - extras)

    def _offer(self, model: Model, disk_bytes: int, fixed: bool) -> Offer:  # noqa: FBT001
        sizes = registry.sizes_of(model.languages[0])
        size = next((size for size in sizes if size.model == model.name), None)
        served = model.name in self
        return Offer(
            name=model.name,
            kind=model.kind,
            languages=tuple(model.languages),
            size=size.label if size else None,
            download_bytes=size.download_bytes if size else None,
            disk_bytes=disk_bytes,
            speed=self._pool.status(model).speed if served else None,
            served=served,
            fixed=fixed,
        )


def _auto_language(settings: Settings) -> str | None:
    """The language whose model is left to `auto`, if there is one."""
    references = _references(settings)
    is_open = AUTO in references or not (references or registry.model_of_voice(settings))
    return registry.default_language(settings) if is_open else None


def _references(settings: Settings) -> list[str]:
    if not (folder := settings.model_dir):
        return list(dict.fromkeys(settings.model))
    # Absolute, or a folder that is named after a published model would be taken for that name.
    whole = str(folder.absolute())
    named = (whole if Path(reference) == folder else reference for reference in settings.model)
    return list(dict.fromkeys([*named, whole]))


def _find(references: Sequence[str], settings: Settings) -> list[Model]:
    try:
        return [find_model(reference, settings) for reference in references]
    except ModelError as error:
        raise SettingsError(error.cause, error.cure, setting=error.setting) from error
