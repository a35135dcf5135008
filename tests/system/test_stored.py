"""Versioned JSON files."""

from operator import itemgetter

import pytest

from wyoming_pockettts.system.stored import DamagedError, NewerError, StoredFile

NAME = itemgetter("name")
DAMAGED = [b"", b"\0" * 40, b"[]", b'{"name": 1}', b'{"version": "x"}', b"[" * 100_000, b"\xff"]


def test_an_older_version_is_read_and_ours_is_written(tmp_path):
    path = tmp_path / "new" / "file.json"
    assert StoredFile(path).read(NAME) is None
    StoredFile(path).write({"name": "Zoë"})
    assert StoredFile(path, version=2).read(dict) == {"version": 1, "name": "Zoë"}


def test_a_later_releases_file_is_neither_read_nor_replaced(tmp_path):
    later, ours = StoredFile(tmp_path / "file.json", version=2), StoredFile(tmp_path / "file.json")
    later.write({"name": "kept"})
    with pytest.raises(NewerError, match="Upgrade"):
        ours.read(NAME)
    with pytest.raises(NewerError):
        ours.write({"name": "lost"})
    assert later.read(NAME) == "kept"


@pytest.mark.parametrize("content", DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_file_is_named_and_kept_unless_it_can_be_made_again(tmp_path, content):
    file = StoredFile(tmp_path / "file.json")
    file.path.write_bytes(content)
    assert StoredFile(file.path, disposable=True).read(NAME) is None
    with pytest.raises(DamagedError, match=r"file\.json"):
        file.read(NAME)
    file.write({"name": "new"})
    assert (file.read(NAME), (tmp_path / "file.json.damaged").read_bytes()) == ("new", content)
