"""Runs the graphs. A session holds the weights; a stream holds one utterance's state."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from wyoming_pockettts.engines.pocket.description import FRAME_SAMPLES

Floats = NDArray[np.float32]

POSITIONS = 2048
# A codec's cache holds its window and this many frames; then the window moves to the front.
CODEC_SPARE_FRAMES = 8
# A step waits on memory, which a few cores saturate.
_MAX_STEP_THREADS = 4


def rotary_rates(head_size: int, period: float) -> NDArray[np.float64]:
    """The angle by which each pair of a head's values turns per position."""
    return np.power(period, -np.arange(0, head_size, 2) / head_size)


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


class Stream:
    """Caches and states that stay bound to a session, and are written in place."""

    def __init__(self, session: Any, room: int) -> None:
        self.room = room
        self.position = 0
        self._session = session
        self._binding = session.io_binding()
        self._last, self._total = np.zeros(1, np.int32), np.zeros((), np.int32)
        self.bind_input("last", self._last)
        self.bind_input("total", self._total)
        inputs = session.get_inputs()
        cached = [item for item in inputs if "room" in item.shape]
        _, heads, _, size = cached[0].shape
        # [layers, keys or values, heads, room, head size]
        self.cache = _untouched((len(cached) // 2, 2, heads, room, size))
        self._states = {i.name: np.zeros(i.shape, np.float32) for i in inputs if "state" in i.name}
        slots = self.cache.reshape(-1, 1, heads, room, size)
        buffers = self._states | {item.name: slot for item, slot in zip(cached, slots, strict=True)}
        for name, buffer in buffers.items():
            self.bind_input(name, buffer)
            self.bind_output(f"next_{name}", buffer)

    def bind_input(self, name: str, array: NDArray[Any]) -> None:
        """The caller keeps `array` alive and contiguous."""
        self._binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def bind_output(self, name: str, array: Floats) -> None:
        self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def run(self, steps: int) -> None:
        """Run the graph over `steps` new positions."""
        self.position += steps
        self._last[0], self._total[()] = self.position - 1, self.position
        self._session.run_with_iobinding(self._binding)


class BackboneStream(Stream):
    """Makes latents. `latent`, `end` and `row` hold the results of the last step."""

    def __init__(self, session: Any, room: int) -> None:
        super().__init__(session, room)
        shapes = {item.name: item.shape for item in session.get_inputs()}
        self.noise, self.latent = np.zeros((2, *shapes["noise"]), np.float32)
        self.end = np.zeros((1, 1), np.float32)
        self.row = np.zeros((1, shapes["x"][1]), np.float32)
        self.bind_input("noise", self.noise)
        for name in ("latent", "end", "row"):
            self.bind_output(name, getattr(self, name))

    def begin(self, voice_length: int, rows: Floats) -> None:
        """Read the text after the voice that is in the cache, and make the first latent."""
        self.position = voice_length
        self.bind_input("x", rows)
        self.run(len(rows))
        self.bind_input("x", self.row)


class CodecStream(Stream):
    """Decodes latents, or encodes samples, a few frames at a time and for as long as needed."""

    def __init__(self, session: Any) -> None:
        facts = session.get_modelmeta().custom_metadata_map
        self.steps_per_frame, self._kept = int(facts["steps_per_frame"]), int(facts["window"])
        super().__init__(session, self._kept + CODEC_SPARE_FRAMES * self.steps_per_frame)
        self._rates = rotary_rates(self.cache.shape[-1], float(facts["period"]))

    def reset(self) -> None:
        self.position = 0
        for state in self._states.values():
            state.fill(0)

    def decode(self, latents: Floats) -> Floats:
        return self.convert(latents, len(latents), (len(latents) * FRAME_SAMPLES, 1)).ravel()

    def convert(self, x: Floats, frames: int, shape: tuple[int, int]) -> Floats:
        steps = frames * self.steps_per_frame
        if self.position + steps > self.room:
            self._slide()
        y = np.empty(shape, np.float32)
        self.bind_input("x", x)
        self.bind_output("y", y)
        self.run(steps)
        return y

    def _slide(self) -> None:
        """Attention depends only on distances, so the kept keys are turned back as they move."""
        shift = self.position - self._kept
        turn = np.exp(-1j * shift * self._rates).astype(np.complex64)
        for keys, values in self.cache:
            pairs = keys.view(np.complex64)
            pairs[:, : self._kept] = pairs[:, shift : self.position] * turn
            values[:, : self._kept] = values[:, shift : self.position]
        self.position = self._kept


def _untouched(shape: tuple[int, ...]) -> Floats:
    """Zeros that take memory only where they are written, and give it back when dropped."""
    pages = mmap.mmap(-1, 4 * math.prod(shape), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    return np.frombuffer(pages, np.float32).reshape(shape)
