"""The few operations that the model is made of. Activations are [rows, channels] throughout."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.pocket.arrays import Floats

Part = Literal["backbone", "head", "decoder", "convolutions"]
Scheme = Literal["int8", "int8 in blocks", "int16", "float16", "float"]

_ALIGNMENT = 2**16  # The largest page size, so that weights can be mapped.


@dataclass(frozen=True)
class Precision:
    """How a part's matrices are kept. `in_float` has exceptions, numbered in order of use."""

    scheme: Scheme
    in_float: frozenset[int] = frozenset()

    def __str__(self) -> str:
        count = len(self.in_float)
        exceptions = f", but {count} {'matrix' if count == 1 else 'matrices'} in float"
        return self.scheme + (exceptions if count else "")


# A part that is not named is in float.
Plan = Mapping[Part, Precision]


@dataclass(frozen=True)
class Product:
    """`after(before(x) @ matrix + bias)`.

    `matrix` is [inputs, outputs]. For a convolution it is [taps, inputs, outputs], oldest first,
    and the rows of the last call are remembered. Without a `part` it is always in float.
    """

    matrix: Floats
    bias: Floats | None = None
    part: Part | None = None
    before: Literal["elu", "silu"] | None = None
    after: Literal["gelu"] | None = None
    dilation: int = 1

    @property
    def taps(self) -> Floats:
        return self.matrix[None] if self.matrix.ndim == 2 else self.matrix


@dataclass(frozen=True, kw_only=True)
class Attention:
    """Causal attention with rotary positions, over the last `window` rows or else all."""

    heads: int
    key_heads: int
    head_size: int
    period: float
    window: int | None


class Network(ABC):
    """Writes a network to `path`, and its weights to a file beside it. Values go by names."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self.path = path
        self.facts: dict[str, float] = {}
        self._plan = plan
        self._matrices_seen: Counter[Part] = Counter()
        self._data = path.with_suffix(".weights")
        self._data.write_bytes(b"")

    @abstractmethod
    def input(self, name: str, width: int, *, per_piece: bool = False) -> str:
        """The rows of all pieces, one piece after the other, or else one row for each."""

    @abstractmethod
    def output(self, name: str, x: str) -> None: ...

    @abstractmethod
    def product(self, x: str, product: Product, onto: str | None = None) -> str:
        """The product of `x`, added to `onto`."""

    @abstractmethod
    def norm(self, x: str, scale: Floats, bias: Floats, epsilon: float) -> str: ...

    @abstractmethod
    def multiply_add(self, x: str, factor: str, addend: str) -> str: ...

    @abstractmethod
    def attend(self, packed: str, attention: Attention) -> str:
        """`packed` holds each row's queries, keys and values. Each use has a cache of its own."""

    @abstractmethod
    def last_rows(self, x: str) -> str:
        """Each piece's last row."""

    @abstractmethod
    def split(self, x: str, count: int) -> list[str]:
        """Equal groups of columns."""

    @abstractmethod
    def regroup(self, x: str, width: int) -> str:
        """The same values in rows of another width."""

    @abstractmethod
    def save(self) -> Path: ...

    def _next_scheme(self, part: Part | None) -> Scheme:
        if part is None or part not in self._plan:
            return "float"
        self._matrices_seen[part] += 1
        precision = self._plan[part]
        return "float" if self._matrices_seen[part] - 1 in precision.in_float else precision.scheme

    def _store(self, value: NDArray[np.generic]) -> int:
        """Write it out at once, and return where it starts."""
        with self._data.open("ab") as file:
            file.write(bytes(-file.tell() % (_ALIGNMENT if value.nbytes > _ALIGNMENT else 64)))
            offset = file.tell()
            file.write(np.ascontiguousarray(value).data)
        return offset
