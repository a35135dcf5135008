"""The server as a device of Home Assistant's MQTT integration, and the states that it shows."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from wyoming_pockettts.announce.announcer import Announcer, TargetInfo
from wyoming_pockettts.announce.names import fingerprint, folded
from wyoming_pockettts.announce.speakers import EVERYWHERE
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.servers.mqtt.topics import Topics
from wyoming_pockettts.speech.metrics import Metrics
from wyoming_pockettts.speech.monitor import Monitor
from wyoming_pockettts.version import VERSION
from wyoming_pockettts.voices.catalog import VoiceCatalog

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

    def __init__(  # noqa: PLR0913
        self,
        topics: Topics,
        announcer: Announcer,
        on_change: Callable[[], None],
        *,
        catalog: VoiceCatalog,
        monitor: Monitor,
        metrics: Metrics,
        discovery: bool,
    ) -> None:
        self.online = True
        self._topics, self._announcer, self._is_discovered = topics, announcer, discovery
        self._catalog, self._monitor, self._metrics = catalog, monitor, metrics
        self._on_change = on_change
        self._voices: list[str] = []
        self._voice = ""
        self._platforms: dict[str, str] = {}  # Of every component that Home Assistant may have.
        self._described: object = None
        self._config = ""

    def states(self) -> dict[str, str]:
        topics, overall = self._topics, self._announcer.overall()
        targets = self._announcer.targets()
        states = {topics.speaking(): self._on_off(overall), topics.queue: str(overall.queued)}
        states |= {topics.speaking(target.name): self._on_off(target) for target in targets}
        states[topics.quiet] = "ON" if self._announcer.quiet else "OFF"
        states[topics.pace] = self._pace()
        if self._voice:
            states[topics.voice] = self._voice
        if recent := self._metrics.recent:
            states[topics.first_audio] = f"{1000 * recent[-1].first_audio_seconds:.0f}"
        if self._is_discovered:
            states[topics.discovery] = self._discovery({t.name: t.label for t in targets})
        states[topics.status] = "online" if self.online else "offline"
        return states

    def note_config(self, payload: bytes) -> None:
        """Learn from the broker what an earlier run announced, so that leftovers are removed."""
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            for key, component in json.loads(payload)["components"].items():
                if "unique_id" in component and len(self._platforms) < _MAX_LEFTOVERS:
                    self._platforms.setdefault(key, str(component["platform"]))
        self._on_change()

    async def read_voices(self) -> None:
        with suppress(PocketTTSError):  # With no model there are none; the rest still works.
            self._voices = [voice.name for voice in await self._catalog.listing()]
            self._voice = (await self._catalog.find()).name
        self._on_change()

    def _pace(self) -> str:
        pace = self._monitor.status().pace
        speed = None if pace.speed is None else round(pace.speed, 1 if pace.speed >= 2 else 2)
        return json.dumps({"speed": speed, "gaps": pace.gaps, "advice": pace.advice})

    def _on_off(self, target: TargetInfo) -> str:
        return "ON" if target.speaking and self.online else "OFF"

    def _discovery(self, names: dict[str, str]) -> str:
        complete = self._announcer.targets_complete
        if self._described != (names, self._voices, complete, len(self._platforms)):
            components = self._components(names)
            self._platforms |= {key: value["platform"] for key, value in components.items()}
            if complete:  # Otherwise a missing target may only be late.
                gone = {key: {"platform": platform} for key, platform in self._platforms.items()}
                components = gone | components
            self._described = names, self._voices, complete, len(self._platforms)
            self._config = json.dumps(self._device(components))
        return self._config

    def _device(self, components: Components) -> dict[str, Any]:
        topics = self._topics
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
        topics = self._topics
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
        pace: dict[str, Any] = {"state_topic": topics.pace, "entity_category": "diagnostic"}
        for name, key, fields in _PACE_SENSORS:
            add("sensor", name, key, **pace, **fields)
        if self._voices:
            state = {"command_topic": topics.set_voice, "state_topic": topics.voice}
            add("select", "Default voice", "voice", options=self._voices, **state)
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
        add("notify", "Urgent", "alarm", command_topic=topics.say(), command_template=_AS_ALARM)
        return components
