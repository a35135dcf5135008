"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """Only "fail" stops something that the settings ask for. `cure` says what to do."""

    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    cure: str = ""


def from_message(
    check: str, status: Literal["warn", "fail"], message: object, usual_cure: str = ""
) -> Finding:
    """An error's text gives the cause first, and the cure after it."""
    cause, stop, cure = str(message).partition(". ")
    return Finding(check, status, cause + stop.strip(), cure or usual_cure)
