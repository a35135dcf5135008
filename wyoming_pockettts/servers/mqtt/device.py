"""The server as a device of Home Assistant's MQTT integration, and the states that it shows."""

import asyncio
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from wyoming_pockettts.announce.announcer import Announcer, TargetInfo
from wyoming_pockettts.announce.names import fingerprint, folded
from wyoming_pockettts.announce.speakers import EVERYWHERE
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.servers.mqtt.topics import Topics
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.monitor import Monitor
from wyoming_pockettts.version import VERSION

# Keeps a message that starts with { from being read as our JSON.
_AS_TEXT = '{"text": {{ value | string | to_json }}}'
_AS_ALARM = '{"text": {{ value | string | to_json }}, "priority": "urgent", "chime": "alert"}'
_PACE_SENSORS = (
    (
        "Speed",
        "speed",
        {
            "value_template": "{{ value_json.speed }}",
            "unit_of_measurement": "× real time",
            "state_class": "measurement",
        },
    ),
    (
        "Recent gaps",
        "gaps",
        {"value_template": "{{ value_json.gaps }}", "state_class": "measurement"},
    ),
    (
        "Speed advice",
        "advice",
        {  # A state holds 255 characters, and the cure comes last.
            "value_template": "{{ (value_json.advice or 'Nothing to do')[-255:] }}",
        },
    ),
)
_MAX_LEFTOVERS = 1024

Components = dict[str, dict[str, Any]]


class Device:
    """Gives every retained topic its present payload."""

    def __init__(
        self,
        live: LiveSettings,
        problems: Problems,
        announcer: Announcer,
        monitor: Monitor,
        metrics: Metrics,
    ) -> None:
        self.topics = Topics(live.current.mqtt_topic, live.current.mqtt_discovery_prefix)
        self.online = True
        self.voices: list[str] = []
        self.voice = ""
        self._live, self._problems, self._announcer = live, problems, announcer
        self._monitor, self._metrics = monitor, metrics
        self._platforms: dict[str, str] = {}  # Of every component that Home Assistant may have.
        self._described: object = None
        self._config = ""

    @contextmanager
    def watched(self, callback: Callable[[], None]) -> Iterator[None]:
        """Have it called on the event loop when a state may have changed."""
        loop = asyncio.get_running_loop()
        with (
            self._announcer.changed.added(callback),
            self._monitor.changed.added(callback),
            self._problems.changed.added(lambda: loop.call_soon_threadsafe(callback)),
        ):
            yield

    def states(self) -> dict[str, str]:
        topics, overall = self.topics, self._announcer.overall()
        targets = self._announcer.targets()
        states = {topics.speaking(): self._on_off(overall), topics.queue: str(overall.queued)}
        states |= {topics.speaking(target.name): self._on_off(target) for target in targets}
        states[topics.quiet] = "ON" if self._announcer.quiet else "OFF"
        states[topics.pace] = self._pace()
        problems = [str(problem) for problem in self._problems]
        states[topics.problem] = "ON" if problems else "OFF"
        states[topics.problems] = json.dumps({"problems": problems})
        if self.voice:
            states[topics.voice] = self.voice
        if recent := self._metrics.recent:
            states[topics.first_audio] = f"{1000 * recent[-1].first_audio_seconds:.0f}"
        if self._live.current.mqtt_discovery:
            states[topics.discovery] = self._discovery({t.name: t.label for t in targets})
        states[topics.status] = "online" if self.online else "offline"
        return states

    def note_config(self, payload: bytes) -> None:
        """Learn from the broker what an earlier run announced, so that leftovers are removed."""
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            for key, component in json.loads(payload)["components"].items():
                if "unique_id" in component and len(self._platforms) < _MAX_LEFTOVERS:
                    self._platforms.setdefault(key, str(component["platform"]))

    def _pace(self) -> str:
        pace = self._monitor.status().pace
        speed = None if pace.speed is None else round(pace.speed, 1 if pace.speed >= 2 else 2)
        return json.dumps({"speed": speed, "gaps": pace.gaps, "advice": pace.advice})

    def _on_off(self, target: TargetInfo) -> str:
        return "ON" if target.speaking and self.online else "OFF"

    def _discovery(self, names: dict[str, str]) -> str:
        complete = self._announcer.speakers.complete
        if self._described != (names, self.voices, complete, len(self._platforms)):
            components = self._components(names)
            self._platforms |= {key: value["platform"] for key, value in components.items()}
            if complete:  # Otherwise a missing target may only be late.
                gone = {key: {"platform": platform} for key, platform in self._platforms.items()}
                components = gone | components
            self._described = names, self.voices, complete, len(self._platforms)
            self._config = json.dumps(self._device(components))
        return self._config

    def _device(self, components: Components) -> dict[str, Any]:
        topics = self.topics
        name = "Pocket TTS" if topics.base == "pockettts" else f"Pocket TTS ({topics.base})"
        return {
            "device": {"identifiers": [topics.identifier], "name": name, "sw_version": VERSION},
            "origin": {"name": "wyoming-pockettts", "sw_version": VERSION},
            "availability_topic": topics.status,
            "qos": 1,
            "components": components,
        }

    def _components(self, names: dict[str, str]) -> Components:
        """`names` has the label of each target. An entity's id goes by the name, and stays."""
        topics = self.topics
        components: Components = {}

        def add(platform: str, name: str, key: str, label: str = "", **fields: Any) -> None:
            slug = re.sub(r"[^a-z0-9]+", "_", f"{topics.base} {name}".lower()).strip("_")
            suggestion = {"default_entity_id": f"{platform}.{slug}"} if name.isascii() else {}
            identity = {"platform": platform, "unique_id": f"{topics.identifier}_{key}"}
            components[key] = {**identity, "name": label or name, **suggestion, **fields}

        add("notify", "All", "say", command_topic=topics.say(), command_template=_AS_TEXT)
        add(
            "switch",
            "Quiet mode",
            "quiet",
            command_topic=topics.set_quiet,
            state_topic=topics.quiet,
        )
        add("button", "Stop", "stop", command_topic=topics.stop(), payload_press="{}")
        add("button", "Say it again", "again", command_topic=topics.again())
        add("binary_sensor", "Speaking", "speaking", state_topic=topics.speaking())
        add("sensor", "Queue length", "queue", state_topic=topics.queue, state_class="measurement")
        add(
            "sensor",
            "Time to first audio",
            "first_audio",
            state_topic=topics.first_audio,
            device_class="duration",
            unit_of_measurement="ms",
            state_class="measurement",
        )
        add(
            "binary_sensor",
            "Problem",
            "problem",
            state_topic=topics.problem,
            json_attributes_topic=topics.problems,
            device_class="problem",
            entity_category="diagnostic",
        )
        pace: dict[str, Any] = {"state_topic": topics.pace, "entity_category": "diagnostic"}
        for name, key, fields in _PACE_SENSORS:
            add("sensor", name, key, **pace, **fields)
        if self.voices:
            state = {"command_topic": topics.set_voice, "state_topic": topics.voice}
            add("select", "Default voice", "voice", options=self.voices, **state)
        for name, label in names.items():
            if folded(name) != EVERYWHERE:
                key = fingerprint(folded(name))  # Two names can have the same slug.
                command: dict[str, Any] = {
                    "command_topic": topics.say(name),
                    "command_template": _AS_TEXT,
                }
                add("notify", name, f"say_{key}", label, **command)
                # Home Assistant heeds this only for an entity that it does not have yet.
                speaking: dict[str, Any] = {
                    "state_topic": topics.speaking(name),
                    "enabled_by_default": False,
                }
                add(
                    "binary_sensor",
                    f"{name} speaking",
                    f"speaking_{key}",
                    f"{label} speaking",
                    **speaking,
                )
                add(
                    "button",
                    f"{name} again",
                    f"again_{key}",
                    f"{label}: say it again",
                    command_topic=topics.again(name),
                    enabled_by_default=False,
                )
        add("notify", "Urgent", "alarm", command_topic=topics.say(), command_template=_AS_ALARM)
        return components
