"""Our engine and the reference library, side by side."""

import logging
import os
import shutil
from contextlib import contextmanager
from unittest import mock

import numpy as np

from tests.support.tools import missing
from wyoming_pockettts.engines.base import Progress, Sampling, Utterance, VoiceSource
from wyoming_pockettts.engines.pocket.native.library import PATH_VARIABLE, kernel
from wyoming_pockettts.engines.registry import find_model

ALBA = VoiceSource(preset="alba")


def decibels(expected, actual):
    assert np.shape(actual) == np.shape(expected)
    error = np.square(expected - actual, dtype=np.float64).sum()
    return 10 * np.log10(np.square(expected, dtype=np.float64).sum() / (error + 1e-30))


@contextmanager
def loaded(folder, settings):
    engine = find_model(str(folder), settings).load(Progress())
    try:
        yield engine
    finally:
        engine.close()


def require_kernel():
    if kernel() is None:
        missing("The native kernel")


@contextmanager
def without_kernel():
    """As on an install with no compiler."""
    with mock.patch.dict(os.environ, {PATH_VARIABLE: "none"}):
        yield


def utterance(text, speaker=ALBA, seed=0, **sampling):
    return Utterance(
        text=text, source=speaker, language="en", seed=seed, sampling=Sampling(**sampling)
    )


def say(engine, text, *arguments, **options):
    pieces = [utterance(piece, *arguments, **options) for piece in engine.split(text)]
    engine.prepare(pieces[0].source)
    return np.concatenate([frame.samples for piece in pieces for frame in engine.synthesize(piece)])


def reference(folder, **options):
    from pocket_tts import TTSModel

    logging.getLogger("pocket_tts").setLevel(logging.ERROR)
    return TTSModel.load_model(config=folder / "reference.yaml", **{"temp": 0.0} | options)


def reference_says(folder, text, voice=None):
    model = reference(folder)
    state = model.get_state_for_audio_prompt(voice or folder / "embeddings" / "alba.safetensors")
    return model.generate_audio(state, text).numpy()


def altered(folder, target, change):
    """A copy of a model folder whose tensors `change` has edited in place."""
    import ml_dtypes  # noqa: F401 (teaches numpy BF16)
    from safetensors.numpy import load_file, save_file

    shutil.copytree(folder, target)
    tensors = load_file(target / "model.safetensors")
    change(tensors)
    save_file(tensors, target / "model.safetensors")
    return target


def zero_encoder(tensors):
    for name, tensor in tensors.items():
        if name.startswith(("mimi.encoder", "mimi.downsample")):
            tensor[...] = 0
