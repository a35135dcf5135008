"""Pocket models by name or folder, before they are loaded. Cheap to import."""

import logging
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.engines.base import (
    Attribution,
    Engine,
    Preset,
    Progress,
    Sampling,
    Utterance,
    VoiceSource,
)
from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.files import STORED_STATES, HubFiles, ModelFiles
from wyoming_pockettts.engines.pocket.folder import read_folder
from wyoming_pockettts.engines.pocket.graphs import GraphCache, remove_graphs
from wyoming_pockettts.engines.pocket.manifest import Manifest, Verdict
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import NAMES_BY_CODE
from wyoming_pockettts.system.machine import usable_cores

_LOGGER = logging.getLogger(__name__)

KNOWN_MODELS = tuple(published.releases())
# Below this, a busy moment leaves a listener with gaps.
LEAST_REAL_TIME_FACTOR = 1.5
_TEST_SENTENCES = {
    "en": "The washing is done, and the door is locked.",
    "de": "Die Wäsche ist fertig, und die Tür ist zu.",
    "es": "La ropa está lista y la puerta, cerrada.",
    "fr": "Le linge est prêt, et la porte est fermée.",
    "it": "Il bucato è pronto e la porta è chiusa.",
    "nl": "De was is klaar, en de deur is op slot.",
    "pt": "A roupa está pronta e a porta, fechada.",
}


class PocketModel:
    """See `Model`."""

    kind = "pocket"
    follows_instructions = False
    attribution = Attribution(name="Kyutai", url="https://github.com/kyutai-labs/pocket-tts")

    def __init__(  # noqa: PLR0913
        self,
        name: str,
        languages: Sequence[str],
        files: ModelFiles,
        description: Description,
        settings: Settings,
        *,
        owner: str | None = None,
    ) -> None:
        """`owner` names its graphs, if its name may be another model's too."""
        self._owner = owner or name
        self.name = name
        self.languages = languages
        self._files = files
        self._description = description
        self._settings = settings

    def presets(self) -> Sequence[Preset]:
        language = self.languages[0]
        presets = [
            Preset(name=name, language=language)
            if self._files.is_recording(name)
            else published.preset(name, language)
            for name in self._files.voices()
        ]
        default = published.DEFAULT_VOICES.get(language)
        return sorted(presets, key=lambda p: (p.name != default, p.language != language))

    def refusal(self, source: VoiceSource) -> VoiceError | None:
        if source.sample:
            return self._files.why_no_cloning()
        if source.design:
            return VoiceError(
                "Pocket TTS cannot speak from a description.",
                "Clone a recording instead, or serve a Qwen3 VoiceDesign model.",
            )
        if source.state and source.state.suffix.lower() != ".safetensors":
            return VoiceError(
                f"{source.state.name} is not a Pocket TTS voice.", "Serve the model that made it."
            )
        if source.state:
            return self._misfit(source.state)
        if source.preset not in (voices := self._files.voices()):
            return VoiceError(
                f"{self.name} has no voice {source.preset!r}.", f"It has {', '.join(voices)}."
            )
        return None

    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._files.present() or ())

    def download(self, progress: Progress) -> None:
        self._files.fetch(progress)
        for preset in self.presets():
            self._files.voice(preset.name, progress)

    def remove(self) -> None:
        if graphs := self._graphs():
            shutil.rmtree(graphs.root, ignore_errors=True)
        remove_graphs(self._settings, self._owner)
        self._files.remove()

    def verdict(self) -> Verdict | None:
        """What the build found, if there has been one."""
        manifest = self._manifest()
        return manifest.verdict if manifest else None

    def load(self, progress: Progress) -> Engine:
        from wyoming_pockettts.engines.pocket.engine import PocketEngine
        from wyoming_pockettts.engines.pocket.pieces import PieceMaker, Tokenizer
        from wyoming_pockettts.engines.pocket.voice_states import VoiceStates

        weights, tokenizer_file = self._files.fetch(progress)
        first = next((preset.name for preset in self.presets()), None)
        has_state = first and not self._files.is_recording(first)
        voice = self._files.voice(first, progress) if first and has_state else None
        progress.report("loading")
        tokenizer = Tokenizer(tokenizer_file, is_json=self._files.tokenizer_is_json)
        pieces = PieceMaker(tokenizer, self._description)
        sentence = _TEST_SENTENCES.get(self.languages[0], _TEST_SENTENCES["en"])
        graphs = self._graphs_of(weights)
        manifest = graphs.ensure(progress, pieces.prompt(sentence).tokens, voice)
        progress.report("loading")
        states = VoiceStates(
            files=self._files,
            description=self._description,
            root=graphs.root,
            voices_folder=self._settings.voices_folder,
            manifest=manifest,
            max_sample_seconds=self._settings.max_upload_seconds,
        )
        threads = self._settings.threads or usable_cores()
        engine = PocketEngine(graphs.folder, self._description, pieces, states, threads)
        if first:
            _warm_up(engine, first, sentence)
        return engine

    def _graphs(self) -> GraphCache | None:
        """None too for weights that cannot be read. Loading says why."""
        with suppress(OSError):
            if present := self._files.present():
                return self._graphs_of(present[0])
        return None

    def _graphs_of(self, weights: Path) -> GraphCache:
        return GraphCache(self._settings, self._owner, weights, self._description)

    def _manifest(self) -> Manifest | None:
        graphs = self._graphs()
        return Manifest.read(graphs.folder) if graphs else None

    def _misfit(self, state: Path) -> VoiceError | None:
        """Whether a state fits is known once the model has been built."""
        from wyoming_pockettts.engines.pocket.voice_state import check_origin

        try:
            if manifest := self._manifest():
                check_origin(state, manifest.cache_shape, manifest.voice_signature)
        except VoiceError as error:
            return error
        return None


def _warm_up(engine: Engine, voice: str, sentence: str) -> None:
    """The first run of a graph allocates, and the first use of a voice reads it."""
    utterance = Utterance(
        text=sentence,
        source=VoiceSource(preset=voice),
        language=None,
        seed=0,
        sampling=Sampling(max_frames=8),
    )
    try:
        for _ in engine.synthesize(utterance):
            pass
    except (ModelError, VoiceError) as error:
        _LOGGER.warning("%s", error)


def check_state_file(path: Path) -> None:
    """Only the model can tell whether a state is its own; this finds what is no state at all."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as tensors:
            names = tensors.keys()
    except (SafetensorError, OSError, TypeError) as error:
        raise VoiceError(
            "The voice state is cut short or damaged.", "Copy or export it again."
        ) from error
    if not any(name.endswith("self_attn/cache") for name in names):
        raise VoiceError(
            "This is not a Pocket TTS voice state.",
            "Use the recording itself, or a state that Pocket TTS exported.",
        )


def derived_states(settings: Settings) -> Iterable[Path]:
    """The states that any Pocket model has made of the stored voices."""
    return settings.cache_folder.glob(f"pocket/*/{STORED_STATES}/*.safetensors")


def language_of(voice: str) -> str | None:
    """The language that a published voice is native to."""
    return published.VOICE_LANGUAGES.get(voice)


def recognise_name(name: str, settings: Settings) -> PocketModel | None:
    """A published model, by its name or its language's code."""
    name = NAMES_BY_CODE.get(name, name)
    if (release := published.releases().get(name)) is None:
        return None
    language, description = published.language_in(name) or "en", Description(**release.description)
    return PocketModel(name, (language,), HubFiles(release, settings), description, settings)


def recognise_path(path: Path, settings: Settings) -> PocketModel | None:
    """A folder with the weights and a tokenizer, or a configuration that says where they are."""
    if (found := read_folder(path, settings)) is None:
        return None
    return PocketModel(
        found.name, found.languages, found.files, found.description, settings, owner=found.owner
    )
