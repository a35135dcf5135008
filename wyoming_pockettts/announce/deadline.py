"""A moment to come, on a machine whose clock may be set at any time."""

import time
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Deadline:
    """A time of day follows the clock when it is set. A duration takes no notice."""

    unix: float  # As the clock stood when it was made.
    monotonic: float | None = None  # Only for a duration.

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(time.time() + seconds, time.monotonic() + seconds)

    def remaining(self) -> float:
        if self.monotonic is None:
            return self.unix - time.time()
        return self.monotonic - time.monotonic()

    def passed(self) -> bool:
        return self.remaining() <= 0

    def for_storing(self) -> float:
        """The Unix time by the clock as it stands now, as only that outlasts a restart."""
        return round(time.time() + self.remaining(), 3)
