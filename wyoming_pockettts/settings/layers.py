"""The one merge of every source of settings."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError

from wyoming_pockettts.errors import SettingsError, first_fault
from wyoming_pockettts.settings import Settings

Values = dict[str, Any]
# What would be wrong with a server that had these settings. It may block.
Check = Callable[[Settings], Iterable[SettingsError]]


@dataclass(frozen=True)
class Entry:
    """What is used or left out as one: a plain setting, or one item of a table or list."""

    name: str
    key: str | None
    value: Any
    form: type | None = None  # Of the setting that it is an item of.


@dataclass(frozen=True)
class Layer:
    """One source of settings. `origin` names it for people, and `label` one of its settings.

    A bad entry of a `lenient` layer is left out, where any other stops the start. The tables and
    lists of a layer that `adds` are joined to those above it, which would else replace them.
    """

    origin: str
    values: Mapping[str, Any]
    label: Callable[[str], str] = str
    lenient: bool = False
    adds: bool = False
    admit: Callable[[Entry], None] = lambda _: None  # Raises SettingsError to keep an entry out.
    fault: SettingsError | None = None  # Why its file cannot be read.


@dataclass(frozen=True)
class RefusedEntry:
    """An entry that cannot be used, and why."""

    layer: Layer
    entry: Entry
    error: SettingsError


@dataclass(frozen=True)
class Merged:
    """The settings in force, and the layer that decided each one that is not at its default."""

    settings: Settings
    origins: Mapping[str, Layer]
    left_out: Sequence[RefusedEntry] = ()


def merge(layers: Sequence[Layer], check: Check = lambda _: ()) -> Merged:
    """The first layer wins. Raises SettingsError, which never repeats a value: it may be secret.

    An entry is blamed only for a fault that `check` does not find without it.
    """
    firm = {at: list(entries_of(layer.values)) for at, layer in enumerate(layers)}
    waiting = [(at, entry) for at in list(firm) if layers[at].lenient for entry in firm.pop(at)]
    merged = _fold(layers, firm)
    if not waiting:
        return merged
    known = {error.cause for error in check(merged.settings)}

    def attempt(trial: list[tuple[int, Entry]]) -> Merged:
        entries = dict(firm)
        for at, entry in trial:
            layers[at].admit(entry)
            entries.setdefault(at, []).append(entry)
        result = _fold(layers, entries)
        for error in check(result.settings):
            if error.cause not in known:
                raise error
        return result

    with suppress(SettingsError):
        return attempt(waiting)
    used: list[tuple[int, Entry]] = []
    while True:  # Again while that helps: a group may come before its members.
        refused = []
        for at, entry in waiting:
            try:
                merged = attempt([*used, (at, entry)])
                used.append((at, entry))
            except SettingsError as error:
                refused.append((at, entry, error))
        if len(refused) == len(waiting):
            left_out = [RefusedEntry(layers[at], entry, error) for at, entry, error in refused]
            return Merged(merged.settings, merged.origins, left_out)
        waiting = [(at, entry) for at, entry, _ in refused]


def layer_of(given: Settings) -> Layer:
    """Settings that are merged already, as a layer to put others under."""
    return Layer(
        "the start command", {name: getattr(given, name) for name in given.model_fields_set}
    )


def entries_of(values: Mapping[str, Any]) -> Iterator[Entry]:
    """Tables and lists, item by item."""
    for name, value in values.items():
        if value and isinstance(value, dict):
            yield from (Entry(name, key, item, dict) for key, item in value.items())
        elif value and isinstance(value, list | tuple):
            yield from (Entry(name, str(item), item, tuple) for item in value)
        else:
            yield Entry(name, None, value)


def form_of(name: str) -> type | None:
    """`dict` for a setting that is a table, and `tuple` for a list."""
    field = Settings.model_fields.get(name)
    form = get_origin(field.annotation) if field else None
    return form if form in {tuple, dict} else None


def suggestion(name: str) -> str:
    """An aside for a name that is no setting's."""
    close = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _fold(layers: Sequence[Layer], entries: Mapping[int, list[Entry]]) -> Merged:
    values: Values = {}
    origins: dict[str, Layer] = {}
    for at, layer in enumerate(layers):
        for name, given in _values_of(entries.get(at, [])).items():
            value = _shape(name, given, layer)
            origins.setdefault(name, layer)
            held = values.setdefault(name, value)
            if layer.adds and isinstance(held, dict):
                values[name] = held | {key: value[key] for key in value if key not in held}
            elif layer.adds and isinstance(held, list):
                values[name] = held + [item for item in value if item not in held]
    try:
        return Merged(Settings(**values), origins)
    except ValidationError as error:
        field, reason = first_fault(error)
        name = field if field in values else field.partition(".")[0]
        if name and name not in Settings.model_fields:
            reason = f"there is no such setting{suggestion(name)}"
        elif (key := field.partition(".")[2]) in Settings.model_fields:
            reason = f"{key} is a setting of its own, so put it above the table [{name}]"
        label = origins[name].label(name) if name in origins else "Settings"
        raise SettingsError(f"{label}: {reason}.") from None


def _values_of(entries: list[Entry]) -> Values:
    values: Values = {}
    for entry in entries:
        if entry.form is dict:
            values.setdefault(entry.name, {})[entry.key] = entry.value
        elif entry.form is tuple:
            values.setdefault(entry.name, []).append(entry.value)
        else:
            values[entry.name] = entry.value
    return values


def _shape(name: str, value: Any, layer: Layer) -> Any:
    """Let one value stand for a list, and NAME=VALUE items for a table."""
    form = form_of(name)
    if form and isinstance(value, str | Path | tuple):
        value = list(value) if isinstance(value, tuple) else [str(value)]
    if form is dict and isinstance(value, list):
        if not all(isinstance(item, str) and "=" in item for item in value):
            raise SettingsError(f"{layer.label(name)}: write each one as NAME=VALUE.")
        return {key.strip(): rest.strip() for key, _, rest in (i.partition("=") for i in value)}
    return value
