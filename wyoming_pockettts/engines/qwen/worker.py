"""The process that owns one model. Its argument is the socket to the server."""

import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.base import Sampling
from wyoming_pockettts.engines.qwen.messages import (
    Cancel,
    Encode,
    Failed,
    Job,
    Load,
    Loaded,
    Reply,
    Samples,
    Speak,
    Spoken,
)
from wyoming_pockettts.engines.qwen.prompt import ClonePrompt
from wyoming_pockettts.engines.qwen.traits import Kind
from wyoming_pockettts.engines.qwen.voicing import DEFAULT_DESCRIPTION
from wyoming_pockettts.errors import PocketTTSError

_CPU_NICENESS = 10
_OUT_OF_MEMORY_SIGNS = ("MemoryError", "out of memory", "allocate memory", "bad_alloc")


class Backend(Protocol):
    """A library with a model loaded."""

    name: str

    def encode(self, job: Encode) -> ClonePrompt: ...

    def speak(
        self, job: Speak, send: Callable[[NDArray[np.float32]], None], cancelled: threading.Event
    ) -> Spoken: ...


class _Worker:
    _backend: Backend

    def __init__(self, server: Connection) -> None:
        self._server = server
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()  # Never more than one.
        self._cancelled = threading.Event()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            job = self._jobs.get()
            try:
                reply = self._do(job)
            except Exception as error:  # noqa: BLE001 - whatever a library raises fails one job.
                traceback.print_exc()
                reply = _failure(error)
            self._server.send(reply)

    def _listen(self) -> None:
        """The socket closes however the server ends, and this process must not outlive it."""
        try:
            while True:
                message = self._server.recv()
                if isinstance(message, Cancel):
                    self._cancelled.set()
                else:
                    self._cancelled.clear()
                    self._jobs.put(message)
        finally:
            os._exit(0)

    def _do(self, job: Job) -> Reply:
        if isinstance(job, Load):
            self._backend = _load(job)
            return Loaded(self._backend.name)
        if isinstance(job, Encode):
            return self._backend.encode(job)
        return self._backend.speak(job, self._send_samples, self._cancelled)

    def _send_samples(self, samples: NDArray[np.float32]) -> None:
        if len(samples):
            self._server.send(Samples(samples))


def _load(job: Load) -> Backend:
    backend: Backend
    if job.checkpoint.is_gguf:
        from wyoming_pockettts.engines.qwen.ggml_backend import GgmlBackend

        backend = GgmlBackend(job)
    else:
        from wyoming_pockettts.engines.qwen.torch_backend import TorchBackend

        backend = TorchBackend(job)
    traits = job.checkpoint.traits
    warm_up = Speak(
        text="Hello.",
        language="auto",
        seed=0,
        max_frames=2,
        sampling=Sampling(),
        speaker=next(iter(traits.speaker_ids), None),
        instructions=DEFAULT_DESCRIPTION if traits.kind is Kind.VOICE_DESIGN else None,
    )
    backend.speak(warm_up, lambda _: None, threading.Event())
    if "cpu" in (backend.name, job.vocoder_backend):
        _give_way()
    return backend


def _give_way() -> None:
    """Let the server's own engines have the cores first. On Linux each thread has a priority."""
    niceness = os.getpriority(os.PRIO_PROCESS, 0) + _CPU_NICENESS
    for thread in [0, *(int(task.name) for task in Path("/proc/self/task").glob("*"))]:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, niceness)


def _failure(error: Exception) -> Failed:
    if isinstance(error, PocketTTSError):
        return Failed(cause=error.cause, cure=error.cure, setting=error.setting, fatal=False)
    detail = f"{type(error).__name__}: {error}".splitlines()[0][:300]
    causes = "".join(traceback.format_exception(error))  # Libraries wrap it in other errors.
    if any(sign in causes for sign in _OUT_OF_MEMORY_SIGNS):
        cure = "Free some, or use a smaller model."
        return Failed(cause=f"It ran out of memory ({detail}).", cure=cure, fatal=True)
    if isinstance(error, ImportError | OSError):
        cure = "Install it as docs/reference/qwen3.md says."
        return Failed(cause=f"A library or file did not load ({detail}).", cure=cure, fatal=False)
    # After an error on a card, every later call in the same process fails too.
    fatal = isinstance(error, RuntimeError)
    return Failed(cause=f"Its library raised an error ({detail}).", fatal=fatal)


def main() -> None:
    """Serve jobs until the server closes the socket."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches both; the server ends this one.
    with suppress(OSError):  # Short of memory, Linux should kill this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("800")
    _Worker(Connection(int(sys.argv[1]))).run()


if __name__ == "__main__":
    main()
