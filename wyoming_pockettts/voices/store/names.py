"""Whether a name means a preset or a stored voice. Whichever had it first keeps it."""

import itertools
import logging
from collections.abc import Collection, Sequence

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.upgrade import is_from_earlier_release
from wyoming_pockettts.system.stored import StoredFile
from wyoming_pockettts.voices.store.details import StoredVoice, VoiceDetails, name_key

_LOGGER = logging.getLogger(__name__)

_MOST_NAMES = 1000


def restyles_preset(name: str, details: VoiceDetails) -> bool:
    """Such a voice is the preset still, with other details."""
    return (details.base or "").partition("@")[0] == name


def other_name(name: str, taken: Collection[str] = ()) -> str:
    """For a voice whose name is a preset's. `taken` are those of other voices, by `name_key`."""
    ends = itertools.chain(["own"], (f"own {number}" for number in itertools.count(2)))
    return next(each for end in ends if name_key(each := f"{name} ({end})") not in taken)


class OwnNames:
    """The names that stored voices have had. Blocks; hold the lock of the index."""

    def __init__(self, settings: Settings) -> None:
        self._file = StoredFile(settings.data_dir / "voice-names.json")
        # Earlier releases let a voice hide a preset, and automations name such voices.
        self._ran_before = is_from_earlier_release(settings)
        self._names: set[str] | None = None

    def __contains__(self, name: str) -> bool:
        return name in (self._read() or ())

    def assign(
        self, voices: Sequence[StoredVoice], presets: Collection[str], taken: Collection[str]
    ) -> dict[str, str]:
        """What each voice is called, by its name in the folder."""
        before = self._read()
        own = {voice.name for voice in voices if not restyles_preset(voice.name, voice.details)}
        held = own.difference(presets)
        if before is None:
            held = own if self._ran_before else held
        else:
            # A name outlasts its files, which may be on a share that is away.
            held |= before if len(before) < _MOST_NAMES else before & own
        if held != before:
            self._write(held)
        displaced = {name: other_name(name, taken) for name in own - held}
        return {voice.name: displaced.get(voice.name, voice.name) for voice in voices}

    def hold(self, names: Collection[str]) -> None:
        """Voices that are about to be stored have these, even if presets have them too."""
        self._write((self._read() or set()).union(names))

    def release(self, name: str) -> None:
        """Its voice has been deleted."""
        names = self._read() or set()
        self._write({each for each in names if name_key(each) != name_key(name)})

    def _read(self) -> set[str] | None:
        """None before the first reading of the voices. Another process may have changed it."""
        try:
            names = self._file.read(lambda fields: set(map(str, fields["names"])))
        except SettingsError as error:
            _LOGGER.debug("%s", error)
            return self._names
        return self._names if names is None else names

    def _write(self, names: set[str]) -> None:
        self._names = names
        try:
            self._file.write({"names": sorted(names)})
        except (OSError, SettingsError) as error:
            _LOGGER.debug("Cannot write %s: %s", self._file.path, error)
