"""The names of unfinished downloads: one for each content that the hub has offered."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path


def partial_of(path: Path, etag: str) -> Path:
    """Where the content with this tag grows until it is whole."""
    content = hashlib.sha256(etag.encode()).hexdigest()[:16]
    return path.with_name(f".{path.name}.{content}.download")


def partials_of(path: Path) -> list[Path]:
    """All that there are of a file."""
    with suppress(OSError):
        pattern = re.compile(rf"\.{re.escape(path.name)}\.\w+\.download")
        return [each for each in path.parent.iterdir() if pattern.fullmatch(each.name)]
    return []
