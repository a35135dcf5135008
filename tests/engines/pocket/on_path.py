"""What one vector path of the kernel computes. It also runs alone, under an emulator.

python -m tests.engines.pocket.on_path PATH FOLDER    reads FOLDER/cases and writes FOLDER/PATH
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

from wyoming_pockettts.engines.pocket.build import selfcheck
from wyoming_pockettts.engines.pocket.build.backbone import build_backbone
from wyoming_pockettts.engines.pocket.build.mimi import build_decoder
from wyoming_pockettts.engines.pocket.build.network import Attention, Precision, Product
from wyoming_pockettts.engines.pocket.build.program import Program
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.native.library import load_kernel
from wyoming_pockettts.engines.pocket.networks import open_backbone, open_decoder

CALLS = [1, 3, 6, 9]  # Where the twelve rows of a product's input are cut.


def one_product(network, product):
    """A decoder that is nothing else. It needs attention, which here adds zero."""
    _, inputs, outputs = product.taps.shape
    rows = network.input("x", inputs)
    huge = np.full(48, 1e6, np.float32)  # Too large for the cache, and it must not become a NaN.
    packed = network.product(rows, Product(np.zeros((inputs, 48), np.float32), huge))
    attention = Attention(heads=1, key_heads=1, head_size=16, period=100, window=4)
    silent = Product(np.zeros((16, outputs), np.float32))
    nothing = network.product(network.attend(packed, attention), silent)
    network.output("y", network.product(rows, product, onto=nothing))
    network.facts["steps_per_frame"] = 1
    return network.save()


def compute(name, cases, scratch):
    """By format, and then by case."""
    kernel, results = load_kernel(name), {}
    weights, sentence = Weights(cases["weights"]), cases["sentence"]
    for scheme in kernel.depths:
        plan = dict.fromkeys(("backbone", "head", "decoder", "convolutions"), Precision(scheme))
        found = results[scheme] = {}
        # Emulated floats are slow, and attention is the same in every format.
        frames = None if scheme == "int8" else 3
        for case, (product, x) in cases["products"].items():
            program = Program(scratch / "product.program", plan, kernel)
            stream = open_decoder(one_product(program, product), threads=2).open()
            found[case] = np.concatenate([stream.decode(call) for call in np.split(x, CALLS)])
        build_decoder(
            program := Program(scratch / "d.program", plan, kernel), weights, sentence.description
        )
        stream = open_decoder(program.save(), threads=2).open()
        found["audio"] = selfcheck.decode(stream, cases["latents"][:frames])
        stream = open_decoder(program.path).open()
        found["audio alone"] = np.concatenate(
            [stream.decode(x[None]) for x in cases["latents"][:2]]
        )
        build_backbone(
            program := Program(scratch / "b.program", plan, kernel), weights, sentence.description
        )
        backbone = open_backbone(program.save(), threads=2)
        found["latents"] = sentence.trace(backbone, cases["history"]).latents
        found["same in a batch"] = sentence.is_the_same_in_a_batch(backbone)
        used = backbone.open(None, 1024)
        used.own[:] = np.nan
        backbone.release(used)
        found["latents in a used cache"] = sentence.trace(backbone, cases["history"]).latents
    return results


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        cases = pickle.loads((folder / "cases").read_bytes())
        (folder / name).write_bytes(pickle.dumps(compute(name, cases, Path(scratch))))
