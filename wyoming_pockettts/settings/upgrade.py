"""Brings a data folder that an earlier release wrote up to date."""

import codecs
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system import files
from wyoming_pockettts.system.stored import StoredFile

_LOGGER = logging.getLogger(__name__)

ORIGINAL_SUFFIX = ".original"
# Every release since 1.0.0 leaves this file.
_RECORD = "upgraded.json"
# What a server writes, and no user brings to a new install.
_SIGNS_OF_USE = (
    *("cache", "announcements", "jobs"),
    *("instance-id", "default-voice.json", "settings.json"),
)
_UTF8_ACCENT = re.compile(rb"[\xc2-\xd9][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
# The accents of each language that Windows-1252 is for.
_ALPHABETS = (
    "àâæçéèêëîïôœùûüÿ áéíóúüñ áàâãçéêíóôõúü àèéìíïòóúüç äöüßé áéèëíïóöúü åäöéšž æøåé áðéíóúýþæö"
)
# How other code pages look in it: signs in place of letters (£ukasz), or nothing but accents.
_MISREAD = re.compile(r"[£¥¯¼¾][^\W\d]{2}|[^\W\d][³¹º¿][a-z]|[a-z]{3}[³¹¿¼¾]|[À-ÿ]{4}")


def upgrade_data_folder(settings: Settings) -> None:
    """Call it before anything is written there, or a new folder would pass for old. Blocks."""
    record = _record(settings)
    with suppress(OSError):  # Whoever needs the folder reports what is wrong with it.
        if not record.path.exists():
            if old := is_from_earlier_release(settings):
                for path in _text_files(settings):
                    _convert_to_utf8(path)
            record.write({"new": not old})
        # Release 1.1.0 stored the short sentences that the house had said, as text and as audio.
        (settings.cache_folder / "listening" / "replies.json").unlink(missing_ok=True)
        shutil.rmtree(settings.cache_folder / "kept", ignore_errors=True)


def is_from_earlier_release(settings: Settings) -> bool:
    """Whether release 1.0.0 or 1.1.0 has used the data folder. Blocks."""
    if (new := _record(settings).read(lambda fields: bool(fields.get("new")))) is not None:
        return not new
    return any((settings.data_dir / name).exists() for name in _SIGNS_OF_USE)


def _record(settings: Settings) -> StoredFile:
    return StoredFile(settings.data_dir / _RECORD, disposable=True)


def _text_files(settings: Settings) -> Iterator[Path]:
    """Those that release 1.0.0 also read in UTF-16 and Windows-1252."""
    yield from filter(None, (settings.lexicon_file, settings.cache_phrases))
    yield from settings.voices_folder.glob("[!.~]*.[tT][oO][mM][lL]")
    yield from settings.models_folder.glob("**/config.yaml")
    for model in filter(None, (*settings.model, settings.model_dir)):
        yield files.expand_home(Path(model)) / "config.yaml"


def _convert_to_utf8(path: Path) -> None:
    """A file that stays as it is gives its reader an error, which says how to save it."""
    with suppress(OSError, ValueError):
        if not (path.is_file() and os.access(path, os.W_OK)):
            return
        target = path.resolve()
        if target.stat().st_size > files.MAX_USER_FILE_BYTES:
            return
        original, content = target.with_name(target.name + ORIGINAL_SUFFIX), target.read_bytes()
        text = _old_reading(content)
        if text is None or (original.exists() and original.read_bytes() != content):
            return
        files.write_atomically(original, content, like=target)
        files.write_atomically(target, text.encode())
        _LOGGER.warning(
            "Converted %s to UTF-8, and kept the original as %s. Check its accented letters: %s",
            path,
            original.name,
            " ".join(sorted(set(re.findall(r"[^\W\x00-\x7f]", text)))[:40]) or "it has none.",
        )


def _old_reading(content: bytes) -> str | None:
    """The text of a file in UTF-16 or Windows-1252. None for UTF-8, and if there is any doubt."""
    with suppress(UnicodeDecodeError):
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return None if "\0" in (text := content.decode("utf-16")) else text
        if content.isascii() or b"\0" in content or _UTF8_ACCENT.search(content):
            return None
        text = content.decode("cp1252")
        accents = (
            set(re.findall("[ß-öø-ÿœšž]", word)) for word in re.findall(r"\w+", text.lower())
        )
        western = all(
            any(used <= set(letters) for letters in _ALPHABETS.split()) for used in accents
        )
        return text if western and not _MISREAD.search(text) else None
    return None
