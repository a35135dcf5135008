import io
import json
import random
import zipfile

from tests.servers.http.conftest import form
from tests.support.voice_files import recording
from wyoming_pockettts import backup as backups
from wyoming_pockettts.errors import RequestError

MANIFEST = {"pockettts-backup.json": '{"version": 1, "default_voice": null}'}


def zipped(files, settings=None, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    stored = {"settings.json": json.dumps({"version": 1, "settings": settings or {}})}
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, data in (MANIFEST | stored | files).items():
            archive.writestr(name, data)
    return content.getvalue()


async def restore(server, content, status=200, **more):
    return await server.ask("POST", "/v1/backup/restore", status, data=form(backup=content, **more))


def own_files(server):
    folder = server.app.live.current.data_dir
    patterns = ("voices/[!.]*", "chimes/*", "designs/*", "lexicon.txt", "settings.json")
    paths = (path for pattern in patterns for path in folder.glob(pattern))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


async def test_an_empty_install_gets_everything_back(serve, tmp_path):
    old, new = await serve(), await serve(data_dir=tmp_path / "new")
    await old.ask("POST", "/v1/audio/voices", data=form(name="Omä", audio_sample=recording()))
    await old.ask("PUT", "/v1/audio/default-voice", json={"voice": "Omä"})
    await old.ask("POST", "/v1/chimes", data=form(name="gong", audio=recording(1)))
    await old.ask("PUT", "/v1/lexicon", json={"text": "a = b\n"})
    await old.ask("PATCH", "/v1/settings", json={"quiet_hours": "22:00-07:00"})
    await restore(old, zipped({"designs/a1.json": "{}"}))
    content = await old.ask("GET", "/v1/backup")
    for _ in range(2):
        report = await restore(new, content)
        assert (report["voices"], report["chimes"], report["problems"]) == (1, 1, [])
    assert len(own_files(old)) == 6
    assert own_files(new) == own_files(old)
    assert (await new.ask("GET", "/v1/audio/voices"))["default"] == "Omä"
    assert new.app.live.current.quiet_hours == "22:00-07:00"
    await new.ask("PUT", "/v1/audio/default-voice", json={"voice": "marius"})
    assert "default voice" in (await restore(new, content, 409))["error"]["message"]


async def test_nothing_is_replaced_unasked_and_the_rest_stays(server):
    here = {"voices/Oma.wav": "1", "voices/Oma.toml": "", "voices/Opa.wav": "2"}
    here |= {"chimes/gong.mp3": "3", "lexicon.txt": "a = b"}
    await restore(
        server, zipped(here, {"quiet_mode": "hold", "target": {"a": "tcp://127.0.0.1:1"}})
    )
    before = own_files(server)
    other = zipped(
        {"voices/oma.flac": "4", "chimes/gong.wav": "5", "lexicon.txt": "c = d"},
        {"quiet_mode": "lower", "target": {"b": "tcp://127.0.0.1:2"}},
    )
    assert (await restore(server, other, 409))["error"]["message"] == (
        "Restoring would replace the voice oma, the chime gong, the lexicon, "
        "the setting quiet mode."
    )
    assert own_files(server) == before
    await restore(server, other, replace="true")
    kept = {"voices/Opa.wav", "voices/oma.flac", "chimes/gong.wav", "lexicon.txt", "settings.json"}
    assert own_files(server).keys() == kept
    assert server.app.live.current.target.keys() == {"a", "b"}


async def test_settings_that_this_server_must_not_or_cannot_use_are_reported(server):
    targets = {"run": "command:true", "tv": "media_player.tv"}
    report = await restore(server, zipped({}, {"target": targets, "quiet_mode": "hold"}))
    assert len(report["problems"]) == 2
    assert (server.app.live.current.target, server.app.live.current.quiet_mode) == ({}, "hold")


async def test_it_mends_damaged_settings_but_leaves_newer_ones(server):
    path = server.app.live.current.data_dir / "settings.json"
    content = zipped({"lexicon.txt": "a = b"}, {"quiet_mode": "hold"})
    path.write_text('{"version": 2}')
    assert "Upgrade" in (await restore(server, content, 400))["error"]["message"]
    assert own_files(server) == {"settings.json": b'{"version": 2}'}
    path.write_text("{")
    await restore(server, content)
    assert server.app.live.current.quiet_mode == "hold"


async def test_a_file_that_is_no_backup_of_ours_changes_nothing(server, monkeypatch):
    monkeypatch.setattr(backups, "MAX_MB", 1)
    good = {"voices/a.wav": "sound"}
    names = ("../x.wav", "voices/../x.wav", "voices/x.py", "voices/.x.wav", "chimes/a\\b.wav")
    for content in (
        b"not a ZIP file",
        *(zipped(good | {name: "x"}) for name in names),
        zipped(good | {"voices/large.wav": bytes(2**20)}),
        zipped(good | {f"chimes/{n}.wav": "" for n in range(backups.MAX_FILES)}),
        zipped(good | {"pockettts-backup.json": '{"version": 2}'}),
        zipped(good | {"settings.json": "{"}),
        zipped(good, method=zipfile.ZIP_BZIP2),
        zipped(good, method=zipfile.ZIP_STORED).replace(b"sound", b"noise"),
    ):
        await restore(server, content, 400)
        assert own_files(server) == {}


def test_any_damage_is_a_clear_refusal_or_harmless(tmp_path):
    whole, dice = zipped({"voices/a.wav": "sound" * 9, "lexicon.txt": "a = b"}), random.Random(1)
    refused = 0
    for _ in range(400):
        content = bytearray(whole)
        content[dice.randrange(len(content))] = dice.randrange(256)
        (tmp_path / "backup").write_bytes(content)
        try:
            with backups.open_backup(tmp_path / "backup"):
                pass
        except RequestError:
            refused += 1
    assert refused > 100


async def test_a_backup_that_could_not_be_restored_is_not_made(server, monkeypatch):
    await restore(server, zipped({"voices/a.wav": "1", "voices/b.wav": "2"}))
    monkeypatch.setattr(backups, "MAX_FILES", 1)
    assert "Remove some" in (await server.ask("GET", "/v1/backup", 400))["error"]["message"]
