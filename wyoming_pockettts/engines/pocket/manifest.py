"""What a folder of built graphs says about itself."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from wyoming_pockettts.system.stored import Fields, StoredFile

# Raise it whenever the same weights would give other graphs.
GRAPH_VERSION = 4
GRAPH_SUFFIX, PROGRAM_SUFFIX = ".onnx", ".program"
ROWS_FILE = "rows.f32"


@dataclass(frozen=True)
class PartVerdict:
    """The precision that one part runs in, and why."""

    precision: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    """How a model does on this machine."""

    parts: Mapping[str, PartVerdict]
    real_time_factor: float


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Written last, so a folder that has one was built to the end."""

    verdict: Verdict
    backbone_file: str
    decoder_file: str
    # How many pieces one pass may take, each getting the very bytes that it gets alone.
    most_pieces: int
    cache_shape: Sequence[int]
    voice_signature: Sequence[float]
    checksums: Mapping[str, int]

    def write(self, folder: Path) -> None:
        fields = asdict(self)
        _file_in(folder).write(fields | {"checksum": _checksum(fields)})

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """None if it is missing or damaged. A changed digit would still be JSON."""

        def parse(stored: Fields) -> Manifest:
            del stored["version"]
            if stored.pop("checksum") != _checksum(stored):
                raise ValueError
            verdict = stored.pop("verdict")
            parts = {name: PartVerdict(**part) for name, part in verdict.pop("parts").items()}
            return cls(verdict=Verdict(parts, **verdict), **stored)

        return _file_in(folder).read(parse)


def _file_in(folder: Path) -> StoredFile:
    return StoredFile(folder / "manifest.json", disposable=True)


def _checksum(fields: Fields) -> int:
    return zlib.crc32(json.dumps(fields).encode())


def checksums(folder: Path) -> dict[str, int]:
    """A checksum for each graph file. A damaged weight would load, and speak nonsense."""
    sums = {}
    for path in folder.iterdir():
        if path.suffix in {GRAPH_SUFFIX, PROGRAM_SUFFIX, ".weights", ".f32"}:
            sums[path.name] = 0
            with path.open("rb") as file:
                while block := file.read(2**16):
                    sums[path.name] = zlib.crc32(block, sums[path.name])
    return sums
