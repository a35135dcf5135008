import threading

from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import PATIENCE
from tests.support.tone import ToneModel


async def test_health_answers_through_a_download_and_then_as_qts_does(serve):
    arrived = threading.Event()

    def download(progress):
        progress.report("downloading", 30, 120)
        arrived.wait(PATIENCE)

    server = await serve([ToneModel(before_load=download)])
    health = await server.poll("/health", lambda health: health["state"] == "downloading")
    arrived.set()
    assert (health["models"][0]["done"], health["models"][0]["total"]) == (30, 120)
    assert (health["status"], health["speaking"]) == ("downloading", None)
    health = await server.poll("/health", lambda health: health["state"] == "ready")
    assert (health["status"], health["speaking"], health["mode"]) == ("ok", "tone", None)
    assert health["queued_or_running_jobs"] == 0
    assert health["wyoming"] == {
        "host": "127.0.0.1",
        "port": server.app.wyoming.port,
        "local_only": True,
    }


async def test_metrics_count_what_happened(serve):
    server = await serve(cache=True)
    await server.speak()
    await server.speak()
    await server.speak(voice="nobody", status=400)
    families = text_string_to_metric_families((await server.ask("GET", "/metrics")).decode())
    values = {sample.name: sample.value for family in families for sample in family.samples}
    expected = {
        "first_audio_seconds_count": 2,
        "real_time_factor_count": 1,
        "queue_length": 0,
        "cache_hits_total": 1,
        "cancellations_total": 0,
        "errors_total": 1,
    }
    assert {name: values[f"pockettts_{name}"] for name in expected} == expected
    assert len((await server.ask("GET", "/health"))["latency"]) == 2


async def test_a_default_language_that_is_no_code_is_named_also_beside_a_voice(serve):
    server = await serve(voice="marius", language="de.")
    await server.speak()
    [problem] = (await server.ask("GET", "/health"))["problems"]
    assert (problem["setting"], "'de.'" in problem["cause"]) == ("language", True)
