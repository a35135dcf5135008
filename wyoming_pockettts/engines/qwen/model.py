"""Qwen3 models as the registry sees them: cheap to make, and loaded in a child process."""

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from wyoming_pockettts.engines.base import Attribution, Engine, Model, Preset, Progress, VoiceSource
from wyoming_pockettts.engines.qwen import voicing
from wyoming_pockettts.engines.qwen.checkpoint import GGUF_FILES, Checkpoint, find_checkpoint
from wyoming_pockettts.engines.qwen.traits import LANGUAGES, Kind, Traits
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.settings import Settings

KNOWN_MODELS: Sequence[str] = (
    "Qwen3-TTS-12Hz-1.7B-CustomVoice",
    "Qwen3-TTS-12Hz-1.7B-VoiceDesign",
    "Qwen3-TTS-12Hz-1.7B-Base",
    "Qwen3-TTS-12Hz-0.6B-CustomVoice",
    "Qwen3-TTS-12Hz-0.6B-Base",
)


class QwenModel(ABC):
    """What local and published Qwen3 models share."""

    kind = "qwen"
    attribution = Attribution(name="Qwen", url="https://github.com/QwenLM/Qwen3-TTS")

    def __init__(self, name: str, traits: Traits, settings: Settings, *, is_gguf: bool) -> None:
        self.name = name
        self.traits = traits
        self.languages: Sequence[str] = traits.languages
        self.follows_instructions = traits.follows_instructions
        self._settings = settings
        self._is_gguf = is_gguf

    def presets(self) -> Sequence[Preset]:
        return voicing.presets_of(self.traits)

    def refusal(self, source: VoiceSource) -> VoiceError | None:
        needs_speaker = self._is_gguf and self.traits.kind is not Kind.BASE
        if source.preset == voicing.UNCONDITIONED and needs_speaker:
            return VoiceError(
                f"As a GGUF model, {self.name} cannot speak without conditioning.",
                "Choose a voice, or serve a Base model.",
            )
        try:
            voicing.check_source(source, self.traits, self.name)
        except VoiceError as error:
            return error
        return None

    @abstractmethod
    def disk_bytes(self) -> int: ...

    def download(self, progress: Progress) -> None:
        self._fetch(progress)

    @abstractmethod
    def remove(self) -> None: ...

    def load(self, progress: Progress) -> Engine:
        from wyoming_pockettts.engines.qwen.engine import QwenEngine

        self.check_runnable()
        return QwenEngine(self.name, self._fetch(progress), self._settings, progress)

    def check_runnable(self) -> None:
        """Raise ModelError for what can be known before gigabytes are fetched or loaded."""
        if self._is_gguf:
            if importlib.util.find_spec("qwentts_cpp") is None:
                raise ModelError(
                    f"{self.name} is a GGUF model and needs the GGML library.",
                    "Install the Python package qwentts-cpp-python==0.5.0.",
                )
        elif self._settings.backend == "vulkan":
            raise ModelError(
                f"The backend vulkan runs only GGUF files, which {self.name} is not.",
                f"These work: {GGUF_FILES}.",
                setting="backend",
            )
        elif importlib.util.find_spec("faster_qwen3_tts") is None:
            raise ModelError(
                f"{self.name} needs the Qwen3 libraries.",
                "Use the container for graphics cards, or install this project with its qwen "
                "extra, as docs/reference/qwen3.md says. The add-on cannot run Qwen3.",
            )

    @abstractmethod
    def _fetch(self, progress: Progress) -> Checkpoint: ...


class _LocalModel(QwenModel):
    def __init__(self, checkpoint: Checkpoint, settings: Settings) -> None:
        talker = checkpoint.talker
        name = talker.stem if checkpoint.is_gguf else talker.resolve().name
        super().__init__(name, checkpoint.traits, settings, is_gguf=checkpoint.is_gguf)
        self._checkpoint = checkpoint

    def disk_bytes(self) -> int:
        return _size_of(self._checkpoint)

    def remove(self) -> None:
        """The files are the user's, and nothing is built from them."""

    def _fetch(self, progress: Progress) -> Checkpoint:  # noqa: ARG002
        return self._checkpoint


class _PublishedModel(QwenModel):
    def __init__(self, name: str, revision: str, settings: Settings) -> None:
        from wyoming_pockettts.engines.hub.files import Hub

        super().__init__(name, published_traits(name), settings, is_gguf=False)
        self._hub = Hub(settings)
        self._repo = f"Qwen/{name}"
        self._revision = revision

    def disk_bytes(self) -> int:
        folder = self._hub.cached_folder(self._repo, self._revision)
        try:
            return _size_of(self._checkpoint_in(folder)) if folder else 0
        except ModelError:
            return 0

    def remove(self) -> None:
        self._hub.remove(self._repo)

    def _fetch(self, progress: Progress) -> Checkpoint:
        return self._checkpoint_in(self._hub.fetch_folder(self._repo, self._revision, progress))

    def _checkpoint_in(self, folder: Path) -> Checkpoint:
        checkpoint = find_checkpoint(folder)
        if checkpoint is None:
            raise ModelError(
                f"{folder} is not a Qwen3 model.", f"Remove {self.name} and try again."
            )
        return checkpoint


def recognise_name(name: str, settings: Settings) -> QwenModel | None:
    """A published model, as `[Qwen/]NAME[@revision]` in any case."""
    repo, _, revision = name.partition("@")
    for known in KNOWN_MODELS:
        if repo.lower().removeprefix("qwen/") == known.lower():
            return _PublishedModel(known, revision or "main", settings)
    return None


def recognise_path(path: Path, settings: Settings) -> QwenModel | None:
    """A model folder or a GGUF talker. Raises ModelError if it is Qwen3's but unusable."""
    checkpoint = find_checkpoint(path, prefer_gguf=settings.backend == "vulkan")
    return _LocalModel(checkpoint, settings) if checkpoint else None


def check_runnable(model: Model) -> None:
    """See `Family`. A repository that turned out to hold such a model is checked as it loads."""
    if isinstance(model, QwenModel):
        model.check_runnable()


def _size_of(checkpoint: Checkpoint) -> int:
    return sum(path.stat().st_size for path in checkpoint.weight_files() if path.exists())


def published_traits(name: str) -> Traits:
    """Lets voices be listed before the download. The engine reads the model's own files."""
    kind = next(kind for kind in Kind if name.endswith(kind.label))
    speakers = voicing.PUBLISHED_SPEAKERS if kind is Kind.CUSTOM_VOICE else {}
    size, width = ("0b6", 1024) if "0.6B" in name else ("1b7", 2048)
    return Traits(
        kind=kind,
        size=size,
        width=width,
        language_ids=dict(LANGUAGES.values()),
        speaker_ids={speaker: id_ for speaker, (id_, _) in speakers.items()},
    )
