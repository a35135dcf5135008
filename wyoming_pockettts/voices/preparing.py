"""Makes a voice ready before it speaks, and remembers those that fail."""

import asyncio
import logging
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import ModelError, PocketTTSError, SynthesisError, VoiceError
from wyoming_pockettts.models.pool import FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS, ModelPool
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.store.index import VoiceIndex

_LOGGER = logging.getLogger(__name__)

_MOST_FAILURES = 1024


@dataclass(frozen=True)
class _Failure:
    error: PocketTTSError
    wait: float
    retry_at: float


class VoicePreparer:
    """Each try may start a process, so they are shared and spaced out. Use it from the loop."""

    def __init__(self, models: Mapping[str, Model], index: VoiceIndex, pool: ModelPool) -> None:
        self._models, self._index, self._pool = models, index, pool
        self._tries: dict[Hashable, asyncio.Task[None]] = {}
        self._failures: dict[Hashable, _Failure] = {}
        self._ready_presets: set[Hashable] = set()

    def failure(self, voice: Voice) -> PocketTTSError | None:
        """Why the last try failed, if it did."""
        failure = self._failures.get(self.identity(voice))
        return failure.error if failure else None

    async def prepare(self, voice: Voice, *, await_retry: bool = True) -> PocketTTSError | None:
        """Returns why the voice cannot speak. Cancelling leaves the work running."""
        key = self.identity(voice)
        if key in self._ready_presets:
            return None
        failure = self._failures.get(key)
        if key not in self._tries and not (failure and time.monotonic() < failure.retry_at):
            self._tries[key] = asyncio.create_task(self._try(voice, key))
        if key in self._tries and (await_retry or not failure):
            await asyncio.wait([self._tries[key]])
        failure = self._failures.get(key)
        return failure.error if failure else None

    def identity(self, voice: Voice) -> Hashable:
        """A new recording under an old name is a new voice."""
        return voice.model, voice.source, self._index.file_at(voice.source.file)

    async def close(self) -> None:
        for task in self._tries.values():
            task.cancel()
        await asyncio.gather(*self._tries.values(), return_exceptions=True)

    async def _try(self, voice: Voice, key: Hashable) -> None:
        try:
            async with self._pool.use(self._models[voice.model]) as loaded:
                await in_own_thread(lambda: loaded.engine.prepare(voice.source))
        except (ModelError, SynthesisError, VoiceError) as error:
            self._note_failure(voice, key, error)
        except OSError as error:
            cause = SynthesisError(f"The voice cannot be read or stored: {error}")
            self._note_failure(voice, key, cause)
        except Exception:  # Whoever speaks in the voice meets it again, and reports it.
            _LOGGER.debug("Preparing %r was cut short", voice.name, exc_info=True)
        else:
            self._failures.pop(key, None)
            if voice.source.preset:
                self._ready_presets.add(key)
        finally:
            del self._tries[key]

    def _note_failure(self, voice: Voice, key: Hashable, error: PocketTTSError) -> None:
        before = self._failures.pop(key, None)
        wait = min(2 * before.wait, LONGEST_RETRY_SECONDS) if before else FIRST_RETRY_SECONDS
        self._failures[key] = _Failure(error, wait, time.monotonic() + wait)
        if len(self._failures) > _MOST_FAILURES:
            del self._failures[next(iter(self._failures))]
        _LOGGER.error("The voice %r cannot be made. %s", voice.name, error)
