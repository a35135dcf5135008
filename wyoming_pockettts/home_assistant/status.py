"""How the connection to Home Assistant is doing."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class HomeStatus:
    """`off` means that no access is set. With `not_admin`, speakers work but events do not."""

    state: Literal["off", "connecting", "connected", "unreachable", "token_refused", "not_admin"]
    problem: str | None = None
