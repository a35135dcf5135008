"""How long to wait before trying again."""


class Waits:
    """Seconds that double from `first` up to `longest`."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = min(first, longest)
        self._longest = longest

    def next(self) -> float:
        seconds, self._next = self._next, min(self._next * 2, self._longest)
        return seconds

    def reset(self) -> None:
        """After a success."""
        self._next = self._first
