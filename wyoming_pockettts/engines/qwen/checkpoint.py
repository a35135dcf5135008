"""Finding a Qwen3 model's files, and reading its kind from them."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO

from wyoming_pockettts.engines.qwen.traits import Kind, Traits
from wyoming_pockettts.errors import ModelError

VOCODER_FOLDER = "speech_tokenizer"
GGUF_FILES = (
    "qwen-talker-<size>-<kind>-<quant>.gguf beside qwen-tokenizer-12hz-<quant>.gguf, "
    "from Serveurperso/Qwen3-TTS-GGUF"
)
_GGUF_KIND_KEY = "qwen3-tts.model_type"
_GGUF_VOCODER_KEY = "qwen3-tts-tokenizer.output_sample_rate"
_NUMBER_FORMATS = MappingProxyType(
    {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
)
_STRING, _ARRAY = 8, 9
_MAX_LENGTH = 2**20


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A talker and its vocoder: two folders of safetensors, or two GGUF files."""

    traits: Traits
    talker: Path
    vocoder: Path

    @property
    def is_gguf(self) -> bool:
        return _is_gguf(self.talker)

    def weight_files(self) -> list[Path]:
        if self.is_gguf:
            return [self.talker, self.vocoder]
        return sorted([*self.talker.glob("*.safetensors"), *self.vocoder.glob("*.safetensors")])


def find_checkpoint(path: Path, *, prefer_gguf: bool = False) -> Checkpoint | None:
    """The model in a folder or GGUF file; None if it is not Qwen3's. Raises ModelError."""
    path = path.absolute()
    if _is_gguf(path):
        return _read_gguf_pair(path)
    if not path.is_dir():
        return None
    config = _read_config(path)
    is_qwen = config.get("model_type") == "qwen3_tts"
    has_weights = any(path.glob("*.safetensors"))
    gguf_files = sorted(filter(_is_gguf, path.iterdir()))
    if gguf_files and (not has_weights or (is_qwen and prefer_gguf)):
        return _read_gguf_pair(_choose_talker(gguf_files))
    if not is_qwen:
        return None
    if not has_weights:
        raise ModelError(f"{path} has no model.safetensors.", "Download the whole model again.")
    return Checkpoint(traits=_traits_of(config, path), talker=path, vocoder=_find_vocoder(path))


def _is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf" and path.is_file()


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return config if isinstance(config, dict) else {}


def _traits_of(config: dict[str, Any], folder: Path) -> Traits:
    try:
        talker = config["talker_config"]
        return Traits(
            kind=Kind(config["tts_model_type"]),
            size=str(config["tts_model_size"]),
            width=int(talker["hidden_size"]),
            language_ids=dict(talker["codec_language_id"]),
            speaker_ids={name.lower(): id_ for name, id_ in (talker.get("spk_id") or {}).items()},
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelError(
            f"The config.json in {folder} is not that of a Base, CustomVoice or VoiceDesign "
            f"model ({error!r}).",
            "Download the model again.",
        ) from error


def _find_vocoder(folder: Path) -> Path:
    """All 12 Hz models share one vocoder, so a neighbour's will do."""
    if _is_vocoder(folder / VOCODER_FOLDER):
        return folder / VOCODER_FOLDER
    for sibling in sorted(folder.resolve().parent.glob("*")):
        for candidate in (sibling / VOCODER_FOLDER, sibling):
            if _is_vocoder(candidate):
                return candidate
    raise ModelError(
        f"{folder} has no vocoder ({VOCODER_FOLDER}/), and neither has a folder beside it.",
        "Download Qwen/Qwen3-TTS-Tokenizer-12Hz into a folder beside it.",
    )


def _is_vocoder(folder: Path) -> bool:
    is_12hz = _read_config(folder).get("model_type") == "qwen3_tts_tokenizer_12hz"
    return is_12hz and any(folder.glob("*.safetensors"))


def _choose_talker(files: list[Path]) -> Path:
    talkers = [path for path in files if _GGUF_KIND_KEY in _read_metadata(path)]
    if len(talkers) > 1:
        names = ", ".join(path.name for path in talkers)
        raise ModelError(
            f"{files[0].parent} holds several models: {names}.", "Name one of the files."
        )
    return (talkers or files)[0]


def _read_gguf_pair(talker: Path) -> Checkpoint:
    metadata = _read_metadata(talker)

    def table(name: str) -> dict[str, int]:
        names, ids = (metadata.get(f"qwen3-tts.codec.{name}_{end}", ()) for end in ("names", "ids"))
        return dict(zip(names, ids, strict=True))

    try:
        traits = Traits(
            kind=Kind(metadata[_GGUF_KIND_KEY]),
            size=metadata["qwen3-tts.model_size"],
            width=metadata["qwen3-tts.talker.embedding_length"],
            language_ids=table("language"),
            speaker_ids=table("speaker"),
        )
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"{talker.name} is not a talker in the GGUF layout of qwentts.cpp (the files of the "
            f"qts server have another layout).",
            f"These work: {GGUF_FILES}.",
        ) from error
    return Checkpoint(traits=traits, talker=talker, vocoder=_find_gguf_vocoder(talker))


def _find_gguf_vocoder(talker: Path) -> Path:
    """Look beside the talker and then in sibling folders; prefer the talker's quantisation."""
    quantisation = talker.stem.rpartition("-")[2]
    for folder, pattern in ((talker.parent, "*.gguf"), (talker.parent.parent, "*/*.gguf")):
        for path in sorted(folder.glob(pattern), key=lambda p: (quantisation not in p.stem, p)):
            try:
                if _GGUF_VOCODER_KEY in _read_metadata(path):
                    return path
            except ModelError:
                continue
    raise ModelError(
        f"{talker.name} has no vocoder beside it or in a sibling folder.",
        f"These work: {GGUF_FILES}.",
    )


def _read_metadata(path: Path) -> dict[str, Any]:
    """A GGUF file's keys up to its long vocabulary, without a library that maps its tensors."""
    try:
        with path.open("rb") as file:
            magic, version, _, count = struct.unpack("<4sIQQ", file.read(24))
            if magic != b"GGUF" or version not in (2, 3):
                raise ModelError(
                    f"{path} is not a GGUF file of version 2 or 3.", "Download it again."
                )
            metadata = {}
            for _ in range(count):
                key = _read_value(file, _STRING)
                if key.startswith("tokenizer."):
                    break
                metadata[key] = _read_value(file, _read_number(file, "I"))
            return metadata
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.", "Make it readable.") from error
    except (struct.error, LookupError, ValueError, RecursionError) as error:
        raise ModelError(f"{path} is damaged or cut short.", "Download it again.") from error


def _read_value(file: BinaryIO, value_type: int) -> Any:
    if value_type == _STRING:
        return file.read(_read_length(file)).decode()
    if value_type == _ARRAY:
        item_type = _read_number(file, "I")
        return [_read_value(file, item_type) for _ in range(_read_length(file))]
    return _read_number(file, _NUMBER_FORMATS[value_type])


def _read_length(file: BinaryIO) -> int:
    length: int = _read_number(file, "Q")
    if length > _MAX_LENGTH:
        raise ValueError(f"a length of {length}")
    return length


def _read_number(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(f"<{code}")))[0]
