import io
import shlex
import time
import wave
from collections import Counter

import pytest

from tests.announce.support import LONG
from tests.servers.mqtt.conftest import spoken
from tests.support.satellite import SoundService, real_satellite
from tests.support.server import until
from tests.support.tools import free_port


async def test_a_published_text_comes_out_of_a_real_satellite(serve, broker, watcher, tmp_path):
    async with (
        real_satellite(tmp_path) as satellite,
        serve(target={"kitchen": satellite.address}) as app,
    ):
        await broker.mosquitto_pub("-t", "pockettts/say", "-m", "Dinner is ready")
        await watcher.finals(1)
        (expected,) = await spoken(app, "Dinner is ready")
        await until(lambda: len(satellite.heard()) >= len(expected))
        assert satellite.heard() == expected
    assert [(event["target"], event["status"]) for event in watcher.events] == [
        ("kitchen", status) for status in ("queued", "playing", "done")
    ]
    assert watcher.payloads("pockettts/speaking/kitchen") == [b"OFF", b"ON", b"OFF"]


async def test_thirty_at_once_to_two_living_targets_and_a_dead_one(serve, watcher, den):
    texts = [f"Go {consonant}{vowel}" for consonant in "bdfgkl" for vowel in "aeiou"]
    async with SoundService() as hall:
        dead = f"tcp://127.0.0.1:{free_port()}"
        targets = {"den": den.address, "dead": dead, "hall": hall.address}
        async with serve(target=targets, speed=2) as app:
            for number, text in enumerate(texts):
                await watcher.publish("pockettts/say", {"text": text, "id": number})
            await watcher.finals(90)
            expected = await spoken(app, *texts)
        assert len(set(expected)) == 30
        assert den.heard() == hall.heard() == expected
    finals = Counter((e["id"], e["target"], e["status"]) for e in await watcher.finals(90))
    assert finals == {
        (str(number), target, "failed" if target == "dead" else "done"): 1
        for number in range(30)
        for target in targets
    }


@pytest.mark.parametrize("text", [LONG, "Hi [pause 20s] there"], ids=["speech", "pause"])
async def test_stop_silences_within_200_ms_of_audio(serve, watcher, den, tmp_path, text):
    file = tmp_path / "player"
    file.touch()
    player = "command:" + shlex.join(["sh", "-c", 'cat > "$0"', str(file), "{rate}"])
    async with serve(target={"den": den.address, "player": player}):
        sent = time.monotonic()
        await watcher.publish("pockettts/say", text)
        await until(lambda: den.sounds and min(len(den.heard()[0]), file.stat().st_size) > 24000)
        await watcher.publish("pockettts/stop")
        until_stop = time.monotonic() - sent
        assert {event["status"] for event in await watcher.finals(2)} == {"cancelled"}
        await watcher.sees("pockettts/speaking", "OFF")
    (sound,) = den.sounds
    assert sound.stopped
    assert sound.closed
    # All that a player was ever given would have been heard 200 ms after the stop.
    assert sound.seconds < until_stop + 0.2
    assert file.stat().st_size / 48000 < until_stop + 0.2


@pytest.mark.parametrize(
    ("topic", "payload", "stopped"),
    [
        ("stop", "PRESS", {"a", "b", "c"}),
        ("stop", "b", {"b"}),
        ("stop", {"id": "b"}, {"b"}),
        ("stop", "hall", {"c"}),
        ("stop", {"target": "hall"}, {"c"}),
        ("stop/den", "", {"a", "b"}),
        ("stop/den", "c", set()),
        ("stop", {"idd": "b"}, set()),
    ],
)
async def test_what_a_stop_ends(serve, watcher, den, topic, payload, stopped):
    async with serve(target={"den": den.address, "hall": "mqtt:sound"}) as app:
        await app.announcer.halt()  # Nothing plays, so each stays open unless it is stopped.
        for key, target in ("a", "den"), ("b", "den"), ("c", "hall"):
            await watcher.publish(f"pockettts/say/{target}", {"text": "Hi", "id": key})
        await watcher.publish(f"pockettts/{topic}", payload)
        await watcher.publish("pockettts/say/nowhere", "The end")
        await watcher.event(target="nowhere")
        assert {event["id"] for event in watcher.matching(status="cancelled")} == stopped


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_each_bad_message_gets_an_event_and_the_next_is_spoken(serve, watcher, den, version):
    cases = [
        ("say", b"caf\xe9", "payload", "UTF-8"),
        ("say", b"x" * 10_000_000, "payload", "is over"),
        ("say", {"text": "Hi", "speed": "fast", "id": "mine"}, "speed", "from 0.25 to 4"),
        ("say/attic", "Hi", "targets", "Choose from: den"),
        ("say/den/deeper", "Hi", "targets", "'den/deeper'"),
        ("say", {"text": "Hi", "targets": ["#"]}, "targets", "'#'"),
        ("stop", {"target": 0.5}, "targets", "a target's name"),
        ("stop/attic", "", "target", "no target 'attic'"),
    ]
    async with serve(mqtt_version=version) as app:
        for topic, payload, _, _ in cases:
            await watcher.publish(f"pockettts/{topic}", payload)
        await watcher.publish("pockettts/say", "Next")
        *failures, last = await watcher.finals(len(cases) + 1)
        for event, (_, _, field, cause) in zip(failures, cases, strict=True):
            assert (event["status"], event["field"]) == ("failed", field)
            assert cause in event["reason"]
        assert (failures[2]["id"], last["status"]) == ("mine", "done")
        assert den.heard() == await spoken(app, "Next")


async def test_a_flood_is_refused_message_by_message(serve, watcher, den):
    async with serve() as app:
        for number in range(100):
            await watcher.publish("pockettts/say", {"text": LONG, "id": number}, qos=0)
        refusals = await watcher.finals(67)
        assert [event["id"] for event in refusals] == [str(n) for n in range(33, 100)]
        assert all("queue of den is full: 32" in event["reason"] for event in refusals)
        await watcher.sees("pockettts/queue", "32")
        await watcher.publish("pockettts/stop")
        await watcher.publish("pockettts/say", {"text": "Next", "id": "next"})
        await watcher.event(id="next", status="done")
        assert den.heard()[-1:] == await spoken(app, "Next")


async def test_a_name_cannot_change_a_topic(serve, watcher, den):
    async with serve(target={"a/b#c+d": den.address}):
        await watcher.publish("pockettts/say/a%2Fb%23c%2Bd", "Hi")
        await watcher.event(target="a/b#c+d", status="done")
    speaking = {topic for topic, _ in watcher.messages if topic.startswith("pockettts/speaking/")}
    assert speaking == {"pockettts/speaking/a%2Fb%23c%2Bd"}


async def test_a_topic_target_gets_a_wav_file(serve, watcher):
    async with serve(target={"panel": "mqtt:panel/sound"}) as app:
        for text in "One", "Two":
            await watcher.publish("pockettts/say", text)
        assert {event["status"] for event in await watcher.finals(2)} == {"done"}
        files = [wave.open(io.BytesIO(wav)) for wav in watcher.payloads("panel/sound")]  # noqa: SIM115
        assert [file.readframes(file.getnframes()) for file in files] == await spoken(
            app, "One", "Two"
        )


async def test_servers_with_their_own_base_topics_share_a_broker(serve, broker, den, tmp_path):
    async with (
        serve(),
        serve(mqtt_topic="home/up", data_dir=tmp_path / "up"),
        broker.watcher("home/up") as upstairs,
    ):
        await upstairs.publish("home/up/say/den", "Hi")
        await upstairs.event(status="done")
        assert b"offline" not in upstairs.payloads("pockettts/status")
    assert len(den.heard()) == 1
