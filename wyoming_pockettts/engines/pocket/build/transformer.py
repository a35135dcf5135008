"""The transformer that the backbone, the decoder and the encoder all use."""

from dataclasses import dataclass, replace

from wyoming_pockettts.engines.pocket.build.network import Attention, Network, Part, Product
from wyoming_pockettts.engines.pocket.build.weights import Weights


@dataclass(frozen=True, kw_only=True)
class Transformer:
    """The layers under `name`."""

    weights: Weights
    name: str
    heads: int
    period: float
    window: int | None = None
    part: Part | None = None

    def build(
        self, network: Network, x: str, *, layers: range | None = None, last_rows_only: bool = False
    ) -> str:
        attention = self.attention()
        layers = layers or range(self.weights.count(f"{self.name}.layers"))
        for index in layers:
            layer = f"{self.name}.layers.{index}"
            normed = layer_norm(network, self.weights, x, f"{layer}.norm1")
            packed = network.product(normed, self._linear(f"{layer}.self_attn.in_proj"))
            attended = network.attend(packed, attention)
            if last_rows_only and index == layers[-1]:
                x, attended = network.last_rows(x), network.last_rows(attended)
            project = self._linear(f"{layer}.self_attn.out_proj", f"{layer}.layer_scale_1")
            x = network.product(attended, project, onto=x)
            normed = layer_norm(network, self.weights, x, f"{layer}.norm2")
            hidden = network.product(
                normed, replace(self._linear(f"{layer}.linear1"), after="gelu")
            )
            narrow = self._linear(f"{layer}.linear2", f"{layer}.layer_scale_2")
            x = network.product(hidden, narrow, onto=x)
        return x

    def attention(self) -> Attention:
        first = f"{self.name}.layers.0.self_attn"
        width = self.weights.shape(f"{first}.out_proj.weight")[1]
        packed = self.weights.shape(f"{first}.in_proj.weight")[0]
        size = width // self.heads
        return Attention(
            heads=self.heads,
            key_heads=(packed - width) // (2 * size),
            head_size=size,
            period=self.period,
            window=self.window,
        )

    def _linear(self, name: str, scaled_by: str = "") -> Product:
        matrix = self.weights[f"{name}.weight"].T
        if (scale := self.weights.get(f"{scaled_by}.scale")) is not None:
            matrix = matrix * scale
        return Product(matrix, part=self.part)


def layer_norm(network: Network, weights: Weights, x: str, name: str, epsilon: float = 1e-5) -> str:
    """The layer norm of that name."""
    return network.norm(x, weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon)
