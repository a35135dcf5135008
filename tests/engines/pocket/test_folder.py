"""Community models, laid out on a mock hub as upstream's README lists them."""

import errno
from pathlib import Path

import pytest
import yaml

from tests.support.hub import MockHub
from tests.support.server import open_parts
from tests.support.voice_files import recording
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError, RequestError
from wyoming_pockettts.speech.request import Request

REPO = "someone/pocket-tts-czech"
COMMIT = "7" * 40


@pytest.fixture
def hub():
    with MockHub() as started:
        yield started


@pytest.fixture
def config(pocket_folder):
    def make(weights, tokenizer, layers=None, **changes):
        values = yaml.safe_load((pocket_folder / "config.yaml").read_text())
        values["flow_lm"]["lookup_table"]["tokenizer_path"] = tokenizer
        if layers:
            values["flow_lm"]["transformer"]["num_layers"] = layers
        return yaml.safe_dump(values | {"weights_path": weights} | changes).encode()

    return make


async def test_it_speaks_in_its_own_voice_and_not_in_kyutais(
    hub, config, pocket_folder, make_settings
):
    hub.add("someone/tokenizers", {"cs/t.json": pocket_folder / "tokenizer.json"}, COMMIT)
    described = config(
        f"hf://{REPO}/weights/czech.safetensors@{COMMIT}",
        f"hf://someone/tokenizers/cs/t.json@{COMMIT}",
        default_temperature=0,
    )
    files = {
        "czech.yaml": described,
        "training.yaml": b"steps: 100",
        "weights/czech.safetensors": pocket_folder / "model.safetensors",
        "voices/jana.wav": recording(2),
        "samples/demo.wav": recording(2),
    }
    hub.add(REPO, files)
    heard = []
    for seed, offline in ((1, False), (2, True)):
        settings = make_settings(model=[REPO], precision="int8", local_files_only=offline)
        async with open_parts(settings, warm=False) as parts:
            heard.append(
                (await parts.service.synthesize(Request(text="Je 5 hodin.", seed=seed))).pcm
            )
            assert [(v.name, v.languages) for v in await parts.voices.listing()] == [
                ("jana", ("cs",))
            ]
            with pytest.raises(RequestError, match="no voice 'alba'"):
                await parts.voices.find("alba")
    assert heard[0] == heard[1] != b""  # The configuration's temperature leaves nothing to chance.
    assert not [asked for asked in hub.requests if "kyutai" in asked.path or "demo" in asked.path]


@pytest.mark.parametrize(
    ("repo", "name", "card", "languages"),
    [
        ("a/pocket-tts-polish-6l", "config.yaml", "", ("pl",)),
        ("a/PocketTTS-ZH-6L", "config.yaml", "", ("zh",)),
        ("a/voice", "turkish_6l.yml", "", ("tr",)),
        ("a/voice", "configs/model.yaml", "---\nlanguage: no\n---\n# Norsk", ("no",)),
        ("a/many", "config.yaml", "---\r\nlanguage:\r\n- hi\r\n- ta\r\n---\r\n", ("hi", "ta")),
        ("a/voice", "config.yaml", "# No facts --- here --- at all", ("en",)),
    ],
)
def test_the_language_is_told_from_its_names_or_its_card(
    hub, config, pocket_folder, settings, repo, name, card, languages
):
    files = {
        name: config("./run/final.safetensors", "/home/me/spm.model"),
        "final.safetensors": pocket_folder / "model.safetensors",
        "spm.model": b"pieces",
        "README.md": card.encode() or b"#",
    }
    hub.add(repo, files)
    hub.add("kyutai/tts-voices", {"alba-mackenna/casual.wav": recording(2)})
    find_model(repo, settings).download(Progress())
    model = find_model(repo, settings)
    assert (model.kind, model.languages) == ("pocket", languages)
    # With no recording of its own, it clones the one that upstream does.
    assert [preset.name for preset in model.presets()] == [repo[2:]]
    assert list(settings.models_folder.rglob("casual.wav"))


def test_its_own_files_win_over_an_address_that_was_left_as_kyutais(hub, pocket_folder, settings):
    files = {
        name: pocket_folder / name
        for name in ("config.yaml", "model.safetensors", "tokenizer.json")
    }
    hub.add("a/voice", files | {"README.md": b"---\nlanguage: sv\n---", "me.wav": recording(2)})
    (model := find_model("a/voice", settings)).download(Progress())
    assert model.languages == ("sv",)
    assert not [asked for asked in hub.requests if "kyutai" in asked.path]


def test_the_smallest_of_several_is_taken_unless_one_is_named(hub, config, settings):
    files = {"tokenizer.json": b"{}", "6.safetensors": bytes(600), "24.safetensors": bytes(2400)}
    for layers in (24, 6):
        files[f"czech_{layers}l.yaml"] = config(f"{layers}.safetensors", "tokenizer.json", layers)
    hub.add(REPO, files, COMMIT)
    for reference, size in ((REPO, 602), (f"hf://{REPO}/czech_24l.yaml", 2402)):
        model = find_model(f"{reference}@{COMMIT}", settings)
        model.download(Progress())
        assert model.disk_bytes() == size


@pytest.mark.parametrize(
    ("weights", "tokenizer", "words"),
    [
        ("../outside.safetensors", "tokenizer.json", "no weights"),
        ("w.safetensors", "https://example.org/t.model", "no tokenizer"),
    ],
)
def test_a_file_that_is_neither_here_nor_on_the_hub_is_named(
    config, settings, tmp_path, weights, tokenizer, words
):
    (folder := tmp_path / "model").mkdir()
    for file in (tmp_path / "outside.safetensors", folder / "w.safetensors"):
        file.touch()
    (folder / "mine.yaml").write_bytes(config(weights, tokenizer))
    with pytest.raises(ModelError, match=words):
        find_model(str(folder), settings)


async def test_weights_that_may_not_be_read_are_named_and_do_not_stop_the_start(
    pocket_folder, make_settings, monkeypatch
):
    weights, real_open = pocket_folder / "model.safetensors", Path.open

    def open_as_another_user(path, *args, **kwargs):  # A file's mode does not stop root.
        if path == weights:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real_open(path, *args, **kwargs)

    monkeypatch.setattr(Path, "open", open_as_another_user)
    async with open_parts(make_settings(model=[str(pocket_folder)], standby=False)) as parts:
        with pytest.raises(ModelError, match=r"Permission denied.*model\.safetensors") as raised:
            await parts.service.synthesize(Request(text="Hello."))
    assert "user that runs the server" in raised.value.cure
