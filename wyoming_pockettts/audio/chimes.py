"""Short sounds to play before a message: a few that are computed, and the user's own files."""

import unicodedata
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

import numpy as np
import regex

from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES, decode
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.audio.pcm import Samples, to_pcm
from wyoming_pockettts.errors import (
    ConflictError,
    LimitError,
    NotFoundError,
    RequestError,
    VoiceError,
)
from wyoming_pockettts.system.files import write_atomically

DEFAULT_CHIME = "default"
MAX_CHIME_SECONDS = 30.0
MAX_CHIMES = 100

_NAME = regex.compile(r"\w[\w '’-]{0,49}")  # Here \w has the marks that some scripts spell with.
_STORED_RATE = 48_000
# Each note is (when it is struck, its pitch in Hz, how long it rings).
_TUNES = MappingProxyType(
    {
        DEFAULT_CHIME: ((0.0, 659.3, 0.6), (0.14, 987.8, 0.7)),
        "ding": ((0.0, 1046.5, 0.8),),
        "doorbell": ((0.0, 659.3, 1.1), (0.45, 523.3, 1.3)),
        "success": ((0.0, 523.3, 0.5), (0.11, 659.3, 0.5), (0.22, 784.0, 0.7)),
        "error": ((0.0, 440.0, 0.4), (0.18, 311.1, 0.7)),
        "alert": tuple((0.16 * beat, (1174.7, 880.0)[beat % 2], 0.35) for beat in range(6)),
    }
)
# A soft bell: (multiple of the pitch, strength). Higher partials die away sooner.
_PARTIALS = ((1.0, 1.0), (2.0, 0.28), (3.01, 0.1), (4.2, 0.04))
_ATTACK_SECONDS = 0.004
_PEAK = 0.45  # About as loud as the speech.


class Chimes:
    """Chimes by name, in any case. A file takes the place of the built-in chime of its name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted({*_TUNES, *self.files()})

    def load(self, name: str | None, rate: int) -> bytes:
        """The chime as PCM. Raises NotFoundError, or RequestError if its file cannot be played."""
        wanted = _asked(name)
        # The name is only ever looked up among the folder's entries, never joined to its path.
        if paths := self._paths_of(wanted):
            return _read(paths[-1], paths[-1].name, rate)
        if wanted in _TUNES:
            return built_in_chime(wanted, rate)
        raise NotFoundError(
            f"There is no chime {wanted[:80]!r}.",
            f"Use {', '.join(self.names())}, "
            "or put a sound file of that name in the chimes folder.",
            field="chime",
        )

    def mark(self, name: str | None) -> str:
        """It changes with the chime's file, and with the default's, which may play in its place."""
        files = []
        for path in (*self._paths_of(_asked(name)), *self._paths_of(DEFAULT_CHIME)):
            with suppress(OSError):
                files.append((path.name, (status := path.stat()).st_size, status.st_mtime_ns))
        return ascii(files)

    def add(self, name: str, source: Path, *, replace: bool) -> None:
        """Store a sound file as WAV, once it has been decoded. Raises RequestError or OSError."""
        name = _shown(name)
        if not _NAME.fullmatch(name):
            raise RequestError(
                "That cannot be a chime's name.",
                "Use 1 to 50 letters, digits, spaces, dashes or apostrophes.",
                field="name",
            )
        former = self._paths_of(name)
        if (former or name in _TUNES) and not replace:
            raise ConflictError(
                f"There is a chime named {name!r} already.",
                "Choose another name, or replace it.",
                field="name",
            )
        if not former and len(self.files()) >= MAX_CHIMES:
            raise LimitError(f"There are {MAX_CHIMES} chimes of your own.", "Delete one first.")
        path = self._folder / f"{name}.wav"
        write_atomically(path, encode(_read(source, name, _STORED_RATE), _STORED_RATE, "wav"))
        for other in former:
            if not other.samefile(path):
                other.unlink()

    def remove(self, name: str) -> None:
        """Raises NotFoundError or OSError."""
        if not (paths := self._paths_of(name)):
            raise NotFoundError(
                f"You have no chime of your own named {name[:80]!r}.", field="chime"
            )
        for path in paths:
            path.unlink()

    def files(self) -> dict[str, Path]:
        """The user's own chimes, by name."""
        return {_shown(path.stem): path for path in self._paths()}

    def _paths_of(self, name: str) -> list[Path]:
        return [path for path in self._paths() if _key(path.stem) == _key(name)]

    def _paths(self) -> list[Path]:
        try:
            return [
                path
                for path in sorted(self._folder.iterdir())
                if path.suffix.lower() in AUDIO_SUFFIXES and path.name[0] != "." and path.is_file()
            ]
        except OSError:
            return []


def _shown(name: str) -> str:
    """A Mac writes a file's accents apart from their letters."""
    return unicodedata.normalize("NFC", name.strip().lower())


def _key(name: str) -> str:
    return _shown(name).casefold().replace("’", "'")


def _asked(name: str | None) -> str:
    key = _key(name or DEFAULT_CHIME)
    return key.rpartition(".")[0] if key.endswith(AUDIO_SUFFIXES) else key


def _read(path: Path, name: str, rate: int) -> bytes:
    try:
        return to_pcm(decode(path, rate, max_seconds=MAX_CHIME_SECONDS))
    except LimitError as error:
        raise RequestError(
            f"The chime {name} is too large, or longer than {MAX_CHIME_SECONDS:g} seconds.",
            "Shorten it.",
            field="chime",
        ) from error
    except VoiceError as error:
        raise RequestError(
            f"Cannot play the chime {name}. {error.cause}", error.cure, field="chime"
        ) from error


def built_in_chime(name: str, rate: int) -> bytes:
    """As PCM, whatever files the user has."""
    return to_pcm(_play(_TUNES[name], rate))


def _play(notes: tuple[tuple[float, float, float], ...], rate: int) -> Samples:
    sound = np.zeros(max(round(at * rate) + round(rings * rate) for at, _, rings in notes))
    for at, pitch, rings in notes:
        time = np.arange(round(rings * rate)) / rate
        envelope = np.minimum(time / _ATTACK_SECONDS, 1) * (1 - time / rings)
        note = sound[round(at * rate) :][: len(time)]
        for multiple, strength in _PARTIALS:
            if pitch * multiple < rate / 2:
                decay = np.exp(-3 * multiple * time / rings)
                note += strength * envelope * decay * np.sin(2 * np.pi * pitch * multiple * time)
    scaled: Samples = (sound * (_PEAK / np.abs(sound).max())).astype(np.float32)
    return scaled
