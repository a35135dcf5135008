"""Piper voices as models: for the languages that Pocket TTS lacks, and as its standby.

The `piper-tts` library is under the GPL. It is an extra, imported only when a voice is loaded.
"""

import hashlib
import importlib.util
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.engines.base import Attribution, Engine, Preset, Progress, VoiceSource
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.engines.piper import names
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language

_LOGGER = logging.getLogger(__name__)

REPO = "rhasspy/piper-voices"
KNOWN_MODELS: Sequence[str] = names.DEFAULT_VOICES


def is_installed() -> bool:
    """Whether the `piper` extra is there. Nothing is imported."""
    return importlib.util.find_spec("piper") is not None


def models_here(settings: Settings) -> list["PiperModel"]:
    """The voices that wyoming-piper has left in its data folders."""
    files = names.voice_files(settings.piper_folders).values()
    return [model for file in files if (model := _left_model(file, settings))]


def default_model(language: str, settings: Settings) -> "PiperModel | None":
    """A voice of the language that is here already, or else Piper's default, if it has one."""
    wanted = base_language(language)
    wanted = "no" if wanted == "nb" else wanted  # Home Assistant's name for Norwegian.
    here = [model for model in models_here(settings) if wanted in model.languages]
    if here:
        return min(here, key=lambda model: model.name != settings.voice)
    name = next((name for name in KNOWN_MODELS if names.language_of(name) == wanted), None)
    return recognise_name(name, settings) if name else None


def recognise_name(name: str, settings: Settings) -> "PiperModel | None":
    """A voice in Piper's data folders, or else of its repository, if the download finds it."""
    file = names.find_voice_file(name, settings.piper_folders)
    if file and (model := _left_model(file, settings)):
        return model
    parts = names.NAME.fullmatch(name)
    if not parts:
        return None
    locale, language, dataset, quality = parts.groups()
    return PiperModel(name, language, f"{language}/{locale}/{dataset}/{quality}", settings)


def _left_model(file: Path, settings: Settings) -> "PiperModel | None":
    with suppress(ModelError):  # A broken leftover must not keep the server from starting.
        return recognise_path(file, settings)
    return None


def recognise_path(path: Path, settings: Settings) -> "PiperModel | None":
    """An .onnx file with its .onnx.json beside it, or a folder that holds one such pair."""
    if path.is_dir():
        voices = sorted(each for each in path.glob("*.onnx") if names.config_file(each).is_file())
        if len(voices) > 1:
            raise ModelError(
                f"{path} holds {len(voices)} Piper voices.",
                f"Name one, such as {voices[0]}.",
                setting="model",
            )
        return recognise_path(voices[0], settings) if voices else None
    if path.suffix != ".onnx" or not path.is_file():
        return None
    return PiperModel(path.stem, base_language(names.locale_of(path)), path.absolute(), settings)


class PiperModel:
    """One Piper voice. Where it has several speakers, each is a preset too."""

    kind = "piper"
    attribution = Attribution(name="Piper", url="https://github.com/OHF-Voice/piper1-gpl")
    follows_instructions = False

    def __init__(self, name: str, language: str, place: Path | str, settings: Settings) -> None:
        """`place` is the user's own file, or the voice's folder in the repository."""
        self.name = name
        self.languages: Sequence[str] = (language,)
        self._place = place
        self._settings = settings
        self._hub = Hub(settings)
        self._aliases = names.other_names(place) if isinstance(place, Path) else ()
        self._speaker_ids: dict[str, int] | None = None
        key = hashlib.sha256(bytes(Path(place))).hexdigest()[:16]
        self._built = settings.cache_folder / "piper" / key

    def presets(self) -> Sequence[Preset]:
        parts = names.NAME.fullmatch(self.name)
        title = f"{parts[3].replace('_', ' ')}, {parts[1]}, {parts[4]}" if parts else self.name
        language, description = self.languages[0], f"Piper: {title}"
        own = Preset(
            name=self.name,
            language=language,
            description=description,
            aliases=self._aliases,
            speakers=self._speaker_presets(),
        )
        others = (
            Preset(
                name=f"{self.name}-{name}", language=language, description=f"{description}, {name}"
            )
            for name in self._speakers()
        )
        return [own, *others]

    def refusal(self, source: VoiceSource) -> VoiceError | None:
        if source.preset is None:
            return VoiceError(
                "Piper cannot clone or design voices.",
                "Use a Pocket TTS or Qwen3 model for that.",
                field="voice",
            )
        speaker = source.preset.removeprefix(f"{self.name}-")
        is_speaker = speaker != source.preset and speaker in self._speakers()
        if source.preset != self.name and not is_speaker:
            cause = f"The Piper model {self.name} has no voice {source.preset!r}."
            return VoiceError(cause, f"Use {self.name}.", field="voice")
        return None

    def disk_bytes(self) -> int:
        with suppress(OSError):
            if weights := self._on_disk():
                files = (weights, names.config_file(weights), *self._built.glob("*.onnx"))
                return sum(file.stat().st_size for file in files)
        return 0

    def download(self, progress: Progress) -> None:
        self._fetch(progress)

    def remove(self) -> None:
        if isinstance(self._place, str):
            self._hub.remove(REPO, self._place)
        shutil.rmtree(self._built, ignore_errors=True)

    def load(self, progress: Progress) -> Engine:
        weights = self._fetch(progress)
        config = names.read_config(weights)
        config["inference"] = {**(config.get("inference") or {}), **self._settings.piper_inference}
        ids = {f"{self.name}-{name}": id_ for name, id_ in self._speakers().items()}
        if chosen := self._chosen_speaker():
            config["default_speaker_id"] = ids[chosen]
        try:
            from wyoming_pockettts.engines.piper.engine import PiperEngine, seeded_graph

            progress.report("building")
            graph = seeded_graph(weights, self._built)
            progress.report("loading")
            return PiperEngine(graph, config, ids, self._settings.threads, self.refusal)
        except ImportError as error:  # A few languages need extras of Piper's own.
            raise ModelError(
                f"The Piper voice {self.name} needs the package {error.name}.", "Install it."
            ) from error

    def _fetch(self, progress: Progress) -> Path:
        if not is_installed():
            raise ModelError(
                f"{self.name} is a Piper voice, and Piper is not installed.",
                "Install it with "
                "`pip install 'wyoming-pockettts[piper]'` (Piper is under the GPL).",
            )
        if isinstance(self._place, Path):
            return self._place
        filename = f"{self._place}/{self.name}.onnx"
        self._hub.fetch(REPO, f"{filename}.json", "main", progress)
        return self._hub.fetch(REPO, filename, "main", progress)

    def _on_disk(self) -> Path | None:
        if isinstance(self._place, Path):
            return self._place
        return self._hub.cached(REPO, f"{self._place}/{self.name}.onnx")

    def _speakers(self) -> dict[str, int]:
        """They are known once the voice is on disk."""
        if self._speaker_ids is None and (weights := self._on_disk()):
            with suppress(ModelError):
                self._speaker_ids = names.speaker_ids(names.read_config(weights))
        return self._speaker_ids or {}

    def _speaker_presets(self) -> dict[str, str]:
        """As in wyoming-piper, a speaker goes by name, and else by number."""
        named = {name: f"{self.name}-{name}" for name in self._speakers()}
        return {str(id_): named[name] for name, id_ in self._speakers().items()} | named

    def _chosen_speaker(self) -> str | None:
        """The preset that the `speaker` setting names, if this is the voice named at start."""
        settings, presets = self._settings, self._speaker_presets()
        named = settings.voice or next(iter(settings.model), "")
        is_named = named in self._aliases or Path(named).name.removesuffix(".onnx") == self.name
        if not (settings.speaker and presets and is_named) or settings.mode:
            return None
        if settings.speaker not in presets:
            _LOGGER.warning(
                "%s has no speaker %r, so its first speaks.", self.name, settings.speaker
            )
        return presets.get(settings.speaker)
