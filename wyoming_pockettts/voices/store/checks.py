"""Whether a file can be a voice. Decoding is slow, so each verdict is kept on disk."""

import logging
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wyoming_pockettts.audio.decoding import AUDIO_SUFFIXES
from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import LimitError, RequestError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.stored import StoredFile
from wyoming_pockettts.version import VERSION
from wyoming_pockettts.voices.store.folder import MODEL_SUFFIX, VoiceFile

_LOGGER = logging.getLogger(__name__)

MAX_STATE_MB = 256  # An untrimmed state of a 24-layer model takes 190.
HEAD_BYTES = 16
_CHECK_RATE = 24_000
_UNCHECKABLE = VoiceError(
    "The file could not be checked; the log has the cause.", "Convert it to WAV."
)
_SIGNATURES = {
    ".wav": rb"(RIFF|RIFX|RF64)....WAVE",
    ".flac": rb"fLaC",
    ".ogg": rb"OggS",
    ".m4a": rb"....ftyp",
    ".webm": rb"\x1a\x45\xdf\xa3",
    ".mp3": rb"ID3|\xff[\xe0-\xff]",
}


def suffix_for(head: bytes, named: str = "") -> str:
    """The suffix that a file with these first bytes is stored under. Uploads have no name."""
    # States first: the length of a header can look like the start of an MP3 frame.
    states = {suffix: state.signature for suffix, state in state_formats().items()}
    for suffix, signature in (states | _SIGNATURES).items():
        if re.match(signature, head, re.DOTALL):
            return suffix
    named = named.lower()
    return named if named in (*AUDIO_SUFFIXES, *states) else ".mp3"  # It needs no header.


class VoiceChecks:
    """Checks files, and remembers what it found. Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._file = StoredFile(settings.cache_folder / "voice-checks.json", 2, disposable=True)
        # Another release or other limits may judge differently.
        self._rules = f"{VERSION} {settings.max_upload_mb} {settings.max_upload_seconds}"
        self._faults: dict[str, VoiceError | None] = {}
        self._unsaved = False
        self._lock = threading.Lock()

    def limit(self, suffix: str, size: int) -> None:
        """Raise LimitError if a file of this kind may not be this large."""
        if suffix in state_formats():
            if size > MAX_STATE_MB * 2**20:
                raise LimitError(
                    f"The file is over {MAX_STATE_MB} MiB, too large for a voice state.",
                    "If it is a model, serve its folder as one.",
                    setting="model",
                )
        elif size > self._settings.max_upload_mb * 2**20:
            raise LimitError(
                f"The sample is over {self._settings.max_upload_mb} MiB.",
                "Cut it: only 30 seconds are used.",
                setting="max_upload_mb",
            )

    def check(self, path: Path) -> None:
        """Raise VoiceError or LimitError, with the reason, unless the file can be a voice."""
        suffix = path.suffix.lower()
        if suffix == MODEL_SUFFIX:
            raise VoiceError(
                "An .onnx voice is a model of its own.", "Serve it as one.", setting="model"
            )
        try:
            size = path.stat().st_size
            path.open("rb").close()
        except OSError as error:
            raise VoiceError(
                f"The file cannot be read: {error.strerror}.", "Copy it again."
            ) from error
        if size == 0:
            raise VoiceError("The file is empty.", "Record or copy it again.")
        self.limit(suffix, size)
        if state := state_formats().get(suffix):
            state.check(path)
        else:
            from wyoming_pockettts.audio.samples import read_voice_sample

            read_voice_sample(path, _CHECK_RATE, max_seconds=self._settings.max_upload_seconds)

    def listen(self, path: Path) -> list[str]:
        """Warnings about a file that passed `check`. Raises VoiceError if it has no speech.

        Only a file that is being added is listened to, so that no stored voice is lost by it.
        """
        if path.suffix.lower() in state_formats():
            return []
        from wyoming_pockettts.audio.samples import check_speech

        return check_speech(path, self._settings.max_upload_seconds)

    def is_judged(self, file: VoiceFile) -> bool:
        return _key(file) in self._faults

    def fault(self, file: VoiceFile) -> VoiceError | None:
        """Why the file cannot be a voice, if it has been judged so."""
        return self._faults.get(_key(file))

    def judge(self, file: VoiceFile) -> None:
        if self.is_judged(file):
            return
        fault = None
        try:
            self.check(file.path)
        except RequestError as error:
            fault = VoiceError(error.cause, error.cure, setting=error.setting)
        except Exception:  # A decoder's surprise must cost one voice, not all of them.
            _LOGGER.exception("Checking %r failed", file.path.name)
            fault = _UNCHECKABLE
        self.note(file, fault)

    def note(self, file: VoiceFile, fault: VoiceError | None) -> None:
        with self._lock:
            self._faults[_key(file)], self._unsaved = fault, True

    def load(self) -> None:
        """Take over what an earlier run or another process has found."""

        def parse(fields: dict[str, Any]) -> dict[str, VoiceError | None]:
            faults = fields["faults"] if fields["rules"] == self._rules else {}
            return {key: VoiceError(**why) if why else None for key, why in faults.items()}

        with self._lock:
            self._faults = (self._file.read(parse) or {}) | self._faults

    def save(self, files: Iterable[VoiceFile]) -> None:
        """Keep the verdicts on these files, and forget the others."""
        keys = {_key(file) for file in files}
        with self._lock:
            self._faults = {key: why for key, why in self._faults.items() if key in keys}
            if not self._unsaved:
                return
            self._unsaved = False
            lasting = {
                key: why and vars(why)
                for key, why in self._faults.items()
                if why is not _UNCHECKABLE
            }
        try:
            self._file.write({"rules": self._rules, "faults": lasting})
        except OSError as error:
            _LOGGER.debug("Cannot write %s: %s", self._file.path, error.strerror)


def _key(file: VoiceFile) -> str:
    return f"{file.size} {file.modified} {file.changed} {file.path.name}"
