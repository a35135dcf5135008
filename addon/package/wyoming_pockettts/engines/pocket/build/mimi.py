"""The Mimi codec as streaming graphs. Each convolution is one matrix product over its taps."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from wyoming_pockettts.engines.pocket.build.graph import END, Graph
from wyoming_pockettts.engines.pocket.build.transformer import Transformer
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.runtime import Floats

# A smaller product gains less from int8 than it costs to quantize its input.
_LEAST_INT8_WEIGHTS = 2**14


def build_decoder(
    graph: Graph, weights: Weights, description: Description, int8: Collection[str]
) -> None:
    """`x` [frames, latent size] in; `y` [samples, 1] out."""
    convolutions = _Convolutions(graph, weights, description, "convolutions" in int8)
    std, mean = weights["flow_lm.emb_std"], weights["flow_lm.emb_mean"]
    x = graph.op("Add", graph.op("Mul", graph.input("x", ["frames", len(std)]), std), mean)
    # The projection and the depthwise upsampler fold into one transposed convolution.
    project = weights["mimi.quantizer.output_proj.weight"].transpose(1, 0, 2)
    kernel = project * weights["mimi.upsample.convtr.convtr.weight"][:, 0]
    graph.facts["steps_per_frame"] = str(kernel.shape[2] // 2)
    x = _Convolutions(graph, weights, description, int8=False).upsample(x, kernel, None)
    x = _transformer(graph, weights, x, "decoder", description, int8="decoder" in int8)
    graph.op("Identity", convolutions.network(x, "mimi.decoder.model"), out=[graph.output("y")])


def build_encoder(graph: Graph, weights: Weights, description: Description) -> None:
    """`x` [samples, 1] in; `y` [steps, width] out, before the last downsampling."""
    graph.facts["steps_per_frame"] = str(weights.shape("mimi.downsample.conv.conv.weight")[2] // 2)
    convolutions = _Convolutions(graph, weights, description, int8=False)
    x = convolutions.network(graph.input("x", ["samples", 1]), "mimi.encoder.model")
    x = _transformer(graph, weights, x, "encoder", description, int8=False)
    graph.op("Identity", x, out=[graph.output("y")])


def _transformer(  # noqa: PLR0913
    graph: Graph, weights: Weights, x: str, side: str, description: Description, *, int8: bool
) -> str:
    name = f"mimi.{side}_transformer"
    width = weights.shape(f"{name}.transformer.layers.0.norm1.weight")[0]
    heads, window = (8, 250) if width >= 512 else (4, 50)
    if (matrix := weights.get(f"{name}.input_proj.weight")) is not None:
        x = graph.matmul(x, matrix.T)
    x = Transformer(
        graph=graph,
        weights=weights,
        name=f"{name}.transformer",
        heads=getattr(description, f"{side}_heads") or heads,
        window=getattr(description, f"{side}_window") or window,
        period=getattr(description, f"{side}_period"),
        int8=int8,
    )(x)
    if (matrix := weights.get(f"{name}.output_projs.0.weight")) is not None:
        x = graph.matmul(x, matrix.T)
    return x


@dataclass(frozen=True)
class _Convolutions:
    graph: Graph
    weights: Weights
    description: Description
    int8: bool

    def network(self, x: str, name: str) -> str:
        """A SEANet, whose layers are told apart by the tensors that they have."""
        graph, weights = self.graph, self.weights
        count, dilation = weights.count(name), 1
        for index in range(count):
            layer = f"{name}.{index}"
            if f"{layer}.block.1.conv.weight" in weights:
                hidden = self._convolve(graph.elu(x), f"{layer}.block.1", dilation=dilation)
                x = graph.op("Add", x, self._convolve(graph.elu(hidden), f"{layer}.block.3"))
                dilation *= self.description.dilation_base
            elif f"{layer}.convtr.weight" in weights:
                kernel, bias = (weights[f"{layer}.convtr.{part}"] for part in ("weight", "bias"))
                x = self.upsample(x, kernel, bias)
            elif f"{layer}.conv.weight" in weights:
                x = self._convolve(x, layer, downsample=0 < index < count - 1)
            else:
                x, dilation = graph.elu(x), 1
        return x

    def upsample(self, x: str, kernel: Floats, bias: Floats | None) -> str:
        """A transposed convolution whose kernel [in, out, size] spans two strides."""
        inputs, outputs, size = kernel.shape
        stride = size // 2
        taps = np.stack([kernel[..., stride:], kernel[..., :stride]]).transpose(0, 1, 3, 2)
        tiled = None if bias is None else np.tile(bias, stride)
        return self.graph.reshape(self._apply(x, taps.reshape(2, inputs, -1), tiled), -1, outputs)

    def _convolve(self, x: str, name: str, *, dilation: int = 1, downsample: bool = False) -> str:
        taps = self.weights[f"{name}.conv.weight"].transpose(2, 1, 0)
        if downsample:  # Its kernel spans two strides, so a stride of rows is one wide row.
            taps = taps.reshape(2, -1, taps.shape[2])
            x = self.graph.reshape(x, -1, taps.shape[1])
        return self._apply(x, taps, self.weights[f"{name}.conv.bias"], dilation)

    def _apply(self, x: str, taps: Floats, bias: Floats | None, dilation: int = 1) -> str:
        """`taps` is [count, in, out], oldest first. A state holds the last call's rows."""
        graph, (count, inputs, outputs) = self.graph, taps.shape
        int8 = self.int8 and taps.size >= _LEAST_INT8_WEIGHTS
        if count == 1:
            return graph.matmul(x, taps[0], bias, int8=int8)
        span = (count - 1) * dilation
        state = graph.state(span, inputs)
        padded = graph.op("Concat", state, x, axis=0)
        graph.slice(padded, -span, END, out=[graph.output(f"next_{state}")])
        rows = [(at, at - span or END) for at in range(0, span + 1, dilation)]
        # The taps must be shifted against each other. That copies, so do it on the narrow side.
        if inputs <= outputs:
            stacked = graph.op("Concat", *(graph.slice(padded, *r) for r in rows[:-1]), x, axis=1)
            return graph.matmul(stacked, taps.reshape(-1, outputs), bias, int8=int8)
        once = None if bias is None else np.pad(bias, (0, (count - 1) * outputs))
        products = graph.matmul(padded, np.hstack(list(taps)), once, int8=int8)
        shifted = [
            graph.op(
                "Slice",
                products,
                np.array([start, tap * outputs]),
                np.array([stop, (tap + 1) * outputs]),
            )
            for tap, (start, stop) in enumerate(rows)
        ]
        return graph.op("Sum", *shifted)
