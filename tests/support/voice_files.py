"""Files that people turn into voices."""

import io

import numpy as np
import safetensors.numpy
import soundfile


def recording(seconds=4.0, *, rate=24_000, channels=1, kind="WAV", pitch=140.0):
    """Hummed syllables with pauses between them, as the bytes of an audio file."""
    time = np.arange(round(seconds * rate)) / rate
    hum = sum(np.sin(2 * np.pi * pitch * overtone * time) / overtone for overtone in range(1, 9))
    samples = 0.2 * hum * np.clip(np.sin(2 * np.pi * 2.5 * time) + 0.6, 0, 1)
    return audio_file(np.tile(samples[:, None], channels), rate, kind)


def audio_file(samples, rate=24_000, kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=kind)
    return file.getvalue()


def pocket_state(layers=1, heads=2, width=8):
    """A well-formed voice state that belongs to no model."""
    tensors = {}
    for layer in range(layers):
        prefix = f"transformer.layers.{layer}.self_attn"
        tensors[f"{prefix}/cache"] = np.ones((2, 1, 5, heads, width), np.float32)
        tensors[f"{prefix}/offset"] = np.array([5])
    return safetensors.numpy.save(tensors)
