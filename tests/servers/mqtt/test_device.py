import asyncio
import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.server import until
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.servers.mqtt.topics import Topics

TOPICS = Topics("pockettts", "homeassistant")


def components(watcher):
    """By suggested entity id, or else by key."""
    found = json.loads(watcher.latest[TOPICS.discovery])["components"]
    return {value.get("default_entity_id", key): value for key, value in found.items()}


async def test_every_entity_of_the_device_works(serve, watcher, den):
    async with serve(target={"Living Room": den.address}) as app:
        assert re.fullmatch(r"homeassistant/device/[\w-]+/config", TOPICS.discovery)
        config, entities = json.loads(watcher.latest[TOPICS.discovery]), components(watcher)
        assert (config["qos"], watcher.latest[config["availability_topic"]]) == (1, "online")
        assert len({entity["unique_id"] for entity in entities.values()}) == len(entities) == 16

        select = entities["select.pockettts_default_voice"]
        assert select["options"] == ["alba", "marius"]
        await watcher.publish(select["command_topic"], "nobody")
        await watcher.event(status="failed", field="voice")
        await watcher.publish(select["command_topic"], "marius")
        await watcher.sees(select["state_topic"], "marius")
        assert (await app.speech.voices.find()).name == "marius"

        for name in "notify.pockettts_living_room", "notify.pockettts_all":
            await watcher.publish(entities[name]["command_topic"], "Wait [pause 20s] here")
        await watcher.sees(entities["sensor.pockettts_queue_length"]["state_topic"], "1")
        for name in "speaking", "living_room_speaking":
            await watcher.sees(entities[f"binary_sensor.pockettts_{name}"]["state_topic"], "ON")
        timing = entities["sensor.pockettts_time_to_first_audio"]["state_topic"]
        await until(lambda: watcher.latest.get(timing, "").isdigit())

        button = entities["button.pockettts_stop"]
        await watcher.publish(button["command_topic"], button["payload_press"])
        await until(lambda: len(watcher.matching(status="cancelled")) == 2)


async def test_the_quiet_switch_holds_all_but_the_urgent_entity(serve, watcher, den):
    async with serve(quiet_mode="hold", target={"living_room": den.address}):
        entities = components(watcher)
        assert entities["notify.pockettts_living_room"]["name"] == "Living room"
        sensor = entities["binary_sensor.pockettts_living_room_speaking"]
        assert sensor["enabled_by_default"] is False
        switch, urgent = (
            entities["switch.pockettts_quiet_mode"],
            entities["notify.pockettts_urgent"],
        )
        await watcher.publish(switch["command_topic"], "maybe")
        await watcher.event(status="failed", field="payload")
        await watcher.publish(switch["command_topic"], "ON")
        await watcher.sees(switch["state_topic"], "ON")
        await watcher.publish("pockettts/say", {"text": "Held", "id": "held"})
        alarm = re.sub(r"{{.*?}}", '"Fire"', urgent["command_template"])
        await watcher.publish(urgent["command_topic"], alarm)
        assert (await watcher.event(status="playing"))["id"] != "held"
        await watcher.publish(switch["command_topic"], "OFF")
        await watcher.event(id="held", status="done")
        await watcher.publish(
            entities["button.pockettts_living_room_again"]["command_topic"], "PRESS"
        )
        await until(lambda: len(watcher.matching(text="Held", status="done")) == 2)


async def test_the_problem_sensor_follows_the_list(serve, watcher):
    async with serve() as app:
        sensor = components(watcher)["binary_sensor.pockettts_problem"]
        await watcher.sees(sensor["state_topic"], "OFF")
        await asyncio.to_thread(app.problems.report, "listener", PocketTTSError("Gone.", "Call."))
        await watcher.sees(sensor["state_topic"], "ON")
        await watcher.sees(sensor["json_attributes_topic"], '{"problems": ["Gone. Call."]}')
        app.problems.clear("listener")
        await watcher.sees(sensor["state_topic"], "OFF")


async def test_the_device_is_announced_again_when_home_assistant_starts(serve, watcher):
    async with serve():
        await watcher.publish("homeassistant/status", "online")
        await until(lambda: len(watcher.payloads(TOPICS.discovery)) == 2)


async def test_a_target_that_is_gone_is_removed(serve, watcher, den):
    async with serve(target={"den": den.address, "attic": den.address}):
        assert "notify.pockettts_attic" in components(watcher)
    async with serve():
        await until(lambda: {"platform": "notify"} in components(watcher).values())
        assert "notify.pockettts_attic" not in components(watcher)
        assert "notify.pockettts_den" in components(watcher)


async def test_discovery_can_be_turned_off(serve, watcher):
    async with serve(mqtt_discovery=False):
        assert not [topic for topic in watcher.latest if topic.startswith("homeassistant")]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1) | st.text("/+#%20\0", min_size=1))
def test_any_name_is_one_level_that_reads_back(name):
    topic = TOPICS.say(name)
    assert re.fullmatch(r"pockettts/say/[^/+#]+", topic)
    assert topic.isprintable()
    assert TOPICS.read_command(topic) == ("say", name)
