"""Reading the metadata at the start of a GGUF file, without a library that maps its tensors."""

import struct
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO

from wyoming_pockettts.errors import ModelError

_NUMBER_FORMATS = MappingProxyType(
    {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
)
_STRING, _ARRAY = 8, 9
_MAX_LENGTH = 2**20


def read_metadata(path: Path) -> dict[str, Any]:
    """The keys that come before the text vocabulary, which is long and of no use here."""
    try:
        with path.open("rb") as file:
            magic, version, _, count = struct.unpack("<4sIQQ", file.read(24))
            if magic != b"GGUF" or version not in (2, 3):
                raise ModelError(f"{path} is not a GGUF file of version 2 or 3.")
            metadata = {}
            for _ in range(count):
                key = _read_value(file, _STRING)
                if key.startswith("tokenizer."):
                    break
                metadata[key] = _read_value(file, _read_number(file, "I"))
            return metadata
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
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
