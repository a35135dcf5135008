"""The topics under the base topic, and names as topic levels."""

from urllib.parse import quote, unquote

from wyoming_pockettts.announce.names import fingerprint


def as_level(name: str) -> str:
    """A name as exactly one topic level: whatever could change the topic is percent-encoded."""
    return "".join(
        quote(c, safe="", errors="replace") if c in "/+#%" or not c.isprintable() else c
        for c in name
    )


class Topics:
    """Every topic that the server reads or writes."""

    def __init__(self, base: str, discovery_prefix: str) -> None:
        self.identifier = f"pockettts_{fingerprint(base)[:12]}"  # Brokers must allow 23 bytes.
        self.base = base
        self.event = f"{base}/event"
        self.status = f"{base}/status"
        self.queue = f"{base}/queue"
        self.first_audio = f"{base}/first_audio"
        self.pace = f"{base}/pace"
        self.problem = f"{base}/problem"
        self.problems = f"{base}/problems"
        self.voice = f"{base}/voice"
        self.set_voice = f"{base}/voice/set"
        self.quiet = f"{base}/quiet"
        self.set_quiet = f"{base}/quiet/set"
        self.discovery = f"{discovery_prefix}/device/{self.identifier}/config"
        self.birth = f"{discovery_prefix}/status"

    def say(self, target: str | None = None) -> str:
        return self._for_target("say", target)

    def stop(self, target: str | None = None) -> str:
        return self._for_target("stop", target)

    def again(self, target: str | None = None) -> str:
        return self._for_target("again", target)

    def speaking(self, target: str | None = None) -> str:
        return self._for_target("speaking", target)

    def read_command(self, topic: str) -> tuple[str, str | None] | None:
        """`say`, `stop` or `again`, and the target if the topic has one."""
        if not topic.startswith(f"{self.base}/"):
            return None
        command, _, level = topic[len(self.base) + 1 :].partition("/")
        return (command, unquote(level) or None) if command in {"say", "stop", "again"} else None

    def _for_target(self, name: str, target: str | None) -> str:
        return f"{self.base}/{name}" if target is None else f"{self.base}/{name}/{as_level(target)}"
