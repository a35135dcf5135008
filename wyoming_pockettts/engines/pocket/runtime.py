"""Runs the graphs. A session holds the weights; caches and states are written in place."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from wyoming_pockettts.engines.pocket.arrays import Floats, PassResult, rotary_rates, untouched
from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES
from wyoming_pockettts.engines.pocket.voice_state import VoiceState, read_state

POSITIONS = 2048
# A codec's cache holds its window and this many frames; then the window moves to the front.
CODEC_SPARE_FRAMES = 8
# A graph's products are short, and more threads would spend their time waking up.
_MAX_STEP_THREADS = 4


def open_session(path: Path, threads: int = 1, *, mapped: bool = False) -> Any:
    """Load a graph. A `mapped` one is slower, but its weights stay in the file."""
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = min(threads, _MAX_STEP_THREADS)
    options.log_severity_level = 4
    # The graphs are written in their final form.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # A thread that spins takes the decoder's core, and stalls badly on a busy machine.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.disable_prepacking", str(int(mapped)))
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


@dataclass(eq=False)
class Cache:
    """One sequence's keys and values, as [layers, keys or values, heads, room, head size]."""

    array: Floats
    position: int = 0
    voice: VoiceState | None = None


class Binding:
    """A session with its buffers. A graph has a slot for each sequence that it can take at once."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._binding = session.io_binding()
        self._bound: dict[str, NDArray[Any]] = {}
        self._attached: dict[int, Cache] = {}
        self.shapes = {item.name: item.shape for item in session.get_inputs()}
        self.facts: dict[str, str] = session.get_modelmeta().custom_metadata_map
        self._caches = [
            name[:-2] for name in self.shapes if name.endswith("/0") and "cache" in name
        ]
        _, heads, _, size = self.shapes[f"{self._caches[0]}/0"]
        self.cache_shape = (len(self._caches) // 2, 2, heads, 1, size)
        self.states = {n: np.zeros(s, np.float32) for n, s in self.shapes.items() if "state" in n}
        for name, state in self.states.items():
            self._share(name, state)

    def new_cache(self, room: int) -> Cache:
        *outer, _, size = self.cache_shape
        return Cache(untouched((*outer, room, size), np.float32))

    def feed(self, name: str, array: NDArray[Any]) -> None:
        """`array` must be contiguous."""
        self._bound[name] = array
        self._binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def attach(self, slot: int, cache: Cache, steps: int) -> None:
        """The next run adds `steps` positions to `cache`."""
        if self._attached.get(slot) is not cache:
            self._attached[slot] = cache
            parts = cache.array.reshape(-1, 1, *cache.array.shape[2:])
            for name, part in zip(self._caches, parts, strict=True):
                self._share(f"{name}/{slot}", part)
        self.feed(f"last/{slot}", np.array([cache.position + steps - 1], np.int32))
        self.feed(f"total/{slot}", np.array(cache.position + steps, np.int32))

    def run(self, **shapes: tuple[int, ...]) -> list[Floats]:
        """The outputs of these names and shapes."""
        outputs = [np.empty(shape, np.float32) for shape in shapes.values()]
        for name, output in zip(shapes, outputs, strict=True):
            self._receive(name, output)
        self._session.run_with_iobinding(self._binding)
        return outputs

    def _receive(self, name: str, array: Floats) -> None:
        self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def _share(self, name: str, array: Floats) -> None:
        self.feed(name, array)
        self._receive(f"next_{name}", array)


class GraphBackbone:
    """See `Backbone`. ONNX Runtime wants each cache in one piece, so each has its own voice."""

    def __init__(self, session: Any) -> None:
        self.binding = binding = Binding(session)
        self.width: int = binding.shapes["x"][1]
        self.latent_size: int = binding.shapes["noise"][1]
        self.most_pieces = int(binding.facts["slots"])
        self._unused = [binding.new_cache(1) for _ in range(self.most_pieces)]
        self._slots_in_use = self.most_pieces
        # The next piece mostly finds its voice already there.
        self._spares: deque[Cache] = deque(maxlen=2)

    def open(self, voice: VoiceState | None, room: int) -> Cache:
        length = voice.length if voice else 0
        for cache in self._spares:
            if cache.voice == voice and cache.array.shape[3] >= length + room:
                self._spares.remove(cache)
                cache.position = length
                return cache
        array = self.binding.new_cache(length + room).array
        return Cache(array, read_state(voice.path, array) if voice else 0, voice)

    def release(self, cache: Cache) -> None:
        self._spares.append(cache)

    def step(self, caches: Sequence[Cache], rows: Sequence[Floats], noise: Floats) -> PassResult:
        binding, count = self.binding, len(caches)
        ends = np.cumsum([len(own) for own in rows])
        for slot, (cache, own) in enumerate(zip(caches, rows, strict=True)):
            binding.attach(slot, cache, len(own))
            binding.feed(f"rows/{slot}", np.arange(ends[slot] - len(own), ends[slot])[None])
        for slot in range(count, self._slots_in_use):
            binding.attach(slot, self._unused[slot], 1)
            binding.feed(f"rows/{slot}", np.zeros((1, 1), np.int64))
        self._slots_in_use = count
        binding.feed("x", np.concatenate(rows))
        binding.feed("noise", noise)
        binding.feed("last_rows", ends - 1)
        binding.feed("row_count", ends[-1:])
        outputs = binding.run(latents=noise.shape, ends=(count, 1), rows=(count, self.width))
        for cache, own in zip(caches, rows, strict=True):
            cache.position += len(own)
        return PassResult(*outputs)


class CodecStream:
    """Decodes latents, or encodes samples, a few frames at a time and for as long as needed."""

    def __init__(self, session: Any) -> None:
        self.binding = Binding(session)
        facts = self.binding.facts
        self.steps_per_frame, self._kept = int(facts["steps_per_frame"]), int(facts["window"])
        self._cache = self.binding.new_cache(self._kept + CODEC_SPARE_FRAMES * self.steps_per_frame)
        self._rates = rotary_rates(self.binding.cache_shape[-1], float(facts["period"]))

    def decode(self, latents: Floats) -> Floats:
        return self.convert(latents, len(latents), (len(latents) * FRAME_SAMPLES, 1)).ravel()

    def convert(self, x: Floats, frames: int, shape: tuple[int, int]) -> Floats:
        cache, steps = self._cache, frames * self.steps_per_frame
        if cache.position + steps > cache.array.shape[3]:
            self._slide()
        self.binding.attach(0, cache, steps)
        self.binding.feed("x", x)
        (y,) = self.binding.run(y=shape)
        cache.position += steps
        return y

    def _slide(self) -> None:
        """Attention depends only on distances, so the kept keys are turned back as they move."""
        end, kept = self._cache.position, self._kept
        turn = np.exp(-1j * (end - kept) * self._rates).astype(np.complex64)
        for keys, values in self._cache.array:
            pairs = keys.view(np.complex64)
            pairs[:, :kept] = pairs[:, end - kept : end] * turn
            values[:, :kept] = values[:, end - kept : end]
        self._cache.position = kept


@dataclass
class GraphDecoder:
    """See `Decoder`."""

    session: Any

    def open(self) -> CodecStream:
        return CodecStream(self.session)
