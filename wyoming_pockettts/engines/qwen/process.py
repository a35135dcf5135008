"""The server's side of a model's process: one job at a time, and a new process after a failure."""

import logging
import os
import queue
import signal
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection

from wyoming_pockettts.engines.qwen.messages import (
    Cancel,
    Failed,
    Job,
    Load,
    Loaded,
    Reply,
    Samples,
)

_LOGGER = logging.getLogger(__name__)

# A process that says nothing for this long is taken to hang. Loading from a slow disk takes long.
LOAD_SILENCE_SECONDS = 900
JOB_SILENCE_SECONDS = 300
_MAX_LOG_LINE = 2000


class Call:
    """A job and its replies. They are collected at once, so a slow listener never holds the model.

    The frame cap bounds them.
    """

    def __init__(self, job: Job | None) -> None:
        self.job = job
        self.replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self.cancelled = False


class ModelProcess:
    """Runs calls in order. Every call that is not cancelled gets a last reply, come what may."""

    def __init__(self, name: str, load: Load) -> None:
        self._name = name
        self._load = load
        self._owner = ThreadPoolExecutor(1, thread_name_prefix="qwen")
        # Guards the three below, and sending. The garbage collector may close an utterance, and so
        # cancel its call, on a thread that holds it.
        self._lock = threading.RLock()
        self._child: _Child | None = None
        self._running: Call | None = None
        self._closed = False

    @property
    def pid(self) -> int | None:
        child = self._child
        return child.process.pid if child else None

    def submit(self, job: Job | None) -> Call:
        """Queue a job. None only starts the process, and is answered by `Loaded`."""
        call = Call(job)
        with self._lock:
            if self._closed:
                call.replies.put(Failed(cause="It was unloaded.", fatal=False))
            else:
                self._owner.submit(self._serve, call)
        return call

    def cancel(self, call: Call) -> None:
        """Does not wait. Harmless once the call has ended."""
        with self._lock, suppress(OSError):
            if self._running is call and self._child and not call.cancelled:
                self._child.connection.send(Cancel())
            call.cancelled = True

    def close(self) -> None:
        if child := self._child:  # Sending to a process that hangs would hold the lock.
            child.process.kill()
        with self._lock:
            self._closed = True
            if self._child:
                self._child.process.kill()
        self._owner.shutdown()
        self._discard()

    def _serve(self, call: Call) -> None:
        if call.cancelled:
            return
        reply: Reply
        try:
            reply = self._start()
            if call.job is not None and isinstance(reply, Loaded):
                reply = self._exchange(call, call.job)
        except (OSError, EOFError) as error:
            reply = self._child.failure(error) if self._child else _broken(error)
        except Exception as error:  # The caller would wait for ever.
            _LOGGER.exception("Talking to the process of %s failed", self._name)
            reply = _broken(error)
        if isinstance(reply, Failed) and reply.fatal:
            self._discard()
        call.replies.put(reply)

    def _start(self) -> Reply:
        if self._child and self._child.process.poll() is None:
            return Loaded(self._load.backend)
        if self._child and not self._closed:
            _LOGGER.warning("The process of %s ended while idle. Starting it again.", self._name)
        self._discard()
        with self._lock:
            if self._closed:
                return Failed(cause="It was unloaded.", fatal=False)
            child = self._child = _Child()
            child.connection.send(self._load)
        reply = child.receive(LOAD_SILENCE_SECONDS)
        if isinstance(reply, Failed):
            return replace(reply, fatal=True)
        if isinstance(reply, Loaded):  # A restart must not fall back to another device unseen.
            self._load = replace(self._load, backend=reply.backend)
        return reply

    def _exchange(self, call: Call, job: Job) -> Reply:
        with self._lock:
            child = self._child
            if call.cancelled or child is None:
                return Failed(cause="It was cancelled.", fatal=False)
            child.connection.send(job)
            self._running = call
        try:
            while isinstance(reply := child.receive(JOB_SILENCE_SECONDS), Samples):
                call.replies.put(reply)
            return reply
        finally:
            with self._lock:
                self._running = None

    def _discard(self) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child:
            child.end()


class _Child:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # A recording does not fit the socket's buffer, so sending it waits for the process.
            patience = struct.pack("ll", *divmod(round(JOB_SILENCE_SECONDS * 1e6), 10**6))
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, patience)
            # The libraries print banners, and our own stdout may be a Wyoming stream.
            self.process = subprocess.Popen(  # noqa: S603
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=_environment(),
            )
            self.connection = Connection(ours.detach())
        threading.Thread(target=self._log_output, name="qwen-log", daemon=True).start()

    def receive(self, timeout: float) -> Reply:
        if not self.connection.poll(timeout):
            raise TimeoutError(f"Its process was silent for {timeout} s, and was stopped.")
        reply: Reply = self.connection.recv()
        return reply

    def failure(self, error: Exception) -> Failed:
        """Why the exchange that raised `error` ended."""
        failed = partial(Failed, fatal=True)
        if isinstance(error, TimeoutError):
            return failed(cause=str(error))
        if isinstance(error, BlockingIOError):
            return failed(
                cause=f"Its process took no input for {JOB_SILENCE_SECONDS} s, and was stopped."
            )
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        if self.process.returncode == -signal.SIGKILL:
            return failed(
                cause="Its process was killed, which often means that memory ran out.",
                cure="Free some, or use a smaller model.",
            )
        return failed(
            cause=f"Its process crashed with status {self.process.returncode}.",
            cure="Switch on the detailed log to see why.",
            setting="debug",
        )

    def end(self) -> None:
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):  # A card's driver can hold a killed process.
            self.process.wait(5)
        self.connection.close()

    def _log_output(self) -> None:
        if output := self.process.stdout:
            with output:
                while line := output.readline(_MAX_LOG_LINE):
                    _LOGGER.debug("%s", line.decode(errors="replace").rstrip())


def _broken(error: Exception) -> Failed:
    return Failed(cause=f"Its process could not be reached ({error!r}).", fatal=True)


def _environment() -> dict[str, str]:
    return {
        # Threads that spin while one of them has lost its core make a busy machine crawl.
        "OMP_WAIT_POLICY": "PASSIVE",
        # Otherwise torch gives the rotary product to Triton, which fails without a C compiler.
        "TORCH_DISABLE_NATIVE_JIT": "1",
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "HF_HUB_OFFLINE": "1",
    }
