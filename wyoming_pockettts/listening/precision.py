"""Makes a model more precise where it loses words that it keeps in float."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from wyoming_pockettts.engines.base import Model, Progress
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.listening.hearing import Hearing, error_share
from wyoming_pockettts.listening.report import Line, PrecisionVerdict
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.files import format_size
from wyoming_pockettts.system.threads import in_own_thread

_LOGGER = logging.getLogger(__name__)

# Two attempts differ by chance, so a loss must be this share of the words, and with both seeds.
LEAST_LOSS = 0.05
_SECOND_SEED = 1000
_FLOAT_MEMORY_FACTOR = 3

MakeModels = Callable[[Settings], Sequence[Model]]


@runtime_checkable
class PrecisionLadder(Protocol):
    """A model whose precision is chosen for it, in steps that end at float. All of it blocks."""

    def precision_limit(self) -> int:
        """How many steps have been stored."""

    def can_lower_precision_limit(self) -> bool: ...

    def lower_precision_limit(self) -> bool:
        """Have the next load be one step more precise. False if there is no such step."""

    def reset_precision_limit(self) -> None: ...


@dataclass(frozen=True)
class PrecisionCheck:
    """`sentences` are long enough that a seed alone seldom loses words."""

    hearing: Hearing
    sentences: Sequence[str]
    seed: int
    make_models: MakeModels

    async def run(self, lines: list[Line]) -> tuple[PrecisionVerdict, str, list[Line]]:
        """Given how the sentences were heard: the verdict, in words too, and how they are now."""
        service = self.hearing.service
        model = service.models[self.hearing.model]
        if error_share(lines) < LEAST_LOSS or not (
            isinstance(model, PrecisionLadder)
            and await asyncio.to_thread(model.can_lower_precision_limit)
        ):
            return "not_compared", "", lines
        async with service.pool.use(model) as loaded:
            needed = _FLOAT_MEMORY_FACTOR * loaded.engine.memory_bytes
            if needed > service.pool.spare_bytes():
                note = (
                    f"It was not compared with full precision, which needs {format_size(needed)} "
                    "more than is loaded. Raise --memory-budget-mb if the machine has that."
                )
                return "no_memory", note, lines
        steps = 0
        try:
            exact = await self._errors_in_float(error_share(lines))
            while await self._loses_words(lines, exact) and await asyncio.to_thread(
                model.lower_precision_limit
            ):
                steps += 1
                await load_again(service, model)
                lines = await self.hearing.hear(self.sentences, self.seed)
        except (ModelError, OSError) as error:
            return "failed", f"The comparison with full precision failed. {error}", lines
        if not steps:
            return "same_as_float", "Full precision is heard no better.", lines
        count = "one step" if steps == 1 else f"{steps} steps"
        note = f"It lost words that full precision keeps, so it now runs {count} more precisely."
        _LOGGER.info("%s: %s", model.name, note)
        return "lowered", note, lines

    async def _errors_in_float(self, ours: float) -> list[float]:
        """With the first seed, and with the second if that can matter."""
        changes = {"precision": "float", "cache": False, "standby": False}
        settings = self.hearing.service.settings.model_copy(update=changes)
        models = await asyncio.to_thread(self.make_models, settings)
        if not (models := [each for each in models if each.name == self.hearing.model]):
            raise ModelError("The model is no longer served.")
        # With one model, a voice needs no `@model` to tell it apart.
        voice = self.hearing.voice.partition("@")[0]
        async with SpeechService(settings, models, warm=False) as service:
            hearing = replace(self.hearing, service=service, voice=voice)
            shares = [error_share(await hearing.hear(self.sentences, self.seed))]
            if ours - shares[0] >= LEAST_LOSS:
                again = await hearing.hear(self.sentences, self.seed + _SECOND_SEED)
                shares.append(error_share(again))
        return shares

    async def _loses_words(self, lines: list[Line], exact: list[float]) -> bool:
        if error_share(lines) - exact[0] < LEAST_LOSS:
            return False
        again = await self.hearing.hear(self.sentences, self.seed + _SECOND_SEED)
        return error_share(again) - exact[-1] >= LEAST_LOSS


async def load_again(service: SpeechService, model: Model) -> None:
    """The old engine speaks on during the build, which can take minutes. Raises ModelError."""
    progress = Progress()
    try:
        await in_own_thread(lambda: model.load(progress).close())
    finally:
        progress.cancelled.set()
    await service.pool.reload(model)
