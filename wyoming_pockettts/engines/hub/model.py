"""A repository on the hub, whose kind is known only once it has been downloaded."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.engines.base import Attribution, Engine, Model, Preset, Progress, VoiceSource
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language

UNKNOWN_KIND = "unknown"


class RepositoryModel:
    """Has no voices until its files are here; then it is whatever they hold."""

    def __init__(
        self, repo: str, revision: str, settings: Settings, recognise: Callable[[Path], Model]
    ) -> None:
        self.name = repo.partition("/")[2]
        self.kind = UNKNOWN_KIND
        self.languages: Sequence[str] = (base_language(settings.language or "en"),)
        self.attribution = Attribution(name=repo, url=f"https://huggingface.co/{repo}")
        self.follows_instructions = False
        self._repo, self._revision, self._hub = repo, revision, Hub(settings)
        self._recognise = recognise
        self._model: Model | None = None
        if folder := self._hub.cached_folder(repo, revision):
            self._become(folder)

    def presets(self) -> Sequence[Preset]:
        return self._model.presets() if self._model else ()

    def refusal(self, source: VoiceSource) -> VoiceError | None:
        if self._model:
            return self._model.refusal(source)
        return VoiceError(f"{self._repo} has not been downloaded yet.", "Try again later.")

    def disk_bytes(self) -> int:
        return self._model.disk_bytes() if self._model else 0

    def download(self, progress: Progress) -> None:
        self._fetched(progress).download(progress)  # It may borrow files from another.

    def remove(self) -> None:
        for folder in self._hub.cached_folders(self._repo):
            with suppress(ModelError):  # What is no model has had nothing built for it.
                self._recognise(folder).remove()
        self._hub.remove(self._repo)
        self._model = None

    def load(self, progress: Progress) -> Engine:
        return self._fetched(progress).load(progress)

    def _fetched(self, progress: Progress) -> Model:
        return self._model or self._become(
            self._hub.fetch_folder(self._repo, self._revision, progress)
        )

    def _become(self, folder: Path) -> Model:
        self._model = model = self._recognise(folder)
        self.kind, self.languages = model.kind, model.languages
        self.follows_instructions = model.follows_instructions
        return model
