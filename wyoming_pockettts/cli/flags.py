"""A flag for every setting, made from the settings' own declarations."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.base import SettingsGroup


def flag_parser(groups: Iterable[type[SettingsGroup]]) -> argparse.ArgumentParser:
    """A parent parser. A flag that is not given leaves no attribute, so other sources show."""
    parser = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("--config", type=Path, metavar="FILE", help="A TOML file of settings.")
    for group in groups:
        section = parser.add_argument_group(title_of(group))
        for name, field in group.model_fields.items():
            flag = name.replace("_", "-")
            options = _options(name, field)
            # qts says --instruct.
            spellings = [f"--{flag}", *(["--instruct"] if name == "instructions" else [])]
            section.add_argument(*spellings, help=describe(field).replace("%", "%%"), **options)
            if options.get("const") is True:
                section.add_argument(f"--no-{flag}", dest=name, action="store_false")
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
