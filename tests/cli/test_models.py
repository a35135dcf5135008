import pytest

from tests.support.commands import run_command
from tests.support.hub import MockHub
from wyoming_pockettts.engines.pocket import published

pytestmark = pytest.mark.usefixtures("fast_machine")


@pytest.fixture
def hub(pocket_folder):
    release = published.releases()["german"]
    voices = {release.voice(name): b"a state" for name in published.VOICE_LANGUAGES}
    with MockHub() as hub:
        weights = {release.weights: pocket_folder / "model.safetensors"}
        hub.add(published.OPEN_REPO, weights, release.open)
        hub.add(published.OPEN_REPO, {release.tokenizer: b"{}"}, release.tokenizer_revision)
        hub.add(published.OPEN_REPO, voices, release.voices_revision)
        yield hub


@pytest.fixture
def models(tmp_path, hub):
    return lambda *words: run_command("models", *words, "--data-dir", tmp_path)


def listed(models, *words):
    return {model["name"]: model for model in models("list", "--json", *words).json["models"]}


def test_listing_needs_no_network(models, hub):
    assert [name for name, model in listed(models).items() if model["served"]] == ["english"]
    assert "sv_SE-nst-medium" in listed(models, "--all").keys() - listed(models).keys()
    assert (
        " ".join(models().out.splitlines()[1].split()) == "english pocket en not downloaded, served"
    )
    assert hub.requests == []


def test_a_downloaded_model_is_served_until_it_is_removed(models, pocket_folder, tmp_path):
    size = (pocket_folder / "model.safetensors").stat().st_size
    assert "german is on disk" in models("download", "de").out
    german = listed(models)["german"]
    assert german["served"]
    assert german["bytes"] >= size
    assert models("download", "german", "--local-files-only").status == 0

    assert models("remove", "german", "germann").status == 1
    assert listed(models)["german"] == german
    assert "Removed german" in models("remove", "german").out
    assert listed(models)["german"] == german | {"bytes": 0, "on_disk": False, "served": False}
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < size / 10


def test_a_failed_download_is_one_clear_line(models, hub):
    hub.fail(status=403)
    status, out, err = models("download", "german")
    assert (status, out) == (1, "")
    assert published.OPEN_REPO in err.splitlines()[-1]
    assert not listed(models)["german"]["on_disk"]


def test_a_folder_of_the_users_is_never_deleted(models, pocket_folder):
    files = sorted(pocket_folder.rglob("*"))
    assert "Your own files are left" in models("remove", pocket_folder).out
    assert sorted(pocket_folder.rglob("*")) == files
