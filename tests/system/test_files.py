import os

import pytest

from wyoming_pockettts.system.files import read_user_text, write_atomically
from wyoming_pockettts.text.lexicon import Lexicon
from wyoming_pockettts.voices.store.folder import VoiceFolder


def _commit_to_the_voices_folder(path):
    folder = VoiceFolder(path.parent)
    with folder.drafting() as draft, folder.locked():
        (draft / path.name).write_text("new")
        folder.commit(draft, drop=folder.files())


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda path: write_atomically(path, b"new"),
        lambda path: Lexicon(path).write("new\n"),
        _commit_to_the_voices_folder,
    ],
)
def test_a_rewritten_file_keeps_its_owner_and_mode(tmp_path, rewrite):
    (path := tmp_path / "mine.toml").write_text("old")
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o660)
    rewrite(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o660)
    assert path.read_text().strip() == "new"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_utf_8_is_read_with_any_mark_and_line_ending(tmp_path, encoding, ending):
    (tmp_path / "file").write_bytes(f"Zoë{ending}Łukasz{ending}".encode(encoding))
    assert read_user_text(tmp_path / "file") == "Zoë\nŁukasz\n"
