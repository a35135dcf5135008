"""Piper's speech with Pocket's worst habit planted in it: some short replies come out garbled."""

import random
from dataclasses import replace

import numpy as np

SHORT_WORDS = 4


def is_garbled(utterance, share=0.4):
    draw = random.Random(f"{utterance.text}/{utterance.seed}").random()
    return len(utterance.text.split()) <= SHORT_WORDS and draw < share


class Garbling:
    """Wraps a model. By seed, a short reply is babble, runs backwards or loses its start."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        return getattr(self._inner, name)

    def load(self, progress):
        return Garbling(self._inner.load(progress))

    def synthesize(self, utterance):
        if not is_garbled(utterance):
            yield from self._inner.synthesize(utterance)
            return
        fault, letters = utterance.seed % 3, utterance.text.lower().replace(" ", "")
        if fault == 0:  # Babble, made of the right sounds.
            shuffled = random.Random(utterance.seed).sample(letters, len(letters))
            utterance = replace(utterance, text="ba" + "".join(shuffled))
        frames = list(self._inner.synthesize(utterance))
        samples = np.concatenate([frame.samples for frame in frames])
        if fault == 1:
            samples = samples[::-1].copy()
        elif fault == 2:  # Its beginning is lost.
            samples = samples[len(samples) // 2 :]
        yield replace(frames[0], samples=samples)
