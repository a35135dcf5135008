"""Every error that this package raises, divided by what a caller would do about it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class PocketTTSError(Exception):
    """The root of all errors. The message names the cause and the cure."""

    code = "error"


class SettingsError(PocketTTSError):
    """A flag, variable, file, folder or port cannot be used. Fix it and start again."""

    code = "invalid_settings"


class RequestError(PocketTTSError):
    """The request is wrong and would fail again. `field` names the part, where one is at fault."""

    code = "invalid_request"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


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
        super().__init__("The server is stopping. Try again when it is back.")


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
