"""Writing files so that a crash leaves none half written, and reading files that people edit."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wyoming_pockettts.errors import SettingsError

PARTIAL_SUFFIX = ".partial"
MAX_USER_FILE_BYTES = 4 * 2**20
_ABANDONED_AFTER_SECONDS = 3600


@contextmanager
def replacing(path: Path, *, durable: bool = True, like: Path | None = None) -> Iterator[Path]:
    """Yield a hidden name to write a file at; it becomes `path` only if the block succeeds.

    `durable` also waits for the disk, so that the file survives a power cut. The file gets
    the owner and mode of `like`, or else of the one that it replaces.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    like = like or path
    try:
        if like.is_file():
            partial.touch(0o600)  # It may hold secrets.
        yield partial
        if durable:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        copy_owner_and_mode(like, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(
    path: Path, content: bytes, *, durable: bool = True, like: Path | None = None
) -> None:
    """Replace `path` in one step: a reader sees the old content or the new."""
    with replacing(path, durable=durable, like=like) as partial:
        partial.write_bytes(content)


def copy_owner_and_mode(old: Path, new: Path) -> None:
    """As far as we may: only root can give a file away, and some shares have no owners."""
    with suppress(OSError):
        status = old.stat()
        for user in (-1, status.st_uid):
            with suppress(OSError):
                os.chown(new, user, status.st_gid)
        new.chmod(status.st_mode & 0o777)


def expand_home(path: Path) -> Path:
    """Like a shell, this leaves `~nobody` as it is, where pathlib raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def remove_abandoned(folder: Path) -> None:
    """Delete what killed writers left in `folder`. Recent files may be another process's."""
    for path in folder.glob(f".*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime < _ABANDONED_AFTER_SECONDS:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def size_or_zero(path: Path) -> int:
    """The size of a file that may not exist."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def format_size(size: int) -> str:
    """Bytes, in the units that download pages use."""
    if size >= 10**9:
        return f"{size / 10**9:.1f} GB"
    return f"{max(round(size / 10**6), 1)} MB" if size else ""


def check_writable(folder: Path, setting: str) -> None:
    """Make `folder`, or say in one line why it cannot be used. A full disk is no obstacle."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        reason = None if os.access(folder, os.W_OK | os.X_OK) else "it is read-only"
    except OSError as error:
        reason = error.strerror
    if reason:
        raise SettingsError(
            f"Cannot write to {folder}: {reason}.",
            "Make it writable, or choose another folder.",
            setting=setting,
        )


def read_user_text(path: Path) -> str:
    """Read UTF-8, with or without its mark and with any line ending. Raises SettingsError."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_USER_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            f"Cannot read {path}: {error.strerror}.",
            "Check its name, and that the server may read it.",
        ) from error
    if len(content) > MAX_USER_FILE_BYTES:
        raise SettingsError(f"{path} is over {MAX_USER_FILE_BYTES // 2**20} MiB.", "Shorten it.")
    content = re.sub(rb"\r\n?", b"\n", content)
    try:
        return content.replace(b"\0", b"\xff").decode("utf-8-sig")  # No text has a zero byte.
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingsError(
            f"Line {line} of {path} is not UTF-8 text.",
            "Open it in an editor, check that line's accents, and save the file as UTF-8.",
        ) from None
