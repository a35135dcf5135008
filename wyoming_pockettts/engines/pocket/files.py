"""Where a model's files are: the protocol, and those of a published model."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.engines.pocket.published import (
    GATED_REPO,
    OPEN_REPO,
    VOICE_LANGUAGES,
    Release,
)
from wyoming_pockettts.engines.pocket.tensors import read_floats
from wyoming_pockettts.errors import AccessError, ModelError, VoiceError
from wyoming_pockettts.settings import Settings

_LOGGER = logging.getLogger(__name__)

_HOW_TO_CLONE = (
    f"accept the terms at https://huggingface.co/{GATED_REPO}, make a read token at "
    "https://huggingface.co/settings/tokens, and give it to this server."
)
_TOKEN_REFUSED = "The token does not open the weights that clone."  # noqa: S105
STORED_STATES = "voices"  # Beside a model's graphs: the states of the stored voices.
_FIRST_ENCODER_TENSOR = "mimi.encoder.model.0.conv.weight"


class ModelFiles(Protocol):
    """Methods that take `progress` may download, and raise ModelError."""

    tokenizer_is_json: bool

    def present(self) -> tuple[Path, Path] | None:
        """The weights and the tokenizer, if both are on this machine."""

    def fetch(self, progress: Progress) -> tuple[Path, Path]:
        """The weights and the tokenizer."""

    def voices(self) -> Sequence[str]:
        """The names of the presets."""

    def voice(self, name: str, progress: Progress) -> Path:
        """A preset's state, or its recording."""

    def is_recording(self, name: str) -> bool:
        """Whether a preset is the model's own recording, which must first be cloned."""

    def edition(self) -> object:
        """A value that changes when the tokenizer or a preset does."""

    def why_no_cloning(self) -> VoiceError | None:
        """Why there is no encoder to be had."""

    def cloning_weights(self, progress: Progress) -> Path:
        """Weights that have an encoder."""

    def remove(self) -> None:
        """Delete what was downloaded."""


def cannot_clone(cause: str, first_step: str = "") -> VoiceError:
    """A refusal whose cure is the way to the gated weights."""
    cure = f"{first_step} Then" if first_step else "To get them,"
    return VoiceError(cause, f"{cure} {_HOW_TO_CLONE}", setting="hf_token", field="voice")


def has_encoder(weights: Path) -> bool:
    """Kyutai's open files have the encoder's tensors, but full of zeros."""
    from safetensors import SafetensorError, safe_open

    with suppress(SafetensorError, OSError), safe_open(weights, framework="numpy") as file:
        return bool(read_floats(file, weights, _FIRST_ENCODER_TENSOR).any())
    return False


class HubFiles:
    """A published model. A preset, and the gated weights, are fetched when first needed."""

    def __init__(self, release: Release, settings: Settings) -> None:
        self._release = release
        self._hub = Hub(settings)
        self._offline = settings.local_files_only
        self._gated = GATED_REPO, release.weights, release.gated
        self._open = OPEN_REPO, release.weights, release.open
        self._tokenizer = OPEN_REPO, release.tokenizer, release.tokenizer_revision
        self.tokenizer_is_json = release.tokenizer.endswith(".json")

    def present(self) -> tuple[Path, Path] | None:
        weights = self._cached_weights()
        tokenizer = weights and self._hub.cached(*self._tokenizer)
        return (weights, tokenizer) if weights and tokenizer else None

    def fetch(self, progress: Progress) -> tuple[Path, Path]:
        weights = self._cached_weights()
        if weights is None and self._hub.has_token and not self._offline:
            try:
                weights = self._hub.fetch(*self._gated, progress)
            except AccessError:
                _LOGGER.warning("%s", cannot_clone(_TOKEN_REFUSED))
        weights = weights or self._hub.fetch(*self._open, progress)
        tokenizer = self._hub.fetch(*self._tokenizer, progress)
        with suppress(ModelError):  # The folder may be read-only.
            self._remove(outdated_only=True)
        return weights, tokenizer

    def voices(self) -> Sequence[str]:
        here = self._offline and [v for v in VOICE_LANGUAGES if self._hub.cached(*self._voice(v))]
        return sorted(here or VOICE_LANGUAGES)

    def voice(self, name: str, progress: Progress) -> Path:
        return self._hub.fetch(*self._voice(name), progress)

    def is_recording(self, name: str) -> bool:  # noqa: ARG002
        return False

    def edition(self) -> object:
        return self._tokenizer, self._release.voices_revision

    def why_no_cloning(self) -> VoiceError | None:
        if self._hub.cached(*self._gated) or (self._hub.has_token and not self._offline):
            return None
        return cannot_clone("Cloning needs Kyutai's gated weights.")

    def cloning_weights(self, progress: Progress) -> Path:
        try:
            return self._hub.fetch(*self._gated, progress)
        except AccessError as error:
            refusal = cannot_clone(_TOKEN_REFUSED)
            raise ModelError(refusal.cause, refusal.cure, setting=refusal.setting) from error

    def remove(self) -> None:
        self._remove(outdated_only=False)

    def _remove(self, *, outdated_only: bool) -> None:
        # Some models borrow another's tokenizer, and it is small, so tokenizers stay.
        voices = f"languages/{self._release.name}/embeddings/"
        for repo, prefix, revision in (
            self._open,
            self._gated,
            (OPEN_REPO, voices, self._release.voices_revision),
        ):
            self._hub.remove(repo, prefix, but=revision if outdated_only else None)

    def _cached_weights(self) -> Path | None:
        return self._hub.cached(*self._open) or self._hub.cached(*self._gated)

    def _voice(self, name: str) -> tuple[str, str, str]:
        return OPEN_REPO, self._release.voice(name), self._release.voices_revision
