"""Writes a network as a program for the native kernel. native/kernel.h explains the format."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.build.network import Attention, Network, Plan, Product, Scheme
from wyoming_pockettts.engines.pocket.native.library import (
    ACTIVATIONS,
    BLOCK,
    FORMATS,
    KINDS,
    TURN,
    Kernel,
)

# native/product.c explains these.
_COLUMN_LENGTHS = {"int16": 64000, "float16": 256}
_PLANES = 4


class UnsupportedShapeError(Exception):
    """The kernel cannot run this network, so a graph has to."""


@dataclass(eq=False)
class _Buffer:
    """Scratch memory, in floats per input row, held from its first operation to its last."""

    size: int
    first: float
    last: float
    offset: int = 0


@dataclass(frozen=True)
class _View:
    buffer: _Buffer
    width: int
    stride: int
    rate: int
    column: int = 0

    def stored(self) -> dict[str, int]:
        shape = {name: getattr(self, name) for name in ("column", "stride", "width", "rate")}
        return shape | {"offset": self.buffer.offset}


class Program(Network):
    """Inputs are rounded to 16 bits, unless the weights are floats."""

    def __init__(self, path: Path, plan: Plan, kernel: Kernel) -> None:
        super().__init__(path, plan)
        self._kernel = kernel
        self._ops: list[dict[str, Any]] = []
        self._values: dict[str, _View] = {}
        self._ports: dict[str, _View] = {}
        self._buffers: list[_Buffer] = []
        self._layers = self._state_bytes = 0

    def input(self, name: str, width: int, *, per_piece: bool = False) -> str:
        return self._name(self._input(name, width, rate=0 if per_piece else 1))

    def output(self, name: str, x: str) -> None:
        self._ports[name] = self._values[x]
        self._values[x].buffer.last = np.inf

    def product(self, x: str, product: Product, onto: str | None = None) -> str:
        a, scheme = self._values[x], self._next_scheme(product.part)
        count, inputs, outputs = product.taps.shape
        panel = self._kernel.panel
        if outputs == 1:
            panel, scheme = 1, "float"
        padding = (0, 0), (0, -inputs % TURN), (0, -outputs % panel)
        taps = np.pad(product.taps, padding) if inputs % TURN or outputs % panel else product.taps
        weights, scales = _round(taps, scheme)
        if outputs > 1:
            weights = _in_planes(weights, panel, self._kernel.depths[scheme])
        bias = np.zeros(outputs, np.float32) if product.bias is None else product.bias
        kept = (count - 1) * product.dilation
        stride = taps.shape[1] // (1 if scheme == "float" else 2) + 8
        state, self._state_bytes = self._state_bytes, self._state_bytes + 4 * kept * stride
        return self._add(
            "product",
            self._view(outputs, a.rate),
            a=a,
            **({"b": self._values[onto]} if onto else {}),
            c=self._view(stride, max(a.rate, 1) + kept),
            weights=self._store(weights),
            scales=self._store(scales),
            bias=self._store(np.pad(bias, padding[2]).astype(np.float32)),
            format=FORMATS.index(scheme),
            before=ACTIVATIONS.index(product.before),
            after=ACTIVATIONS.index(product.after),
            taps=count,
            dilation=product.dilation,
            state=state,
        )

    def norm(self, x: str, scale: Floats, bias: Floats, epsilon: float) -> str:
        a, stored = self._values[x], {"scales": self._store(scale), "bias": self._store(bias)}
        return self._add("norm", self._view(a.width, a.rate), a=a, epsilon=epsilon, **stored)

    def multiply_add(self, x: str, factor: str, addend: str) -> str:
        a, b, c = (self._values[name] for name in (x, factor, addend))
        return self._add("multiply_add", self._view(a.width, a.rate), a=a, b=b, c=c)

    def attend(self, packed: str, attention: Attention) -> str:
        a, size, window = self._values[packed], attention.head_size, attention.window or 0
        if size % BLOCK:
            raise UnsupportedShapeError
        self._layers += 1
        self.facts |= {"layers": self._layers, "key_heads": attention.key_heads}
        self.facts |= {"head_size": size, "period": attention.period, "window": window}
        return self._add(
            "attend",
            self._view(attention.heads * size, a.rate),
            a=a,
            b=self._ports.get("turns") or self._input("turns", size, a.rate),
            layer=self._layers - 1,
            heads=attention.heads,
            key_heads=attention.key_heads,
            window=window,
        )

    def last_rows(self, x: str) -> str:
        return self._add("last_rows", self._view(self._values[x].width, 0), a=self._values[x])

    def split(self, x: str, count: int) -> list[str]:
        whole = self._values[x]
        width = whole.width // count
        return [self._name(replace(whole, width=width, column=i * width)) for i in range(count)]

    def regroup(self, x: str, width: int) -> str:
        view = self._values[x]
        return self._name(_View(view.buffer, width, width, view.rate * view.width // width))

    def save(self) -> Path:
        facts = self.facts | {"scratch_floats": self._place(), "state_bytes": self._state_bytes}
        ops = [op | {"layers": self._layers} for op in self._ops]
        program = {"kernel": self._kernel.name, "facts": facts, "views": self._ports, "ops": ops}
        self.path.write_text(json.dumps(program, default=_View.stored))
        return self.path

    def _view(self, width: int, rate: int) -> _View:
        now, size = len(self._ops), width * max(rate, 1)
        self._buffers.append(_Buffer(size + -size % 16, now, now))
        return _View(self._buffers[-1], width, width, rate)

    def _input(self, name: str, width: int, rate: int) -> _View:
        self._ports[name] = view = self._view(width, rate)
        view.buffer.first = -np.inf
        return view

    def _name(self, view: _View) -> str:
        self._values[name := str(len(self._values))] = view
        return name

    def _add(self, kind: str, out: _View, **fields: Any) -> str:
        for view in fields.values():
            if isinstance(view, _View):
                view.buffer.last = max(view.buffer.last, len(self._ops))
        self._ops.append({"kind": KINDS.index(kind), "out": out, **fields})
        return self._name(out)

    def _place(self) -> int:
        """Give each buffer the lowest place that is free while it is in use. Returns the total."""
        placed: list[_Buffer] = []
        for buffer in sorted(self._buffers, key=lambda buffer: -buffer.size):
            for other in sorted(placed, key=lambda other: other.offset):
                at_once = other.first <= buffer.last and buffer.first <= other.last
                if at_once and other.offset < buffer.offset + buffer.size:
                    buffer.offset = max(buffer.offset, other.offset + other.size)
            placed.append(buffer)
        return max(buffer.offset + buffer.size for buffer in placed)


def _round(taps: Floats, scheme: Scheme) -> tuple[NDArray[Any], Floats]:
    """The weights in that format, and each column's scale, which keeps its sums within range."""
    if scheme == "float":
        return taps, np.ones(taps.shape[2], np.float32)
    scales = np.zeros(1, np.float32)
    if scheme != "float16":
        scales = np.maximum(taps.max(axis=(0, 1)), -taps.min(axis=(0, 1))) / np.iinfo(scheme).max
    if scheme != "int8":  # Bytes are too small to reach the limit.
        lengths = np.sqrt(np.einsum("tio,tio->to", taps, taps, dtype=np.float64).max(axis=0))
        scales = np.maximum(scales, lengths / _COLUMN_LENGTHS[scheme])
    scales = np.maximum(scales, 1e-30).astype(np.float32)
    scaled = taps / scales
    return (scaled if scheme == "float16" else np.rint(scaled, out=scaled)).astype(scheme), scales


def _in_planes(weights: NDArray[Any], panel: int, depth: int) -> NDArray[Any]:
    """As [planes][panels][turns of all taps][steps][panel][depth]."""
    steps, panels = TURN // _PLANES // depth, weights.shape[2] // panel
    return weights.reshape(-1, _PLANES, steps, depth, panels, panel).transpose(1, 4, 0, 2, 5, 3)
