"""A model that hums each text at a pitch of its own, and a Wyoming service that reads the pitch."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import numpy as np
from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info

from tests.support.tone import ToneModel
from wyoming_pockettts.audio.pcm import from_pcm
from wyoming_pockettts.engines.base import Frame

_LOWEST_HZ, _STEP_HZ = 200, 10
_TEXTS = {}


def read_pitch(pcm, rate=24000):
    """The text that was hummed."""
    strongest_hz = np.abs(np.fft.rfft(from_pcm(pcm), 2 * rate)).argmax() / 2
    place = round((strongest_hz - _LOWEST_HZ) / _STEP_HZ)
    return next((text for text, own in _TEXTS.items() if own == place), "")


class HummingModel(ToneModel):
    """`says(utterance)` gives what really comes out."""

    def __init__(self, *names, says=lambda utterance: utterance.text, **options):
        super().__init__(*names, **options)
        self.says = says

    def synthesize(self, utterance):
        place = _TEXTS.setdefault(self.says(utterance), len(_TEXTS))
        pitch = _LOWEST_HZ + _STEP_HZ * place
        assert pitch < 7500, "too many different texts"
        for frame in super().synthesize(replace(utterance, text=utterance.text.ljust(12))):
            times = (frame.offset + np.arange(len(frame.samples))) / frame.sample_rate
            samples = (0.15 * np.sin(2 * np.pi * pitch * times)).astype(np.float32)
            yield Frame(samples=samples, sample_rate=frame.sample_rate, offset=frame.offset)


class PitchReader:
    """`hears(text)` gives what it writes down. `fault` is hang, error, close or http."""

    def __init__(self, languages=("en", "de"), model="small", hears=lambda text: text):
        self.languages, self.model, self.hears = languages, model, hears
        self.fault = None
        self.clips = []  # The language and the text of each.
        self.connections = self.open = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.uri = f"tcp://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        self.connections += 1
        self.open += 1
        language, pcm = None, b""
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            if self.fault == "http":
                writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            while event := await async_read_event(reader):
                language = event.data.get("language", language)
                pcm += event.payload or b""
                if event.type == "describe":
                    await async_write_event(self._info().event(), writer)
                elif event.type == "audio-stop" and self.fault != "hang":
                    if self.fault != "close":
                        await async_write_event(self._answer(pcm, language).event(), writer)
                    break
        writer.close()
        self.open -= 1

    def _answer(self, pcm, language):
        if self.fault == "error":
            return Error("Out of memory")
        self.clips.append((language, text := read_pitch(pcm, 16000)))
        return Transcript(self.hears(text))

    def _info(self):
        common = {"attribution": Attribution("", ""), "installed": True, "description": ""}
        model = AsrModel(name=self.model, languages=list(self.languages), version="1", **common)
        programs = [AsrProgram(name="pitch", models=[model], version="1", **common)]
        return Info(asr=programs if self.languages else [])
