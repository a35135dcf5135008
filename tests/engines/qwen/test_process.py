import os
import pickle
import select
import signal
import subprocess
import sys
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

from tests.support.qwen import speak, utterance
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import Progress, VoiceSource
from wyoming_pockettts.engines.qwen import process
from wyoming_pockettts.engines.qwen.messages import Encode
from wyoming_pockettts.engines.qwen.model import recognise_path
from wyoming_pockettts.errors import SynthesisError

# The images have no C compiler. This is what torch asks before it routes a product to Triton.
NEEDS_NO_COMPILER = """
from torch._native.triton_utils import check_native_jit_disabled
assert check_native_jit_disabled()
"""


def test_a_crash_a_lack_of_memory_or_a_hang_fails_one_request(
    folders, make_settings, sample, monkeypatch, caplog, capfd
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cloned = VoiceSource(sample=sample)
    model = recognise_path(folders["base"], make_settings(threads=1))
    with closing(model.load(Progress())) as engine:
        assert "No graphics card was found" in caplog.text
        expected = speak(engine, cloned, max_frames=3)

        child = psutil.Process(engine.process.pid)
        subprocess.run([sys.executable, "-c", NEEDS_NO_COMPILER], env=child.environ(), check=True)
        child.rlimit(psutil.RLIMIT_AS, (child.memory_info().vms + 20 * 2**20,) * 2)
        long_sample = sample.with_name("long.wav")
        long_sample.write_bytes(recording(55))
        with pytest.raises(SynthesisError, match="ran out of memory"):
            engine.prepare(VoiceSource(sample=long_sample, transcript="Hum."))
        assert not child.is_running()
        assert np.array_equal(speak(engine, cloned, max_frames=3), expected)

        os.kill(engine.process.pid, signal.SIGSTOP)
        frames = engine.synthesize(utterance(cloned))
        assert not len(next(frames).samples)
        os.kill(engine.process.pid, signal.SIGKILL)
        with pytest.raises(SynthesisError, match="was killed"):
            list(frames)

        monkeypatch.setattr(process, "LOAD_SILENCE_SECONDS", 0.01)
        with pytest.raises(SynthesisError, match="was silent"):
            speak(engine, cloned)
        assert engine.process.pid is None
    assert capfd.readouterr().out == ""


def test_the_process_dies_with_the_server(folders):
    code = f"""
import time, pathlib
from wyoming_pockettts.engines.qwen import checkpoint, messages, process
found = checkpoint.find_checkpoint(pathlib.Path({str(folders["custom"])!r}))
load = messages.Load(checkpoint=found, backend="cpu", vocoder_backend="auto", threads=1)
owner = process.ModelProcess("model", load)
owner.submit(None)
while not owner.pid:
    time.sleep(0.01)
print(owner.pid, flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as server:
        child = os.pidfd_open(int(server.stdout.readline()))
        server.kill()
    assert select.select([child], [], [], 60)[0]
    os.close(child)


def test_a_frozen_process_does_not_hold_a_large_job_for_ever(monkeypatch):
    monkeypatch.setattr(process, "JOB_SILENCE_SECONDS", 0.05)
    with closing(process.ModelProcess("model", Mock(backend="cpu"))) as owner:
        owner._child = process._Child()  # noqa: SLF001 (it needs no model to freeze)
        os.kill(owner.pid, signal.SIGSTOP)
        call = owner.submit(Encode(samples=np.zeros(60 * 24_000, np.float32), transcript=None))
        assert "took no input" in call.replies.get(timeout=60).cause
        assert owner.pid is None


def test_the_garbage_collector_may_cancel_a_call_inside_another():
    class Collecting:
        """A job that is sent at the moment when an abandoned utterance is closed."""

        def __reduce__(self):
            owner.cancel(abandoned)
            raise EOFError

    abandoned, owner = process.Call(None), process.ModelProcess("model", Mock(backend="cpu"))
    owner._child = Mock(process=Mock(poll=lambda: None), connection=Mock(send=pickle.dumps))  # noqa: SLF001
    owner.submit(Collecting()).replies.get(timeout=60)
    owner.close()
    assert abandoned.cancelled
