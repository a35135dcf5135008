"""The graph that makes one latent per call: the backbone, the end head and the flow head."""

from collections.abc import Collection

import numpy as np

from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.transformer import Transformer, layer_norm
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import Description
from wyoming_pockettts.engines.pocket.runtime import Floats

_HEAD = "flow_lm.flow_net"
_HEAD_SIZE = 64


def backbone_transformer(
    graph: Graph, weights: Weights, description: Description, *, int8: bool = False
) -> Transformer:
    """The backbone alone."""
    name = "flow_lm.transformer"
    width = weights.shape(f"{name}.layers.0.self_attn.out_proj.weight")[1]
    heads = description.heads or width // _HEAD_SIZE
    return Transformer(
        graph=graph, weights=weights, name=name, heads=heads, period=description.period, int8=int8
    )


def build_backbone(
    graph: Graph, weights: Weights, description: Description, int8: Collection[str]
) -> None:
    """`x` [rows, width] and `noise` in; `latent`, its `end` logit and the next `row` out."""
    project = weights["flow_lm.input_linear.weight"].T
    x = graph.input("x", ["rows", project.shape[1]])
    noise = graph.input("noise", [1, project.shape[0]])
    transformer = backbone_transformer(graph, weights, description, int8="backbone" in int8)
    z = layer_norm(graph, weights, transformer(x, last_row_only=True), "flow_lm.out_norm")
    if "flow_lm.z_proj.weight" in weights:
        z = graph.matmul(z, weights["flow_lm.z_proj.weight"].T)
    end = graph.matmul(z, *_affine(weights, "flow_lm.out_eos"))
    graph.op("Identity", end, out=[graph.output("end")])
    flow = _flow(graph, weights, z, noise, int8="head" in int8)
    kind = description.flow or ("lsd" if weights.count(f"{_HEAD}.time_embed") else "drifting")
    if kind == "drifting":
        latent = graph.op("Identity", flow, out=[graph.output("latent")])
    else:
        latent = graph.op("Add", noise, flow, out=[graph.output("latent")])
    graph.op("MatMul", latent, project, out=[graph.output("row")])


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


def _flow(graph: Graph, weights: Weights, z: str, noise: str, *, int8: bool) -> str:
    matrix, bias = _affine(weights, f"{_HEAD}.cond_embed")
    width = len(bias)
    if count := weights.count(f"{_HEAD}.time_embed"):
        bias = bias + np.mean([_time_embedding(weights, time) for time in range(count)], axis=0)
    condition = graph.silu(graph.matmul(z, matrix, bias, int8=int8))

    # All blocks are steered by the same condition, so one product serves them all.
    blocks = [f"{_HEAD}.res_blocks.{i}" for i in range(weights.count(f"{_HEAD}.res_blocks"))]
    steering = [
        _affine(weights, f"{name}.adaLN_modulation.1") for name in (*blocks, f"{_HEAD}.final_layer")
    ]
    for _, bias in steering:
        bias[width : 2 * width] += 1  # Each scale is applied as 1 + scale.
    matrix, bias = (np.concatenate(parts, axis=-1) for parts in zip(*steering, strict=True))
    controls = iter(
        graph.split(graph.matmul(condition, matrix, bias, int8=int8), len(bias) // width)
    )

    def modulate(normed: str) -> str:
        shift, scale = next(controls), next(controls)
        return graph.op("Add", graph.op("Mul", normed, scale), shift)

    x = graph.matmul(noise, *_affine(weights, f"{_HEAD}.input_proj"))
    for block in blocks:
        hidden = modulate(layer_norm(graph, weights, x, f"{block}.in_ln", 1e-6))
        hidden = graph.silu(graph.matmul(hidden, *_affine(weights, f"{block}.mlp.0"), int8=int8))
        hidden = graph.matmul(hidden, *_affine(weights, f"{block}.mlp.2"), int8=int8)
        x = graph.op("Add", x, graph.op("Mul", next(controls), hidden))
    normed = graph.op("LayerNormalization", x, np.ones(width, np.float32), epsilon=1e-6)
    return graph.matmul(modulate(normed), *_affine(weights, f"{_HEAD}.final_layer.linear"))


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
