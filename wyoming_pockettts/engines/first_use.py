"""In wyoming-piper's place, the models that speak for the pipelines that it served.

Piper offers every language and fetches a voice when it is first asked for, so a home may have
pipelines of which its command line says nothing.
"""

from collections.abc import Iterator
from contextlib import suppress

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.engines.piper import names
from wyoming_pockettts.engines.pocket import choice
from wyoming_pockettts.engines.pocket import model as pocket
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language


class FirstUseModels:
    """Everything here blocks, except `locales`."""

    def __init__(self, settings: Settings, default: Model) -> None:
        self._settings = settings
        self._keeps_piper = default.kind == "piper"
        files = names.voice_files(settings.piper_folders)
        self.replaces_piper = bool(files or names.language_of(settings.voice or ""))
        self._locales = set(names.LOCALES)
        for file in files.values():
            with suppress(ModelError):
                self._locales.add(names.locale_of(file))

    def locales(self, language: str) -> list[str]:
        """Every name that a pipeline may have for the language."""
        return sorted({language, *(x for x in self._locales if base_language(x) == language)})

    def for_each_language(self) -> list[Model]:
        languages = sorted({base_language(locale) for locale in self._locales})
        firsts = (next(self._for_language(language), None) for language in languages)
        return [model for model in firsts if model] if self.replaces_piper else []

    def language_of(self, voice: str) -> str | None:
        """That of a Piper voice, whether or not it can be had."""
        if file := names.find_voice_file(voice, self._settings.piper_folders):
            with suppress(ModelError):
                return base_language(names.locale_of(file))
        return names.language_of(voice) or names.language_of_old_name(voice)

    def candidates(self, voice: str, language: str, *, is_spoken: bool) -> list[Model]:
        """The best first. `is_spoken` says that a served model has the language already."""
        models: list[Model] = []
        wanted = piper.is_installed() and (self._keeps_piper or not is_spoken)
        if wanted and (own := piper.recognise_name(voice, self._settings)):
            models += filter(self._can_be_had, [own])
        return models if is_spoken else [*models, *self._for_language(language)]

    def _for_language(self, language: str) -> Iterator[Model]:
        settings = self._settings
        models: list[Model | None] = [
            pocket.recognise_name(choice.chosen_model(language, settings) or "", settings),
            piper.default_model(language, settings) if piper.is_installed() else None,
        ]
        able = filter(self._can_be_had, filter(None, models))
        return iter(
            sorted(
                able, key=lambda m: (not m.disk_bytes(), (m.kind == "piper") != self._keeps_piper)
            )
        )

    def _can_be_had(self, model: Model) -> bool:
        return not self._settings.local_files_only or model.disk_bytes() > 0
