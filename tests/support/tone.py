"""An instant engine for testing everything around the engines. It hums; it does not speak."""

import hashlib
import threading
from contextlib import nullcontext

import numpy as np

from wyoming_pockettts.engines.base import Attribution, Frame, Preset
from wyoming_pockettts.errors import VoiceError

RATE = 24000
FRAME = 1920


class ToneModel:
    """Hums one frame per four letters, at a pitch that the text, speaker and seed decide.

    `before_frame(utterance, index)` runs on the worker before each frame. It may block or raise,
    or return a Frame to send in its place. `before_load(progress)` may block or raise too.
    """

    attribution = Attribution(name="The tests", url="https://example.org/tone")
    piece_bytes = 2**20

    def __init__(
        self,
        name="tone",
        languages=("en",),
        *,
        kind="pocket",
        voices=("alba", "marius"),
        sample_rate=RATE,
        follows_instructions=False,
        before_frame=None,
        before_load=None,
        memory_bytes=2**20,
        interleaves=True,
    ):
        self.name, self.languages, self.kind, self.voices = name, languages, kind, voices
        self.sample_rate, self.follows_instructions = sample_rate, follows_instructions
        self.before_frame, self.before_load = before_frame, before_load
        self.memory_bytes, self.interleaves, self.workers = memory_bytes, interleaves, 1
        self.fingerprint = name
        self.utterances = []
        self.frames_made = self.loads = self.closes = 0
        self.utterance_closed = threading.Event()

    def presets(self):
        return [Preset(name=name, language=self.languages[0]) for name in self.voices]

    def refusal(self, source):
        if source.design or (source.preset and source.preset not in self.voices):
            return VoiceError(f"The model {self.name} has no such voice.")
        return None

    def disk_bytes(self):
        return 1

    def download(self, progress):
        pass

    def remove(self):
        pass

    def load(self, progress):
        if self.before_load:
            self.before_load(progress)
        self.loads += 1
        return self

    def prepare(self, source):
        if reason := self.refusal(source):
            raise reason

    def split(self, text):
        return text.split(" | ")

    def expect(self, utterance):
        return nullcontext()

    def synthesize(self, utterance):
        self.utterances.append(utterance)
        identity = ascii((self.name, utterance.text, utterance.source, utterance.seed))
        pitch = 150 + int.from_bytes(hashlib.sha256(identity.encode()).digest()[:2], "big") / 300
        count = max(2, len(utterance.text) // 4)
        try:
            for index in range(min(count, utterance.sampling.max_frames or count)):
                planted = self.before_frame(utterance, index) if self.before_frame else None
                times = (index * FRAME + np.arange(FRAME)) / self.sample_rate
                samples = (0.15 * np.sin(2 * np.pi * pitch * times)).astype(np.float32)
                self.frames_made += 1
                if isinstance(planted, Frame):
                    yield planted
                else:
                    yield Frame(samples=samples, sample_rate=self.sample_rate, offset=index * FRAME)
        finally:
            self.utterance_closed.set()

    def export(self, source, path):
        path.write_text(repr(source))

    def close(self):
        self.closes += 1
