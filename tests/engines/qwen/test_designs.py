import json
import os

import numpy as np
import pytest

from wyoming_pockettts.engines.qwen import designs
from wyoming_pockettts.engines.qwen.designs import ANCHOR_SENTENCES, Anchor
from wyoming_pockettts.engines.qwen.prompt import Context
from wyoming_pockettts.engines.qwen.traits import LANGUAGES
from wyoming_pockettts.errors import VoiceError

CONTEXT = Context(text="Hello.", codes=np.arange(32, dtype=np.int32).reshape(2, 16))


def test_an_anchor_belongs_to_one_description_and_language(tmp_path):
    Anchor(tmp_path, "calm", "en").write(CONTEXT)
    assert np.array_equal(Anchor(tmp_path, "calm", "en").read().codes, CONTEXT.codes)
    assert Anchor(tmp_path, "calm", "de").read() is None
    assert Anchor(tmp_path, "loud", "en").read() is None
    assert ANCHOR_SENTENCES.keys() == LANGUAGES.keys()


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1, "text": "a", "codes": [[9999]]}'])
def test_a_damaged_anchor_counts_as_missing(tmp_path, content):
    anchor = Anchor(tmp_path, "calm", "en")
    anchor.write(CONTEXT)
    next(tmp_path.iterdir()).write_text(content)
    assert anchor.read() is None


def test_a_newer_anchor_is_refused(tmp_path):
    anchor = Anchor(tmp_path, "calm", "en")
    anchor.write(CONTEXT)
    next(tmp_path.iterdir()).write_text(json.dumps({"version": 2}))
    with pytest.raises(VoiceError, match="later release"):
        anchor.read()


def test_the_anchor_unused_for_longest_makes_room(tmp_path, monkeypatch):
    monkeypatch.setattr(designs, "MAX_ANCHORS", 2)
    used, unused, new = (Anchor(tmp_path, name, "en") for name in "abc")
    used.write(CONTEXT)
    unused.write(CONTEXT)
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    used.read()
    new.write(CONTEXT)
    assert [anchor.read() is not None for anchor in (used, unused, new)] == [True, False, True]
