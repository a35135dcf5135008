"""Routes for the stored settings, and for the checks of `doctor`."""

import asyncio
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from aiohttp import web
from pydantic import Field

from wyoming_pockettts.announce.names import folded, quoted
from wyoming_pockettts.announce.speakers import EVERYWHERE
from wyoming_pockettts.api import SpeechParts
from wyoming_pockettts.checks.report import Finding, check_machine, check_parts, check_problems
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import Explained, HttpError
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.servers.http.speech_body import AnyFields
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.layers import Values
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.stored import STORABLE

_GROUP = "group:"
_IN_WORDS = {
    "quiet_hours": "the quiet hours",
    "quiet_entity": "the entity that quiet hours follow",
    "quiet_room": "the rooms of quiet hours",
    "quiet_mode": "what messages do in quiet hours",
    "quiet_volume": "the soft volume of quiet hours",
    "alarm_volume": "the volume of urgent messages",
    "speaker_volume": "the volume of {}",
    "speaker_lead_in": "the silence before a message on {}",
    "room_speaker": "the speaker to use in {}",
    "use_speaker": "whether {} is used",
    "find_targets": "the search for satellites",
    "listener": "the speech-to-text service",
}


class SettingsChange(AnyFields):
    """Settings by name. Null removes one, or one key of a table."""

    expect: dict[str, Any] = Field(
        default_factory=dict,
        description="The stored values that the changes were made to, with null for none. "
        "If someone else has changed one since, the two changes are merged or this one is refused.",
    )


@dataclass
class Override:
    """A setting that was given at start. For a table or list, only `keys` are affected."""

    origin: str
    keys: list[str] | None


@dataclass
class LeftOut:
    """A stored value that this server cannot use."""

    name: str
    key: str | None
    reason: Explained


@dataclass
class SettingsInfo:
    """`values` are in force. `stored` is what was changed here, which `overrides` win over."""

    values: dict[str, Any]
    stored: dict[str, Any]
    overrides: dict[str, Override]
    left_out: list[LeftOut]


@dataclass
class CheckReport:
    """`ok` unless a check has failed."""

    ok: bool
    checks: list[Finding]


class SettingsRoutes:
    """Only what the Settings screen can change is shown."""

    def __init__(self, parts: SpeechParts, bodies: Bodies, live: LiveSettings) -> None:
        self._parts = parts  # The checks look at them all.
        self._bodies = bodies
        self._live = live
        self._checking = asyncio.Lock()

    @route("GET /v1/settings")
    async def _read(self, _: web.Request) -> SettingsInfo:
        """Read the settings that can be changed while the server runs."""
        live = self._live
        values = live.current.model_dump(mode="json", include=set(STORABLE))
        # A program's arguments may hold a secret.
        for name, address in values["target"].items():
            if address.strip().startswith("command:"):
                values["target"][name] = "command:"
        overrides = {}
        for name in live.given.model_fields_set & {*STORABLE, "model"}:
            value = getattr(live.given, name)
            keys = list(value) if isinstance(value, dict | tuple) else None
            overrides[name] = Override(live.origin_of(name) or "", keys)
        left_out = [
            LeftOut(entry.name, entry.key, Explained.of(why)) for entry, why in live.left_out
        ]
        return SettingsInfo(values, live.stored, overrides, left_out)

    @route("PATCH /v1/settings", body=SettingsChange)
    async def _change(self, http: web.Request) -> SettingsInfo:
        """Store and apply settings."""
        body = await self._bodies.json(http, SettingsChange)
        await self._live.change(partial(_merged, body, self._live))
        return await self._read(http)

    @route("POST /v1/checks")
    async def _check(self, _: web.Request) -> CheckReport:
        """Check this installation. It loads no model and dials nobody, but takes some seconds."""
        from wyoming_pockettts.checks.discovery import check_discovery

        parts, settings = self._parts, self._live.current
        async with self._checking:
            discovery = await check_discovery(settings, running=True)
            await parts.monitor.check_lexicon()
            parts.monitor.update()
            problems = list(parts.problems)
            findings = [
                *check_problems(problems),
                *await asyncio.to_thread(check_machine, settings),
                *await asyncio.to_thread(check_parts, parts, problems),
                discovery,
            ]
        return CheckReport(all(finding.status != "fail" for finding in findings), findings)


def in_words(name: str, key: str | None, value: object) -> str:
    """What the page calls a stored setting, or one key of a table."""
    if name == "target":
        return f"the {'speaker' if _members(value) is None else 'group'} {key}"
    return _IN_WORDS.get(name, f"the setting {name.replace('_', ' ')}").format(key)


def value_in_words(value: object) -> str:
    """A stored value, as far as a sentence needs it."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if (members := _members(value)) is not None:
        value = ", ".join(members)
    return "off" if str(value).startswith("off ") else str(value)


def shortened(words: str) -> str:
    """Both ends stay: a group's newest members are its last."""
    return words if len(words) <= 200 else f"{words[:100]}…{words[-99:]}"


def _merged(body: SettingsChange, live: LiveSettings, stored: Values) -> Values:
    """The changes, as they apply to what is stored now."""
    changes = dict(body.model_extra or {})
    _check_new_targets(changes.get("target"), stored.get("target"))
    for name in changes.keys() & body.expect.keys():
        change, seen, now = changes[name], body.expect[name], stored.get(name)
        if isinstance(change, dict):
            seen, now = (table if isinstance(table, dict) else {} for table in (seen, now))
            changes[name] = {
                key: _merged_value(name, key, seen.get(key), now.get(key), value)
                for key, value in change.items()
            }
        else:
            changes[name] = _merged_value(name, None, seen, now, change)
    if isinstance(targets := changes.get("target"), dict):
        _check_new_circles(targets, live.current)
    return changes


def _check_new_circles(changes: Values, settings: Settings) -> None:
    """Such a group is a slip. One that an earlier release took goes on playing."""
    has_rooms = bool(settings.ha_access) and settings.announcements

    def is_in_itself(name: str, targets: Values) -> bool:
        groups = {folded(key): {*map(folded, _members(targets[key]) or ())} for key in targets}
        # A group that is named after one of its rooms means the room.
        pending = groups.get(name, set()) - ({name} if has_rooms else set())
        while pending and name not in pending:
            pending |= groups.pop(pending.pop(), set())
        return bool(pending)

    for name in changes:
        before, after = settings.target, {**settings.target, **changes}
        if is_in_itself(folded(name), after) and not is_in_itself(folded(name), before):
            cause = f"The group {quoted(name)} would contain itself."
            raise RequestError(cause, "Take out the member that leads back to it.", field="target")


def _check_new_targets(changes: object, stored: object) -> None:
    """Whoever calls a group "All" does not expect the rest of the house to fall silent."""
    known = stored if isinstance(stored, dict) else {}
    for name, address in changes.items() if isinstance(changes, dict) else ():
        if address and folded(name) == EVERYWHERE != name and name not in known:
            cure = f"Choose another name, or write {EVERYWHERE} to change what that means."
            raise RequestError(f"{name} already means every speaker.", cure, field="target")


def _merged_value(name: str, key: str | None, seen: Any, now: Any, wanted: Any) -> Any:
    if now in (seen, wanted):
        return wanted
    if all(isinstance(each or [], list) for each in (seen, now)) and isinstance(wanted, list):
        return _merged_items(seen or [], now or [], wanted)
    before, theirs, ours = map(_members, (seen, now, wanted))
    if before and theirs and ours and (members := _merged_items(before, theirs, ours)):
        return _GROUP + ",".join(members)
    what = in_words(name, key, now or seen)
    if now is None:
        cause = f"Someone else has meanwhile removed or renamed {what}."
    else:
        cause = f"Someone else has meanwhile saved {what}: {shortened(value_in_words(now))}."
    cure = "Nothing of yours was saved. Check that you still want your change."
    raise HttpError(HTTPStatus.CONFLICT, "changed_meanwhile", cause, cure)


def _merged_items(before: list[Any], theirs: list[Any], ours: list[Any]) -> list[Any]:
    """With what either side has added, and without what either has removed."""
    kept = [item for item in theirs if item in ours or item not in before]
    return kept + [item for item in ours if item not in before and item not in theirs]


def _members(value: object) -> list[str] | None:
    if isinstance(value, str) and value.startswith(_GROUP):
        return [member.strip() for member in value.removeprefix(_GROUP).split(",")]
    return None
