"""Short sounds to play before a message: a few that are computed, and the user's own files."""

from pathlib import Path
from types import MappingProxyType

import numpy as np

from wyoming_pockettts.audio.decoding import decode
from wyoming_pockettts.audio.pcm import Samples, to_pcm
from wyoming_pockettts.errors import LimitError, NotFoundError, RequestError, VoiceError

DEFAULT_CHIME = "default"
MAX_CHIME_SECONDS = 30.0

_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".webm")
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
        return sorted({*_TUNES, *self._files()})

    def load(self, name: str | None, rate: int) -> bytes:
        """The chime as PCM. Raises NotFoundError, or RequestError if its file cannot be played."""
        wanted = (name or DEFAULT_CHIME).casefold()
        if wanted.endswith(_SUFFIXES):
            wanted = wanted.rpartition(".")[0]
        # The name is only ever looked up among the folder's entries, never joined to its path.
        if path := self._files().get(wanted):
            try:
                return to_pcm(decode(path, rate, max_seconds=MAX_CHIME_SECONDS))
            except LimitError as error:
                raise RequestError(
                    f"Cannot play the chime {path.name}. It is too large, or longer than "
                    f"{MAX_CHIME_SECONDS:g} seconds. Shorten it.",
                    "chime",
                ) from error
            except VoiceError as error:
                raise RequestError(
                    f"Cannot play the chime {path.name}. {error}", "chime"
                ) from error
        if wanted in _TUNES:
            return to_pcm(_play(_TUNES[wanted], rate))
        raise NotFoundError(
            f"There is no chime {wanted[:80]!r}. Use {', '.join(self.names())}, "
            "or put a sound file of that name in the chimes folder.",
            "chime",
        )

    def _files(self) -> dict[str, Path]:
        try:
            return {
                path.stem.casefold(): path
                for path in sorted(self._folder.iterdir())
                if path.suffix.lower() in _SUFFIXES and path.name[0] != "." and path.is_file()
            }
        except OSError:
            return {}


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
