"""The client of the speech-to-text service, which users know as the listener."""

import asyncio
import re
from dataclasses import dataclass

from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.info import Describe, Info

from wyoming_pockettts.audio.pcm import SAMPLE_BYTES, Resampler, from_pcm, silence, to_pcm
from wyoming_pockettts.errors import PocketTTSError, RequestError
from wyoming_pockettts.speech.request import Audio
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.system.network import split_address
from wyoming_pockettts.system.wire import encode, optional, read_event

DESCRIBE_SECONDS = 10.0
TRANSCRIBE_SECONDS = 120.0  # A Raspberry Pi can take a minute.
MAX_TRANSCRIPT_CHARS = 300
_MAX_EVENT_BYTES = 2**18
_RATE = 16_000
_CHUNK_BYTES = 4096
_MARGIN_SECONDS = 0.3  # Without silence around it, a word's first sound is often missed.


class TranscriberError(PocketTTSError):
    """The speech-to-text service cannot be used just now."""

    code = "listener_failed"


class TranscriberLanguageError(TranscriberError):
    """The service works, but not in this language."""

    code = "listener_language"


@dataclass(frozen=True)
class Transcriber:
    """Each call is one connection, which cancelling closes. Calls raise TranscriberError."""

    uri: str

    async def languages(self) -> dict[str, str]:
        """Those that it offers to write down, each with the program's name and version."""
        answer = await self._ask([Describe().event()], "info", DESCRIBE_SECONDS)
        try:
            programs = Info.from_event(answer).asr
            known = {
                base_language(code): f"{program.name} {program.version or ''}".strip()[:80]
                for program in programs
                for model in program.models
                # Whisper's English models are offered for all languages.
                for code in (["en"] if re.search(r"\.en\b", model.name) else model.languages)
            }
        except (TypeError, ValueError, LookupError, AttributeError, AssertionError):
            known = {}
        if not known:
            raise self._failure("offers no speech-to-text", "Name a service such as Whisper")
        return known

    async def describe(self, language: str) -> str:
        """The program's name and version, if it offers to write down `language`."""
        known = await self.languages()
        if base_language(language) not in known:
            raise TranscriberLanguageError(
                f"The listener at {self.uri} does not know the language {language}, only "
                f"{', '.join(sorted(known))[:100]}.",
                f"Give it a model for {language}.",
            )
        return known[base_language(language)]

    async def transcribe(self, audio: Audio, language: str) -> str:
        events = await asyncio.to_thread(_request, audio, base_language(language))
        answer = await self._ask(events, "transcript", TRANSCRIBE_SECONDS)
        text = answer.data.get("text")
        if not isinstance(text, str):
            raise self._failure("sent a transcript without text", "See its log")
        return " ".join((optional(answer.data, "text", str) or "").split())[:MAX_TRANSCRIPT_CHARS]

    async def _ask(self, events: list[Event], wanted: str, seconds: float) -> Event:
        try:
            async with asyncio.timeout(seconds):
                return await self._exchange(encode(*events), wanted)
        except TimeoutError:
            cure = "Restart it, or give it a smaller model"
            raise self._failure(f"did not answer within {seconds:g} seconds", cure) from None
        except OSError as error:
            raise self._failure("cannot be reached", "Check that it is running") from error
        except RequestError as error:
            raise self._failure("does not speak Wyoming", "Check the port") from error

    async def _exchange(self, message: bytes, wanted: str) -> Event:
        host, port = split_address(self.uri.removeprefix("tcp://"))
        reader, writer = await asyncio.open_connection(host, port, limit=_MAX_EVENT_BYTES)
        try:
            writer.write(message)
            while event := await read_event(reader, _MAX_EVENT_BYTES):
                if event.type == wanted:
                    return event
                if event.type == "error":
                    reason = str(event.data.get("text"))[:200]
                    raise self._failure(f"refused ({reason!r})", "See its log")
                await asyncio.sleep(0)  # A flood of other events must not hold the loop.
            raise self._failure("hung up without an answer", "See its log")
        finally:
            writer.transport.abort()

    def _failure(self, what: str, cure: str) -> TranscriberError:
        return TranscriberError(
            f"The listener at {self.uri} {what}, so speech is not checked.",
            f"{cure}, or else change the listener or switch it off.",
            setting="listener",
        )


def _request(audio: Audio, language: str) -> list[Event]:
    samples = Resampler(audio.sample_rate, _RATE).push(from_pcm(audio.pcm), last=True)
    margin = silence(_MARGIN_SECONDS, _RATE)
    pcm, form = margin + to_pcm(samples) + margin, (_RATE, SAMPLE_BYTES, 1)
    chunks = (pcm[start : start + _CHUNK_BYTES] for start in range(0, len(pcm), _CHUNK_BYTES))
    return [
        Transcribe(language=language).event(),
        AudioStart(*form).event(),
        *(AudioChunk(*form, chunk).event() for chunk in chunks),
        AudioStop().event(),
    ]
