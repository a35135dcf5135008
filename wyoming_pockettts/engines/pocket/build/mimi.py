"""The Mimi codec as streaming networks."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.build.network import Network, Product
from wyoming_pockettts.engines.pocket.build.transformer import Transformer
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description


def build_decoder(network: Network, weights: Weights, description: Description) -> None:
    """`x` [frames, latent size] in; `y` [samples, 1] out."""
    codec = _Codec(network, weights, description)
    std, mean = weights["flow_lm.emb_std"], weights["flow_lm.emb_mean"]
    x = network.product(network.input("x", len(std)), Product(np.diag(std), mean))
    # The projection and the depthwise upsampler fold into one transposed convolution.
    project = weights["mimi.quantizer.output_proj.weight"].transpose(1, 0, 2)
    kernel = project * weights["mimi.upsample.convtr.convtr.weight"][:, 0]
    network.facts["steps_per_frame"] = kernel.shape[2] // 2
    x = network.regroup(network.product(x, _upsampling(kernel)), kernel.shape[1])
    network.output("y", codec.convolutions(codec.transformer(x, "decoder"), "mimi.decoder.model"))


def build_encoder(network: Network, weights: Weights, description: Description) -> None:
    """`x` [samples, 1] in; `y` [steps, width] out, before the last downsampling."""
    codec = _Codec(network, weights, description)
    network.facts["steps_per_frame"] = weights.shape("mimi.downsample.conv.conv.weight")[2] // 2
    x = codec.convolutions(network.input("x", 1), "mimi.encoder.model")
    network.output("y", codec.transformer(x, "encoder"))


def _upsampling(kernel: Floats, bias: Floats | None = None) -> Product:
    """A transposed convolution whose kernel [in, out, size] spans two strides, a stride per row."""
    stride = kernel.shape[2] // 2
    taps = np.stack([kernel[..., stride:], kernel[..., :stride]]).transpose(0, 1, 3, 2)
    return Product(
        taps.reshape(2, len(kernel), -1), None if bias is None else np.tile(bias, stride)
    )


@dataclass(frozen=True)
class _Codec:
    network: Network
    weights: Weights
    description: Description

    def transformer(self, x: str, side: str) -> str:
        name, weights = f"mimi.{side}_transformer", self.weights
        width = weights.shape(f"{name}.transformer.layers.0.norm1.weight")[0]
        heads, window = (8, 250) if width >= 512 else (4, 50)
        if (matrix := weights.get(f"{name}.input_proj.weight")) is not None:
            x = self.network.product(x, Product(matrix.T))
        x = Transformer(
            weights=weights,
            name=f"{name}.transformer",
            heads=getattr(self.description, f"{side}_heads") or heads,
            window=getattr(self.description, f"{side}_window") or window,
            period=getattr(self.description, f"{side}_period"),
            part="decoder",
        ).build(self.network, x)
        if (matrix := weights.get(f"{name}.output_projs.0.weight")) is not None:
            x = self.network.product(x, Product(matrix.T))
        return x

    def convolutions(self, x: str, name: str) -> str:
        """A SEANet, whose layers are told apart by the tensors that they have."""
        network, weights = self.network, self.weights
        count, dilation = weights.count(name), 1
        before: Literal["elu"] | None = None
        for index in range(count):
            layer = f"{name}.{index}"
            if f"{layer}.block.1.conv.weight" in weights:
                narrow, widen = (self._convolution(f"{layer}.block.{i}", "elu") for i in (1, 3))
                hidden = network.product(x, replace(narrow, dilation=dilation))
                x = network.product(hidden, widen, onto=x)
                dilation *= self.description.dilation_base
            elif f"{layer}.convtr.weight" in weights:
                kernel, bias = (weights[f"{layer}.convtr.{part}"] for part in ("weight", "bias"))
                product = replace(_upsampling(kernel, bias), part="convolutions", before=before)
                x = network.regroup(network.product(x, product), len(bias))
            elif f"{layer}.conv.weight" in weights:
                product = self._convolution(layer, before)
                if 0 < index < count - 1:  # It spans two strides, so a stride is one wide row.
                    taps = product.taps.reshape(2, -1, product.taps.shape[2])
                    x, product = network.regroup(x, taps.shape[1]), replace(product, matrix=taps)
                x = network.product(x, product)
            else:  # An activation, which comes before every later layer that is not a block.
                before, dilation = "elu", 1
        return x

    def _convolution(self, name: str, before: Literal["elu"] | None) -> Product:
        taps = self.weights[f"{name}.conv.weight"].transpose(2, 1, 0)
        return Product(taps, self.weights[f"{name}.conv.bias"], "convolutions", before)
