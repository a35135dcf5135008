"""Reads what automations pass besides a message's own fields.

That is the names and segments of Chime TTS, and fields that a script could not pass on.
"""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

import yaml

from wyoming_pockettts.announce.inbox import ROOM_FIELDS
from wyoming_pockettts.announce.message import MEDIA_FOLDER
from wyoming_pockettts.announce.names import quoted
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.home_assistant.client import HomeAssistant, RefusedError

_LOGGER = logging.getLogger(__name__)

Fields = dict[str, Any]

_MAX_TRACES = 5  # It is the last that had started, unless several started at once.
_MAX_SEGMENT_REPEATS = 100
_MAX_YAML_CHARS = 20_000
_WORDS = {"message", "text"}
_SEGMENT_KINDS = ("chime", "tts", "delay")
# The script's own variables, and fields that it leaves out on purpose.
_KNOWN = {"this", "context", "usual_expiry", "request", "waits", "seconds", "wait_until_said"}
_KNOWN |= {"lingers", "wait_for_someone", "areas", "floors", "labels", "speakers", "question"}
# Fields of `notify` and Chime TTS that ask for nothing, or for what is done anyway.
_NEEDLESS = {"title", "cache", "announce", "fade_audio", "tts_platform", "unjoin_players"}
_NOT_DONE = {
    "tts_pitch": "Choose another voice.",
    "crossfade": "Leave it out: a chime and the words follow each other.",
    "join_players": "To have speakers in step, name a group that their integration offers.",
    "audio_conversion": "Leave it out. For louder audio, use volume, such as 1.5.",
    "tld": "Use voice or language.",
}


def translated(given: Mapping[str, Any]) -> Fields:
    """Raises RequestError, except for an alarm, which goes on without what cannot be done."""
    fields = dict(given)
    while True:
        try:
            return _translated(fields)
        except RequestError as error:
            if fields.get("priority") != "urgent":
                raise
            _LOGGER.warning("%s The alarm goes on without it.", error.cause)
            wrong = fields.pop(str(error.field))
            if error.field in _WORDS:
                texts = (each.get("message") or each.get("tts") for each in _segments(wrong))
                words = " ".join(text for text in texts if isinstance(text, str))
                fields[str(error.field)] = f"[chime alert] {words}"


def _translated(given: Mapping[str, Any]) -> Fields:
    """Names that are not known here are left for the message to take or refuse."""
    fields = {name: value for name, value in given.items() if name not in _NEEDLESS}
    for name, cure in _NOT_DONE.items():
        if fields.pop(name, None):
            raise RequestError(f"Pocket TTS has no {name}.", cure, field=name)
    for name in ("chime", "end_chime"):
        if picked := fields.pop(f"{name}_file", None):
            fields[name] = picked
        if path := fields.pop(f"{name}_path", None):
            fields.setdefault(name, _media(path) or _chime(path))
    for name in ("tts_speed", "tts_playback_speed"):
        if percent := _number(fields, name, "Use speed, a factor such as 1.2."):
            fields.setdefault("speed", percent / 100)
    if level := _number(fields, "volume_level", "Use speaker_volume, one level from 0 to 1."):
        fields.setdefault("speaker_volume", level)
    return _with_tags(_options(fields.pop("options", None)) | fields)


def _with_tags(fields: Fields) -> Fields:
    """Segments and gaps become tags in the text."""
    before, after = _pause(fields, "offset", "delay"), _pause(fields, "final_delay")
    for name in fields.keys() & _WORDS:
        try:
            if segments := _segments(fields[name]):
                fields[name] = " ".join(map(_spoken, segments))
        except RequestError as error:
            raise RequestError(error.cause, error.cure, field=name) from None
        if (before or after) and isinstance(fields[name], str):
            fields[name] = f"{before if fields.get('chime') else ''} {fields[name]} {after}".strip()
    return fields


def is_for_everywhere(given: Mapping[str, Any]) -> bool:
    """Whether a message that is no alarm names no room in any field that was passed on."""
    return not names_rooms(given) and given.get("priority") != "urgent"


def names_rooms(given: Mapping[str, Any]) -> bool:
    """An empty list counts, as it means nobody."""
    return given.get("targets") is not None or bool(given.keys() & ROOM_FIELDS)


async def unseen(
    ha: HomeAssistant, entity_id: str, began: float, given: Mapping[str, Any]
) -> Fields:
    """The caller's fields that the run of this script which `began` then has not passed on.

    A script says nothing of a field that it does not ask for, so a room under a mistyped name
    would mean everywhere. Only the trace of the run has all that it was given.
    Raises RequestError if later runs have pushed that out, and HomeAssistantError.
    """
    try:
        entry = await ha.command("config/entity_registry/get", entity_id=entity_id)
        script = {"domain": "script", "item_id": entry["unique_id"]}
        runs = await ha.command("trace/list", **script)
    except RefusedError:
        return {}
    starts = ((datetime.fromisoformat(run["timestamp"]["start"]), run["run_id"]) for run in runs)
    earlier = sorted(each for each in starts if each[0].timestamp() <= began)
    if runs and not earlier:
        raise RequestError(
            "So many calls were waiting that the rooms of this one are no longer known.",
            "If it is meant for everywhere, add targets: all.",
        )
    for _, run_id in reversed(earlier[-_MAX_TRACES:]):
        trace = await ha.command("trace/get", run_id=run_id, **script)
        with suppress(LookupError, TypeError):  # That run failed, or the script was edited.
            seen = trace["trace"]["sequence/0"][0]["changed_variables"]
            if seen["request"]["began"] == began:
                known = {*_KNOWN, *given, *trace["config"].get("variables", ())}
                return {name: value for name, value in seen.items() if name not in known}
    return {}


def _number(fields: Fields, name: str, cure: str = "") -> float:
    """Take it out of the fields. It is 0 if it is not there."""
    value = fields.pop(name, None)
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (number := float(value or 0)) < math.inf:
            return number
    raise RequestError(f"{name} must be a number from 0 up, not {quoted(value)}.", cure, field=name)


def _pause(fields: Fields, *names: str) -> str:
    """Take milliseconds out of the fields, under any of these names, and give them as a tag."""
    cure = "Sounds cannot overlap. For a gap, write a tag such as [pause 1s] in the message."
    milliseconds = max(_number(fields, name, cure) for name in names)
    return f"[pause {milliseconds:.0f}ms]" if milliseconds else ""


def _media(path: object) -> str | None:
    """The id of a file in the media folder."""
    if isinstance(path, str) and path.startswith("/media/"):
        return f"{MEDIA_FOLDER}local/{path.removeprefix('/media/')}"
    return path if isinstance(path, str) and path.startswith(MEDIA_FOLDER) else None


def _chime(path: object) -> object:
    """A file is known by its name among our chimes."""
    return PurePosixPath(path).stem if isinstance(path, str) else path


def _from_yaml(value: object) -> object:
    """Chime TTS takes its lists and mappings as text too. An alias could multiply the text."""
    if isinstance(value, str) and len(value) <= _MAX_YAML_CHARS:
        with suppress(yaml.YAMLError, RecursionError, ValueError):
            if not any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(value)):
                return yaml.safe_load(value)
    return value


def _options(given: object) -> Fields:
    options = _from_yaml(given) or {}
    if not isinstance(options, dict) or options.keys() - {"voice", "language"}:
        raise RequestError(
            f"Pocket TTS cannot use the options {quoted(options)}.",
            "Use the fields voice, language and speed.",
            field="options",
        )
    return options


def _segments(message: object) -> list[Fields]:
    """Those of a message that is a list of them, and else none."""
    if isinstance(message, str) and message.lstrip("-[{ \n'\"").startswith(
        ("type", *_SEGMENT_KINDS)
    ):
        parsed = _from_yaml(message)
        message = parsed if isinstance(parsed, list) else message
    items = message if isinstance(message, list) else [message]
    if not any(isinstance(item, dict) for item in items):
        return []
    segments = (item if isinstance(item, dict) else {"tts": item} for item in items)
    return [{str(name).lower(): value for name, value in each.items()} for each in segments]


def _spoken(segment: Fields) -> str:
    """A segment as text with tags."""
    rest = dict(segment)
    kind = rest.pop("type", None) or next((k for k in _SEGMENT_KINDS if k in rest), None)
    times = min(int(_number(rest, "repeat")), _MAX_SEGMENT_REPEATS) or 1
    if kind == "chime":
        words = f"[chime {_chime(_text(rest.pop('path', None) or rest.pop('chime', None)))}]"
    elif kind == "delay":
        words = _pause(rest, "length", "delay")
    else:
        words = _text(rest.pop("message", None) or rest.pop("tts", None))
    gap = _pause(rest, "offset", "delay")
    rest = _translated({f"tts_{n}" if n in {"speed", "pitch"} else n: v for n, v in rest.items()})
    for tag, usual in (("voice", "default"), ("language", "default"), ("speed", "1")):
        if value := rest.pop(tag, None):
            words = f"[{tag} {_text(value)}] {words} [{tag} {usual}]"
    if rest:
        raise _unusable(rest)
    return " ".join(filter(None, [words, gap] * times))


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise _unusable(value)
    return str(value)


def _unusable(part: object) -> RequestError:
    return RequestError(
        f"A segment of the message has {quoted(part)}, which Pocket TTS cannot use.",
        "Write one text, with tags such as [chime doorbell], [pause 1s] and [voice alba].",
    )
