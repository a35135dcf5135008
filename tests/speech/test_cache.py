import shutil

import numpy as np
import pytest

from tests.support.server import open_parts, until
from tests.support.tone import FRAME, RATE, ToneModel
from wyoming_pockettts.cli.main import main
from wyoming_pockettts.engines.base import Frame
from wyoming_pockettts.errors import SynthesisError
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.sentences import AudioCache

TEXT = "The door is open."


def stored(settings):
    return list(settings.cache_folder.glob("audio/*.pcm"))


async def test_a_sentence_is_made_once_even_across_restarts(settings, service):
    first, later = await service.synthesize(Request(text=TEXT)), ToneModel()
    async with open_parts(settings, [later]) as restarted:
        assert await restarted.service.synthesize(Request(text=TEXT)) == first
        await restarted.service.synthesize(Request(text=f"Hello there. **{TEXT}**"))
    assert [utterance.text for utterance in later.utterances] == ["Hello there."]


@pytest.mark.parametrize(
    "change",
    [
        {"voice": "marius"},
        {"speed": 1.1},
        {"volume": 0.5},
        {"seed": 2},
        {"temperature": 0.9},
        {"sample_rate": 16000},
    ],
)
async def test_whatever_changes_the_sound_misses(change, service, tone):
    await service.synthesize(Request(text=TEXT))
    await service.synthesize(Request(text=TEXT, **change))
    assert len(tone.utterances) == 2


async def test_a_failed_sentence_is_not_stored(service, parts, tone):
    tone.before_frame = lambda _, index: 1 / (index - 2)
    with pytest.raises(SynthesisError):
        await service.synthesize(Request(text=TEXT))
    assert not stored(parts.live.current)


async def test_a_damaged_file_is_made_again(service, parts):
    first = await service.synthesize(Request(text=TEXT, seed=1))
    (file,) = stored(parts.live.current)
    file.write_bytes(file.read_bytes()[:-100])
    assert await service.synthesize(Request(text=TEXT, seed=1)) == first


async def test_it_can_be_switched_off(make_settings, tone):
    async with open_parts(make_settings(cache=False), [tone]) as parts:
        await parts.service.synthesize(Request(text=TEXT))
    assert not stored(parts.live.current)


async def test_phrases_fill_it_at_start(make_settings, tone, tmp_path):
    (tmp_path / "phrases.txt").write_text(f"# Greetings\n\n{TEXT}\r\nGood night.\n", "utf-8-sig")
    settings = make_settings(cache_phrases=tmp_path / "phrases.txt")
    async with open_parts(settings, [tone]) as parts:
        await until(lambda: len(stored(settings)) == 2)
        await parts.service.synthesize(Request(text="Good night."))
    assert len(tone.utterances) == 2


def test_the_least_recently_used_goes_first_and_the_command_clears_all(make_settings):
    settings = make_settings(max_cache_mb=1)
    cache = AudioCache(settings)
    for key in "abc":
        cache.put(key, bytes(300_000))
    cache.get("a")
    cache.put("d", bytes(300_000))
    assert sorted(path.stem for path in stored(settings)) == ["a", "c", "d"]
    assert main(["cache", "clear", "--data-dir", str(settings.data_dir)]) == 0
    assert cache.get("a") is None


@pytest.mark.parametrize(("seed", "takes"), [(None, 2), (1, 1)])
async def test_a_runaway_gets_another_chance_unless_its_seed_is_fixed(seed, takes, make_settings):
    hum = np.resize(np.float32([0.3, -0.3]), FRAME)
    tone = ToneModel(
        before_frame=lambda _, i: Frame(
            samples=hum, sample_rate=RATE, offset=i * FRAME, capped=True
        )
    )
    async with open_parts(make_settings(seed=seed), [tone]) as parts:
        for _ in range(2):
            await parts.service.synthesize(Request(text=TEXT))
    assert len(tone.utterances) == takes


async def test_a_replaced_preset_misses(make_settings, pocket_folder, tmp_path):
    folder = shutil.copytree(pocket_folder, tmp_path / "english")
    settings, takes = make_settings(model=(str(folder),), precision="int8"), []
    for _ in range(2):
        async with open_parts(settings, warm=False) as parts:
            takes.append(await parts.service.synthesize(Request(text=TEXT, voice="alba")))
        shutil.copy(*(folder / f"embeddings/{name}.safetensors" for name in ("marius", "alba")))
    assert takes[0] != takes[1]
