"""Writes a network as an ONNX graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from wyoming_pockettts.engines.pocket.arrays import Floats, rotary_rates
from wyoming_pockettts.engines.pocket.build.network import (
    Attention,
    Network,
    Part,
    Plan,
    Product,
    Scheme,
)
from wyoming_pockettts.engines.pocket.runtime import POSITIONS

_END = 2**31
_BLOCK = 64
_INLINE_BYTES = 1024
# A smaller convolution gains less from rounding than it costs to round its input.
_LEAST_ROUNDED_WEIGHTS = 2**14

Operand = str | NDArray[Any]


class Graph(Network):
    """`slots` is how many pieces a call can take.

    With `probe`, that part is computed in float, and each of its matrices adds to a state what
    the plan's rounding would have cost. `errors` has those states' names, by matrix.
    """

    def __init__(
        self,
        path: Path,
        plan: Plan,
        *,
        weight_levels: int = 63,
        slots: int = 1,
        probe: Part | None = None,
    ) -> None:
        super().__init__(path, plan)
        self.facts["slots"] = self._slots = slots
        self.errors: dict[int, str] = {}
        self._weight_levels = weight_levels
        self._probe = probe
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, ValueInfoProto] = {}
        self._outputs: list[ValueInfoProto] = []
        self._waves: list[str] = []
        self._layers = 0

    def input(self, name: str, width: int, *, per_piece: bool = False) -> str:
        return self._input(name, ["pieces" if per_piece else "rows", width])

    def output(self, name: str, x: str) -> None:
        self._op("Identity", x, out=[self._output(name)])

    def product(self, x: str, product: Product, onto: str | None = None) -> str:
        if product.before:
            x = self._elu(x) if product.before == "elu" else self._op("ms.QuickGelu", x, alpha=1.0)
        if len(product.taps) == 1:
            y = self._matmul(x, product.taps[0], product.bias, product.part)
        else:
            y = self._convolve(x, product)
        if product.after:
            y = self._op("ms.FastGelu", y)
        return self._op("Add", onto, y) if onto else y

    def norm(self, x: str, scale: Floats, bias: Floats, epsilon: float) -> str:
        return self._op("LayerNormalization", x, scale, bias, epsilon=epsilon)

    def multiply_add(self, x: str, factor: str, addend: str) -> str:
        return self._op("Add", self._op("Mul", x, factor), addend)

    def attend(self, packed: str, attention: Attention) -> str:
        width, size = attention.heads * attention.head_size, attention.head_size
        if not self._waves:
            angles = np.outer(np.arange(POSITIONS), rotary_rates(size, attention.period))
            self._waves = [self._constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
            self.facts |= {"period": attention.period, "window": attention.window or 0}
        self._layers += 1
        if self._slots == 1:
            rows = self._op("Unsqueeze", packed, np.array([0]))
            return self.regroup(self._attend_in_slot(rows, attention, 0), width)
        results = []
        for slot in range(self._slots):
            chosen = self._input(f"rows/{slot}", [1, f"steps{slot}"], TensorProto.INT64)
            results.append(
                self._attend_in_slot(self._op("Gather", packed, chosen), attention, slot)
            )
        # A slot that is not in use gives one row, at the end.
        count = self._input("row_count", [1], TensorProto.INT64)
        joined = self.regroup(self._op("Concat", *results, axis=1), width)
        return self._op("Slice", joined, np.array([0]), count)

    def last_rows(self, x: str) -> str:
        return self._op("Gather", x, self._input("last_rows", ["pieces"], TensorProto.INT64))

    def split(self, x: str, count: int) -> list[str]:
        parts = [f"{x}/{index}" for index in range(count)]
        self._op("Split", x, out=parts, axis=1, num_outputs=count)
        return parts

    def regroup(self, x: str, width: int) -> str:
        return self._op("Reshape", x, np.array([-1, width]))

    def save(self) -> Path:
        inputs = list(self._inputs.values())
        graph = helper.make_graph(self._nodes, "pocket", inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        helper.set_model_props(model, {name: str(fact) for name, fact in self.facts.items()})
        self.path.write_bytes(model.SerializeToString())
        return self.path

    def _attend_in_slot(self, rows: str, attention: Attention, slot: int) -> str:
        """Its keys and values are inputs and outputs that share one buffer, so none is copied."""
        shape: list[int | str] = [1, attention.key_heads, f"room{slot}", attention.head_size]
        past = [self._input(f"cache{self._layers}{part}/{slot}", shape) for part in "kv"]
        last = self._input(f"last/{slot}", [1], TensorProto.INT32)
        total = self._input(f"total/{slot}", [], TensorProto.INT32)
        return self._op(
            "ms.GroupQueryAttention",
            *(rows, "", "", *past, last, total, *self._waves),
            out=[f"attended{self._layers}/{slot}", *(self._output(f"next_{p}") for p in past)],
            num_heads=attention.heads,
            kv_num_heads=attention.key_heads,
            do_rotary=1,
            rotary_interleaved=1,
            local_window_size=attention.window or -1,
        )

    def _convolve(self, x: str, product: Product) -> str:
        """One matrix product over all taps. A state holds the last call's rows."""
        taps, bias, dilation = product.taps, product.bias, product.dilation
        count, inputs, outputs = taps.shape
        span = (count - 1) * dilation
        state = self._state(span, inputs)
        padded = self._op("Concat", state, x, axis=0)
        self._slice(padded, [-span], [_END], out=[self._output(f"next_{state}")])
        rows = [(at, at - span or _END) for at in range(0, span + 1, dilation)]
        # The taps must be shifted against each other. That copies, so do it on the narrow side.
        if inputs <= outputs:
            earlier = (self._slice(padded, [start], [stop]) for start, stop in rows[:-1])
            stacked = self._op("Concat", *earlier, x, axis=1)
            return self._matmul(stacked, taps.reshape(-1, outputs), bias, product.part)
        once = None if bias is None else np.pad(bias, (0, (count - 1) * outputs))
        products = self._matmul(padded, np.hstack(list(taps)), once, product.part)
        shifted = [
            self._slice(products, [start, tap * outputs], [stop, (tap + 1) * outputs])
            for tap, (start, stop) in enumerate(rows)
        ]
        return self._op("Sum", *shifted)

    def _matmul(self, x: str, matrix: Floats, bias: Floats | None, part: Part | None) -> str:
        if part == "convolutions" and matrix.size < _LEAST_ROUNDED_WEIGHTS:
            part = None
        y = self._multiply(x, matrix, self._next_scheme(part))
        if part and part == self._probe:
            rounded, y = y, self._multiply(x, matrix, "float")
            error, power = (
                self._op("ReduceSumSquare", v) for v in (self._op("Sub", rounded, y), y)
            )
            self.errors[len(self.errors)] = state = self._state(1, 1)
            self._op(
                "Add", state, self._op("Div", error, power), out=[self._output(f"next_{state}")]
            )
        return y if bias is None else self._op("Add", y, bias)

    def _multiply(self, x: str, matrix: Floats, scheme: Scheme) -> str:
        if scheme == "int8":
            return self._multiply_by_rows(x, matrix)
        if scheme == "int8 in blocks":
            return self._multiply_in_blocks(x, matrix)
        if scheme == "float16":
            halves = self._op("Cast", x, to=TensorProto.FLOAT16)
            product = self._op("Gemm", halves, matrix.astype(np.float16))
            return self._op("Cast", product, to=TensorProto.FLOAT)
        return self._op("MatMul", x, matrix)

    def _multiply_by_rows(self, x: str, matrix: Floats) -> str:
        """Each row has a scale of its own, so it is rounded the same whatever is beside it."""
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-20) / self._weight_levels
        whole = np.rint(matrix / scales).astype(np.int8)
        peaks = self._op("ReduceMax", self._op("Abs", x), np.array([1]))
        peaks = self._op("Add", peaks, np.array(1e-20, np.float32))
        step, zero = np.array(1 / 127, np.float32), np.array(128, np.uint8)
        rounded = self._op("QuantizeLinear", self._op("Div", x, peaks), step, zero)
        scales = scales.astype(np.float32)
        product = self._op("ms.MatMulIntegerToFloat", rounded, whole, step, scales, zero)
        return self._op("Mul", product, peaks)

    def _multiply_in_blocks(self, x: str, matrix: Floats) -> str:
        """Weights and inputs have a scale per block, so an outlier harms only its own."""
        inputs, outputs = matrix.shape
        blocks = np.pad(matrix.T, ((0, 0), (0, -inputs % _BLOCK))).reshape(outputs, -1, _BLOCK)
        scales = np.maximum(np.abs(blocks).max(axis=2, keepdims=True), 1e-20) / 127
        whole = (np.rint(blocks / scales) + 128).astype(np.uint8)
        shape: dict[str, Any] = {"K": inputs, "N": outputs, "block_size": _BLOCK}
        return self._op(
            "ms.MatMulNBits", x, whole, scales.ravel(), bits=8, accuracy_level=4, **shape
        )

    def _elu(self, x: str) -> str:
        """ONNX Runtime's own Elu is not vectorised, and takes four times as long as this."""
        below = self._op("Exp", self._op("Clip", x, "", np.array(0, np.float32)))
        return self._op("Max", x, self._op("Sub", below, np.array(1, np.float32)))

    def _slice(self, x: str, starts: list[int], stops: list[int], out: Sequence[str] = ()) -> str:
        return self._op("Slice", x, np.array(starts), np.array(stops), out=out)

    def _input(self, name: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT) -> str:
        self._inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def _state(self, rows: int, channels: int) -> str:
        """An input that starts as zeros, and then is the last call's output `next_<name>`."""
        return self._input(f"state{len(self._inputs)}", [rows, channels])

    def _output(self, name: str) -> str:
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return name

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        if value.nbytes <= _INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(value, name))
            return name
        place = {"location": self._data.name, "offset": self._store(value), "length": value.nbytes}
        tensor = TensorProto(name=name, dims=value.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name

    def _op(self, kind: str, *inputs: Operand, out: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node and return its first output. `ms.` marks ONNX Runtime's own operators."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        name = f"{kind}{len(self._nodes)}"
        domain = "com.microsoft" if kind.startswith("ms.") else ""
        node = helper.make_node(
            kind.removeprefix("ms."), names, out or [name], name, domain=domain, **attributes
        )
        self._nodes.append(node)
        return str(node.output[0])
