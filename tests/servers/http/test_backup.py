import asyncio
import io
import json
import random
import subprocess
import sys
import unicodedata
import zipfile
from pathlib import Path

import pytest

from tests.servers.http.conftest import form
from tests.support.tools import require_program
from tests.support.voice_files import recording
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices import backup as backups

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
    here |= {"chimes/gong.mp3": "3", "lexicon.txt": "# Ours.\na = b\nmine = x\n[de]\na = c"}
    speakers = dict.fromkeys("ab", "tcp://127.0.0.1:1")
    await restore(
        server, zipped(here, {"quiet_mode": "hold", "target": speakers | {"Up": "group:a"}})
    )
    before = own_files(server)
    other = zipped(
        {"voices/oma.flac": "4", "chimes/gong.wav": "5", "lexicon.txt": "a = z\r\nnew = y\r\n"},
        {
            "quiet_mode": "lower",
            "quiet_hours": "22-7",
            "target": {"Up": "group:a,b", "Down": "group:b"},
        },
    )
    assert (await restore(server, other, 409))["error"]["cause"] == (
        "Restoring would replace what messages do in quiet hours (now hold; then lower), "
        "the quiet hours (now off; then 22-7), the group Up (now a; then a, b), "
        "the lexicon's rule “a = b”, the voice Oma, the chime gong."
    )
    assert own_files(server) == before
    await restore(server, other, replace="true")
    await restore(server, other)  # A second time, there is nothing left to replace.
    kept = {"voices/Opa.wav", "voices/oma.flac", "chimes/gong.wav", "lexicon.txt", "settings.json"}
    assert own_files(server).keys() == kept
    assert (
        own_files(server)["lexicon.txt"]
        == b"# Ours.\na = z\nmine = x\n[de]\na = c\n\n[all]\nnew = y\n"
    )
    assert server.app.live.current.target.keys() == {"a", "b", "Up", "Down"}


class Unflagged(zipfile.ZipInfo):
    """An entry whose name is written in `encoding`, with nothing to say which."""

    def _encodeFilenameFlags(self):  # noqa: N802
        return self.filename.encode(self.encoding, "replace"), self.flag_bits


def zipped_again(files, encoding):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            entry = Unflagged(name)
            entry.encoding = encoding
            archive.writestr(entry, data)
    return content.getvalue()


def on_a_mac(files, _):
    files = {
        unicodedata.normalize("NFD", f"Sicherung ä/{name}"): data for name, data in files.items()
    }
    forks = {"__MACOSX/{}/._{}".format(*name.rsplit("/", 1)): b"fork" for name in files}
    folder = unicodedata.normalize("NFD", "Sicherung ä/")
    return zipped_again({folder: b"", f"{folder}voices/.DS_Store": b"x"} | files | forks, "utf-8")


def on_windows(code_page, slash):
    def zip_up(files, _):
        files = files | {"voices/desktop.ini": b"x", "chimes/Thumbs.db": b"x"}
        named = {f"backup/{name}".replace("/", slash): data for name, data in files.items()}
        return zipped_again(named, code_page)

    return zip_up


def with_zip(files, folder):
    for name, data in files.items():
        (folder / "backup" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "backup" / name).write_bytes(data)
    subprocess.run([require_program("zip"), "-qr", "again.zip", "backup"], cwd=folder, check=True)
    return (folder / "again.zip").read_bytes()


@pytest.mark.parametrize(
    ("zip_up", "name", "as_of_1_1_0"),
    [
        (on_a_mac, "Zoë Ørsted", True),
        (with_zip, "Zoë Ørsted", True),
        (on_windows("cp850", "/"), "Zoë Ørsted", True),
        (on_windows("cp852", "\\"), "Gdańsk", False),
        (on_windows("cp866", "/"), "Бабушка", False),
    ],
)
async def test_a_backup_that_was_zipped_again_restores_as_the_original(
    serve, tmp_path, zip_up, name, as_of_1_1_0
):
    old, new = await serve(), await serve(data_dir=tmp_path / "new")
    await old.ask("POST", "/v1/audio/voices", data=form(name=name, audio_sample=recording()))
    await old.ask("PUT", "/v1/audio/default-voice", json={"voice": name})
    await old.ask("POST", "/v1/chimes", data=form(name="Tür", audio=recording(1)))
    await old.ask("PUT", "/v1/lexicon", json={"text": "ä = b\n"})
    await old.ask("PATCH", "/v1/settings", json={"quiet_hours": "22:00-07:00"})
    with zipfile.ZipFile(io.BytesIO(await old.ask("GET", "/v1/backup"))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    if as_of_1_1_0:
        files["pockettts-backup.json"] = json.dumps({"version": 1, "default_voice": name}).encode()
    problems = (await restore(new, zip_up(files, tmp_path)))["problems"]
    is_guessed = as_of_1_1_0 and zip_up not in {on_a_mac, with_zip}
    assert ["wrong letters: tür." in said for said in problems] == [True] * is_guessed
    assert own_files(new) == own_files(old)
    assert (await new.ask("GET", "/v1/audio/voices"))["default"] == name


@pytest.mark.parametrize(("code_page", "name"), [("cp852", "Gdańsk"), ("cp866", "Бабушка")])
async def test_names_in_an_unstated_code_page_are_pointed_out(server, code_page, name):
    with zipfile.ZipFile(io.BytesIO(zipped({f"chimes/{name}.wav": "1", "chimes/a.wav": "2"}))) as z:
        files = {f"Sicherung é/{each}": z.read(each) for each in z.namelist()}
    [said] = (await restore(server, zipped_again(files, code_page)))["problems"]
    assert f"may have wrong letters: {name.encode(code_page).decode('cp850')}. If so" in said


async def test_a_large_group_is_not_replaced_unasked(server):
    speakers = {f"the_speaker_in_room_{number}": "tcp://127.0.0.1:1" for number in range(12)}

    def with_group(members):
        return zipped({}, {"target": speakers | {"Up": f"group:{','.join(members)}"}})

    await restore(server, with_group(speakers))
    cause = (await restore(server, with_group([*speakers][:-1]), 409))["error"]["cause"]
    assert "room_11; then" in cause
    assert cause.endswith("room_10).")


def test_a_renamed_clone_is_followed_however_it_was_named(tmp_path):
    files = {"voices/anna.wav": "1", "voices/Slow.toml": 'base = "Anna"'}
    files["pockettts-backup.json"] = '{"version": 1, "default_voice": "anna@english"}'
    (tmp_path / "backup.zip").write_bytes(zipped(files))
    settings = Settings(data_dir=tmp_path)
    settings.voices_folder.mkdir()
    (settings.voices_folder / "Oma.wav").write_text("2")
    with backups.open_backup(tmp_path / "backup.zip") as backup:
        backup.fit(settings, lambda name: name.replace("anna", "anna (own)"))
        backup.unpack(settings)
    assert backup.default_voice == "anna (own)@english"
    assert (tmp_path / "voices/Slow.toml").read_text() == 'base = "anna (own)"\n'


async def test_a_restored_clone_does_not_take_over_a_preset(server):
    preset = await server.speak(voice="marius")
    await server.ask("POST", "/v1/audio/voices", data=form(name="Soft", base="marius"))
    files = {"voices/marius.wav": recording(), "voices/Slow.toml": 'base = "marius"\nspeed = 0.8'}
    files["pockettts-backup.json"] = '{"version": 1, "default_voice": "marius"}'
    for _ in range(2):
        [said] = (await restore(server, zipped(files)))["problems"]
        assert said.startswith("The voice marius is now named marius (own)")
    listing = await server.ask("GET", "/v1/audio/voices")
    own = {
        voice["id"]: voice["details"].get("base") for voice in listing["voices"] if voice["stored"]
    }
    assert own == {"marius (own)": None, "Slow": "marius (own)", "Soft": "marius"}
    assert listing["default"] == "marius (own)"
    assert await server.speak(voice="marius") == preset


async def test_a_new_server_asks_and_then_gives_each_voice_the_name_that_it_had(serve, tmp_path):
    async def names(server):
        await asyncio.to_thread(server.app.speech.library.scan)
        listing = await server.ask("GET", "/v1/audio/voices")
        return {voice["id"] for voice in listing["voices"] if voice["stored"]}, listing["default"]

    old, new = await serve(), await serve(data_dir=tmp_path / "new")
    files = {"pockettts-backup.json": '{"version": 1, "default_voice": "marius"}'}
    content = zipped(files | {"voices/marius.wav": recording()})
    cause = (await restore(old, content, 409))["error"]["cause"]
    assert cause == "Restoring would replace the built-in voice marius by your own."
    assert own_files(old) == {}
    await restore(old, content, replace="true")
    (old.app.live.current.voices_folder / "alba.wav").write_bytes(recording())
    assert await names(old) == ({"marius", "alba (own)"}, "marius")
    await restore(new, await old.ask("GET", "/v1/backup"), replace="true")
    assert await names(new) == await names(old)


async def test_a_backup_holds_no_text_that_was_spoken(serve):
    server = await serve(cache=True, target={"den": "command:cat"})
    await server.speak("The safe is behind the Vermeer.")
    await server.outcome(await server.submit("The safe is behind the Vermeer."))
    await server.ask("POST", "/v1/announcements?wait=true", json={"text": "Dust the Vermeer."})
    with zipfile.ZipFile(io.BytesIO(await server.ask("GET", "/v1/backup"))) as archive:
        assert archive.namelist() == ["pockettts-backup.json", "settings.json"]
        assert not any(b"Vermeer" in archive.read(name) for name in archive.namelist())


KILLED_RESTORE = """
import asyncio, os, sys
from pathlib import Path
from tests.servers.http.conftest import form, servers
from tests.support.tone import ToneModel
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.voices import backup

owner, method = sys.argv[1].split(".")
setattr(getattr(backup, owner), method, lambda *_, **__: os._exit(9))

async def main():
    async with servers(Settings, ToneModel()) as start:
        local = {"uri": "tcp://127.0.0.1:0", "zeroconf": False, "standby": False}
        server = await start(data_dir=Path(sys.argv[2]), **local)
        await server.ask("POST", "/v1/backup/restore", data=form(backup=sys.stdin.buffer.read()))

asyncio.run(main())
"""


@pytest.mark.parametrize(("step", "decided"), [("Backup.fit", False), ("VoiceFolder.commit", True)])
async def test_a_killed_restore_is_undone_or_finished_at_the_next_start(
    serve, tmp_path, step, decided
):
    folder = tmp_path / "killed"
    files = {"voices/Oma.wav": recording(), "chimes/gong.wav": b"1", "lexicon.txt": b"a = b"}
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        KILLED_RESTORE,
        step,
        folder,
        stdin=subprocess.PIPE,
        cwd=Path(__file__).parents[3],
    )
    await process.communicate(zipped(files, {"quiet_mode": "hold"}))
    assert process.returncode == 9
    assert list(folder.glob("uploads/*"))
    again = await serve(data_dir=folder)
    # Elsewhere, the running server may be in the middle of a write of its own.
    leftovers = "uploads/*", "voices/**/*.partial", "chimes/**/*.partial"
    assert [path for pattern in leftovers for path in folder.glob(pattern)] == []
    assert own_files(again).keys() == ({*files, "settings.json"} if decided else set())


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
