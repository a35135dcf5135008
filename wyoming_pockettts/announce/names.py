"""Names from outside, made safe to compare, show and store."""

import hashlib
import re
import reprlib
import unicodedata
from pathlib import Path

from wyoming_pockettts.settings import Settings

MAX_NAME_CHARS = 200


def folded(name: str) -> str:
    """The form in which names are compared: `Living Room` is `living_room`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def fingerprint(*parts: object) -> str:
    """A short key that reveals nothing of its parts."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def quoted(value: object) -> str:
    """Outside data, cut short and safe on one line of a log."""
    return reprlib.repr(value)


def printable(name: str) -> str:
    """A name from outside, cut short and without control characters."""
    return "".join(c if c.isprintable() else "?" for c in name[:MAX_NAME_CHARS])


def state_file(settings: Settings, ending: str) -> Path:
    """Servers that share a data folder have different base topics."""
    return settings.data_dir / "announcements" / f"{fingerprint(settings.mqtt_topic)}.{ending}"
