"""A flag for every setting, made from the settings' own declarations."""

import argparse
import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.base import SettingsGroup

_UNRECOGNIZED = "unrecognized arguments: "
HELP_ALL = "--help-all"
MOST_USED = (
    *("language", "voice", "model", "speed", "volume", "data_dir", "hf_token", "debug"),
    *("uri", "http", "api_key", "ha_url", "ha_token", "mqtt"),
)


class Parser(argparse.ArgumentParser):
    """Its errors repeat no value: the one after a mistyped flag may be a key or token."""

    def error(self, message: str) -> NoReturn:
        if message.startswith(_UNRECOGNIZED):
            message = _UNRECOGNIZED + self._without_values(message.removeprefix(_UNRECOGNIZED))
        super().error(
            re.sub(r"(choice|explicit argument):? ['\"].*?['\"](?= \(|$)", r"\1", message)
        )

    def _without_values(self, words: str) -> str:
        flags = [re.match("--[a-z][a-z_-]*", word) for word in words.split()]
        shown = " ".join(flag[0] if flag else "..." for flag in flags)
        if not (first := next(filter(None, flags), None)):
            return f"{shown} (not a command; a value with spaces needs quotes. See --help)"
        close = difflib.get_close_matches(first[0], self._option_string_actions, 1)
        if close == [first[0]]:
            return f"{shown} (give a flag and its value as two arguments)"
        return f"{shown} (did you mean {close[0]}?)" if close else shown


def flag_parser(
    groups: Iterable[type[SettingsGroup]], *, show_all: bool = False
) -> argparse.ArgumentParser:
    """A parent parser. A flag that is not given leaves no attribute, so other sources show."""
    parser = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("--config", type=Path, metavar="FILE", help="A TOML file of settings.")
    parser.add_argument(HELP_ALL, action="help", help="Show every setting, and exit.")
    first = parser.add_argument_group("Most used")
    declared: dict[str, tuple[FieldInfo, Any]] = {}
    for group in groups:
        rest = parser.add_argument_group(title_of(group))
        declared |= {name: (field, rest) for name, field in group.model_fields.items()}
    for name in dict.fromkeys(name for name in (*MOST_USED, *declared) if name in declared):
        field, rest = declared[name]
        section = first if name in MOST_USED else rest
        flag, options = name.replace("_", "-"), _options(name, field)
        spellings = [f"--{flag}", *(["--instruct"] if name == "instructions" else [])]  # As qts.
        hidden = None if show_all or name in MOST_USED else argparse.SUPPRESS
        text = hidden or describe(field).replace("%", "%%")
        section.add_argument(*spellings, help=text, **options)
        if options.get("const") is True:
            section.add_argument(f"--no-{flag}", dest=name, action="store_false", help=hidden)
    return parser


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that are settings."""
    return {name: value for name, value in vars(args).items() if name in Settings.model_fields}


def title_of(group: type[SettingsGroup]) -> str:
    """The heading of a group of settings."""
    return (group.__doc__ or "").splitlines()[0].rstrip(".")


def describe(field: FieldInfo) -> str:
    """A setting's help text, with its default."""
    text, default = field.description or "", field.default
    if "Default:" in text or field.default_factory or default in (None, (), {}, ""):
        return text
    if isinstance(default, bool):
        default = "on" if default else "off"
    elif isinstance(default, float):
        default = f"{default:g}"
    return f"{text} Default: {default}."


def _options(name: str, field: FieldInfo) -> dict[str, Any]:
    kind, metavar = field.annotation, name.rpartition("_")[2].upper()
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(kind) in {tuple, dict}:
        return {
            "action": "append",
            "metavar": "NAME=VALUE" if get_origin(kind) is dict else metavar,
        }
    if get_origin(kind) is Literal:
        return {"metavar": "|".join(map(str, get_args(kind)))}
    if _mentions(kind, bool):
        return {"nargs": "?", "const": True, "metavar": "VALUE"}
    return {"metavar": metavar}


def _mentions(annotation: object, kind: type) -> bool:
    return annotation is kind or any(_mentions(part, kind) for part in get_args(annotation))
