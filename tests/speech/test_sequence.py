"""Reading ahead: what an engine is told to expect, and that nothing else changes."""

import asyncio
import random
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.server import open_parts, until
from tests.support.tone import FRAME, RATE, ToneModel
from wyoming_pockettts.engines.base import Frame
from wyoming_pockettts.errors import BusyError, LimitError, SynthesisError
from wyoming_pockettts.speech import reading
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.stream import PartSequence

NAMES = ["Anna", "Bert", "Cleo", "Dirk", "Emma", "Finn", "Gail", "Hugo", "Iris", "Jack"]
SENTENCES = [f"{name} has come home." for name in NAMES]
# More than the scheduler makes for a reader who has stopped, so it is still being spoken.
LONG = "word " * 45 + "end."


class RecordingModel(ToneModel):
    """Cuts pieces after each comma, and notes what it is told."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.prepared, self.planned, self.told, self.open, self.met = set(), [], [], [], []
        self.most_open = 0

    def prepare(self, source):
        super().prepare(source)
        self.prepared.add(source)

    def split(self, text):
        self.planned.append(text)
        return text.replace(", ", ",|").split("|")

    @contextmanager
    def expect(self, utterance):
        assert utterance.source in self.prepared
        self.told.append(utterance)
        self.open.append(utterance)
        self.most_open = max(self.most_open, len(self.open))
        yield
        self.open.remove(utterance)

    def synthesize(self, utterance):
        frames = super().synthesize(utterance)
        first = next(frames)
        if utterance in self.open:
            self.met.append(utterance)
        yield first
        yield from frames


@pytest.fixture
def tone():
    return RecordingModel()


@pytest.fixture
async def parts(make_settings, tone):
    settings = make_settings(seed=None, lead_in=0.1, max_requests=1)
    async with open_parts(settings, [tone], warm=False) as opened:
        yield opened


def texts(utterances):
    return [utterance.text for utterance in utterances]


async def listen(speech, chunks=3):
    """The lead-in, the first audio, and one more, which shows that the first is out."""
    return [await anext(aiter(speech)) for _ in range(chunks)]


async def finish(speech):
    async for _ in speech:
        pass


async def settle(parts):
    """Let anything happen that is going to: each round passes through the loop and a thread."""
    for _ in range(10):
        await parts.voices.listing()


async def test_nothing_is_read_ahead_until_the_first_audio_is_out(service, parts, tone):
    async with service.speak(Request(text=f"[chime] {LONG[:-1]}, and more. Next one.")) as speech:
        while not tone.frames_made:
            await listen(speech, 1)
        await settle(parts)
        assert (len(tone.planned), tone.told) == (1, [])
        await listen(speech, 1)
        await until(lambda: texts(tone.open) == ["and more.", "Next one."])


async def test_five_sentences_are_planned_ahead_and_no_audio_is_made(service, parts, tone):
    async with service.speak(Request(text=" ".join([LONG, *SENTENCES]))) as speech:
        await listen(speech)
        await until(lambda: len(tone.open) == 5)
        await settle(parts)
        assert texts(tone.open) == tone.planned[1:] == SENTENCES[:5]
        assert texts(tone.utterances) == [LONG]
        await finish(speech)
    assert tone.told == tone.met == tone.utterances[1:]
    assert not tone.open


async def test_seven_pieces_are_expected_at_once_and_the_rest_in_their_turn(service, parts, tone):
    text = f"{LONG[:-1]}, then. " + " ".join(f"{name}, come, please." for name in NAMES[:4])
    async with service.speak(Request(text=text)) as speech:
        await listen(speech)
        await until(lambda: len(tone.planned) == 5)
        await settle(parts)
        assert texts(tone.open) == [
            "then.",
            "Anna,",
            "come,",
            "please.",
            "Bert,",
            "come,",
            "please.",
        ]
        await finish(speech)
    assert tone.most_open == 7
    assert tone.told == tone.met == tone.utterances[1:]


async def test_what_the_cache_will_give_is_not_expected(service, tone):
    await service.synthesize(Request(text=SENTENCES[1]))
    await service.synthesize(Request(text=" ".join([LONG, *SENTENCES[:3], SENTENCES[0]])))
    assert texts(tone.told) == texts(tone.utterances[2:]) == [SENTENCES[0], SENTENCES[2]]


async def test_a_second_try_is_not_expected_and_leaves_nothing_open(service, tone):
    def silent_once(_, index):
        silence = Frame(samples=np.zeros(FRAME, np.float32), sample_rate=RATE, offset=index * FRAME)
        return silence if len(tone.utterances) == 2 else None

    tone.before_frame = silent_once
    await service.synthesize(Request(text=f"{LONG} {SENTENCES[0]}"))
    assert texts(tone.utterances[1:]) == [SENTENCES[0]] * 2
    assert (tone.told, tone.open) == ([tone.utterances[1]], [])


async def test_streamed_text_is_planned_as_it_arrives(service, parts, tone, monkeypatch):
    monkeypatch.setattr(reading, "STALL_SECONDS", 0)
    arrivals = asyncio.Queue()

    async def text():
        while chunk := await arrivals.get():
            yield chunk

    arrivals.put_nowait(f"{LONG} Anna has")
    async with service.speak(Request(text=text())) as speech:
        await listen(speech)
        arrivals.put_nowait(" come home. It costs 3.")
        await until(lambda: texts(tone.open) == [SENTENCES[0]])
        # Its wait for text neither frees its place nor cuts a sentence, as it is still speaking.
        with pytest.raises(BusyError):
            await service.synthesize(Request(text="Hello."))
        await settle(parts)
        arrivals.put_nowait("5 points.")
        arrivals.put_nowait(None)
        await finish(speech)
    assert texts(tone.utterances[2:]) == ["It costs three point five points."]


async def test_a_stream_that_has_run_dry_stalls_and_frees_its_place(
    service, parts, tone, monkeypatch
):
    monkeypatch.setattr(reading, "STALL_SECONDS", 0)

    async def text():
        yield f"{LONG} {SENTENCES[0]}"
        await asyncio.Event().wait()

    async with service.speak(Request(text=text())) as speech, asyncio.timeout(20):
        listening = asyncio.create_task(finish(speech))
        await until(lambda: speech.progress > 0.98)
        assert texts(tone.utterances) == [LONG, SENTENCES[0]]
        await until(lambda: len(list(parts.live.current.cache_folder.glob("audio/*.pcm"))) == 2)
        await settle(parts)
        assert (await service.synthesize(Request(text="Hello."))).pcm
        listening.cancel()
        await asyncio.wait([listening])


async def test_a_later_notice_and_error_come_when_they_are_reached(service, parts, tone):
    def split(text):
        if "Bert" in text:
            raise ValueError("Bert is unreadable.")
        return [text]

    tone.split = split
    text = f"{LONG} [voice nobody] Anna is home. [voice marius] Bert is not. Nor is Cleo."
    async with service.speak(Request(text=text)) as speech:
        await listen(speech)
        await until(lambda: len(tone.prepared) == 2)
        assert speech.notices == [] == list(parts.monitor.status().notices)
        with pytest.raises(SynthesisError, match="Bert is unreadable"):
            await finish(speech)
    assert "no voice 'nobody'" in speech.notices[0]
    assert texts(tone.utterances) == [LONG, "Anna is home."]


@pytest.mark.parametrize("failure", [LimitError, asyncio.CancelledError])
async def test_a_stream_that_fails_is_spoken_up_to_there(failure, service, parts, tone):
    async def text():
        yield f"{LONG} {SENTENCES[0]} And "
        if failure is not LimitError:
            raise failure
        yield "x" * parts.live.current.max_text_chars

    with pytest.raises(failure):
        await service.synthesize(Request(text=text()))
    assert texts(tone.utterances) == [LONG, SENTENCES[0]]


async def test_another_model_is_loaded_only_when_it_is_reached(settings, tone):
    other = RecordingModel("other", voices=("juergen",))
    text = f"{LONG} [voice juergen] Anna is home. [voice marius] Bert is not."
    async with (
        open_parts(settings, [tone, other], warm=False) as parts,
        parts.service.speak(Request(text=text)) as speech,
    ):
        await listen(speech)
        await until(lambda: [piece.source.preset for piece in tone.open] == ["marius"])
        assert other.loads == 0
        await finish(speech)
    assert (texts(other.utterances), other.told) == (["Anna is home."], [])


@pytest.mark.parametrize("stuck", [False, True])
async def test_cancelling_leaves_nothing_open(stuck, service, parts, tone):
    proceed, ended = threading.Event(), asyncio.Event()

    async def text():
        try:
            yield " ".join([LONG, *SENTENCES[:2], "[voice marius] Late. " * stuck, "And "])
            await asyncio.Event().wait()
        finally:
            ended.set()

    def prepare(source):
        tone.prepared.add(source)
        return source.preset == "marius" and proceed.wait()

    async def request():
        async with service.speak(Request(text=text())) as speech:
            await listen(speech)
            await asyncio.Event().wait()

    tone.prepare = prepare
    await settle(parts)
    before, task = asyncio.all_tasks(), asyncio.create_task(request())
    try:
        await until(lambda: len(tone.open) == 2 and len(tone.prepared) == 1 + stuck)
        task.cancel()
        await asyncio.wait([task])
        assert not tone.open
    finally:
        proceed.set()
    await until(lambda: asyncio.all_tasks() <= before)
    assert stuck or ended.is_set()
    assert len(tone.told) == 2


@pytest.mark.parametrize("seed", range(5))
async def test_the_audio_is_the_same_as_without_reading_ahead(seed, make_settings, monkeypatch):
    tags = ["[pause 0.2s]", "[chime]", "[voice marius]", "[speed 2]", "Well, well, yes.", "🙂."]
    text = " ".join(random.Random(seed).choices(SENTENCES + tags, k=20))

    async def spoken():
        tone = RecordingModel()
        async with open_parts(make_settings(cache=False), [tone], warm=False) as parts:
            audio = await parts.service.synthesize(Request(text=text, seed=1))
        assert (tone.told, tone.open) == (tone.met, [])
        return audio, bool(tone.told)

    audio, told = await spoken()
    assert told
    monkeypatch.setattr(PartSequence, "read_ahead", lambda _: None)
    assert await spoken() == (audio, False)
