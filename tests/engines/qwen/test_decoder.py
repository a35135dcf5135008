import numpy as np
import pytest

from wyoming_pockettts.engines.qwen.decoder import StreamingDecoder
from wyoming_pockettts.errors import SynthesisError


def frames(numbers):
    return np.repeat(np.array(numbers, np.int32)[:, None], 16, axis=1)


def numbered(codes, last_frames):
    """Each frame's audio is its first code."""
    return np.repeat(codes[-last_frames:, 0], 1920).astype(np.float32)


@pytest.mark.parametrize("count", [1, 2, 3, 15, 22, 23, 400])
@pytest.mark.parametrize("reference", [None, frames([7] * 4), frames([7] * 350)])
def test_each_new_frame_is_sent_once_and_the_first_at_once(count, reference):
    decoder = StreamingDecoder(numbered, reference)
    pieces = [*map(decoder.push, frames(range(count))), decoder.flush()]
    assert len(pieces[0]) == 1920
    assert np.array_equal(np.concatenate(pieces), np.repeat(np.arange(count), 1920))
    assert np.array_equal(decoder.codes, frames(range(count)))


def test_audio_that_shrinks_fails_the_request():
    lengths = iter([1920, 1000])
    decoder = StreamingDecoder(lambda *_: np.zeros(next(lengths), np.float32))
    first, second = frames([1, 2])
    decoder.push(first)
    with pytest.raises(SynthesisError, match="shrank"):
        decoder.push(second)
