"""Piper voices as models: for the languages that Pocket TTS lacks, and as its standby.

The `piper-tts` library is under the GPL. It is an extra, imported only when a voice is loaded.
"""

import hashlib
import importlib.util
import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wyoming_pockettts.engines.base import Attribution, Engine, Preset, Progress, VoiceSource
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.languages import base_language
from wyoming_pockettts.settings import Settings

REPO = "rhasspy/piper-voices"
# The default voice of each language.
KNOWN_MODELS: Sequence[str] = (
    "en_US-ljspeech-medium",
    "ar_JO-kareem-medium",
    "bg_BG-dimitar-medium",
    "ca_ES-upc_ona-medium",
    "cs_CZ-jirka-medium",
    "cy_GB-gwryw_gogleddol-medium",
    "da_DK-talesyntese-medium",
    "de_DE-thorsten-medium",
    "el_GR-rapunzelina-medium",
    "es_ES-davefx-medium",
    "eu_ES-antton-medium",
    "fa_IR-amir-medium",
    "fi_FI-harri-medium",
    "fr_FR-siwis-medium",
    "hi_IN-pratham-medium",
    "hu_HU-anna-medium",
    "id_ID-news_tts-medium",
    "is_IS-bui-medium",
    "it_IT-paola-medium",
    "ka_GE-natia-medium",
    "kk_KZ-issai-high",
    "ku_TR-berfin_renas-medium",
    "lb_LU-marylux-medium",
    "lv_LV-aivars-medium",
    "ml_IN-meera-medium",
    "ne_NP-chitwan-medium",
    "nl_NL-pim-medium",
    "no_NO-talesyntese-medium",
    "pl_PL-gosia-medium",
    "pt_BR-faber-medium",
    "ro_RO-mihai-medium",
    "ru_RU-irina-medium",
    "sk_SK-lili-medium",
    "sl_SI-artur-medium",
    "sq_AL-edon-medium",
    "sr_RS-serbski_institut-medium",
    "sv_SE-nst-medium",
    "sw_CD-lanfrica-medium",
    "te_IN-maya-medium",
    "tr_TR-dfki-medium",
    "uk_UA-ukrainian_tts-medium",
    "ur_PK-fasih-medium",
    "vi_VN-vais1000-medium",
    "zh_CN-huayan-medium",
)

_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w{1,64})-(x_low|low|medium|high)")
_MAX_CONFIG_BYTES = 4 * 2**20


def is_installed() -> bool:
    """Whether the `piper` extra is there. Nothing is imported."""
    return importlib.util.find_spec("piper") is not None


def language_of(name: str) -> str | None:
    """The language of a name such as de_DE-thorsten-low; None for any other kind of name."""
    parts = _NAME.fullmatch(name)
    return parts[2] if parts else None


def default_model(language: str, settings: Settings) -> "PiperModel | None":
    """Piper's default voice for a language, if it has one."""
    wanted = base_language(language)
    wanted = "no" if wanted == "nb" else wanted  # Home Assistant's name for Norwegian.
    name = next((name for name in KNOWN_MODELS if language_of(name) == wanted), None)
    return recognise_name(name, settings) if name else None


def recognise_name(name: str, settings: Settings) -> "PiperModel | None":
    """A voice of Piper's repository. Whether it exists shows when it is downloaded."""
    parts = _NAME.fullmatch(name)
    if not parts:
        return None
    locale, language, dataset, quality = parts.groups()
    return PiperModel(name, language, f"{language}/{locale}/{dataset}/{quality}", settings)


def recognise_path(path: Path, settings: Settings) -> "PiperModel | None":
    """An .onnx file with its .onnx.json beside it, or a folder that holds one such pair."""
    if path.is_dir():
        voices = sorted(each for each in path.glob("*.onnx") if _config_file(each).is_file())
        if len(voices) > 1:
            raise ModelError(
                f"{path} holds {len(voices)} Piper voices. Name one, as in --model {voices[0]}."
            )
        return recognise_path(voices[0], settings) if voices else None
    if path.suffix != ".onnx" or not path.is_file():
        return None
    config = _read_config(_config_file(path))
    stated = config.get("language")
    code = stated.get("code") if isinstance(stated, dict) else None
    language = str(code or language_of(path.stem) or config["espeak"]["voice"])
    return PiperModel(path.stem, base_language(language), path.absolute(), settings)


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
        self._speaker_ids: dict[str, int] | None = None
        key = hashlib.sha256(bytes(Path(place))).hexdigest()[:16]
        self._built = settings.cache_folder / "piper" / key

    def presets(self) -> Sequence[Preset]:
        parts = _NAME.fullmatch(self.name)
        title = f"{parts[3].replace('_', ' ')}, {parts[1]}, {parts[4]}" if parts else self.name
        return [
            Preset(
                name=name,
                language=self.languages[0],
                description=f"Piper: {title}{name.removeprefix(self.name).replace('-', ', ', 1)}",
            )
            for name in (self.name, *self._speakers())
        ]

    def refusal(self, source: VoiceSource) -> str | None:
        if source.preset is None:
            return "Piper cannot clone or design voices. Use a Pocket TTS or Qwen3 model for that."
        if source.preset != self.name and source.preset not in self._speakers():
            return f"The Piper model {self.name} has no voice {source.preset!r}. Use {self.name}."
        return None

    def disk_bytes(self) -> int:
        with suppress(OSError):
            if weights := self._on_disk():
                files = (weights, _config_file(weights), *self._built.glob("*.onnx"))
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
        config = _read_config(_config_file(weights))
        try:
            from wyoming_pockettts.engines.piper.engine import PiperEngine, seeded_graph

            progress.report("building")
            graph = seeded_graph(weights, self._built)
            progress.report("loading")
            return PiperEngine(
                graph, config, self._speakers(), self._settings.threads, self.refusal
            )
        except ImportError as error:  # A few languages need extras of Piper's own.
            raise ModelError(
                f"The Piper voice {self.name} needs the package {error.name}. Install it."
            ) from error

    def _fetch(self, progress: Progress) -> Path:
        if not is_installed():
            raise ModelError(
                f"{self.name} is a Piper voice, and Piper is not installed. Install it with "
                "`pip install 'wyoming-pockettts[piper]'` (Piper is under the GPL)."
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
        """The presets beyond the default one. They are known once the voice is on disk."""
        if self._speaker_ids is None and (weights := self._on_disk()):
            with suppress(ModelError, AttributeError, TypeError, ValueError):
                ids = _read_config(_config_file(weights)).get("speaker_id_map") or {}
                named = {f"{self.name}-{speaker}": int(id_) for speaker, id_ in ids.items()}
                self._speaker_ids = named if len(named) > 1 else {}
        return self._speaker_ids or {}


def _config_file(weights: Path) -> Path:
    return weights.with_name(f"{weights.name}.json")


def _read_config(path: Path) -> dict[str, Any]:
    cure = "A Piper voice needs the .onnx.json file that came with it, beside its .onnx file."
    try:
        with path.open("rb") as file:
            config: dict[str, Any] = json.loads(file.read(_MAX_CONFIG_BYTES))
        complete = config["espeak"]["voice"] and config["phoneme_id_map"]
        complete = complete and config["audio"]["sample_rate"] > 0
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. {cure}") from error
    except (ValueError, KeyError, TypeError, RecursionError):
        complete = False
    if not complete:
        raise ModelError(f"{path} does not describe a Piper voice. {cure}")
    return config
