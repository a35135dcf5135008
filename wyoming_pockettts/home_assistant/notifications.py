"""Shows in Home Assistant what the household should put right, until it is mended."""

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from wyoming_pockettts.announce.events import Cursor, Event
from wyoming_pockettts.announce.names import fingerprint, state_file
from wyoming_pockettts.errors import LimitError, NotFoundError, RequestError
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, Json
from wyoming_pockettts.problems import Problem, Problems, Subject
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.stored import StoredFile

_LOGGER = logging.getLogger(__name__)

LASTING_SECONDS = 60.0
CHECK_SECONDS = 2.0
REFUSED_SECONDS = 86_400.0  # The corrected call cannot be known if its text is another.
_MAX_MISSED = 20
_UNANSWERED = "pockettts_unanswered_alarm"  # The script Say makes it while we are away.
_REFUSALS = {RequestError.code, NotFoundError.code, LimitError.code}
# The standby speaks because a model does not, so the two are one trouble.
_TITLES: dict[Subject, str] = {
    "model": "Pocket TTS cannot load a model",
    "standby": "Pocket TTS cannot load a model",
    "speed": "Pocket TTS speaks too slowly",
    "broker": "Pocket TTS cannot use the MQTT broker",
    "speakers": "Pocket TTS cannot find a speaker",
    "lexicon": "Pocket TTS cannot use a pronunciation",
    "settings": "Pocket TTS cannot use a setting",
    "voices": "Pocket TTS cannot use a voice",
}


@dataclass(frozen=True)
class Notification:
    """`message` is Markdown. One with an `edition` stays dismissed, until that is another."""

    title: str
    message: str
    edition: str | None = None


def as_markdown(text: str) -> str:
    """One line, in which users' words cannot become a link, a picture or HTML."""
    return re.sub(r"[\\*\[\]<>`~]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", " ".join(text.split()))


class Notifications:
    """While `run` runs, Home Assistant has the wanted ones, also after its restart.

    One that the user has dismissed comes back only after its cause was gone.
    """

    def __init__(self, ha: HomeAssistant, settings: Settings, problems: Problems) -> None:
        self._ha, self._problems = ha, problems
        self._prefix = f"pockettts_{fingerprint(settings.mqtt_topic)[:6]}_"  # One for each server.
        self._file = StoredFile(state_file(settings, "notifications.json"), disposable=True)
        # What an earlier run has left there goes, unless a part of this one decides on it.
        left = ("refused",) if settings.announcements else ("refused", "scripts", "blueprints")
        self._wanted: dict[str, Notification | None] = dict.fromkeys(left)
        self._shown: dict[str, str] = {}
        self._dismissed: dict[str, str | None] = {}
        self._seen_since: dict[str, float] = {}
        self._missed: dict[str | None, str] = {}
        self._refused_text: str | None = None
        self._refused_at = 0.0

    def show(self, key: str, notification: Notification | None) -> None:
        """None takes it away."""
        self._wanted[key] = notification
        if notification is None and self._dismissed.get(key) is None:
            self._dismissed.pop(key, None)

    def is_shown(self, key: str) -> bool:
        return key in self._shown

    async def run(self) -> None:
        stored = await asyncio.to_thread(self._file.read, _parse) or ({}, {})
        self._dismissed |= stored[0]
        self._missed = stored[1] | self._missed
        self._show_missed()
        undo = self._ha.subscribe(self._on_update, "persistent_notification/subscribe")
        try:
            while True:
                self._follow_problems()
                if time.monotonic() - self._refused_at > REFUSED_SECONDS:
                    self.show("refused", None)
                if self._ha.connected.is_set():
                    try:
                        await self._send()
                    except HomeAssistantError as error:
                        _LOGGER.debug("A notification must wait. %s", error)
                for_good = {key: edition for key, edition in self._dismissed.items() if edition}
                if (for_good, self._missed) != stored:
                    stored = dict(for_good), dict(self._missed)
                    content = {"dismissed": for_good, "missed": list(self._missed.items())}
                    with suppress(OSError):  # Then it is shown once more after a restart.
                        await asyncio.to_thread(self._file.write, content)
                await asyncio.sleep(CHECK_SECONDS)
        finally:
            undo()

    async def follow(self, events: Cursor) -> None:
        """Tell of an alarm that a speaker missed, and of a call of the script that is wrong."""
        async for event in events:
            self._on_event(event)

    def _on_event(self, event: Event) -> None:
        if event.status == "done":
            self.show(_UNANSWERED, None)
            if self._missed.pop(event.target, None) or self._missed.pop(None, None):
                self._show_missed()
            if event.text == self._refused_text:
                self.show("refused", None)
        if not event.finished:
            return
        said = any(outcome.times_said for outcome in event.outcomes)
        failed = [
            outcome
            for outcome in event.outcomes
            if outcome.status in {"failed", "expired"}
            and outcome.code != "left_out"
            and not outcome.times_said
            and (outcome.target or not said)
        ]
        words = f"“{as_markdown(event.text)}”" if event.text else "A chime"
        if event.priority == "urgent" and failed:
            for outcome in failed:
                place = f" at {as_markdown(outcome.label)}" if outcome.label else ""
                reason = as_markdown(outcome.reason or "")
                self._missed[outcome.target] = f"{words} was not played{place}. {reason}"
            self._missed = dict(list(self._missed.items())[-_MAX_MISSED:])
            self._dismissed.pop("alarm", None)
            self._show_missed()
        elif event.token and not said and failed and failed[0].code in _REFUSALS:
            if not (event.text or event.field or event.target):
                return  # There was nothing to say again, which is nobody's mistake.
            self._refused_text, self._refused_at = event.text, time.monotonic()
            what = f"{words} was not said." if event.text else "Nothing was played."
            message = f"{what} {as_markdown(failed[0].reason or '')}"
            self._dismissed.pop("refused", None)
            self.show("refused", Notification("Pocket TTS refused a message", message))

    def _show_missed(self) -> None:
        missed = Notification("An alarm was not played everywhere", _list(self._missed.values()))
        self.show("alarm", missed if self._missed else None)

    def _follow_problems(self) -> None:
        troubles: dict[str, list[Problem]] = {subject: [] for subject in get_args(Subject)}
        for problem in self._problems:
            troubles["model" if problem.subject == "standby" else problem.subject].append(problem)
        now = time.monotonic()
        self._seen_since = {
            key: self._seen_since.get(key, now) for key, found in troubles.items() if found
        }
        for key, found in troubles.items():
            if found and now - self._seen_since[key] >= LASTING_SECONDS:
                title = _TITLES.get(found[0].subject, "Pocket TTS needs your attention")
                lines = dict.fromkeys(as_markdown(str(problem)) for problem in found)
                self.show(key, Notification(title, _list(lines)))
            else:
                self.show(key, None)

    async def _send(self) -> None:
        for key, wanted in list(self._wanted.items()):
            target = {"notification_id": key if key == _UNANSWERED else self._prefix + key}
            if wanted is None:
                if key in self._shown:
                    await self._ha.call("persistent_notification.dismiss", target)
                    self._shown.pop(key, None)
            elif (key, wanted.edition) not in self._dismissed.items() and self._shown.get(
                key
            ) != wanted.message:
                words = {"title": wanted.title, "message": wanted.message}
                await self._ha.call("persistent_notification.create", target | words)
                self._shown[key] = wanted.message

    def _on_update(self, update: Json) -> None:
        if update["type"] == "current":
            self._shown.clear()
        for name, notification in update["notifications"].items():
            if (key := name.removeprefix(self._prefix)) == _UNANSWERED:
                self._wanted.pop(key, None)  # It stays until something is played after it.
            elif key == name:
                continue
            if update["type"] != "removed":
                self._shown[key] = notification["message"]
            elif self._shown.pop(key, None) and (wanted := self._wanted.get(key)):
                self._dismissed[key] = wanted.edition
                if key == "alarm":
                    self._missed.clear()


def _parse(stored: Json) -> tuple[dict[str, str | None], dict[str | None, str]]:
    return dict(stored["dismissed"]), dict(stored["missed"])


def _list(lines: Iterable[str]) -> str:
    return "\n\n".join(lines).strip()
