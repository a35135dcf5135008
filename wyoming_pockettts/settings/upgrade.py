"""A one-time step: converts to UTF-8 the files that earlier releases read in other encodings."""

import codecs
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system import files

_LOGGER = logging.getLogger(__name__)

RECORD_VERSION = 1
ORIGINAL_SUFFIX = ".original"
_UTF8_ACCENT = re.compile(rb"[\xc2-\xd9][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
# The accents of each language that Windows-1252 is for.
_ALPHABETS = (
    "àâæçéèêëîïôœùûüÿ áéíóúüñ áàâãçéêíóôõúü àèéìíïòóúüç äöüßé áéèëíïóöúü åäöéšž æøåé áðéíóúýþæö"
)
# How other code pages look in it: signs in place of letters (£ukasz), or nothing but accents.
_MISREAD = re.compile(r"[£¥¯¼¾][^\W\d]{2}|[^\W\d][³¹º¿][a-z]|[a-z]{3}[³¹¿¼¾]|[À-ÿ]{4}")


def upgrade_text_files(settings: Settings) -> None:
    """Convert the files of each place that this data folder has not been used with yet. Blocks."""
    record = settings.data_dir / "upgraded.json"
    done: set[str] = set()
    with suppress(OSError, ValueError, LookupError, TypeError):
        done = set(json.loads(record.read_bytes())["places"])
    new = {
        place
        for path, pattern in _places(settings)
        if (place := str(path.absolute())) not in done and _convert_place(path, pattern)
    }
    with suppress(OSError):
        if new and settings.data_dir.is_dir():
            content = json.dumps({"version": RECORD_VERSION, "places": sorted(done | new)})
            files.write_atomically(record, content.encode(), durable=False)


def convert_to_utf8(path: Path) -> bool:
    """Convert a file, unless that was done before. False if it must be done again at each start."""
    try:
        if not path.is_file() or path.stat().st_size > files.MAX_USER_FILE_BYTES:
            return True
        target = path.resolve()
        original, content = target.with_name(target.name + ORIGINAL_SUFFIX), target.read_bytes()
        if original.exists() and original.read_bytes() != content:
            return True
    except OSError:
        return False  # Whoever reads the file reports that.
    if (text := _old_reading(content)) is None:
        return True
    try:
        if not os.access(target, os.W_OK):
            raise PermissionError
        files.write_atomically(original, content, like=target)
        files.write_atomically(target, text.encode())
    except OSError:
        files.UNWRITABLE_ORIGINALS[content] = text.encode()
        _LOGGER.warning("%s is not UTF-8, and cannot be converted here. Save it as UTF-8.", path)
        return False
    _LOGGER.warning(
        "Converted %s to UTF-8, and kept the original as %s. Check its accented letters: %s",
        path,
        original.name,
        " ".join(sorted(set(re.findall(r"[^\W\x00-\x7f]", text)))[:40]) or "it has none.",
    )
    return True


def _places(settings: Settings) -> Iterator[tuple[Path, str | None]]:
    yield settings.lexicon_file, None
    yield settings.voices_folder, "[!.~]*.[tT][oO][mM][lL]"
    if settings.cache_phrases:
        yield settings.cache_phrases, None
    for model in filter(None, (*settings.model, settings.model_dir)):
        if os.path.isdir(folder := files.expand_home(Path(model))):  # noqa: PTH112 (never raises)
            yield folder / "config.yaml", None
    yield settings.models_folder, "**/config.yaml"


def _convert_place(path: Path, pattern: str | None) -> bool:
    with suppress(OSError, ValueError):
        return all(list(map(convert_to_utf8, path.glob(pattern) if pattern else [path])))
    return False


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
