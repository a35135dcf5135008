"""What the service counts and times."""

import time
from collections import deque
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

_RECENT_TIMINGS = 100


@dataclass(frozen=True)
class Timing:
    """How soon one request began to speak, and the Unix time at which it did."""

    at: float
    first_audio_seconds: float


class Metrics:
    """Prometheus metrics, and the latest timings for the web page and MQTT."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.recent: deque[Timing] = deque(maxlen=_RECENT_TIMINGS)
        self._first_audio = Histogram(
            "pockettts_first_audio_seconds",
            "Time to first audio, less any wait for the text.",
            buckets=(0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5),
            registry=registry,
        )
        self.speed = Histogram(
            "pockettts_real_time_factor",
            "Seconds of audio per second of the engine's work, per sentence.",
            buckets=(0.5, 1, 2, 5, 10, 20, 50),
            registry=registry,
        )
        self.queue = Gauge(
            "pockettts_queue_length", "Requests speaking or waiting.", registry=registry
        )

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"pockettts_{name}", meaning, labels, registry=registry)

        self.requests = counter("requests", "Requests of every outcome.")
        self.cancellations = counter("cancellations", "Requests whose listener left early.")
        self.errors = counter("errors", "Requests that failed.", "code")
        self.audio_seconds = counter("audio_seconds", "Audio handed out.")
        self.cache_hits = counter("cache_hits", "Sentences that came from the cache.")
        self.cache_misses = counter("cache_misses", "Sentences that were not in the cache.")
        self.guarded = counter(
            "guarded_pieces", "Pieces that were silent, short or capped.", "fault", "action"
        )

    def note_first_audio(self, seconds: float) -> None:
        self._first_audio.observe(seconds)
        self.recent.append(Timing(time.time(), seconds))

    def render(self) -> bytes:
        """All metrics in Prometheus's text format."""
        return generate_latest(self.registry)
