"""The float graphs compute what the reference library computes."""

import random
import re
import subprocess

import numpy as np
import pytest
import soundfile

from tests.engines.pocket.helpers import decibels, loaded, reference, reference_says, say
from tests.support.server import COMMAND
from tests.support.standin import pocket_standin
from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.engines.pocket.description import Description, read_config
from wyoming_pockettts.engines.pocket.pieces import MAX_PIECE_TOKENS, PieceMaker, Tokenizer

SEVERAL_PIECES = (
    "Hello there. The washing machine has finished, the dryer is still running; the back door "
    "is open, and it is 21.5 degrees in the hall! Shall I close it? it’s up to you"
)


def test_say_raw_matches_the_reference_over_several_pieces(pocket_folder, tmp_path):
    options = ["--raw", "--precision", "float", "--temperature", "0", "--data-dir", tmp_path]
    output = tmp_path / "out.wav"
    subprocess.run(
        [*COMMAND, "say", SEVERAL_PIECES, "-o", output, "--model", pocket_folder, *options],
        check=True,
    )
    audio, rate = soundfile.read(output)
    assert rate == 24000
    assert decibels(reference_says(pocket_folder, SEVERAL_PIECES), audio) >= 60


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ("english_2026-01", {}),
        ("german_24l", {}),
        ("english_drifting_26-09", {}),
        ("english", {"flow": "flow_matching"}),
        ("english_18m_2026-10", {}),
        ("english_7m_2026-10", {}),
        ("english_2m_2026-10", {}),
    ],
)
def test_each_architecture_matches_up_to_the_length_cap(config, options, make_settings):
    folder, text = pocket_standin(config, **options), "Yes; (it is) – on"
    with loaded(folder, make_settings(precision="float")) as engine:
        assert decibels(reference_says(folder, text), say(engine, text, temperature=0)) >= 60


def test_noise_enters_as_in_the_reference(pocket_folder, make_settings, monkeypatch):
    import torch

    noise = iter(np.random.default_rng(5).standard_normal((500, 32), np.float32))
    model = reference(pocket_folder, temp=0.3)
    draws = []

    def draw(tensor, mean, std):
        # The reference also draws once while it reads the text, and throws that away.
        draws.append(std)
        return (
            tensor.copy_(torch.from_numpy(next(noise)) * std) if len(draws) > 1 else tensor.zero_()
        )

    monkeypatch.setattr(torch.nn.init, "normal_", draw)
    state = model.get_state_for_audio_prompt(pocket_folder / "embeddings" / "alba.safetensors")
    expected = model.generate_audio(state, "Dinner is ready.").numpy()
    with loaded(pocket_folder, make_settings(precision="float")) as engine:
        assert decibels(expected, say(engine, "Dinner is ready.", seed=5)) >= 60


def upstream_config(name):
    from pocket_tts.utils.config import CONFIGS_DIR

    return CONFIGS_DIR / f"{name}.yaml"


def test_the_published_models_are_the_reference_librarys():
    from pocket_tts.utils import utils
    from pocket_tts.utils.config import CONFIGS_DIR, load_config

    assert set(published.releases()) == {path.stem for path in CONFIGS_DIR.glob("*.yaml")}
    assert set(published.VOICE_LANGUAGES) == set(utils._ORIGINS_OF_PREDEFINED_VOICES)  # noqa: SLF001
    for name, release in published.releases().items():
        config, hub = load_config(upstream_config(name)), f"hf://{published.OPEN_REPO}"
        assert (
            config.weights_path == f"hf://{published.GATED_REPO}/{release.weights}@{release.gated}"
        )
        assert (
            config.weights_path_without_voice_cloning == f"{hub}/{release.weights}@{release.open}"
        )
        tokenizer = f"{hub}/{release.tokenizer}@{release.tokenizer_revision}"
        assert config.flow_lm.lookup_table.tokenizer_path == tokenizer
        voice = f"{hub}/{release.voice('eve')}@{release.voices_revision}"
        assert utils.get_predefined_voice(name, "eve") == voice
        ours, theirs = Description(**release.description), read_config(upstream_config(name))[0]
        differing = {key for key, value in vars(ours).items() if value != vars(theirs)[key]}
        assert all(vars(ours)[key] is None for key in differing), name
        assert "flow" not in differing


@pytest.mark.parametrize(
    "name", [*published.DEFAULT_VOICES, "english_2026-01", "english_18m_2026-10"]
)
def test_text_gives_the_references_tokens(name, pocket_folder):
    from pocket_tts.models import text_chunking
    from pocket_tts.modules.text_conditioner import build_tokenizer
    from pocket_tts.utils.config import load_config

    name = next(n for n in published.releases() if name in {n, published.language_in(n)})
    small = "18m" in name
    file = pocket_standin(name) / "tokenizer.model" if small else pocket_folder / "tokenizer.json"
    config, theirs = load_config(upstream_config(name)), build_tokenizer(4000, str(file))
    rules = (config.pad_with_spaces_for_short_inputs, config.remove_semicolons, True, True)
    description = Description(**published.releases()[name].description)
    ours = PieceMaker(Tokenizer(file, is_json=not small), description)
    words = re.split(" ", "the door ist offen è été ¿qué 3.14 it’s „gut“ «oui» (so) [a] – — \n ß")
    marks = ["", "", "", "", ",", ".", "!", "?", ";", ":", "...", '?",', " ", " -"]
    dice, compared = random.Random(name), 0
    for _ in range(150):
        text = " ".join(dice.choice(words) + dice.choice(marks) for _ in range(dice.randint(1, 30)))
        if not any(map(str.isalpha, text)):
            continue
        chunks = text_chunking.split_into_best_sentences(
            theirs, text, 50, *rules, config.replace_characters
        )
        prepared = [
            text_chunking.prepare_text_prompt(chunk, *rules, config.replace_characters)
            for chunk in chunks
        ]
        expected = [(theirs.encode(chunk), guess + 2) for chunk, guess in prepared]
        if all(len(tokens) <= MAX_PIECE_TOKENS for tokens, _ in expected):
            prompts = [ours.prompt(piece) for piece in ours.split(text)]
            assert [(p.tokens, p.frames_after_end) for p in prompts] == expected, text
            compared += 1
    assert compared > 100


def test_a_piece_that_runs_on_gets_no_full_stop(pocket_folder):
    tokenizer = Tokenizer(pocket_folder / "tokenizer.json", is_json=True)
    maker = PieceMaker(tokenizer, Description())
    (piece,) = maker.split("Now playing")
    assert tokenizer.decode(maker.prompt(piece).tokens).strip() == "Now playing."
    assert tokenizer.decode(maker.prompt(piece, runs_on=True).tokens).strip() == "Now playing"


@pytest.mark.parametrize("text", ["word " * 400, "x" * 3000, "é😀" * 200])
def test_text_without_punctuation_is_cut_to_size_and_none_is_lost(text, pocket_folder):
    maker = PieceMaker(Tokenizer(pocket_folder / "tokenizer.json", is_json=True), Description())
    pieces = maker.split(text)
    assert max(len(maker.prompt(piece).tokens) for piece in pieces) <= MAX_PIECE_TOKENS
    assert "".join(pieces).replace(" ", "").lower() == text.replace(" ", "") + "."
