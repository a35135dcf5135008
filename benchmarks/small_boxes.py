"""Instructions per second of speech on the processors of small boxes, for us and for Piper.

    python -m benchmarks.small_boxes [--cpu cortex-a72] [--count kernel piper graphs] [--listen]

It needs what .ci/run installs. Emulated times mean nothing, and emulation is slow, so it counts
the least that gives a true figure. On both sides that is the networks alone, on one thread.

kernel  The real server says six sentences at true lengths on this machine, by the clock of a
        small box, since the pace decides which sentences share a pass. Its calls are recorded. A
        call's instructions depend only on its shape and, linearly, on its position, so each shape
        is emulated once, at its mean position.
piper   One sentence of middling length is emulated, and scaled by the samples of all six.
graphs  One frame of each network in each scheme, beside float.

--listen has each box's server say a sentence with the talking checkpoint, for Whisper to hear.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import true_lengths
from benchmarks.harness import timed_request
from benchmarks.true_lengths import REPLY, speech_seconds
from tests.support import piper, server
from tests.support.emulation import ROOT, emulated_python
from tests.support.listener import transcribe
from tests.support.standin import pocket_standin, talking_standin
from wyoming_pockettts.engines.base import FRAME_SECONDS, Progress
from wyoming_pockettts.engines.pocket import batch
from wyoming_pockettts.engines.pocket.build.backbone import build_backbone
from wyoming_pockettts.engines.pocket.build.graph import Graph
from wyoming_pockettts.engines.pocket.build.mimi import build_decoder
from wyoming_pockettts.engines.pocket.build.network import Precision
from wyoming_pockettts.engines.pocket.build.program import Program
from wyoming_pockettts.engines.pocket.build.weights import Weights
from wyoming_pockettts.engines.pocket.description import read_config
from wyoming_pockettts.engines.pocket.manifest import Manifest, checksums
from wyoming_pockettts.engines.pocket.native.library import Kernel
from wyoming_pockettts.engines.pocket.native.runtime import _Program
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.settings import Settings

CPUS = ("cortex-a72", "cortex-a76", "Nehalem")
PACES = (1.5, 4)  # Times real time, for a sentence alone.
# What a call and each of its rows are taken to cost, as shares of a lone frame's time.
TIME_SHARES = {"backbone": (0.4, 0.1), "decoder": (0, 0.5)}
BUILDERS = {"backbone": build_backbone, "decoder": build_decoder}
PARTS = {"backbone": ("backbone", "head"), "decoder": ("decoder", "convolutions")}
MIDDLING, HEARD = "The car is fully charged.", "Dinner is ready."
SECONDS = speech_seconds(REPLY)

Ask = Callable[..., Any]
# For each network and its pieces' rows, the mean position of each such call.
Calls = dict[tuple[str, tuple[int, ...]], list[float]]


@dataclass
class Model:
    """A checkpoint, and its build for this machine."""

    folder: Path
    data: Path

    def settings(self, **changes: object) -> Settings:
        alone = {"uri": "tcp://127.0.0.1:0", "http": False, "zeroconf": False, "standby": False}
        own = {"model": (str(self.folder),), "data_dir": self.data, "cache": False, "seed": 1}
        return Settings(**alone | own | changes)

    @cached_property
    def built(self) -> Path:
        find_model(str(self.folder), self.settings()).load(Progress()).close()
        return next(self.data.glob("cache/pocket/*/auto-*"))

    def plan(self, kernel: Kernel) -> dict[str, Precision]:
        """What the self-check chose here, as integers are the same on every path.

        A processor that has 16-bit floats takes them for 16-bit integers in the decoder.
        """
        parts = Manifest.read(self.built).verdict.parts
        plan = {part: Precision(verdict.precision.split()[0]) for part, verdict in parts.items()}
        for part in PARTS["decoder"]:
            if "float16" in kernel.depths and plan[part].scheme == "int16":
                plan[part] = Precision("float16")
        return plan

    def write(self, name: str, network: Program | Graph) -> Path:
        description = read_config(self.folder / "config.yaml").description
        BUILDERS[name](network, Weights(self.folder / "model.safetensors"), description)
        return network.save()

    def pack(self, kernel: Kernel, folder: Path) -> None:
        """Write the programs for another processor."""
        for name in BUILDERS:
            self.write(name, Program(folder / f"{name}.program", self.plan(kernel), kernel))


@contextmanager
def emulated(cpu: str, folder: Path) -> Iterator[Ask]:
    """Gives a way to call the functions of emulated.py on that processor."""
    source, plugin = Path(__file__).with_name("count_instructions.c"), folder / "plugin.so"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
    (count := folder / "count").write_bytes(bytes(8))
    command = (
        emulated_python(cpu, folder / "counting", "-plugin", plugin),
        "-m",
        "benchmarks.emulated",
    )
    variables = os.environ | {"COUNT": str(count), "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=variables, **pipes) as child:

        def ask(*call: object) -> Any:
            print(json.dumps(call, default=str), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        yield ask


def kernel_of(ask: Ask) -> Kernel:
    name, panel, depths = ask("vector_path")
    return Kernel(name, None, panel, depths)


async def record(model: Model) -> dict[float, Calls]:
    """The calls for six sentences, at each pace. Only the networks move the clock."""
    run, now, recorded = _Program.run, 1.0, {}

    def timed(program: _Program, caches: Any, rows: Any, *rest: Any) -> Any:
        nonlocal now
        name, sizes = "backbone" if "noise" in program.views else "decoder", sorted(map(len, rows))
        # Past its window, a later position costs no more.
        last = (program.facts["window"] / program.views["turns"].rate) or float("inf")
        calls[name, tuple(sizes)].append(
            statistics.mean(min(c.piece.position, last) for c in caches)
        )
        fixed, per_row = TIME_SHARES[name]
        now += (fixed + per_row * sum(sizes)) * FRAME_SECONDS / pace
        return run(program, caches, rows, *rest)

    true_lengths.apply()
    async with server.running(model.settings(threads=1)) as app:
        await timed_request(app.wyoming.port, REPLY)
        clock = mock.Mock(monotonic=lambda: now)
        with mock.patch.object(_Program, "run", timed), mock.patch.object(batch, "time", clock):
            for pace in PACES:
                calls = recorded[pace] = defaultdict(list)
                await timed_request(app.wyoming.port, REPLY)
    return recorded


def count_piper(ask: Ask) -> float:
    from piper import PiperVoice

    voice = PiperVoice.load(piper.voice_file())
    config, (phonemes,) = voice.config, voice.phonemize(MIDDLING)
    scales = config.noise_scale, config.length_scale, config.noise_w_scale
    counted, samples = ask("piper", piper.voice_file(), voice.phonemes_to_ids(phonemes), scales)
    # Its lengths are drawn anew each time.
    takes = [sum(len(c.audio_float_array) for c in voice.synthesize(REPLY)) for _ in range(3)]
    return counted / samples * statistics.mean(takes) / SECONDS


def count_kernel(
    ask: Ask, model: Model, recorded: dict[float, Calls], folder: Path, pipers: float | None
) -> None:
    model.pack(kernel := kernel_of(ask), folder)
    plan = ", ".join(f"{part} {precision}" for part, precision in model.plan(kernel).items())
    sizes = {name: (folder / f"{name}.weights").stat().st_size / 1e6 for name in BUILDERS}
    print(f"  Kernel {kernel.name}: {plan}. A frame alone reads {sum(sizes.values()):.0f} MB.")
    counted = cache(ask)
    for pace, calls in recorded.items():
        totals = dict.fromkeys(BUILDERS, 0.0)
        for (name, rows), positions in sorted(calls.items()):
            position = round(statistics.mean(positions))
            each = counted(name, folder / f"{name}.program", rows, position)
            totals[name] += each * len(positions) / SECONDS
        read = sum(sizes[name] * len(positions) for (name, _), positions in calls.items())
        total, shares = sum(totals.values()), (f"{n} {t / 1e6:.0f}" for n, t in totals.items())
        print(
            f"    At {pace} times real time: {total / 1e6:.0f} million ({', '.join(shares)})"
            + (f", {total / pipers:.2f} times Piper's" if pipers else "")
            + f", and {read / SECONDS:.0f} MB of weights read"
        )


def count_graphs(ask: Ask, model: Model, cpu: str, scratch: Path) -> None:
    for name, parts in PARTS.items():
        halves = ["float16"] if (name, cpu) == ("decoder", "cortex-a76") else []
        counts = {}
        for scheme in ("float", "int8", "int8 in blocks", *halves):
            if not (path := scratch / f"{name} {scheme}.onnx").exists():
                plan = dict.fromkeys(parts, Precision(scheme))
                model.write(name, Graph(path, plan, slots=4 if name == "backbone" else 1))
            counts[scheme] = ask(name, path, [1], 150 if name == "backbone" else 0)
        in_float = counts.pop("float")
        shares = ", ".join(f"{scheme} {count / in_float:.2f}" for scheme, count in counts.items())
        print(
            f"  Graph {name}: {in_float / 1e6:.0f} million a frame in float. Times that: {shares}"
        )


async def listen(ask: Ask, model: Model, cpu: str, folder: Path) -> None:
    """The build is made here, as its self-check would take an hour under the emulator."""
    data = shutil.copytree(model.data, folder / "data")
    built = data / model.built.relative_to(model.data)
    built = built.rename(built.with_name(ask("build_name", model.folder, data)))
    model.pack(kernel := kernel_of(ask), built)
    replace(Manifest.read(built), checksums=checksums(built)).write(built)
    command = emulated_python(cpu, folder / "speaking"), *server.COMMAND[1:]
    flags = "--model", model.folder, "--data-dir", data, "--seed", 1, "--no-cache"
    with mock.patch.object(server, "PATIENCE", 1800):
        async with server.server_process(*flags, command=command) as process:
            pcm, rate = await server.speak(process.uri, HEARD)
    pcm = re.sub(rb"(?:\0\0){2400,}", b"", pcm)  # So slow a reply is filled with silence.
    print(f"  On kernel {kernel.name}, Whisper hears: {transcribe(pcm, rate)}")


async def listen_in_float(model: Model, data: Path) -> None:
    async with server.running(model.settings(precision="float", data_dir=data)) as app:
        pcm, rate = await server.speak(server.uri_of(app), HEARD)
    print(f"In float on this machine, Whisper hears: {transcribe(pcm, rate)}")


def measure(args: argparse.Namespace, scratch: Path) -> None:
    data, recorded = args.data_dir or scratch, {}
    model = Model(pocket_standin(args.config, small=False), data / args.config)
    if args.listen:
        talking = Model(talking_standin(), data / "talking")
        asyncio.run(listen_in_float(talking, data / "float"))
    if "kernel" in args.count and model.built:
        recorded = asyncio.run(record(model))
    print(f"Instructions per second of speech, for {SECONDS:.1f} s in six sentences")
    for cpu in args.cpu or CPUS:
        print(cpu)
        (folder := scratch / cpu).mkdir()
        with emulated(cpu, folder) as ask:
            if pipers := count_piper(ask) if "piper" in args.count else None:
                print(f"  Piper, in float on ONNX Runtime: {pipers / 1e6:.0f} million")
            if recorded:
                count_kernel(ask, model, recorded, folder, pipers)
            if "graphs" in args.count:
                count_graphs(ask, model, cpu, scratch)
            if args.listen and talking.built:
                asyncio.run(listen(ask, talking, cpu, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    counts = "kernel", "piper", "graphs"
    parser.add_argument("--cpu", action="append", choices=CPUS, help="default: all")
    parser.add_argument("--count", nargs="*", choices=counts, default=counts[:2])
    parser.add_argument("--listen", action="store_true")
    parser.add_argument("--config", default="english", help="the shape of the test weights")
    parser.add_argument("--data-dir", type=Path, help="keep the builds here for the next run")
    with tempfile.TemporaryDirectory() as scratch:
        measure(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
