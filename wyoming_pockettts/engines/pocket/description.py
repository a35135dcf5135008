"""What a model's tensors cannot say about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.system.files import read_user_text

SAMPLE_RATE = 24000
FRAME_SAMPLES = 1920
FLOWS = ("lsd", "flow_matching", "drifting", "pointwise")


@dataclass(frozen=True, kw_only=True)
class Description:
    """None is worked out from the shapes, as they are in the published models."""

    flow: str | None = None
    heads: int | None = None
    period: float = 10000.0
    encoder_heads: int | None = None
    encoder_window: int | None = None
    encoder_period: float = 10000.0
    decoder_heads: int | None = None
    decoder_window: int | None = None
    decoder_period: float = 10000.0
    dilation_base: int = 2
    temperature: float = 0.3
    end_threshold: float = -4.0
    frames_after_end: int | None = None
    replace_characters: Mapping[str, str] = field(default_factory=dict)
    pad_short_texts: bool = False
    remove_semicolons: bool = False
    end_with_punctuation: bool = True
    capitalize: bool = True


class Config(NamedTuple):
    """Upstream's configuration, with the addresses that it gives for the model's files."""

    description: Description
    weights: str = ""
    tokenizer: str = ""


# Our names for the keys of upstream's config.yaml.
_UPSTREAM = (
    ("temperature", "default_temperature", float),
    ("end_threshold", "default_eos_threshold", float),
    ("frames_after_end", "model_recommended_frames_after_eos", int),
    ("replace_characters", "replace_characters", dict),
    ("pad_short_texts", "pad_with_spaces_for_short_inputs", bool),
    ("remove_semicolons", "remove_semicolons", bool),
    ("end_with_punctuation", "append_terminal_punctuation", bool),
    ("capitalize", "capitalize_first_letter", bool),
    ("flow", "flow_lm.flow.type", str),
    ("heads", "flow_lm.transformer.num_heads", int),
    ("period", "flow_lm.transformer.max_period", float),
    ("dilation_base", "mimi.seanet.dilation_base", int),
    *(
        (f"{side}_{ours}", f"mimi.{section}.{theirs}", kind)
        for side, section in (
            ("encoder", "transformer"),
            ("decoder", "transformer"),
            ("decoder", "decoder_transformer"),
        )
        for ours, theirs, kind in (
            ("heads", "num_heads", int),
            ("window", "context", int),
            ("period", "max_period", float),
        )
    ),
)
_FIXED = (
    ("mimi.sample_rate", SAMPLE_RATE),
    ("mimi.frame_rate", SAMPLE_RATE / FRAME_SAMPLES),
    ("mimi.seanet.pad_mode", "constant"),
    ("mimi.decoder_seanet.pad_mode", "constant"),
)


def read_config(path: Path) -> Config:
    """Read a configuration of upstream's. Raises ModelError."""
    import yaml

    try:
        config = yaml.safe_load(read_user_text(path))
        if not isinstance(config, dict):
            raise TypeError("it holds no settings")  # noqa: TRY301
        found = ((ours, kind, _look_up(config, key)) for ours, key, kind in _UPSTREAM)
        values: dict[str, Any] = {
            ours: kind(value) for ours, kind, value in found if value is not None
        }
        str.maketrans(values.get("replace_characters", {}))
    except SettingsError as error:
        raise ModelError(error.cause, error.cure) from error
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is not a Pocket TTS configuration: {error}.", "Correct it, or fetch it again."
        ) from error
    for key, only in _FIXED:
        if _look_up(config, key) not in (None, only):
            raise ModelError(
                f"{path} has a {key} that is not supported.", f"Use a model that has {only} there."
            )
    if values.get("flow", FLOWS[0]) not in FLOWS:
        raise ModelError(
            f"{path} has an unknown flow_lm.flow.type.", f"Use one of {', '.join(FLOWS)}."
        )
    if _look_up(config, "mimi.weights_path") and not path.with_name("model.safetensors").exists():
        raise ModelError(
            f"{path} names weights in two files, which is not supported.",
            "Have pocket-tts save them as one, "
            "by loading the model with POCKET_TTS_SAVE_WEIGHTS=1.",
        )
    addresses = ("weights_path", "flow_lm.lookup_table.tokenizer_path")
    return Config(Description(**values), *(str(_look_up(config, key) or "") for key in addresses))


def _look_up(config: Any, key: str) -> Any:
    for part in key.split("."):
        config = config.get(part) if isinstance(config, dict) else None
    return config
