"""The models that are served, which can change while the server runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from wyoming_pockettts.engines import registry
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.pocket import choice
from wyoming_pockettts.engines.pocket.sizes import sizes_of
from wyoming_pockettts.errors import ModelError, NotFoundError, RequestError, SettingsError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)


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
    """

    def __init__(
        self,
        settings: Settings,
        given: Sequence[Model] | None,
        pool: ModelPool,
        on_change: Callable[[], Awaitable[object]],
    ) -> None:
        """Blocks. `given` models take the place of those that the settings name."""
        self._settings = self._at_start = settings
        self._given = given
        self._pool = pool
        self._on_change = on_change
        self._added: dict[str, Model] = {}
        self._changing = asyncio.Lock()
        self._reviewed = False
        if not given:
            registry.choose_size(settings)
        self._served = {model.name: model for model in registry.served_models(settings, given)}
        self._ever = dict(self._served)

    def __getitem__(self, name: str) -> Model:
        return self._ever[name]

    def __contains__(self, name: object) -> bool:
        return name in self._served

    def __iter__(self) -> Iterator[str]:
        return iter(self._served)

    def __len__(self) -> int:
        return len(self._served)

    async def add(self, model: Model) -> None:
        """Serve one more until the server stops. It loads when it is asked for."""
        async with self._changing:
            if model.name not in self:
                self._added[model.name] = model
                await self._serve([*self.values(), model])

    async def apply_settings(self, settings: Settings) -> list[Model]:
        """Returns the models to load after a change. Raises SettingsError, and changes nothing."""
        async with self._changing:
            if settings.extra_model == self._settings.extra_model:
                return []
            new = [name for name in settings.extra_model if name not in self._settings.extra_model]
            asked = await asyncio.to_thread(_find, new, settings)
            for model in asked:
                # Two owners' repositories can have one name.
                if model.name not in self:
                    self._ever[model.name] = model
                elif model.attribution != self[model.name].attribution:
                    raise SettingsError(f"Another model is named {model.name}.", "Remove it first.")
            await self._select(
                self._at_start.model_copy(update={"extra_model": settings.extra_model})
            )
            return [self[name] for name in (next(iter(self)), *(model.name for model in asked))]

    async def offers(self) -> list[Offer]:
        """The served models, each language's sizes, and Piper's voices if it is installed."""

        def look() -> list[tuple[Model, int, bool]]:
            fixed = self._fixed()
            models = {model.name: model for model in registry.offered_models(self._settings)}
            return [
                (model, model.disk_bytes(), name in fixed)
                for name, model in ({**self} | models | {**self}).items()
            ]

        return [self._offer(*found) for found in await asyncio.to_thread(look)]

    async def find_removable(self, name: str) -> Model:
        """Raises RequestError for a model that is unknown, named at start or the default."""
        if name in await asyncio.to_thread(self._fixed):
            raise RequestError(
                f"{name} was chosen at start.", "Change --model to remove it.", field="model"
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

        Take it out of `extra_model` first. Raises RequestError, ModelError or OSError.
        """
        async with self._changing:
            model = await self.find_removable(name)
            if await self.references_to(model):
                raise RequestError(
                    f"{name} is named by --extra-model.", "Remove it there.", field="model"
                )
            await self._remove(model)

    async def review_size(self) -> None:
        """Once `auto` has built its first choice, step down for as long as that is too slow."""
        if self._given or self._reviewed:
            return
        self._reviewed = True
        if not (language := await asyncio.to_thread(registry.auto_language, self._settings)):
            return
        while name := await asyncio.to_thread(choice.step_down, language, self._settings):
            [old] = await asyncio.to_thread(_find, [registry.AUTO], self._settings)
            if old.name != next(iter(self)) or old.name in self._named():
                return  # The user has chosen meanwhile.
            _LOGGER.info("%s is too slow to stream here, so %s takes its place", old.name, name)
            [smaller] = await asyncio.to_thread(_find, [name], self._settings)
            try:
                async with self._pool.use(self._ever.setdefault(name, smaller)):
                    pass
            except ModelError:
                # By the next start the house will be used to the voice that it has.
                kept = choice.Choice(old.name, settled=True)
                await asyncio.to_thread(choice.remember, language, kept, self._settings)
                return
            async with self._changing:
                chosen = choice.Choice(name, settled=False)
                await asyncio.to_thread(choice.remember, language, chosen, self._settings)
                await self._select(self._settings)
                await self._remove(old)

    def _named(self) -> tuple[str, ...]:
        return (*self._settings.model, *self._settings.extra_model)

    async def _remove(self, model: Model) -> None:
        self._added.pop(model.name, None)
        await self._serve([each for each in self.values() if each.name != model.name])
        await asyncio.to_thread(model.remove)

    async def _select(self, settings: Settings) -> None:
        try:
            models = await asyncio.to_thread(registry.served_models, settings, self._given)
        except ModelError as error:
            raise SettingsError(str(error)) from error
        self._settings = settings
        await self._serve([*models, *self._added.values()])

    async def _serve(self, models: Sequence[Model]) -> None:
        before = self._served
        # Each name keeps its first object, which is the one that the pool has.
        self._served = {model.name: self._ever.setdefault(model.name, model) for model in models}
        await self._on_change()
        for name in before.keys() - self._served.keys():
            await self._pool.retire(before[name])

    def _fixed(self) -> set[str]:
        """Blocks. An unnamed default is not fixed once an extra model has taken its place."""
        settings = self._settings
        fixed = {model.name for model in self._given or registry.named_models(settings)}
        extras = {model.name for model in _find(settings.extra_model, settings)}
        return fixed | ({next(iter(self))} - extras)

    def _offer(self, model: Model, disk_bytes: int, fixed: bool) -> Offer:  # noqa: FBT001
        sizes = sizes_of(model.languages[0])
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


def _find(references: Sequence[str], settings: Settings) -> list[Model]:
    try:
        return [registry.find_model(reference, settings) for reference in references]
    except ModelError as error:
        raise SettingsError(str(error)) from error
