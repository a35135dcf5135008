"""Reads a command line that was written for wyoming-piper."""

import math
from contextlib import suppress
from pathlib import Path

from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.engines.piper import names
from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.speech import MAX_SPEED, MIN_SPEED
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.system.network import is_loopback, join_address

_NOISE_FLAGS = {
    "--noise-scale": "noise_scale",
    "--noise-w": "noise_w",
    "--noise-w-scale": "noise_w",
}
_OMNIVOICE = "There is no OmniVoice here; clone a voice with `voices add`."
# Flags that are dropped, and what to tell the user. Piper itself ignores those with no advice.
_DROPPED = {
    "--auto-punctuation": "Each model adds the final punctuation that it needs.",
    "--update-voices": "The voice list is always current.",
    "--use-cuda": "Pocket TTS runs on the processor.",
    "--omnivoice-steps": _OMNIVOICE,
    "--omnivoice-ref-dir": _OMNIVOICE,
    "--omnivoice-language": _OMNIVOICE,
    "--omnivoice-onnx-repo": _OMNIVOICE,
    "--piper": "",
    "--max-piper-procs": "",
}
_CONVERTED = (
    *_NOISE_FLAGS,
    "--length-scale",
    "--download-dir",
    "--web-server",
    "--web-server-host",
    "--web-server-port",
    "--web-server-allow",
)
_PIPER_ONLY = (*_DROPPED, *_CONVERTED)
_SWITCHES = ("--update-voices", "--use-cuda", "--web-server")
# Both servers have these. The first group can mean something else in Piper's.
_AMBIGUOUS = ("--voice", "--speaker", "--data-dir", "--backend")
_SAME = (
    "--uri",
    "--zeroconf",
    "--sentence-silence",
    "--samples-per-chunk",
    "--streaming",
    "--no-streaming",
    "--local-files-only",
    "--debug",
    "--log-format",
    "--version",
)
_INGRESS_PROXY = "172.30.32.2"


def translate(argv: list[str]) -> tuple[list[str], list[str]]:
    """Our form of a `serve` command line, and warnings for the user. Ours is left as it is.

    Raises SettingsError for a value that Piper would refuse too.
    """
    line = _CommandLine(argv)
    _drop_what_has_no_effect(line)
    _convert_noise(line)
    _convert_speed(line)
    _convert_voice(line)
    _convert_folders(line)
    _convert_web_server(line)
    if line.is_pipers and not line.has("--uri"):
        line.warn("Without --uri, this server uses TCP. For Piper's default, add --uri stdio://.")
    return line.words(), line.warnings


class _CommandLine:
    """The words, grouped into flags with their values, so that flags can be taken out."""

    def __init__(self, argv: list[str]) -> None:
        end = argv.index("--") if "--" in argv else len(argv)
        self._rest = argv[end:]
        self._groups: list[tuple[str, str, list[str]]] = []  # Flag, value, words to pass on.
        self._added: list[str] = []
        self.warnings: list[str] = []
        words = argv[:end]
        while words:
            written, equals, value = words.pop(0).partition("=")
            flag = _full_name(written)
            group = [f"{flag}{equals}{value}"]
            if flag in _PIPER_ONLY + _AMBIGUOUS and flag not in _SWITCHES and not equals:
                if words and not words[0].startswith("--"):
                    value = words.pop(0)
                    group.append(value)
                elif flag in _PIPER_ONLY:
                    raise SettingsError(
                        f"{flag} needs a value.", "Give one, or leave the flag out."
                    )
            self._groups.append((flag, value, group))
        self.is_pipers = self.has(*_PIPER_ONLY)

    def has(self, *flags: str) -> bool:
        return any(flag in flags for flag, _, _ in self._groups)

    def values(self, wanted: str) -> list[str]:
        return [value for flag, value, _ in self._groups if flag == wanted]

    def last(self, flag: str, default: str = "") -> str:
        return [default, *self.values(flag)][-1]

    def take(self, flag: str) -> list[str]:
        values = self.values(flag)
        self._groups = [group for group in self._groups if group[0] != flag]
        return values

    def add(self, flag: str, value: str | None = None) -> None:
        self._added.append(flag if value is None else f"{flag}={value}")

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)

    def words(self) -> list[str]:
        return [word for _, _, group in self._groups for word in group] + self._added + self._rest


def _full_name(written: str) -> str:
    """Undo the underscores and abbreviations that Piper's programs accept."""
    if not written.startswith("--"):
        return written
    name = written.replace("_", "-")
    known = _PIPER_ONLY + _AMBIGUOUS + _SAME
    if name in known:
        return name
    fields = [field.replace("_", "-") for field in (*Settings.model_fields, "config", "help")]
    ours = [f"{prefix}{field}" for field in fields for prefix in ("--", "--no-")]
    meant = [flag for flag in known if flag.startswith(name)]
    return meant[0] if len(meant) == 1 and name not in ours else written


def _drop_what_has_no_effect(line: _CommandLine) -> None:
    unused: dict[str, list[str]] = {}
    if line.last("--backend") in {"piper", "omnivoice"}:
        line.is_pipers = True
        if line.take("--backend")[-1] == "omnivoice":
            unused[_OMNIVOICE] = ["--backend omnivoice"]
    for flag, advice in _DROPPED.items():
        if line.take(flag) and advice:
            unused.setdefault(advice, []).append(flag)
    for advice, flags in unused.items():
        line.warn(f"Ignoring {', '.join(flags)}. {advice}")


def _scale(line: _CommandLine, flag: str) -> float | None:
    if not (values := line.take(flag)):
        return None
    with suppress(ValueError):
        if 0 <= (scale := float(values[-1])) < math.inf:
            return scale
    raise SettingsError(f"{flag} cannot be {values[-1]!r}.", "Give a number such as 0.8.")


def _convert_noise(line: _CommandLine) -> None:
    for flag, name in _NOISE_FLAGS.items():
        if (scale := _scale(line, flag)) is not None:
            line.add("--piper-inference", f"{name}={scale:g}")


def _convert_speed(line: _CommandLine) -> None:
    if (scale := _scale(line, "--length-scale")) is None:
        return
    if line.has("--speed"):
        line.warn("Ignoring --length-scale, as --speed is given.")
        return
    wanted = 1 / scale if scale else math.inf
    speed = min(max(wanted, MIN_SPEED), MAX_SPEED)
    if speed != wanted:
        line.warn(f"--length-scale {scale:g} is out of range. Using --speed {speed:g}.")
    line.add("--speed", f"{speed:.6g}")
    line.add("--piper-inference", "length_scale=1")  # The flag takes the place of a voice's own.


def _convert_voice(line: _CommandLine) -> None:
    voice = line.last("--voice")
    in_catalogue = names.language_of(voice) is not None
    custom = None if in_catalogue else _custom_voice(voice, line.values("--data-dir"))
    if line.has("--mode", "--model", "--model-dir"):
        return  # Piper has none of these, so --voice and --speaker have our meaning.
    language = None
    if custom:
        line.take("--voice")
        if piper.is_installed():
            line.add("--model", str(custom))
        else:
            line.warn(f"{custom.name} needs the [piper] extra. Its language's own voice speaks.")
            with suppress(ModelError):
                language = base_language(names.locale_of(custom))
    elif language := names.language_of_old_name(voice):
        line.take("--voice")
        line.warn(f"{voice} is an old Piper name. Its language's own voice speaks.")
    if language and not line.has("--language"):
        line.add("--language", language)
    is_pipers = line.is_pipers or in_catalogue or custom or language
    # The add-on always passes 0.
    if is_pipers and not piper.is_installed() and line.last("--speaker") not in {"", "0"}:
        line.warn("Ignoring --speaker, as a Piper voice needs the [piper] extra.")


def _custom_voice(voice: str, folders: list[str]) -> Path | None:
    """A voice that is not named as in Piper's catalogue, looked for where Piper looks."""
    if found := names.find_voice_file(voice, map(Path, folders)):
        return found
    with suppress(OSError, ValueError):
        if voice.endswith(".onnx") and Path(voice).is_file():
            return Path(voice)
    return None


def _convert_folders(line: _CommandLine) -> None:
    if not line.has("--download-dir") and len(line.values("--data-dir")) < 2:
        return
    # Piper writes only to the download folder, so the others may be read-only.
    folders = [folder for folder in line.take("--download-dir")[-1:] if folder]
    folders += line.take("--data-dir")
    if folders:
        line.add("--data-dir", folders[0])
    for folder in list(dict.fromkeys(folders))[1:]:
        line.add("--piper-dir", folder)


def _convert_web_server(line: _CommandLine) -> None:
    host = ["127.0.0.1", *line.take("--web-server-host")][-1] or "0.0.0.0"  # noqa: S104
    port = ["5000", *line.take("--web-server-port")][-1]
    allowed = line.take("--web-server-allow")
    if not line.take("--web-server") or line.has("--http", "--no-http"):
        return
    if not (port.isdecimal() and len(port) <= 5):
        raise SettingsError(f"--web-server-port cannot be {port!r}.", "Give a port number.")
    if not (is_loopback(host) or line.has("--api-key", "--http-without-key")):
        if allowed:
            line.add("--http-without-key")
        else:
            # This page can also make the home's speakers talk, which Piper's could not.
            line.warn(
                f"The web page stays on this machine. To open it to the network, use "
                f"--http {join_address(host, int(port))} with --api-key, or --web-server-allow."
            )
            host = "127.0.0.1"
    line.add("--http", join_address(host, int(port)))
    for network in allowed:
        line.add("--http-allow", network)
    if set(allowed) == {_INGRESS_PROXY}:
        line.add("--http-host", "*")  # It passes on the name that Home Assistant is reached by.
