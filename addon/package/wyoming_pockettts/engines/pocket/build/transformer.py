"""The transformer that the backbone, the decoder and the encoder all use."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.runtime import POSITIONS, rotary_rates


@dataclass(frozen=True, kw_only=True)
class Transformer:
    """Its keys and values are inputs and outputs that share one buffer, so none is copied."""

    graph: Graph
    weights: Weights
    name: str
    heads: int
    period: float
    window: int | None = None
    int8: bool = False

    def __call__(self, x: str, *, layers: range | None = None, last_row_only: bool = False) -> str:
        graph = self.graph
        layers = layers or range(self.weights.count(f"{self.name}.layers"))
        first = f"{self.name}.layers.0.self_attn"
        width = self.weights.shape(f"{first}.out_proj.weight")[1]
        packed = self.weights.shape(f"{first}.in_proj.weight")[0]
        size = width // self.heads
        shared_heads = (packed - width) // (2 * size)
        angles = np.outer(np.arange(POSITIONS), rotary_rates(size, self.period))
        common = [
            graph.input("last", [1], TensorProto.INT32),
            graph.input("total", [], TensorProto.INT32),
            *(graph.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)),
        ]
        graph.facts |= {"period": str(self.period), "window": str(self.window or 0)}
        for index in layers:
            layer = f"{self.name}.layers.{index}"
            past = [graph.input(f"{part}{index}", [1, shared_heads, "room", size]) for part in "kv"]
            qkv = self._linear(self._norm(x, f"{layer}.norm1"), f"{layer}.self_attn.in_proj")
            attended = graph.op(
                "ms.GroupQueryAttention",
                *(graph.reshape(qkv, 1, -1, packed), "", "", *past, *common),
                out=[f"attended{index}", *(graph.output(f"next_{name}") for name in past)],
                num_heads=self.heads,
                kv_num_heads=shared_heads,
                do_rotary=1,
                rotary_interleaved=1,
                local_window_size=self.window or -1,
            )
            attended = graph.reshape(attended, -1, width)
            if last_row_only and index == layers[-1]:
                x, attended = graph.slice(x, -1), graph.slice(attended, -1)
            update = self._linear(attended, f"{layer}.self_attn.out_proj", f"{layer}.layer_scale_1")
            x = graph.op("Add", x, update)
            hidden = self._linear(self._norm(x, f"{layer}.norm2"), f"{layer}.linear1")
            hidden = graph.op("ms.FastGelu", hidden)
            x = graph.op(
                "Add", x, self._linear(hidden, f"{layer}.linear2", f"{layer}.layer_scale_2")
            )
        return x

    def _norm(self, x: str, name: str) -> str:
        return layer_norm(self.graph, self.weights, x, name)

    def _linear(self, x: str, name: str, scaled_by: str = "") -> str:
        matrix = self.weights[f"{name}.weight"].T
        if (scale := self.weights.get(f"{scaled_by}.scale")) is not None:
            matrix = matrix * scale
        return self.graph.matmul(x, matrix, int8=self.int8)


def layer_norm(graph: Graph, weights: Weights, x: str, name: str, epsilon: float = 1e-5) -> str:
    """The layer norm of that name."""
    scale, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return graph.op("LayerNormalization", x, scale, bias, epsilon=epsilon)
