"""A machine's limit for a built model, from its memory bandwidth and its arithmetic."""

import math
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from wyoming_pockettts.engines.base import FRAME_SECONDS
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.manifest import BACKBONE_FILE, DECODER_FILE
from wyoming_pockettts.engines.pocket.runtime import open_session

_SIDE = 512


def fastest(work, repeats: int = 15) -> float:  # noqa: ANN001
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def bandwidth(cores: int) -> float:
    """Bytes per second, reading far more than any cache holds."""
    blocks = [np.ones(2**25, np.int64) for _ in range(cores)]
    with ThreadPoolExecutor(cores) as threads:
        seconds = fastest(lambda: list(threads.map(np.max, blocks)))
    return sum(block.nbytes for block in blocks) / seconds


def throughput(*, int8: bool) -> float:
    """One core's multiply-adds per second, on a product that fits its cache."""
    square = np.random.default_rng(0).normal(size=(_SIDE, _SIDE)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        graph = Graph(Path(folder, "product.onnx"))
        product = graph.matmul(graph.input("x", square.shape), square, int8=int8)
        graph.op("Identity", product, out=[graph.output("y")])
        session = open_session(graph.save())
        return _SIDE**3 / fastest(lambda: session.run(None, {"x": square}), 50)


def decoder_work(path: Path) -> Counter[bool]:
    """Multiply-adds per frame, by whether they are int8. Each product's rows are measured."""
    model = onnx.load(path)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if "MatMul" in node.op_type]
    names = [node.output[0] for node in products]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "probe.onnx"))
        session = open_session(Path(folder, "probe.onnx"))
    steps = int(session.get_modelmeta().custom_metadata_map["steps_per_frame"])
    sizes = {"frames": 1, "room": steps}
    inputs = {
        item.name: np.zeros([sizes.get(size, size) for size in item.shape], np.float32)
        for item in session.get_inputs()
    } | {"last": np.array([steps - 1], np.int32), "total": np.array(steps, np.int32)}
    work: Counter[bool] = Counter()
    for node, result in zip(products, session.run(names, inputs), strict=True):
        work[node.op_type != "MatMul"] += len(result) * math.prod(constants[node.input[1]].dims)
    return work


def report(graphs: Path, cores: int, times_real_time: float) -> None:
    weight_bytes = (graphs / BACKBONE_FILE).with_suffix(".weights").stat().st_size
    rate, work = bandwidth(cores), decoder_work(graphs / DECODER_FILE)
    rates = {int8: throughput(int8=int8) for int8 in work}
    reading = weight_bytes / rate
    arithmetic = sum(count / rates[int8] for int8, count in work.items()) / cores
    print(
        f"Backbone: {weight_bytes / 1e6:.0f} MB at {rate / 1e9:.1f} GB/s = {1000 * reading:.2f} ms"
    )
    parts = (
        f"{count / 1e6:.0f}M {'int8' if int8 else 'float'} at {cores * rates[int8] / 1e9:.0f} G/s"
        for int8, count in work.items()
    )
    print(f"Decoder, multiply-adds: {' + '.join(parts)} = {1000 * arithmetic:.2f} ms")
    limit = FRAME_SECONDS / (reading + arithmetic)
    print(f"The limit here: {limit:.1f} times real time. Our share: {times_real_time / limit:.0%}")
