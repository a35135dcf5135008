"""Uses a release as its clients do, and notes what they could rely on."""

import json
import re

import aiohttp
import yaml

from tests.release.program import RECORDED, fetch, finished
from tests.support.server import describe, speak, until

JOBS = "/v1/qts/audio/jobs"
SPEECH = {"input": "Hi.", "model": "tts-1", "voice": "alloy", "speed": 1.2, "instructions": ""}
SPEECH |= {"language": "en", "seed": 1, "temperature": 0.2, "stream_format": "audio"}
QTS = {"text": "Hi.", "language_id": 2050, "frames": 20, "top_k": 5, "top_p": 0.9}
QTS |= {"repetition_penalty": 1.1, "vocoder_threads": 1, "chunk_size": 4}
MESSAGE = {"text": "Tea.", "voice": "marius", "language": "en", "speed": 2, "volume": 0.5}
MESSAGE |= {"chime": "ding", "priority": "urgent", "expires": 60, "targets": ["kitchen"]}
TARGETS = (
    *("--target", "kitchen=mqtt:house/kitchen", "--target", "Living Room=command:sleep 60"),
    *("--target", "downstairs=group:kitchen"),
)


def shape(value):
    """The keys and types of JSON, without its values."""
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shape(item) for item in value[:1]]
    kinds = {str: "text", int: "number", float: "number", bool: "flag"}
    return kinds.get(type(value))


def form(**parts):
    data = aiohttp.FormData(default_to_multipart=True)
    for name, value in parts.items():
        data.add_field(name, value, filename="part.flac" if isinstance(value, bytes) else None)
    return data


async def http_api(server):
    seen = {}

    async def call(route, note="", *, fill="", **options):
        method, path = re.sub(r"\{\w+\}", fill, route).split()
        async with server.http.request(method, path, **options) as reply:
            body = await reply.json() if reply.content_type == "application/json" else None
            if route.endswith("/events") or reply.content_type == "text/event-stream":
                async for line in reply.content:
                    if line.startswith(b"data:"):
                        body = json.loads(line[5:])
                        break
            seen[f"{route} {note}".strip()] = {
                "status": reply.status,
                "type": reply.content_type,
                "headers": [name for name in map(str.lower, reply.headers) if name[:2] == "x-"],
                "body": shape(body),
            }
            return body

    speech, voices = "POST /v1/audio/speech", "/v1/audio/voices"
    for kind in ("mp3", "opus", "aac", "flac", "wav", "pcm"):
        await call(speech, kind, json=SPEECH | {"response_format": kind})
    await call(speech, "sse", json=SPEECH | {"stream_format": "sse"})
    await call(speech, "qts", json=QTS)
    await call(speech, "unknown voice", json=SPEECH | {"voice": "nobody"})
    await call(speech, "unknown model", json=SPEECH | {"model": "nothing"})
    for path in ("/", "/health", "/metrics", "/v1/models", "/v1/audio/models", voices):
        await call(f"GET {path}")
    await call("GET /v1/models/{model}", fill="english")

    sample = next((RECORDED / "data" / "voices").glob("*.flac")).read_bytes()
    await call(f"POST {voices}", "clone", data=form(name="a", audio_sample=sample, language="en"))
    await call(f"POST {voices}", "base", data=form(name="a", base="alba", replace="true"))
    await call(f"PATCH {voices}/{{voice}}", fill="a", json={"speed": 2, "volume": None})
    await call(f"GET {voices}/{{voice}}/preview", fill="a", params={"response_format": "mp3"})
    await call(f"DELETE {voices}/{{voice}}", fill="a")
    await call("PUT /v1/audio/default-voice", json={"voice": "alba"})
    await call("POST /v1/normalize", json={"input": "5 °C", "language": "en", "voice": "alba"})
    await call("PUT /v1/lexicon", json={"text": "Rm = room\nno sign\n"})
    await call("GET /v1/lexicon")

    job = await call(f"POST {JOBS}", json=QTS)
    await finished(server, job)
    for route in (f"GET {JOBS}/{{id}}", f"GET {JOBS}/{{id}}/audio", f"DELETE {JOBS}/{{id}}"):
        await call(route, fill=str(job["job_id"]))
    await call(f"GET {JOBS}/{{id}}", "deleted", fill=str(job["job_id"]))
    long = json.dumps({"text": "This goes on. " * 2000})
    job = await call(f"POST {JOBS}/multipart", data=form(request=long))
    await call(f"POST {JOBS}/{{id}}/cancel", fill=str(job["job_id"]))
    # Whether it had started by then is chance.
    seen[f"POST {JOBS}/{{id}}/cancel"]["body"] |= {"started_at_ms": None}

    await call("POST /v1/announcements", json=MESSAGE | {"id": "by-http"})
    await call("POST /v1/announcements/stop", json={"id": "by-http"})
    await call("GET /v1/announcements/targets")
    await call("GET /v1/announcements/events", params={"replay": "true"})

    paths = (await fetch(server, "GET", "/openapi.json"))["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    metrics = (await fetch(server, "GET", "/metrics")).decode()
    return {
        "answers": seen,
        "described": [re.sub(r"\{\w+\}", "{}", route) for route in routes],
        "metrics": re.findall(r"^# TYPE (pockettts_\w+(?<!_created) \w+)", metrics, re.MULTILINE),
    }


async def wyoming(server):
    program = await describe(server.uri)
    return {
        "name": program.name,  # Home Assistant makes the entity id tts.NAME of it.
        "streaming": program.supports_synthesize_streaming,
        "languages": {voice.name: voice.languages for voice in program.voices},
        "rate": (await speak(server.uri, ["Hi."], "marius"))[1],
    }


async def mqtt(watcher):
    """Every command topic and form of payload, and what comes of them."""
    await watcher.sees("pockettts/status", "online")
    await watcher.publish("pockettts/say", MESSAGE | {"id": "all fields"})
    later = {"message": "Tea.", "targets": "downstairs", "expires": "2099-01-01T00:00:00Z"}
    await watcher.publish("pockettts/say", later | {"id": "other forms", "speed": 4})
    await watcher.publish("pockettts/say/kitchen", {"chime": True, "id": "chime", "expires": 4e9})
    await watcher.publish("pockettts/say", {"text": "Tea.", "id": "refused", "speed": 99})
    await watcher.event(id="chime", status="done")

    room = "Living Room"
    stops = (
        *(("stop", ""), ("stop", "{}"), ("stop", room), (f"stop/{room}", "")),
        *(("stop", "{id}"), ("stop", '{"id": "{id}"}'), ("stop", json.dumps({"target": room}))),
    )
    for topic, payload in stops:
        watcher.events[:] = [event for event in watcher.events if event["target"] != room]
        await watcher.publish(f"pockettts/say/{room}", "Plain text.")
        playing = await watcher.event(target=room, status="playing")
        await watcher.sees(f"pockettts/speaking/{room}", "ON")
        await watcher.publish(f"pockettts/{topic}", payload.replace("{id}", playing["id"]))
        await watcher.event(id=playing["id"], status="cancelled")

    await watcher.publish("pockettts/voice/set", "marius")
    await watcher.sees("pockettts/voice", "marius")
    await watcher.sees(f"pockettts/speaking/{room}", "OFF")
    await watcher.sees("pockettts/speaking", "OFF")
    await watcher.sees("pockettts/queue", "0")
    await until(lambda: watcher.latest.get("pockettts/first_audio", "").isdigit())

    devices = {
        topic: json.loads(text) for topic, text in watcher.latest.items() if "/device/" in topic
    }
    for device in devices.values():
        del device["device"]["sw_version"], device["origin"]["sw_version"]
    names = "all fields", "other forms", "chime", "refused"
    return {
        "topics": sorted(watcher.latest),
        "audio": watcher.payloads("house/kitchen")[-1][:4].decode(),
        "statuses": {
            name: " ".join(event["status"] for event in watcher.matching(id=name)) for name in names
        },
        "refusal": watcher.matching(id="refused")[0] | {"time": None, "reason": None},
        "event": shape(watcher.matching(id="chime")[-1]),
        "devices": devices,
    }


def addon(file):
    """Menus are lists, so that they may grow."""
    config = yaml.safe_load(file.read_text())
    for name, rule in config["schema"].items():
        if menu := re.fullmatch(r"list\((.*)\)", rule):
            config["schema"][name] = menu[1].split("|")
    kept = "slug", "arch", "discovery", "ingress_port", "map", "options", "schema"
    return {key: config[key] for key in kept} | {"ports": list(config["ports"])}


def blueprint(file):
    """Each input's kind of selector and its default, whatever section it is in."""

    def flat(inputs):
        for name, field in inputs.items():
            yield from flat(field["input"]) if "input" in field else [(name, field)]

    inputs = yaml.load(file.read_text(), yaml.BaseLoader)["blueprint"]["input"]
    return {
        name: {"selector": next(iter(field["selector"])), "default": field.get("default")}
        for name, field in flat(inputs)
    }


async def home(server):
    """What the server shows of the data folder."""
    listing = await fetch(server, "GET", "/v1/audio/voices")
    jobs = {number: await fetch(server, "GET", f"{JOBS}/{number}") for number in ("1", "2")}
    text = {"input": "Ask Siobhán in Rm 4.", "language": "en"}
    return {
        "voices": listing,
        "lexicon": await fetch(server, "GET", "/v1/lexicon"),
        "spoken": await fetch(server, "POST", "/v1/normalize", json=text),
        "jobs": jobs,
        "chimes": (await fetch(server, "GET", "/v1/announcements/targets"))["chimes"],
    }
