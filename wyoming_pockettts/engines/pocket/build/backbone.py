"""The network that makes one latent per piece: the backbone, the end head and the flow head."""

import numpy as np

from wyoming_pockettts.engines.pocket.arrays import Floats
from wyoming_pockettts.engines.pocket.build.network import Network, Product
from wyoming_pockettts.engines.pocket.build.transformer import Transformer, layer_norm
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description

_HEAD = "flow_lm.flow_net"
_HEAD_SIZE = 64


def backbone_transformer(weights: Weights, description: Description) -> Transformer:
    """The backbone alone."""
    name = "flow_lm.transformer"
    width = weights.shape(f"{name}.layers.0.self_attn.out_proj.weight")[1]
    return Transformer(
        weights=weights,
        name=name,
        heads=description.heads or width // _HEAD_SIZE,
        period=description.period,
        part="backbone",
    )


def build_backbone(network: Network, weights: Weights, description: Description) -> None:
    """`x` and `noise` in; the `latents`, their `ends` logits and the next `rows` out."""
    project = weights["flow_lm.input_linear.weight"].T
    x = network.input("x", project.shape[1])
    noise = network.input("noise", project.shape[0], per_piece=True)
    z = backbone_transformer(weights, description).build(network, x, last_rows_only=True)
    z = layer_norm(network, weights, z, "flow_lm.out_norm")
    if "flow_lm.z_proj.weight" in weights:
        z = network.product(z, Product(weights["flow_lm.z_proj.weight"].T))
    network.output("ends", network.product(z, Product(*_affine(weights, "flow_lm.out_eos"))))
    kind = description.flow or ("lsd" if weights.count(f"{_HEAD}.time_embed") else "drifting")
    latents = network.product(
        _flow(network, weights, z, noise),
        Product(*_affine(weights, f"{_HEAD}.final_layer.linear")),
        onto=None if kind == "drifting" else noise,
    )
    network.output("latents", latents)
    network.output("rows", network.product(latents, Product(project)))


def cache_shape(weights: Weights, description: Description) -> tuple[int, ...]:
    """Of one position of a voice state: [layers, keys or values, heads, 1, head size]."""
    transformer = backbone_transformer(weights, description)
    attention, layers = transformer.attention(), weights.count(f"{transformer.name}.layers")
    return layers, 2, attention.key_heads, 1, attention.head_size


def input_rows(weights: Weights) -> Floats:
    """The backbone's input for each token, and last the one that starts the speech."""
    table = weights["flow_lm.conditioner.embed.weight"]
    if (widen := weights.get("flow_lm.conditioner.proj.weight")) is not None:
        table = table @ widen.T
    return np.vstack([table, weights["flow_lm.input_linear.weight"] @ weights["flow_lm.bos_emb"]])


def voice_signature(weights: Weights) -> list[float]:
    """The last values that the first layer caches for the start of any voice of these weights."""
    if (start := weights.get("flow_lm.bos_before_voice")) is None:
        return []
    layer, start = "flow_lm.transformer.layers.0", start.ravel()
    normed = (start - start.mean()) / np.sqrt(start.var() + 1e-5)
    normed = normed * weights[f"{layer}.norm1.weight"] + weights[f"{layer}.norm1.bias"]
    return [float(value) for value in weights[f"{layer}.self_attn.in_proj.weight"][-32:] @ normed]


def _flow(network: Network, weights: Weights, z: str, noise: str) -> str:
    """The flow head, up to its last projection."""
    matrix, bias = _affine(weights, f"{_HEAD}.cond_embed")
    width = len(bias)
    if count := weights.count(f"{_HEAD}.time_embed"):
        bias = bias + np.mean([_time_embedding(weights, time) for time in range(count)], axis=0)
    condition = network.product(z, Product(matrix, bias, "head"))

    # All blocks are steered by the same condition, so one product serves them all.
    blocks = [f"{_HEAD}.res_blocks.{i}" for i in range(weights.count(f"{_HEAD}.res_blocks"))]
    steering = [
        _affine(weights, f"{name}.adaLN_modulation.1") for name in (*blocks, f"{_HEAD}.final_layer")
    ]
    for _, bias in steering:
        bias[width : 2 * width] += 1  # Each scale is applied as 1 + scale.
    matrix, bias = (np.concatenate(parts, axis=-1) for parts in zip(*steering, strict=True))
    steered = network.product(condition, Product(matrix, bias, "head", before="silu"))
    controls = iter(network.split(steered, len(bias) // width))

    def modulate(normed: str) -> str:
        shift, scale = next(controls), next(controls)
        return network.multiply_add(normed, scale, shift)

    x = network.product(noise, Product(*_affine(weights, f"{_HEAD}.input_proj")))
    for block in blocks:
        hidden = modulate(layer_norm(network, weights, x, f"{block}.in_ln", 1e-6))
        hidden = network.product(hidden, Product(*_affine(weights, f"{block}.mlp.0"), "head"))
        second = Product(*_affine(weights, f"{block}.mlp.2"), "head", before="silu")
        x = network.multiply_add(network.product(hidden, second), next(controls), x)
    return modulate(network.norm(x, np.ones(width, np.float32), np.zeros(width, np.float32), 1e-6))


def _time_embedding(weights: Weights, time: int) -> Floats:
    """The single flow step runs from time 0 to time 1, so each embedding is a constant."""
    name = f"{_HEAD}.time_embed.{time}"
    angles = time * weights[f"{name}.freqs"]
    matrix, bias = _affine(weights, f"{name}.mlp.0")
    hidden = np.concatenate([np.cos(angles), np.sin(angles)]) @ matrix + bias
    matrix, bias = _affine(weights, f"{name}.mlp.2")
    hidden = (hidden / (1 + np.exp(-hidden))) @ matrix + bias
    embedding: Floats = hidden * weights[f"{name}.mlp.3.alpha"] / np.sqrt(hidden.var(ddof=1) + 1e-5)
    return embedding


def _affine(weights: Weights, name: str) -> tuple[Floats, Floats]:
    return weights[f"{name}.weight"].T, weights[f"{name}.bias"]
