"""A voice state: the backbone's cache after a voice's recording, in upstream's file format."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.tensors import read_floats
from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.system.files import write_atomically

MAX_LENGTH = 1024
FORMAT_VERSION = "1"
_LAYER = "transformer.layers.{}.self_attn/{}"
_SIGNATURE_TOLERANCE = 0.05
_LARGEST_VALUE = 65504  # Of the 16-bit floats in the kernel's cache.
_OTHER_MODEL = "was made by another model", "Clone the voice again from its recording."


@dataclass(frozen=True)
class VoiceState:
    """A state file that fits the model. Two are equal only if their contents are."""

    path: Path
    length: int
    stamp: tuple[int, ...]


def check_origin(path: Path, cache_shape: Sequence[int], signature: Sequence[float]) -> None:
    """Raise VoiceError unless these weights made the state. Reads only its first layer."""
    with closing(_layers(path)) as layers:
        first = next(layers, None)
    if first is None:
        raise _unusable(path, "is not a Pocket TTS voice", "Use the recording itself.")
    if first.shape[1::2] != (cache_shape[2], cache_shape[4]):
        raise _unusable(path, *_OTHER_MODEL)
    if signature:
        error = np.linalg.norm(first[1, -1, 0, -len(signature) :] - signature)
        if error > _SIGNATURE_TOLERANCE * np.linalg.norm(signature):
            raise _unusable(path, *_OTHER_MODEL)


def check_state(path: Path, cache_shape: Sequence[int], signature: Sequence[float] = ()) -> int:
    """The state's length, if it is whole and fits this model. Raises VoiceError."""
    check_origin(path, cache_shape, signature)
    shapes = []
    for layer in _layers(path):
        if not (np.abs(layer) <= _LARGEST_VALUE).all():
            raise _unusable(path, "is damaged")
        shapes.append(layer.shape)
    if shapes != shapes[:1] * cache_shape[0]:
        raise _unusable(path, *_OTHER_MODEL)
    return int(shapes[0][2])


def read_state(path: Path, cache: NDArray[Any]) -> int:
    """Put a state at the front of a cache, and return its length."""
    length = 0
    for target, layer in zip(cache, _layers(path), strict=True):
        length = layer.shape[2]
        target[:, :, :length] = layer
    return length


def copy_state(source: Path, target: Path) -> None:
    """Write a state again in the present format, without its unused room."""
    write_state(target, list(_layers(source)))


def write_state(path: Path, layers: Sequence[Floats]) -> None:
    """Each layer is [keys or values, heads, length, head size]."""
    tensors: dict[str, Any] = {}
    for index, layer in enumerate(layers):
        tensors |= {
            _LAYER.format(index, "cache"): np.ascontiguousarray(
                layer.transpose(0, 2, 1, 3)[:, None]
            ),
            _LAYER.format(index, "offset"): np.array([layer.shape[2]], np.int64),
            _LAYER.format(index, "pad"): np.zeros(1, np.int64),
        }
    write_atomically(path, save(tensors, {"version": FORMAT_VERSION}))


def _layers(path: Path) -> Generator[Floats, None, None]:
    try:
        with safe_open(path, framework="numpy") as file:
            if (file.metadata() or {}).get("version", FORMAT_VERSION) != FORMAT_VERSION:
                raise _unusable(path, "is of a newer format", "Upgrade this program.")
            names, index = set(file.keys()), 0
            while (name := _LAYER.format(index, "cache")) in names:
                if (offset := _LAYER.format(index, "offset")) in names:
                    length = int(file.get_tensor(offset).ravel()[0])
                else:  # Older files keep the length as a tensor's shape.
                    length = file.get_slice(_LAYER.format(index, "current_end")).get_shape()[0]
                if not 0 < length <= MAX_LENGTH:
                    raise _unusable(
                        path, "is empty or over 80 s long", "Clone a shorter recording."
                    )
                cache = read_floats(file, path, name)
                if cache.ndim != 5 or cache.shape[:2] != (2, 1) or cache.shape[2] < length:
                    raise _unusable(path, "is damaged")
                yield cache[:, 0, :length].transpose(0, 2, 1, 3)
                index += 1
    except (SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise _unusable(path, f"cannot be read ({error})") from error


def _unusable(path: Path, problem: str, cure: str = "Export it again.") -> VoiceError:
    return VoiceError(f"The voice state {path.name} {problem}.", cure, field="voice")
