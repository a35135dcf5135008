"""A small way to write ONNX graphs. Activations are [rows, channels] throughout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from wyoming_pockettts.engines.pocket.runtime import Floats

END = 2**31
_BLOCK = 256
_INLINE_BYTES = 1024
_ALIGNMENT = 2**16  # The largest page size, so that weights can be mapped.

Operand = str | NDArray[Any]


class Graph:
    """Collects nodes. An array given as an input becomes a constant, written out at once."""

    def __init__(self, path: Path, weight_levels: int = 63, *, in_blocks: bool = False) -> None:
        self._path = path
        self._weight_levels = weight_levels
        self._in_blocks = in_blocks
        self._data = path.with_suffix(".weights")
        self._data.write_bytes(b"")
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, ValueInfoProto] = {}
        self._outputs: list[ValueInfoProto] = []
        self.facts: dict[str, str] = {}

    def input(self, name: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT) -> str:
        self._inputs[name] = helper.make_tensor_value_info(name, kind, shape)
        return name

    def state(self, rows: int, channels: int) -> str:
        """An input that starts as zeros, and then is the last call's output `next_<name>`."""
        return self.input(f"state{len(self._inputs)}", [rows, channels])

    def output(self, name: str) -> str:
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return name

    def constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        if value.nbytes <= _INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(value, name))
            return name
        with self._data.open("ab") as file:
            file.write(bytes(-file.tell() % (_ALIGNMENT if value.nbytes > _ALIGNMENT else 64)))
            place = {"location": self._data.name, "offset": file.tell(), "length": value.nbytes}
            file.write(value.tobytes())
        tensor = TensorProto(name=name, dims=value.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name

    def op(self, kind: str, *inputs: Operand, out: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node and return its first output. `ms.` marks ONNX Runtime's own operators."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = f"{kind}{len(self._nodes)}"
        domain = "com.microsoft" if kind.startswith("ms.") else ""
        node = helper.make_node(
            kind.removeprefix("ms."), names, out or [name], name, domain=domain, **attributes
        )
        self._nodes.append(node)
        return str(node.output[0])

    def slice(
        self, x: str, start: int, stop: int = END, axis: int = 0, out: Sequence[str] = ()
    ) -> str:
        return self.op("Slice", x, np.array([start]), np.array([stop]), np.array([axis]), out=out)

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, np.array(shape))

    def split(self, x: str, count: int) -> list[str]:
        parts = [f"{x}/{index}" for index in range(count)]
        self.op("Split", x, out=parts, axis=1, num_outputs=count)
        return parts

    def silu(self, x: str) -> str:
        return self.op("ms.QuickGelu", x, alpha=1.0)

    def elu(self, x: str) -> str:
        """ONNX Runtime's own Elu is not vectorised, and takes four times as long as this."""
        below = self.op("Exp", self.op("Clip", x, "", np.array(0, np.float32)))
        return self.op("Max", x, self.op("Sub", below, np.array(1, np.float32)))

    def matmul(
        self, x: str, matrix: Floats, bias: Floats | None = None, *, int8: bool = False
    ) -> str:
        """`x @ matrix + bias`, where `matrix` is [inputs, outputs]."""
        if not int8:
            product = self.op("MatMul", x, matrix)
            return product if bias is None else self.op("Add", product, bias)
        if self._in_blocks and len(matrix) % _BLOCK == 0:
            return self._matmul_in_blocks(x, matrix, bias)
        scale = np.maximum(np.abs(matrix).max(axis=0), 1e-20) / self._weight_levels
        whole = np.round(matrix / scale).astype(np.int8)
        rest: list[Operand] = [] if bias is None else ["", bias]
        return self.op("ms.DynamicQuantizeMatMul", x, whole, scale.astype(np.float32), *rest)

    def _matmul_in_blocks(self, x: str, matrix: Floats, bias: Floats | None) -> str:
        """Reads its weights in order, which suits a single row that waits on memory."""
        inputs, outputs = matrix.shape
        blocks = matrix.T.reshape(outputs, -1, _BLOCK)
        scale = np.maximum(np.abs(blocks).max(axis=2, keepdims=True), 1e-20) / 127
        whole = (np.round(blocks / scale) + 128).astype(np.uint8)
        rest: list[Operand] = [] if bias is None else ["", "", bias]
        shape = {"K": inputs, "N": outputs, "block_size": _BLOCK}
        return self.op(
            "ms.MatMulNBits", x, whole, scale.ravel(), *rest, bits=8, accuracy_level=4, **shape
        )

    def save(self) -> Path:
        graph = helper.make_graph(
            self._nodes,
            self._path.stem,
            list(self._inputs.values()),
            self._outputs,
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        helper.set_model_props(model, self.facts)
        self._path.write_bytes(model.SerializeToString())
        return self._path
