"""The size `auto`, models that come and go, and what they leave on disk."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.hub import MockHub
from tests.support.humming_hub import humming_hub
from tests.support.server import open_parts, until
from tests.support.tone import ToneModel
from wyoming_pockettts.engines import registry
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.pocket import choice
from wyoming_pockettts.engines.pocket.manifest import Verdict
from wyoming_pockettts.engines.pocket.model import LEAST_REAL_TIME_FACTOR, PocketModel
from wyoming_pockettts.engines.pocket.published import GATED_REPO, OPEN_REPO, releases
from wyoming_pockettts.errors import NotFoundError, RequestError, SynthesisError
from wyoming_pockettts.models import pool
from wyoming_pockettts.models.selection import choose_size, served_models
from wyoming_pockettts.speech.request import Priority, Request

MEDIUM, SMALL, TINY = (f"english_{size}_2026-10" for size in ("18m", "7m", "2m"))


@pytest.fixture
def hub():
    with humming_hub() as hub:
        yield hub


@pytest.fixture
def machine(monkeypatch):
    """Sets what the quick timing and each model's build find, and which machine this is."""
    monkeypatch.setattr(choice, "LEAST_REAL_TIME_FACTOR", LEAST_REAL_TIME_FACTOR)

    def set_speeds(quick, built=None, quota=1, cores=4, processor="N100"):
        def verdict(model):
            return Verdict({}, (built or {}).get(model.name, 9)) if model.disk_bytes() else None

        monkeypatch.setattr(choice, "core_share", lambda: quota)
        monkeypatch.setattr(choice, "usable_cores", lambda: cores)
        monkeypatch.setattr(choice, "processor_name", lambda: processor)
        monkeypatch.setattr(choice, "estimate_speed", lambda: quick)
        monkeypatch.setattr(PocketModel, "verdict", verdict)

    return set_speeds


async def until_only(parts, name):
    await until(lambda: list(parts.models) == on_disk(parts.live.current) == [name])
    await until(lambda: parts.monitor.status().speaking == name)


def on_disk(settings):
    return sorted(path.parent.name for path in settings.models_folder.rglob("model.safetensors"))


def fetched(hub):
    return {asked.path.split("/")[-2] for asked in hub.requests if "model.safe" in asked.path}


async def speaker(service, **options):
    async with service.speak(Request(text="Hello.", **options)) as speech:
        assert [chunk async for chunk in speech]
        return speech.voice.model


@pytest.mark.parametrize(
    ("quick", "name"), [(9, "english"), (1, MEDIUM), (0.4, SMALL), (0.01, TINY)]
)
@pytest.mark.parametrize("named", [(), ("auto",)])
async def test_a_new_install_downloads_only_what_it_can_stream_and_keeps_it(
    quick, name, named, make_settings, hub, machine
):
    settings = make_settings(model=named)
    for speed in (quick, 0.7, 20):
        machine(speed)
        async with open_parts(settings) as parts:
            assert await speaker(parts.service, voice="marius") == name
    assert fetched(hub) == {name}


async def test_a_model_that_is_named_or_was_here_is_kept(make_settings, hub, machine):
    machine(0.1, {"english": 0.1})
    for named in (("english",), (), ("auto",)):
        async with open_parts(make_settings(model=named)) as parts:
            assert await speaker(parts.service) == "english"
            await parts.models.review()
    assert fetched(hub) == {"english"}


async def test_a_first_choice_that_proves_slow_makes_way(settings, hub, machine):
    machine(9, {"english": 0.6, MEDIUM: 1.2})
    async with open_parts(settings) as parts:
        await until_only(parts, SMALL)
        assert await speaker(parts.service, voice="alba") == SMALL
    assert fetched(hub) == {"english", MEDIUM, SMALL}


@pytest.mark.parametrize("change", [{"quota": 0.5}, {"cores": 2}, {"processor": "J4125"}])
async def test_auto_chooses_again_on_another_machine(change, settings, hub, machine):
    for quick, traits, name in ((9, {}, "english"), (0.4, change, SMALL), (9, {}, "english")):
        machine(quick, **traits)
        async with open_parts(settings) as parts:
            await until_only(parts, name)


async def test_auto_follows_a_quota_that_is_lifted_while_it_runs(settings, hub, machine):
    machine(0.4, quota=0.25)
    async with open_parts(settings) as parts:
        await until_only(parts, SMALL)
        machine(9)
        await parts.models.review()
        await until_only(parts, "english")


async def test_a_command_keeps_the_servers_choice(settings, hub, machine):
    machine(0.4, quota=0.25)
    async with open_parts(settings) as parts:
        await until_only(parts, SMALL)
    machine(9)
    async with open_parts(settings, warm=False) as command:
        assert await speaker(command.service) == SMALL


def as_the_release_before_left_it(settings):
    registry.find_model(SMALL, settings).load(Progress())
    old = {"version": 1, "models": {"en": {"model": SMALL, "settled": True}}}
    (settings.models_folder / "choice.json").write_text(json.dumps(old))


@pytest.mark.parametrize(("quick", "name"), [(9, "english"), (0.4, SMALL), (0.01, SMALL)])
async def test_a_choice_of_the_release_before_may_step_up_once(quick, name, settings, hub, machine):
    as_the_release_before_left_it(settings)
    machine(quick)
    async with open_parts(settings, warm=False) as command:
        assert await speaker(command.service) == SMALL
    for speed in (quick, 20):
        machine(speed)
        async with open_parts(settings) as parts:
            await until_only(parts, name)
    assert fetched(hub) == {SMALL, name}


async def test_a_model_that_must_be_built_again_still_speaks_for_its_successor(
    make_settings, hub, machine, monkeypatch
):
    """A build fits one release and one processor, and a new one of either makes `auto` choose."""
    settings = make_settings(model=("auto",))
    as_the_release_before_left_it(settings)
    machine(9)
    monkeypatch.setattr(PocketModel, "verdict", lambda _: None)
    hub.fail(status=404, match="english/model")
    async with open_parts(settings) as parts:
        await until(lambda: parts.problems.of("model"))
        assert await speaker(parts.service) == SMALL


async def test_auto_keeps_the_size_that_a_stored_state_needs(settings, hub, machine):
    machine(0.4, cores=1)
    async with open_parts(settings) as parts:
        await until_only(parts, SMALL)
    settings.voices_folder.mkdir(exist_ok=True)
    (settings.voices_folder / "Oma.safetensors").touch()
    machine(9)
    choose_size(settings, again=True)
    assert [model.name for model in served_models(settings)] == [SMALL]


@pytest.mark.parametrize("asked_by", ["the page", "a flag", "auto"])
@pytest.mark.parametrize("trouble", [{"stall_after": 2}, {"status": 404}], ids=["slow", "failed"])
async def test_the_present_model_speaks_until_its_successor_is_ready(
    asked_by, trouble, make_settings, hub, machine
):
    machine(9)
    async with open_parts(make_settings()) as parts:
        await until_only(parts, "english")
    hub.fail(**trouble, match=f"{SMALL}/model")
    if asked_by == "auto":
        machine(0.4, cores=1)
    async with open_parts(make_settings(model=(SMALL,) if asked_by == "a flag" else ())) as parts:
        if asked_by == "the page":
            await parts.live.change({"extra_model": [SMALL]})
        failed = "status" in trouble
        await until(lambda: parts.problems.of("model") if failed else hub.stalled.is_set())
        for options in ({}, {"voice": "marius"}, {"priority": Priority.ALARM}):
            assert await speaker(parts.service, **options) == "english"
        status = parts.monitor.status()
        assert (status.state, status.speaking) == ("degraded" if failed else "ready", "english")
        assert not status.standby
        if failed:
            assert "english goes on speaking" in parts.problems.of("model")[0].cause
            hub.heal()
            await parts.models.retry(SMALL)
            await until(lambda: parts.monitor.status().speaking == SMALL)
            assert await speaker(parts.service, voice="marius") == SMALL
            assert not list(parts.problems)
            await until(lambda: ("english" in parts.models) == (asked_by == "the page"))


async def test_a_removed_size_speaks_until_the_default_is_here(make_settings, hub, machine):
    machine(9)
    async with open_parts(make_settings()) as parts:
        await until_only(parts, "english")
        await parts.live.change({"extra_model": [SMALL]})
        await until(lambda: parts.monitor.status().speaking == SMALL)
        await parts.models.remove_files("english")
        hub.fail(status=404, match="english/model")
        await parts.live.change({"extra_model": []})
        await parts.models.remove_files(SMALL)
        await until(lambda: parts.problems.of("model"))
        assert await speaker(parts.service) == SMALL
        hub.heal()
        await parts.models.retry("english")
        await until_only(parts, "english")


async def test_a_language_that_failed_leaves_nothing_behind(settings, hub, machine, monkeypatch):
    machine(9)
    standby, removed = ToneModel("thorsten", ("de",), kind="piper", voices=("thorsten",)), []
    standby.remove = lambda: removed.append(standby)
    monkeypatch.setattr(
        pool, "standby_model", lambda model, _: standby if "de" in model.languages else None
    )
    hub.fail(status=404, match="german/model")
    async with open_parts(settings) as parts:
        before = [offer.name for offer in await parts.models.offers()]
        await parts.live.change({"extra_model": ["german"]})
        await until(lambda: len(list(parts.problems)) == 2)
        assert [problem.subject for problem in parts.problems] == ["model", "standby"]
        await parts.live.change({"extra_model": []})
        await parts.models.remove_files("german")
        assert (list(parts.models), list(parts.problems)) == (["english"], [])
        assert removed == [standby]
        assert [offer.name for offer in await parts.models.offers()] == before


@pytest.mark.parametrize("processor_seconds", [0.0, 1.0])
def test_no_timing_stops_a_start(processor_seconds, settings, monkeypatch):
    """The thread is paused for longer than the timing, and its own clock may not even tick."""
    wall, used = itertools.count(step=60), itertools.count(step=processor_seconds)
    clocks = SimpleNamespace(perf_counter=lambda: next(wall), thread_time=lambda: next(used))
    monkeypatch.setattr(choice, "time", clocks)
    monkeypatch.setattr(choice, "LEAST_REAL_TIME_FACTOR", LEAST_REAL_TIME_FACTOR)
    choose_size(settings)
    assert served_models(settings)[0].name == (TINY if processor_seconds else "english")


@pytest.mark.parametrize(("quota", "model"), [(1, "english"), (0.25, MEDIUM)])
async def test_the_builds_timing_counts_a_quota(quota, model, settings, hub, machine):
    machine(9, {"english": 4}, quota)
    async with open_parts(settings) as parts:
        await until_only(parts, model)
        assert await speaker(parts.service) == model
    assert fetched(hub) == {"english", model}


def test_the_quick_timing_counts_a_quota_but_not_other_programs(monkeypatch):
    def timed(got, quota):
        """A product takes a second of the processor, of which this thread gets a share."""
        products = SimpleNamespace(done=0)

        class Matrix(np.ndarray):
            def __matmul__(self, _):
                products.done += 1

        arrays = SimpleNamespace(ones=lambda *how: np.ones(*how).view(Matrix), float32=np.float32)
        clocks = SimpleNamespace(
            perf_counter=lambda: products.done / got, thread_time=lambda: products.done
        )
        monkeypatch.setattr(choice, "np", arrays)
        monkeypatch.setattr(choice, "time", clocks)
        monkeypatch.setattr(choice, "core_share", lambda: quota)
        return choice.estimate_speed()

    speed = timed(1, 1)
    assert timed(0.125, 1) == pytest.approx(speed)
    assert timed(0.125, 0.125) == pytest.approx(speed / 8)


async def test_a_language_is_added_and_removed_while_it_speaks(make_settings, hub, machine):
    machine(9)
    settings = make_settings()
    async with open_parts(settings) as parts:
        await parts.models.apply_settings(make_settings(extra_model=("de",)))
        await until(lambda: {model.state for model in parts.monitor.status().models} == {"ready"})
        offers = {offer.name: offer for offer in await parts.models.offers()}
        assert [(o.served, o.fixed) for o in map(offers.get, ("english", "german", "french"))] == [
            (True, True),
            (True, False),
            (False, False),
        ]
        assert (offers[SMALL].size, offers["german"].disk_bytes > 0) == ("small", True)
        for refused in ("english", "german", "/"):
            with pytest.raises(RequestError):
                await parts.models.remove_files(refused)
        async with parts.service.speak(Request(text="Hallo. Noch da?", voice="juergen")) as speech:
            await parts.models.apply_settings(settings)
            await parts.models.remove_files("german")
            assert [chunk async for chunk in speech]
        assert list(parts.models) == on_disk(settings) == ["english"]
        with pytest.raises(NotFoundError):
            await speaker(parts.service, model="german")
        await parts.models.apply_settings(make_settings(extra_model=("german",)))
        assert await speaker(parts.service, voice="juergen") == "german"


async def test_removing_a_model_stops_its_download(make_settings, hub, tone):
    hub.fail(stall_after=2, match="german/model")
    settings = make_settings()
    async with open_parts(settings, [tone]) as parts:
        await parts.models.apply_settings(make_settings(extra_model=("german",)))
        await until(hub.stalled.is_set)
        assert await speaker(parts.service) == "tone"
        assert [model.state for model in parts.monitor.status().models] == ["ready", "downloading"]
        await parts.models.apply_settings(settings)
        await parts.models.remove_files("german")
        assert (parts.monitor.status().state, list(parts.models)) == ("ready", ["tone"])
        assert not list(settings.models_folder.rglob("*.download"))


@pytest.mark.parametrize(
    ("named", "default"), [((), SMALL), (("auto",), SMALL), (("english",), "english")]
)
async def test_an_extra_model_takes_the_place_of_an_unnamed_default(
    named, default, make_settings, hub, machine
):
    machine(9)
    async with open_parts(make_settings(model=named)) as parts:
        await speaker(parts.service)
        await parts.models.apply_settings(make_settings(model=named, extra_model=(MEDIUM, SMALL)))
        await until(lambda: {each.state for each in parts.monitor.status().models} == {"ready"})
        assert await speaker(parts.service, voice="alba") == default


async def test_a_mistyped_repository_does_not_take_the_defaults_place(make_settings, hub, machine):
    machine(9)
    async with open_parts(make_settings(extra_model=("nobody/absent",))) as parts:
        assert list(parts.models) == ["english", "absent"]
        assert await speaker(parts.service) == "english"


async def test_health_is_not_ready_without_a_voice(settings):
    async with open_parts(settings, [ToneModel(voices=())]) as parts:
        await until(lambda: parts.monitor.status().models[0].state == "ready")
        assert (parts.monitor.status().state, parts.monitor.status().speaking) == ("degraded", None)
        assert "no voice" in parts.monitor.status().cause


async def test_health_is_not_ready_while_every_request_fails(service, parts, tone):
    tone.before_frame = lambda *_: 1 / 0
    for state in ("ready", "degraded"):
        with pytest.raises(SynthesisError):
            await speaker(service)
        assert parts.monitor.status().state == state
    tone.before_frame = None
    await speaker(service)
    assert parts.monitor.status().state == "ready"


def test_an_earlier_releases_weights_go_once_the_new_ones_are_here(settings, hub):
    release = releases()["german"]
    old = [
        settings.models_folder / repo / ("0" * 40) / name
        for repo, name in (
            (OPEN_REPO, release.weights),
            (GATED_REPO, release.weights),
            (OPEN_REPO, release.voice("alba")),
            (OPEN_REPO, releases()["french"].weights),
        )
    ]
    for path in old:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"old")
    model = registry.find_model("german", settings)
    model.load(Progress())
    assert [path.exists() for path in old] == [False, False, False, True]
    assert model.disk_bytes()


def test_each_repository_keeps_its_graphs_until_it_is_removed(make_settings, pocket_folder):
    files = {str(p.relative_to(pocket_folder)): p for p in pocket_folder.rglob("*") if p.is_file()}
    settings = make_settings(precision="float")
    with MockHub() as hub:
        hub.add("anna/voice", files, "v1")
        hub.add("bert/voice", files, "v1")
        registry.find_model("anna/voice@v1", settings).load(Progress()).close()
        [built] = settings.cache_folder.glob("pocket/*/float-*")
        other = registry.find_model("bert/voice@v1", settings)
        other.download(Progress())
    [weights] = (settings.models_folder / "bert").rglob("model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"\1")  # Equal weights share their graphs.
    other.remove()
    assert built.exists()
    registry.find_model("anna/voice", settings).remove()
    assert not built.exists()
    assert not on_disk(settings)
