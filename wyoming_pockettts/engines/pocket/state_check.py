"""Tells a voice state from other files, without a model."""

from pathlib import Path

from wyoming_pockettts.errors import VoiceError


def check_state(path: Path) -> None:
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
            "Export one with `pocket-tts export-voice`, or use the recording itself.",
        )
