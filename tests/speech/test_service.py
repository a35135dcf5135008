"""One request's way through the service."""

import asyncio
import dataclasses
import threading

import numpy as np
import pytest

from tests.support.server import open_parts, until
from tests.support.tone import FRAME, RATE, ToneModel
from wyoming_pockettts.engines.base import Frame
from wyoming_pockettts.errors import BusyError, LimitError, RequestError, SynthesisError
from wyoming_pockettts.models.scheduler import MAX_UNREAD_BYTES
from wyoming_pockettts.speech import reading
from wyoming_pockettts.speech.request import Priority, Request

LONG = "word " * 40 + "end."


def count(parts, name, **labels):
    return parts.metrics.registry.get_sample_value(f"pockettts_{name}_total", labels) or 0


async def pcm(service, text, **options):
    return (await service.synthesize(Request(text=text, **options))).pcm


def silence(seconds):
    return bytes(2 * round(seconds * RATE))


async def test_sentences_get_a_gap_and_a_message_one_lead_in_and_tail(make_settings, service):
    first, second = await pcm(service, "Door open."), await pcm(service, "Close it.")
    settings = make_settings(sentence_silence=0.4, lead_in=0.3, tail=0.2)
    async with open_parts(settings, [ToneModel()]) as padded:
        assert await pcm(padded.service, "Door open. Close it.") == b"".join(
            [silence(0.3), first, silence(0.4), second, silence(0.2)]
        )
        assert await pcm(padded.service, "Door open. [pause 1.5s] Close it.") == b"".join(
            [silence(0.3), first, silence(1.5), second, silence(0.2)]
        )
        assert await pcm(padded.service, " ** 🙂 ") == b""


async def test_tags_change_voice_and_speed_and_play_a_chime(service, parts, tone):
    plain = await pcm(service, "The door is open.")
    assert len(await pcm(service, "[speed 2] The door is open.")) == pytest.approx(
        len(plain) / 2, 0.02
    )
    assert await pcm(service, "[chime] The door is open.") == parts.chimes.load(None, RATE) + plain
    tone.utterances.clear()
    await pcm(service, "One here. [voice marius] Two here.")
    assert [utterance.source.preset for utterance in tone.utterances] == ["alba", "marius"]


async def test_a_sentence_before_a_stall_is_spoken(service, monkeypatch):
    monkeypatch.setattr(reading, "STALL_SECONDS", 0.01)

    async def text():
        yield "The door is open."
        await asyncio.Event().wait()

    async with service.speak(Request(text=text())) as speech:
        assert await anext(aiter(speech))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"sample_rate": 16000}, "16000 Hz"),
        ({"samples": np.full(FRAME, np.nan, np.float32)}, "not numbers"),
        ({"offset": FRAME}, "starts at sample 1920"),
        ({"offset": 3 * FRAME}, "starts at sample 5760"),
    ],
)
async def test_a_broken_contract_ends_only_that_request(change, fault, service, tone):
    good = Frame(samples=np.full(FRAME, 0.9, np.float32), sample_rate=RATE, offset=2 * FRAME)
    tone.before_frame = lambda _, index: dataclasses.replace(good, **change) if index == 2 else None
    received = []

    async def listen():
        async with service.speak(Request(text=LONG, raw=True)) as speech:
            async for chunk in speech:
                received.append(chunk)  # noqa: PERF401 (what came before the error counts)

    with pytest.raises(SynthesisError, match=fault):
        await listen()
    assert len(b"".join(received)) == 2 * 2 * FRAME
    tone.before_frame = None
    assert await pcm(service, LONG)


@pytest.mark.parametrize("audible", [True, False])
async def test_closing_stops_the_work_within_a_frame(audible, service, parts, tone):
    reached, proceed = threading.Event(), threading.Event()

    def hold(_, index):
        if index == 3:
            reached.set()
            proceed.wait()
        return (
            None if audible else Frame(samples=np.zeros(0, np.float32), sample_rate=RATE, offset=0)
        )

    tone.before_frame = hold
    request = asyncio.create_task(pcm(service, LONG))
    await asyncio.to_thread(reached.wait)
    request.cancel()
    await asyncio.wait([request])
    proceed.set()
    await asyncio.to_thread(tone.utterance_closed.wait)
    assert tone.frames_made == 4
    assert count(parts, "cancellations") == 1
    assert not list(parts.live.current.cache_folder.glob("audio/*"))


async def test_a_slow_reader_pauses_only_its_own_speech(service, tone):
    async with service.speak(Request(text=LONG * 5, raw=True)) as speech:
        await anext(aiter(speech))
        await until(lambda: tone.frames_made * FRAME * 2 > MAX_UNREAD_BYTES)
        assert await pcm(service, "Hello.")
        assert tone.frames_made * FRAME * 2 < MAX_UNREAD_BYTES + 6 * FRAME * 2


@pytest.mark.parametrize("background", [False, True])
async def test_a_new_request_goes_before_one_that_is_ahead(background, service, parts, tone):
    order, reached, proceed = [], threading.Event(), threading.Event()

    def note(utterance, index):
        order.append(utterance.text)
        if utterance.text == LONG and index == 30:
            reached.set()
            proceed.wait()

    tone.before_frame = note
    long = asyncio.create_task(
        pcm(service, LONG, raw=True, priority=Priority.JOB if background else Priority.LIVE)
    )
    await asyncio.to_thread(reached.wait)
    short = asyncio.create_task(pcm(service, "Lights on, now."))
    await until(lambda: count(parts, "cache_misses"))
    proceed.set()
    await asyncio.gather(long, short)
    assert order[31:35] == ["Lights on, now."] * 3 + [LONG]


def silent_frame(index):
    return Frame(samples=np.zeros(FRAME, np.float32), sample_rate=RATE, offset=index * FRAME)


async def test_a_silent_piece_is_tried_again_with_another_seed(service, parts, tone):
    tone.before_frame = lambda _, index: silent_frame(index) if len(tone.utterances) == 1 else None
    assert any(await pcm(service, "Okay then."))
    assert len({utterance.seed for utterance in tone.utterances}) == 2
    assert count(parts, "guarded_pieces", fault="silent", action="retried") == 1


async def test_a_model_that_stays_silent_is_an_error(service, tone):
    tone.before_frame = lambda _, index: silent_frame(index)
    with pytest.raises(SynthesisError, match="silent in 3 tries"):
        await pcm(service, "Okay then.")


async def test_a_piece_that_ends_at_once_is_counted_and_not_cached(service, parts):
    assert await pcm(service, "word " * 12, max_frames=1)
    assert count(parts, "guarded_pieces", fault="short", action="cut") == 1
    assert not list(parts.live.current.cache_folder.glob("audio/*"))


async def test_a_capped_piece_is_counted_and_fades_out(service, parts, tone):
    loud = np.full(FRAME, 0.3, np.float32) * np.resize(np.float32([1, -1]), FRAME)
    tone.before_frame = lambda _, i: Frame(
        samples=loud, sample_rate=RATE, offset=i * FRAME, capped=True
    )
    samples = np.abs(np.frombuffer(await pcm(service, "Okay then."), "<i2"))
    assert samples[-1] < samples.max() / 50
    assert count(parts, "guarded_pieces", fault="capped", action="cut") == 1


async def test_limits_are_named(make_settings):
    async def streamed():
        while True:
            yield "more "

    settings = make_settings(max_text_chars=30, max_requests=1)
    async with open_parts(settings, [ToneModel()]) as parts:
        assert await pcm(parts.service, "a" * 30)
        for text in ("a" * 31, streamed()):
            with pytest.raises(LimitError, match="max-text-chars"):
                await pcm(parts.service, text)
        async with parts.service.speak(Request(text="Hello.")):
            with pytest.raises(BusyError, match="max-requests"):
                await pcm(parts.service, "Hello.")
        assert await pcm(parts.service, "a" * 31, priority=Priority.JOB)


@pytest.mark.parametrize("wrong", [{"speed": 0.1}, {"volume": float("nan")}, {"seed": -1}])
def test_a_value_out_of_range_names_its_field(wrong):
    with pytest.raises(RequestError) as caught:
        Request(text="Hello.", **wrong)
    assert caught.value.field in wrong


async def test_an_instruction_that_would_be_dropped_is_reported(service, parts):
    async with service.speak(Request(text="Hello.", instructions="Whisper.")) as speech:
        assert "does not follow instructions" in speech.notices[0]
    assert parts.monitor.status().notices == tuple(speech.notices)


async def test_requests_that_gave_up_on_a_slow_voice_hold_up_no_other(make_settings):
    tone, cloning, cloned = ToneModel(), threading.Event(), threading.Event()

    def prepare(speaker):
        if speaker.preset == "marius":
            cloning.set()
            cloned.wait(60)

    tone.prepare = prepare
    async with open_parts(make_settings(max_requests=2), [tone]) as parts:
        try:
            await pcm(parts.service, "Warm.")
            for _ in range(4):
                waiting = asyncio.create_task(pcm(parts.service, "Hello.", voice="marius"))
                await until(cloning.is_set)
                assert await asyncio.wait_for(pcm(parts.service, "Meanwhile."), 20)
                waiting.cancel()
                await asyncio.wait([waiting])
        finally:
            cloned.set()
        assert await pcm(parts.service, "Hello.", voice="marius")


@pytest.mark.parametrize("raw", [True, False])
async def test_half_a_character_never_reaches_an_engine(make_settings, tone, raw):
    async def pieces():
        yield "Half \ud83d"
        yield "there."

    async with open_parts(make_settings(cache=False), [tone], warm=False) as parts:
        for text in ("Half \ud83dthere.", pieces()):
            await parts.service.synthesize(Request(text=text, raw=raw))
    assert [utterance.text for utterance in tone.utterances] == ["Half there."] * 2
