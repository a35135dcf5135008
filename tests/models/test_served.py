"""The size `auto`, models that come and go, and what they leave on disk."""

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
from wyoming_pockettts.speech.request import Request

MEDIUM, SMALL, TINY = (f"english_{size}_2026-10" for size in ("18m", "7m", "2m"))


@pytest.fixture
def hub():
    with humming_hub() as hub:
        yield hub


@pytest.fixture
def machine(monkeypatch):
    """Sets what the quick timing and each model's build find."""

    monkeypatch.setattr(choice, "LEAST_REAL_TIME_FACTOR", LEAST_REAL_TIME_FACTOR)

    def set_speeds(quick, built=None, quota=1):
        monkeypatch.setattr(choice, "core_share", lambda: quota)
        monkeypatch.setattr(choice, "estimate_speed", lambda: quick)
        monkeypatch.setattr(
            PocketModel, "verdict", lambda m: Verdict({}, (built or {}).get(m.name, 9))
        )

    return set_speeds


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


async def test_a_model_that_is_named_or_in_use_is_never_replaced(make_settings, hub, machine):
    machine(0.1, {"english": 0.1})
    for named in (("english",), (), ("auto",)):
        async with open_parts(make_settings(model=named)) as parts:
            assert await speaker(parts.service) == "english"
            await parts.models.review_size()
    assert fetched(hub) == {"english"}


async def test_a_first_choice_that_proves_slow_makes_way(settings, hub, machine):
    machine(9, {"english": 0.6, MEDIUM: 1.2})
    file = settings.models_folder / "choice.json"
    async with open_parts(settings) as parts:
        await until(lambda: json.loads(file.read_bytes())["models"]["en"]["settled"])
        assert await speaker(parts.service, voice="alba") == SMALL
        assert list(parts.models) == on_disk(settings) == [SMALL]
    assert fetched(hub) == {"english", MEDIUM, SMALL}


async def test_a_slow_choice_stays_if_the_smaller_cannot_be_had(settings, hub, machine):
    machine(9, {"english": 0.6})
    hub.fail(status=404, match=MEDIUM)
    async with open_parts(settings, warm=False) as parts:
        await speaker(parts.service)
        await parts.models.review_size()
        assert await speaker(parts.service) == "english"
        assert parts.monitor.status().state == "ready"


@pytest.mark.parametrize(("quota", "model"), [(1, "english"), (0.25, MEDIUM)])
async def test_the_builds_timing_counts_a_quota(quota, model, settings, hub, machine):
    machine(9, {"english": 4}, quota)
    file = settings.models_folder / "choice.json"
    async with open_parts(settings) as parts:
        await until(lambda: json.loads(file.read_bytes())["models"]["en"]["settled"])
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
        assert [model.state for model in parts.monitor.status().models] == ["ready", "downloading"]
        assert await speaker(parts.service) == "tone"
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
