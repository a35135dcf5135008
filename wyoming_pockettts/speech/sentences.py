"""A sentence's audio: from the cache, or else from its engine and then into the cache."""

import asyncio
import hashlib
import logging
import os
import threading
import zlib
from collections import OrderedDict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from wyoming_pockettts.audio.finishing import FINISHING_VERSION
from wyoming_pockettts.errors import SynthesisError
from wyoming_pockettts.models.scheduler import Recipient
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.plan import SentencePlan, plan_clauses, plan_sentence
from wyoming_pockettts.speech.rendering import Rendering
from wyoming_pockettts.speech.request import Priority, Request
from wyoming_pockettts.system.files import remove_abandoned, write_atomically
from wyoming_pockettts.system.threads import Workers
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.text.segments import Sentence
from wyoming_pockettts.version import VERSION
from wyoming_pockettts.voices.resolver import LoadedVoice
from wyoming_pockettts.voices.store.folder import VoiceFile, audio_prefix

_CHUNK_BYTES = 16384
_LOGGER = logging.getLogger(__name__)

MAX_SENTENCE_BYTES = 4 * 2**20
_BLOCK_BYTES = 4096  # The least that a file takes, which also bounds the number of entries.


def cache_key(*parts: object) -> str:
    """A name for the sound that `parts` decide. Another version may finish audio differently."""
    return hashlib.sha256(ascii((VERSION, FINISHING_VERSION, parts)).encode()).hexdigest()[:40]


class AudioCache:
    """Finished sentences on disk, the least recently used dropped first.

    Blocking and thread-safe. A damaged, missing or unwritable file is only a miss.
    """

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache_folder / "audio"
        self._max_bytes = settings.max_cache_mb * 2**20
        self._sizes: OrderedDict[str, int] = OrderedDict()
        self._total = 0
        self._warned = False
        self._lock = threading.Lock()

    def open(self) -> None:
        """Count what earlier runs left."""
        remove_abandoned(self._folder)
        found = []
        for path in self._folder.glob("*.pcm"):
            with suppress(OSError):
                stat = path.stat()
                found.append((stat.st_mtime_ns, path.stem, stat.st_size))
        for _, key, size in sorted(found):
            self._note_use(key, size)

    def __contains__(self, key: str | None) -> bool:
        """Whether this process has seen the sentence here. Does not block."""
        return key in self._sizes

    def look_for(self, key: str) -> None:
        """Take note of the sentence if it is there, as another process may have put it."""
        with suppress(OSError):
            self._note_use(key, self._path(key).stat().st_size)

    def get(self, key: str) -> bytes | None:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        pcm = content[4:]
        if not pcm or content[:4] != _checksum(pcm):
            return None
        with suppress(OSError):
            os.utime(self._path(key))
        self._note_use(key, len(content))
        return pcm

    def put(self, key: str, pcm: bytes) -> None:
        try:
            # The checksum catches what a power cut leaves, so the disk need not be waited for.
            write_atomically(self._path(key), _checksum(pcm) + pcm, durable=False)
        except OSError as error:
            if not self._warned:
                _LOGGER.warning("Cannot cache audio in %s: %s", self._folder, error.strerror)
            self._warned = True
        else:
            self._warned = False
            self._note_use(key, len(pcm) + 4)

    def clear(self) -> int:
        """Delete every sentence, and return how many there were."""
        with self._lock:
            self._sizes.clear()
            self._total = 0
            paths = list(self._folder.glob("*.pcm"))
            for path in paths:
                path.unlink(missing_ok=True)
        return len(paths)

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.pcm"

    def _note_use(self, key: str, size: int) -> None:
        with self._lock:
            size = max(size, _BLOCK_BYTES)
            self._total += size - self._sizes.pop(key, 0)
            self._sizes[key] = size
            while self._total > self._max_bytes:
                oldest, freed = self._sizes.popitem(last=False)
                self._total -= freed
                with suppress(OSError):
                    self._path(oldest).unlink()


def _checksum(pcm: bytes) -> bytes:
    return zlib.crc32(pcm).to_bytes(4, "little")


class Sentences:
    """Shared by all requests. Making it blocks; then use it from the event loop."""

    def __init__(self, live: LiveSettings, rules: TextRules, metrics: Metrics) -> None:
        self._live, self._rules, self._metrics = live, rules, metrics
        self._planners = Workers(live.current.max_requests)
        self._cache = AudioCache(live.current)
        if live.current.cache:
            self._cache.open()

    def close(self) -> None:
        self._planners.close()

    async def plan(
        self, sentence: Sentence, voice: LoadedVoice, request: Request, rate: int
    ) -> SentencePlan:
        def work() -> SentencePlan:
            settings = self._live.current
            plan = plan_sentence(
                sentence, voice, request, rate=rate, settings=settings, rules=self._rules
            )
            is_job = request.priority is Priority.JOB
            if not (settings.cache and plan.pieces) or request.raw or is_job:
                return plan
            self._cache.look_for(key := _key(plan))
            return replace(plan, key=key)

        try:
            # Those who wait for the same clone or download share one thread.
            return await self._planners.run((voice.model.name, voice.voice.source), work)
        except OSError as error:
            raise SynthesisError(
                f"The voice cannot be read or stored: {error}.", "Check the data folder."
            ) from error

    async def clauses(self, plan: SentencePlan) -> list[SentencePlan]:
        """The sentence in clauses, each of which is cached as a sentence is."""

        def work() -> list[SentencePlan]:
            plans = [replace(each, key=plan.key and _key(each)) for each in plan_clauses(plan)]
            for key in filter(None, (each.key for each in plans)):
                self._cache.look_for(key)
            return plans

        try:
            return await self._planners.run((plan.voice.model.name, plan.voice.voice.source), work)
        except OSError:
            return [plan]

    def is_cached(self, plan: SentencePlan) -> bool:
        return plan.key in self._cache

    async def cached(self, plan: SentencePlan) -> bytes | None:
        if plan.key and self.is_cached(plan):
            return await self._planners.run(plan.key, partial(self._cache.get, plan.key))
        return None

    async def audio(
        self, rendering: Rendering, recipient: Recipient
    ) -> AsyncGenerator[bytes, None]:
        """`rendering` runs only if the cache does not have its sentence."""
        plan, key = rendering.plan, rendering.plan.key
        if pcm := await self.cached(plan):
            self._metrics.cache_hits.inc()
            for chunk in hand_out(pcm, recipient):
                yield chunk
            return
        self._metrics.cache_misses.inc(key is not None)
        kept = bytearray()
        async with aclosing(plan.voice.loaded.scheduler.run(rendering.steps(), recipient)) as steps:
            async for chunk in steps:
                yield chunk
                if key and len(kept) <= MAX_SENTENCE_BYTES:
                    kept += chunk
        plan.voice.loaded.measure.note(
            chars=len(plan.utterance.text),
            audio_seconds=rendering.seconds,
            work_seconds=rendering.work_seconds,
        )
        # A sentence that ran to its cap is kept only if saying it again would give the same.
        repeatable = plan.seed is not None or plan.utterance.sampling.temperature == 0
        sound = rendering.faults <= ({"capped"} if repeatable else set())
        if key and sound and 0 < len(kept) <= MAX_SENTENCE_BYTES:
            await self.store(plan, bytes(kept))

    async def store(self, plan: SentencePlan, pcm: bytes) -> None:
        await asyncio.to_thread(_store, self._cache, plan, pcm)

    async def forget_all(self) -> int:
        """Empty the cache, and return how many sentences it held."""
        return await asyncio.to_thread(self._cache.clear)


def hand_out(pcm: bytes, recipient: Recipient) -> Iterator[bytes]:
    """Audio that needs no engine, in chunks. The scheduler must know that the recipient has it."""
    recipient.give(len(pcm))
    return (pcm[start : start + _CHUNK_BYTES] for start in range(0, len(pcm), _CHUNK_BYTES))


def voice_prefix(plan: SentencePlan) -> str:
    """How the name of any audio in its voice begins, so that it goes with that. Raises OSError."""
    file = plan.utterance.source.file if plan.voice.voice.stored else None
    return audio_prefix(VoiceFile.at(file, file.stat()) if file else None)


def _store(cache: AudioCache, plan: SentencePlan, pcm: bytes) -> None:
    with suppress(OSError):
        if (key := _key(plan)) == plan.key:  # Else its voice was replaced or deleted meanwhile.
            cache.put(key, pcm)


def _key(plan: SentencePlan) -> str:
    source = plan.utterance.source
    files = [path.stat() for path in (source.sample, source.state) if path]
    return voice_prefix(plan) + cache_key(
        plan.voice.loaded.engine.fingerprint,
        replace(plan.utterance, seed=-1 if plan.seed is None else plan.seed),
        (plan.speed, plan.volume, plan.sample_rate),
        [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in files],
    )
