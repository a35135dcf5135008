"""Whisper as a listener. Its files stay in the user's Hugging Face cache."""

import re
from functools import cache

import numpy as np

from tests.support.tools import missing, not_quick
from wyoming_pockettts.audio.pcm import Resampler, from_pcm

_RATE = 16000


@cache
def _whisper(size):
    not_quick("PyTorch")
    try:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor
    except ImportError:
        missing("transformers")

    def load(**options):
        kinds = (WhisperProcessor, WhisperForConditionalGeneration)
        return [kind.from_pretrained(f"openai/whisper-{size}", **options) for kind in kinds]

    try:
        return load(local_files_only=True)
    except OSError:
        try:
            return load()
        except OSError as error:
            missing(f"Whisper ({error})")


def transcribe(samples, rate, language="en", size="base"):
    """What Whisper hears in at most 30 s of float samples or 16-bit PCM."""
    return transcribe_all([samples], rate, language, size)[0]


def transcribe_all(clips, rate, language="en", size="base"):
    """The same for several clips."""
    processor, model = _whisper(size)
    import torch

    torch.set_num_threads(1)  # On a busy machine, more threads spend minutes waiting on each other.
    clips = [from_pcm(clip) if isinstance(clip, bytes) else np.float32(clip) for clip in clips]
    clips = [Resampler(rate, _RATE).push(clip, last=True) for clip in clips]
    assert all(len(clip) <= 30 * _RATE for clip in clips), "Whisper hears only 30 s at a time"
    inputs = processor(clips, sampling_rate=_RATE, return_tensors="pt", return_attention_mask=True)
    tokens = model.generate(**inputs, language=language, task="transcribe", max_new_tokens=160)
    return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]


def words(text):
    """Lower-case words without punctuation, to compare what was said with what was heard."""
    return re.findall(r"\w+(?:['.]\w+)*", text.lower())
