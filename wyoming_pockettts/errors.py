"""Every error that this package raises, divided by what a caller would do about it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


def flag_of(setting: str) -> str:
    """How the command line spells a setting."""
    return f"--{setting.replace('_', '-')}"


def on_command_line(setting: str) -> str:
    """Where a setting is for someone who starts the server."""
    return f"The setting is {flag_of(setting)}."


_locate: Callable[[str], str] = on_command_line


def locate_settings_with(locate: Callable[[str], str]) -> None:
    """Called by a way of starting whose user has no command line, such as the add-on."""
    global _locate  # noqa: PLW0603 (a process is started in one way)
    _locate = locate


def where_is(setting: str | None) -> str:
    """A sentence that tells this process's user where to change a setting."""
    return _locate(setting) if setting else ""


class PocketTTSError(Exception):
    """The root of all errors. `cause` and `cure` are whole sentences.

    Neither names a setting, as its name depends on the reader: `setting` does, and the error's
    text ends with where that is. `field` is the part of a request that is at fault.
    """

    code = "error"

    def __init__(
        self, cause: str, cure: str = "", *, setting: str | None = None, field: str | None = None
    ) -> None:
        super().__init__(cause)
        self.cause, self.cure, self.setting, self.field = cause, cure, setting, field

    def __str__(self) -> str:
        return " ".join(filter(None, (self.cause, self.cure, where_is(self.setting))))


class SettingsError(PocketTTSError):
    """A flag, variable, file, folder or port cannot be used. Fix it and start again."""

    code = "invalid_settings"


class RequestError(PocketTTSError):
    """The request is wrong and would fail again."""

    code = "invalid_request"


class NotFoundError(RequestError):
    """The request names a voice, model, chime or other thing that does not exist."""

    code = "not_found"


class LimitError(RequestError):
    """The request is larger than a limit allows."""

    code = "limit_exceeded"


class ConflictError(RequestError):
    """The request would replace something, or comes at the wrong moment."""

    code = "conflict"


class VoiceError(RequestError):
    """A sample, voice state or voice file cannot be used."""

    code = "invalid_voice"


class BusyError(PocketTTSError):
    """Too much is waiting. The same request may work later."""

    code = "busy"


class StoppingError(BusyError):
    """The server is shutting down."""

    def __init__(self) -> None:
        super().__init__("The server is stopping.", "Try again when it is back.")


class ModelError(PocketTTSError):
    """A model cannot be fetched, built or loaded."""

    code = "model_unavailable"


class AccessError(ModelError):
    """The hub wants a token, or does not accept this one for the repository."""


class SynthesisError(PocketTTSError):
    """An engine failed during one request. Other requests are not affected."""

    code = "synthesis_failed"


def first_fault(error: "ValidationError") -> tuple[str, str]:
    """The field that pydantic refused first, as `a.b`, and why. The value may be a secret."""
    fault = error.errors(include_input=False)[0]
    return ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ").rstrip(".")
