"""Kyutai's own weights, whenever the hub serves them."""

import difflib
import time
from pathlib import Path

import pytest

from tests.engines.pocket.helpers import loaded, say
from tests.support.listener import transcribe, words
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.settings import Settings

DATA = Path(__file__).parents[3] / ".cache" / "real-weights"
ASK_AGAIN_SECONDS = 6 * 3600
SENTENCES = (
    "The washing machine has finished, and the back door is still open.",
    "Someone is waiting in the garden.",
    "Please remember to take the children to school before breakfast.",
)


@pytest.fixture(scope="module")
def heard():
    """The words that Whisper misses, by precision."""
    refused = DATA / "refused"
    if refused.exists() and time.time() - refused.stat().st_mtime < ASK_AGAIN_SECONDS:
        pytest.skip(refused.read_text())
    try:
        find_model("english", Settings(data_dir=DATA)).load(Progress()).close()
    except ModelError as error:
        if find_model("english", Settings(data_dir=DATA)).disk_bytes():
            raise
        DATA.mkdir(parents=True, exist_ok=True)
        refused.write_text(f"The hub does not serve Kyutai's weights here. {error}")
        pytest.skip(refused.read_text())
    missed = {}
    for precision in ("float", "int8", "auto"):
        with loaded("english", Settings(data_dir=DATA, precision=precision)) as engine:
            missed[precision] = {
                (text, line[2:])
                for text in SENTENCES
                for line in difflib.ndiff(words(text), words(transcribe(say(engine, text), 24000)))
                if line.startswith("- ")
            }
    return missed


def test_whisper_hears_the_words(heard):
    assert len(heard["float"]) <= 1


@pytest.mark.parametrize("precision", ["int8", "auto"])
def test_quantizing_loses_no_word_that_float_has(precision, heard):
    assert heard[precision] <= heard["float"]
