"""How fast a model really speaks on this machine, as of late."""

from collections import deque

# Below this, a stream is held back at least a little.
SAFE_SPEED = 1.5
# Below this, listeners notice the waits.
SLOW_SPEED = 1.1
# Unhurried speech, until the model has shown its own pace.
_USUAL_SECONDS_PER_CHAR = 0.075
# What a sentence takes to begin and to end, in characters.
_EDGE_CHARS = 10
_REMEMBERED_SENTENCES = 32
_COMPARED_SENTENCES = 6
_LEAST_MEASURED_SECONDS = 0.3


class SpeedMeasure:
    """Learns from each sentence that the model speaks. Use it from the event loop only."""

    def __init__(self) -> None:
        self.cost = 0.0  # Seconds of work for a second of audio; 0 until it is known.
        self._speeds: deque[float] = deque(maxlen=2)
        self._lengths: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_SENTENCES)

    @property
    def speed(self) -> float | None:
        """In times real time."""
        return round(1 / self.cost, 2) if self.cost else None

    @property
    def stays_slow(self) -> bool:
        """One slow sentence may be a passing load. Two in a row are not."""
        return len(self._speeds) == 2 and max(self._speeds) < SLOW_SPEED

    def note(self, *, chars: int, audio_seconds: float, work_seconds: float) -> None:
        if audio_seconds < _LEAST_MEASURED_SECONDS:
            return
        self._lengths.appendleft((chars, audio_seconds))
        if work_seconds <= 0:
            return
        cost = work_seconds / audio_seconds
        # A gap is worse than a wait, so bad news counts at once, and good news by halves.
        self.cost = max(cost, (cost + self.cost) / 2)
        self._speeds.append(1 / cost)

    def longest_seconds(self, chars: int) -> float:
        """How long a sentence may turn out, going by the most drawn-out of similar ones."""
        alike = sorted(self._lengths, key=lambda known: abs(known[0] - chars))[:_COMPARED_SENTENCES]
        paces = [seconds / (length + _EDGE_CHARS) for length, seconds in alike]
        if len(paces) < _COMPARED_SENTENCES:
            paces.append(_USUAL_SECONDS_PER_CHAR)
        return (chars + _EDGE_CHARS) * max(paces)
