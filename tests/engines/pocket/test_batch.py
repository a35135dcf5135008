"""Many pieces share a pass, and each gets the bytes that it gets alone."""

import asyncio
import itertools
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext

import numpy as np
import pytest

from tests.engines.pocket.helpers import ALBA, loaded, require_kernel, utterance, without_kernel
from tests.support.server import until
from tests.support.standin import pocket_standin
from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.engines.pocket import batch, decoding
from wyoming_pockettts.engines.pocket import engine as engine_module
from wyoming_pockettts.engines.pocket.networks import open_backbone
from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.threads import start_thread

MARIUS = VoiceSource(preset="marius")
PIECES = [
    utterance(" ".join(["Dinner", "is", "ready", "at", "last."][seed % 5 :]), voice, seed, **cap)
    for seed, (voice, cap) in enumerate(
        itertools.product((ALBA, ALBA, MARIUS), ({"max_frames": n} for n in (9, 20, 31)))
    )
]


@pytest.fixture(scope="module", params=["kernel", "graphs"])
def open_engine(request, tmp_path_factory):
    """Opens the engine with the sizes of its passes, as they are made."""
    if request.param == "kernel":
        require_kernel()
    data = tmp_path_factory.mktemp("data")

    @contextmanager
    def opened(threads=2):
        passes = []

        def open_counted(*arguments):
            backbone = open_backbone(*arguments)
            step = backbone.step
            backbone.step = lambda caches, *rest: passes.append(len(caches)) or step(caches, *rest)
            return backbone

        with (
            without_kernel() if request.param == "graphs" else nullcontext(),
            pytest.MonkeyPatch.context() as patch,
        ):
            patch.setattr(engine_module, "open_backbone", open_counted)
            with loaded(pocket_standin(), Settings(data_dir=data, threads=threads)) as engine:
                passes.clear()
                yield engine, passes

    return opened


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """It stands still, as on a very fast machine, unless a test gives it a pace."""

    class Clock:
        now, pace = 1.0, 0.0

        def monotonic(self):
            self.now += self.pace
            return self.now

    monkeypatch.setattr(batch, "time", fake := Clock())
    return fake


def samples(frames):
    return np.concatenate([frame.samples for frame in frames]).tobytes()


def test_a_reply_needs_far_fewer_passes_and_sounds_the_same(open_engine):
    reply = [utterance("Dinner is ready.", seed=seed, max_frames=40) for seed in range(4)]
    with open_engine() as (engine, passes), ExitStack() as expected:
        alone = [samples(engine.synthesize(piece)) for piece in reply]
        assert passes == [1] * 160
        assert len(set(alone)) == len(reply)
        passes.clear()
        for piece in reply[1:]:
            expected.enter_context(engine.expect(piece))
        assert [samples(engine.synthesize(piece)) for piece in reply] == alone
    assert sum(passes) == 160
    assert len(passes) < 60


@pytest.mark.parametrize("seed", range(3))
def test_a_seed_gives_the_same_bytes_on_any_threads_and_beside_anything(seed, open_engine):
    with open_engine(threads=1) as (engine, _):
        alone = [samples(engine.synthesize(piece)) for piece in PIECES]
    dice = random.Random(seed)
    with open_engine(threads=2 + seed) as (engine, passes), ExitStack() as expected:
        for piece in dice.sample(PIECES, 5):
            expected.enter_context(engine.expect(piece))
        abandoned = engine.synthesize(utterance("Something else.", seed=99))
        list(itertools.islice(abandoned, 5))
        running = {index: engine.synthesize(piece) for index, piece in enumerate(PIECES)}
        frames = [[] for _ in PIECES]
        while running:
            index = dice.choice(list(running))
            burst = list(itertools.islice(running[index], dice.randint(1, 8)))
            frames[index] += burst
            if not burst:
                del running[index]
                abandoned.close()
    assert max(passes) >= 4
    assert [samples(own) for own in frames] == alone


def test_the_first_frames_of_a_new_piece_take_nothing_along(open_engine):
    with open_engine() as (engine, passes), engine.expect(PIECES[1]):
        other, new = engine.synthesize(PIECES[2]), engine.synthesize(PIECES[5])
        list(itertools.islice(other, 12))
        passes.clear()
        assert [len(frame.samples) for frame in itertools.islice(new, 3)] == [0, 3840, 1920]
        assert passes == [1, 1, 1]
        next(new)
        assert passes[-1] == 2


def test_a_slow_machine_does_nothing_ahead(open_engine, clock):
    with open_engine() as (engine, passes), engine.expect(PIECES[1]):
        clock.pace = 0.1
        list(engine.synthesize(PIECES[2]))
    assert passes == [1] * 31


def test_a_machine_that_just_keeps_up_takes_one_later_piece_along(open_engine, clock):
    now, *later = (utterance("Dinner is ready.", seed=seed, max_frames=31) for seed in range(4))
    with open_engine(threads=1) as (engine, passes), ExitStack() as expected:
        for piece in later:
            expected.enter_context(engine.expect(piece))
        for _ in engine.synthesize(now):
            clock.now += 0.045
    assert passes[:6] == [1] * 6
    assert set(passes[-15:]) == {2}


def test_later_pieces_are_decoded_before_their_turn_up_to_a_limit(open_engine, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_FRAMES_AHEAD", 11)
    now, later = (utterance("Dinner is ready.", seed=seed, max_frames=40) for seed in range(2))
    with open_engine() as (engine, _), engine.expect(later):
        (waiting,) = engine._batch.due()  # noqa: SLF001
        assert not any(frame.made_ahead for frame in list(engine.synthesize(now)))
        asyncio.run(until(lambda: waiting.decoded >= 11))
        wait(waiting.audio)
        assert waiting.made > 20 > waiting.decoded == 11
        assert all(frame.made_ahead for frame in engine.synthesize(later))


def test_work_ahead_is_bounded_and_ends_when_it_is_no_longer_expected(open_engine):
    with open_engine() as (engine, passes):
        frames = engine.synthesize(utterance("Dinner is ready.", max_frames=40))
        with ExitStack() as expected:
            for seed in range(1, 50):
                expected.enter_context(engine.expect(utterance("Dinner is ready.", seed=seed)))
            while len(passes) < 30:
                next(frames)
        assert 4 <= passes[-1] <= 8
        assert sum(after > before for before, after in itertools.pairwise(passes)) < 8
        passes.clear()
        list(frames)
    assert passes == [1] * 10


def test_an_expected_piece_that_cannot_begin_fails_alone(open_engine, tmp_path):
    voices = pocket_standin() / "embeddings"
    state, copy = (shutil.copy(voices / "alba.safetensors", tmp_path / name) for name in "ab")
    now, later = (
        utterance("Dinner is ready.", VoiceSource(state=state), seed, max_frames=30)
        for seed in range(2)
    )
    with open_engine() as (engine, _):
        alone = samples(engine.synthesize(now))
        frames = engine.synthesize(now)
        first = next(frames)
        state.unlink()
        for other in (MARIUS, VoiceSource(state=copy)):  # The engine keeps only two voices.
            list(engine.synthesize(utterance("Hello.", other, max_frames=1)))
        with engine.expect(later):
            assert samples([first, *frames]) == alone
            with pytest.raises(VoiceError, match="is gone"):
                next(engine.synthesize(later))


def on_a_thread(work):
    """Fails, where a wait for itself would hang the test."""
    return start_thread(work, "test").result(60)


def test_the_garbage_collector_may_close_a_piece_during_a_pass(open_engine, monkeypatch):
    def add_and_collect(*arguments, **options):
        lost.clear()  # The last reference goes, as when a cycle is collected.
        add(*arguments, **options)

    with open_engine() as (engine, _):
        alone, add = samples(engine.synthesize(PIECES[1])), batch.Piece.add
        lost = [engine.synthesize(PIECES[2])]
        next(lost[0])
        monkeypatch.setattr(batch.Piece, "add", add_and_collect)
        assert on_a_thread(lambda: samples(engine.synthesize(PIECES[1]))) == alone
        assert not lost


def test_the_garbage_collector_may_close_a_piece_while_it_is_decoded(open_engine, monkeypatch):
    submitted, collected, submit = [], threading.Event(), ThreadPoolExecutor.submit

    def submit_collecting(executor, work, *arguments):
        def run():
            left.wait(60)
            lost.clear()
            collected.set()
            return work(*arguments)

        submitted.append(submit(executor, run))
        return submitted[-1]

    with open_engine() as (engine, _):
        monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_collecting)
        lost, left = [engine.synthesize(PIECES[2])], threading.Event()
        while not submitted:
            next(lost[0])
        left.set()
        if not collected.wait(60):
            submitted[0].set_result(None)  # Or closing the engine would hang too.
            pytest.fail("The piece waits for its own decoding.")


def test_a_piece_whose_decoding_cannot_begin_ahead_fails_alone(open_engine, monkeypatch):
    """As at a container's limit on threads. It would otherwise wait for those frames for ever."""
    now, later = (utterance("Dinner is ready.", seed=seed, max_frames=40) for seed in range(2))
    refused, submit = threading.Event(), ThreadPoolExecutor.submit

    def submit_or_refuse(executor, work, *arguments):
        if work.__self__ is waiting.stream and not refused.is_set():
            refused.set()
            raise RuntimeError("can't start new thread")
        return submit(executor, work, *arguments)

    with open_engine() as (engine, _):
        alone = samples(engine.synthesize(now))
        with engine.expect(later):
            (waiting,) = engine._batch.due()  # noqa: SLF001
            monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_or_refuse)
            assert samples(engine.synthesize(now)) == alone
            assert refused.wait(60)
            with pytest.raises(RuntimeError, match="new thread"):
                list(itertools.islice(engine.synthesize(later), 10_000))
