import os
import shutil

import pytest

from tests.support.commands import run_command
from tests.support.server import running
from wyoming_pockettts import open_service
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings.upgrade import upgrade_data_folder
from wyoming_pockettts.system.files import read_user_text
from wyoming_pockettts.text.lexicon import Lexicon

OLD_ENCODINGS = ["cp1252", "utf-16", "utf-16-be"]
WESTERN = "Zoë = zo ee\nMüller, „Gruß“, 5 m³, £5, 1º, ¿Qué?, São João, Ærø, œuvre, hääyö, 20 °C\n"


def saved(text, encoding):
    return ("\ufeff" * encoding.endswith("-be") + text.replace("\n", "\r\n")).encode(encoding)


@pytest.fixture
def settings(make_settings):
    """Of a data folder that release 1.0.0 has used."""
    made = make_settings()
    made.voices_folder.mkdir(parents=True)
    made.cache_folder.mkdir()
    return made


@pytest.mark.parametrize("encoding", OLD_ENCODINGS)
async def test_a_server_starts_with_every_kind_of_file_that_was_read_before(
    settings, make_settings, tone, tmp_path, caplog, encoding
):
    settings = make_settings(cache_phrases=tmp_path / "phrases.txt")
    texts = {
        settings.lexicon_file: "Zoë = zo ee\n",
        settings.cache_phrases: "Grüß dich.\n",
        settings.voices_folder / "Night.TOML": 'base = "low"\ndescription = "Zoë at night"\n',
        settings.models_folder / "owner" / "repo" / "main" / "config.yaml": "# Zoë's\n",
    }
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(saved(text, encoding))
        path.chmod(0o640)
    async with running(settings, [tone]):
        assert Lexicon(settings.lexicon_file).apply("Zoë", "en") == "zo ee"
    for path, text in texts.items():
        original = path.with_name(f"{path.name}.original")
        assert (path.read_text("utf-8"), original.read_bytes()) == (text, saved(text, encoding))
        assert {each.stat().st_mode & 0o777 for each in (path, original)} == {0o640}
        assert caplog.text.count(f"Converted {path} ") == 1


def test_the_configuration_of_a_model_folder_is_converted(tmp_path, pocket_folder):
    folder = shutil.copytree(pocket_folder, tmp_path / "mine", copy_function=os.symlink)
    (tmp_path / "cache").mkdir()
    text = (folder / "config.yaml").read_text()
    (folder / "config.yaml").unlink()
    (folder / "config.yaml").write_text(text, "utf-16")
    assert run_command("voices", "list", "--data-dir", tmp_path, "--model", folder).status == 0
    assert (folder / "config.yaml").read_text("utf-8") == text


def test_a_python_program_gets_the_upgrade_too(settings):
    settings.lexicon_file.write_bytes(saved(WESTERN, "cp1252"))
    open_service(data_dir=settings.data_dir)
    assert read_user_text(settings.lexicon_file) == WESTERN


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("Siobhan = shiv awn\nZoë = zo ee\nMüller = mew ler\n".encode() + b"caf\xe9 = ka fay\n", 4),
        (b"\xef\xbb\xbfa = b\r\ncaf\xe9 = ka fay\r\n", 2),
        ("Łukasz = woo kash\n".encode("cp1250"), 1),
        ("a = b\rDvořák = dvor zhak\r".encode("cp1250"), 2),
        ("Paweł = pa vel\n".encode("cp1250"), 1),
        ("Иван = ee van\n".encode("cp1251"), 1),
        ("Zoe = zo ee\n".encode("utf-16-le"), 1),
    ],
)
def test_a_file_in_doubt_is_left_alone_and_its_line_is_named(settings, content, line):
    settings.lexicon_file.write_bytes(content)
    upgrade_data_folder(settings)
    assert settings.lexicon_file.read_bytes() == content
    (problem,) = Lexicon(settings.lexicon_file).problems()
    assert f"Line {line} of {settings.lexicon_file} is not UTF-8" in problem.cause


def test_it_happens_only_once(settings, tmp_path):
    upgrade_data_folder(settings)
    settings.lexicon_file.write_bytes(saved(WESTERN, "cp1252"))
    upgrade_data_folder(settings)
    with pytest.raises(SettingsError, match=r"Line 1 .* save the file as UTF-8"):
        read_user_text(settings.lexicon_file)


@pytest.mark.parametrize("made_by", ["the user", "the server"])
async def test_a_new_install_never_rewrites_a_file(make_settings, tone, made_by):
    settings = make_settings()
    if made_by == "the server":
        async with running(settings, [tone]):
            settings.cache_folder.mkdir(exist_ok=True)
    settings.voices_folder.mkdir(parents=True, exist_ok=True)
    settings.lexicon_file.write_bytes(content := "Gdańsk = guh dansk\n".encode("cp1250"))
    for _ in range(2):
        async with running(settings, [tone]):
            assert settings.lexicon_file.read_bytes() == content
    (problem,) = Lexicon(settings.lexicon_file).problems()
    assert "save the file as UTF-8" in problem.cure
    assert not list(settings.data_dir.glob("*.original"))


def test_a_file_that_may_not_be_written_stays(settings, monkeypatch):
    settings.lexicon_file.write_bytes(content := saved(WESTERN, "utf-16"))
    monkeypatch.setattr(os, "access", lambda *_: False)
    upgrade_data_folder(settings)
    assert settings.lexicon_file.read_bytes() == content


def test_the_sentences_that_release_1_1_0_stored_are_deleted(settings):
    (settings.data_dir / "upgraded.json").write_text('{"version": 1, "places": []}')
    for name in ("listening/replies.json", "listening/report.json", "kept/00.pcm"):
        (path := settings.cache_folder / name).parent.mkdir(exist_ok=True)
        path.write_text("The safe is open.")
    upgrade_data_folder(settings)
    assert [path.name for path in settings.cache_folder.rglob("*.*")] == ["report.json"]
