"""Feed damaged topics and payloads to the MQTT client, and check what must always hold.

    python -m benchmarks.fuzz_mqtt [--seconds 180] [--seed 0]

Messages take the path that they take from a broker, up to the queues. Nothing is played.
"""

import argparse
import asyncio
import json
import logging
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.support.server import open_parts
from tests.support.tone import ToneModel
from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.announce.events import MAX_EVENTS, Event
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.servers.mqtt.client import MqttClient
from wyoming_pockettts.servers.mqtt.connection import Incoming
from wyoming_pockettts.servers.mqtt.device import Device
from wyoming_pockettts.servers.mqtt.topics import Topics
from wyoming_pockettts.settings import Settings

TOPICS = Topics("pockettts", "homeassistant")
TARGETS = {"den": "command:true", "a/b#c": "command:false", "both": "group:den,a/b#c"}
FIELDS = [*Message.model_fields, "target", "area_id", "components", "", "\ud800", "x" * 9999]
WORDS = [
    *TARGETS,
    *("all", "urgent", "normal", "Hello", "PRESS", "area:", "area:x", "media_player.x", "%", "%ff"),
    *(
        "%00",
        "%2F",
        "/",
        "#",
        "+",
        "",
        " ",
        "\0",
        "\n",
        "\ud800",
        "\uffff",
        "\u202e",
        "İ",
        "ﷺ",
        "🙂",
    ),
    *("2030-01-01T00:00", "0001-01-01T00:00+23:59", "9999-12-31T23:59:59", "2030-W01", "x" * 201),
]
NUMBERS = [0, 1, -1, 0.5, 4, 1e-320, 1e9, 1e308, 2**64, 10**400, float("nan"), float("inf")]
SHARDS = [b"{", b"}", b"[" * 2000, b'"', b"\\", b"\\ud83d", b"\xff", b"\xef\xbb\xbf", b"9" * 5000]
SLOW_SECONDS = 0.25  # Of processor time, for one message.


def make_value(rng: random.Random, depth: int = 0) -> object:
    match rng.randrange(8 if depth < 3 else 6):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice(NUMBERS)
        case 2:
            return "".join(chr(rng.randrange(rng.choice([128, 0x110000]))) for _ in range(5))
        case 6:
            return [make_value(rng, depth + 1) for _ in range(rng.randrange(4))]
        case 7:
            return {rng.choice(["platform", "unique_id"]): make_value(rng, depth + 1)}
    return "".join(rng.choices(WORDS, k=rng.choice([1, 1, 1, 2, 5])))


def make_payload(rng: random.Random) -> bytes:
    fields = {rng.choice(FIELDS): make_value(rng) for _ in range(rng.randrange(3))}
    text = json.dumps({"text": "Hi"} | fields if rng.random() < 0.8 else fields)
    if rng.random() < 0.15:
        text = str(make_value(rng))
    payload = bytearray(text.encode(errors="surrogatepass"))
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        at = rng.randrange(len(payload) + 1)
        payload[at : at + rng.randrange(3)] = rng.choice([*SHARDS, rng.randbytes(2), b""])
    return bytes(payload)


def make_topic(rng: random.Random) -> str:
    topic = rng.choice(
        [TOPICS.say(), TOPICS.say(), TOPICS.say(), TOPICS.stop(), TOPICS.again(), TOPICS.set_voice]
    )
    levels = [str(make_value(rng)) for _ in range(rng.choice([0, 0, 0, 1, 2]))]
    return "/".join([topic, *levels]).encode(errors="ignore").decode()


def faults(topic: str, payload: bytes, events: list[Event]) -> list[str]:
    found = []
    for event in events:
        text = json.dumps(event.as_json(), ensure_ascii=False)
        if len(text) > 4000 or not f"{event.target}{event.reason}{event.field}".isprintable():
            found.append(f"an event that is too long or not printable: {text[:300]!r}")
        if event.status == "failed" and not (event.reason and event.code):
            found.append("a failure without a reason")
        if event.code == "invalid_request" and event.field is None:
            found.append("a refusal that names no field")
    if topic == TOPICS.say() and not events and b"token" not in payload:
        found.append("no event")
    return found


class Complaints(logging.Handler):
    """Collects what the server logs as unexpected."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.found: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.found.append(self.format(record))


async def fuzz(args: argparse.Namespace, folder: Path) -> int:
    rng, complaints = random.Random(args.seed), Complaints()
    logging.getLogger().addHandler(complaints)
    settings = Settings(data_dir=folder, target=TARGETS, standby=False)
    outcomes: Counter[str] = Counter()
    count = findings = 0
    async with (
        open_parts(settings, [ToneModel()]) as parts,
        Announcer(
            parts.live, Speakers(parts.live, parts.problems), parts.service, parts.chimes
        ) as announcer,
    ):
        await announcer.halt()
        cursor = announcer.events.cursor()
        device = Device(parts.live, parts.problems, announcer, parts.monitor, parts.metrics)
        client = MqttClient(parts.live, parts.problems, announcer, device, parts.voices)
        deadline = time.monotonic() + args.seconds
        while time.monotonic() < deadline:
            topic, payload, began = make_topic(rng), make_payload(rng), time.thread_time()
            message = Incoming(topic=topic, payload=payload, number=0)
            try:
                client.receive(message)
                await announcer.command(lambda: asyncio.sleep(0))  # It comes after the message.
                device.note_config(payload)
                if count % 100 == 0 or b"components" in payload:
                    device.states()
            except Exception as error:  # noqa: BLE001 - that is the finding
                complaints.found.append(repr(error))
            if time.thread_time() - began > SLOW_SECONDS:
                complaints.found.append("slow")
            events = [await anext(cursor) for _ in cursor.unread(MAX_EVENTS)]
            if found := complaints.found + faults(topic, payload, events):
                findings += 1
                print(f"{topic[:100]!r} {payload[:200]!r}: {found}")
            outcomes.update(event.code or event.status for event in events)
            complaints.found.clear()
            count += 1
    print(f"{count:,} messages, {findings} findings. Events: {dict(outcomes)}")
    return int(findings > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Fuzz the MQTT topics and payloads.")
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(fuzz(parser.parse_args(), Path(folder)))


if __name__ == "__main__":
    raise SystemExit(main())
