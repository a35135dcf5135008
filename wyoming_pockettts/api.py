"""Assembles the parts of speech, for Python programs, the server and the commands."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.compat.qts.modes import fixed_voice
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.models.scheduler import Admission
from wyoming_pockettts.models.selection import ServedModels
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.sources import make_settings
from wyoming_pockettts.settings.upgrade import upgrade_data_folder
from wyoming_pockettts.speech.attempts import Attempts
from wyoming_pockettts.speech.marks import Marks
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.monitor import Monitor
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.sentences import Sentences
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.speech.warm_up import WarmUp
from wyoming_pockettts.system.files import check_writable, read_user_text
from wyoming_pockettts.system.threads import in_background
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.editing import VoiceEditor
from wyoming_pockettts.voices.resolver import FirstUse, VoicePreparer, VoiceResolver
from wyoming_pockettts.voices.store.library import VoiceLibrary
from wyoming_pockettts.voices.upkeep import VoiceUpkeep

__all__ = ["Audio", "Request", "SpeechParts", "open_alone", "open_service", "open_speech"]


class SpeechParts:
    """Whoever wires a server or a command hands on the parts that are needed, never the whole."""

    def __init__(
        self, live: LiveSettings, problems: Problems, given: Sequence[Model] | None, *, warm: bool
    ) -> None:
        """Blocks. Use `open_speech`."""
        self.live, self.problems = live, problems
        # The default voice that was chosen on the page does not decide which models there are.
        settings = live.current.model_copy(update={"voice": live.given.voice})
        check_writable(settings.data_dir, "data_dir")
        self.rules = rules = TextRules(settings.lexicon_file)
        self.chimes = Chimes(settings.chimes_folder)
        self.metrics = metrics = Metrics()
        self.admission = admission = Admission(settings.max_requests)
        metrics.queue.set_function(lambda: len(admission.open))

        self.pool = pool = ModelPool(settings)
        self.models = models = ServedModels(settings, given, pool, warm=warm)

        self.library = library = VoiceLibrary(settings, models.preset_names)
        fixed = fixed_voice(settings, models)
        self.voices = catalog = VoiceCatalog(live, models, library, admission, fixed)
        self.editor = VoiceEditor(live, models, library, catalog, pool)
        self.preparer = preparer = VoicePreparer(models, library.index, pool)
        self.first_use = FirstUse(settings, models, catalog, pool)
        self.resolver = resolver = VoiceResolver(models, catalog, pool, preparer, self.first_use)

        self.sentences = sentences = Sentences(live, rules, metrics)
        shared: dict[str, Any] = {"catalog": catalog, "resolver": resolver, "pool": pool}
        self.marks = marks = Marks(
            live, lexicon=rules.lexicon, chimes=self.chimes, index=library.index, **shared
        )
        self.monitor = monitor = Monitor(
            problems, models=models, preparer=preparer, lexicon=rules.lexicon, **shared
        )
        self.attempts = Attempts(live, resolver, sentences, marks)
        self.service = SpeechService(
            live, admission, resolver, sentences, self.chimes, metrics, monitor, marks
        )


@asynccontextmanager
async def open_speech(
    live: LiveSettings,
    problems: Problems,
    models: Sequence[Model] | None = None,
    *,
    warm: bool = True,
) -> AsyncIterator[SpeechParts]:
    """Entering waits for no model. `models` take the place of those that the settings name.

    With `warm`, models load in the background and are tried again until they do; otherwise each
    loads when it is first asked for.
    """
    parts = await asyncio.to_thread(SpeechParts, live, problems, models, warm=warm)
    catalog, monitor = parts.voices, parts.monitor
    for changed in (parts.pool.changed, parts.models.changed):
        changed.add(catalog.refresh_soon)
        changed.add(monitor.update)
    catalog.changed.add(monitor.update)
    live.follow(parts.models.apply_settings)
    try:
        catalog.refresh_soon()
        await monitor.check_lexicon()
        async with in_background(*await _background_work(parts)) if warm else nullcontext():
            yield parts
    finally:
        await parts.preparer.close()
        await parts.pool.close()
        await catalog.close()
        parts.sentences.close()


@asynccontextmanager
async def open_alone(
    settings: Settings, models: Sequence[Model] | None = None, *, warm: bool = False
) -> AsyncIterator[SpeechParts]:
    """`open_speech` for settings that are final, as those of a command are."""
    # A command hears of models and voices from its own request, as an error or a notice.
    problems = Problems() if warm else Problems(logged=["lexicon"])
    live = await asyncio.to_thread(LiveSettings, settings, problems=problems, screen=False)
    async with open_speech(live, problems, models, warm=warm) as parts:
        yield parts


def open_service(**settings: Any) -> AbstractAsyncContextManager[SpeechService]:
    """A speech service to use with `async with`. Its `speak` streams and `synthesize` collects.

    The arguments are settings by name; variables and files are not read. Raises SettingsError.
    """
    chosen = make_settings(settings)
    upgrade_data_folder(chosen)
    return _only_service(chosen)


@asynccontextmanager
async def _only_service(settings: Settings) -> AsyncIterator[SpeechService]:
    async with open_alone(settings, warm=True) as parts:
        yield parts.service


async def _background_work(parts: SpeechParts) -> list[Coroutine[None, None, None]]:
    settings, phrases = parts.live.current, ""
    if settings.cache and settings.cache_phrases:
        phrases = await asyncio.to_thread(read_user_text, settings.cache_phrases)
    models, pool, catalog = parts.models, parts.pool, parts.voices
    warm_up = WarmUp(
        models, pool, catalog, parts.resolver, parts.sentences, parts.service, phrases.splitlines()
    )
    upkeep = VoiceUpkeep(
        parts.library, catalog, parts.preparer, models, pool, parts.admission, settings.data_dir
    )
    return [warm_up.run(), upkeep.run(), parts.monitor.run()]
