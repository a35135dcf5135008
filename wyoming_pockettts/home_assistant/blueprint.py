"""Our blueprints with this server's choices filled in, and how to know a copy that is unchanged."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import yaml

Json = dict[str, Any]

# The fingerprints of each released file in the repository's blueprints/, which people import by
# hand. What a server saves is signed with its own, and needs no entry.
_RELEASED = {
    "7e58873227a4",  # announce.yaml of 1.0.0
    "ad2ab8c01265",  # announce.yaml from 1.1.0 on
    "34ea4394442c",  # say.yaml of 1.1.0
    "12fff0fcf737",  # say.yaml of 1.2.0
}
_AUTHOR = "Pocket TTS, copy {}"


class _Input(str):
    """`!input NAME`. It compares as NAME, which is what `inputs` has Home Assistant put there."""

    __slots__ = ()


class _Loader(yaml.SafeLoader):
    pass


class _Dumper(yaml.SafeDumper):
    pass


_Loader.add_constructor("!input", lambda _, node: _Input(node.value))
_Dumper.add_representer(_Input, lambda dumper, name: dumper.represent_scalar("!input", str(name)))


@dataclass(frozen=True)
class Choices:
    """What the forms offer, and for how many seconds a message is sent unless it says so."""

    voices: tuple[str, ...]
    languages: tuple[str, ...]
    chimes: tuple[str, ...]
    expiry: float


@dataclass(frozen=True)
class Blueprint:
    """`metadata` is the section `blueprint`, and `body` is all the rest."""

    metadata: Json
    body: Json

    @classmethod
    def parse(cls, text: str) -> "Blueprint":
        body = yaml.load(text, _Loader)  # noqa: S506 - it is a safe loader
        return cls(body.pop("blueprint"), body)

    @classmethod
    def shipped(cls, name: str, choices: Choices | None = None) -> "Blueprint":
        """One of blueprints/, as it is released or with the choices. It blocks."""
        file = resources.files(__package__) / "blueprints" / f"{name}.yaml"
        blueprint = cls.parse(file.read_text(encoding="utf-8"))
        if choices:
            blueprint.fill(choices)
        return blueprint

    @property
    def domain(self) -> str:
        return str(self.metadata["domain"])

    @property
    def fingerprint(self) -> str:
        """Equal for a file and for what Home Assistant tells of it, which adds to selectors."""
        form = {
            name: (details.get("name"), details.get("default"), _options(details))
            for name, details in self.metadata.get("input", {}).items()
            if details
        }
        content = self.metadata["name"], self.metadata.get("description"), form, self.body
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]

    @property
    def last_step(self) -> object:
        """It has no input, so a script or automation that was made from this ends with it too."""
        return last_step(self.body)

    @property
    def is_unchanged(self) -> bool:
        """Whether this copy is as some release had it, or as a server saved it."""
        signed = self.metadata.get("author") == _AUTHOR.format(self.fingerprint)
        return signed or self.fingerprint in _RELEASED

    def text(self) -> str:
        """The file to save, signed with its fingerprint."""
        metadata = self.metadata | {"author": _AUTHOR.format(self.fingerprint)}
        return yaml.dump({"blueprint": metadata, **self.body}, Dumper=_Dumper, sort_keys=False)

    def fill(self, choices: Choices) -> None:
        """Put them into the form."""
        form = self.body.get("fields") or self.metadata["input"]
        no_chime = ("none",) if self.domain == "automation" else ()
        for name, options in {
            "voice": choices.voices,
            "language": choices.languages,
            "chime": (*no_chime, *choices.chimes),
            "end_chime": choices.chimes,
        }.items():
            if name in form:
                select = {"custom_value": True, "options": list(options)}
                form[name]["selector"] = {"select": select}
        variables = self.body.get("sequence", [{}])[0].get("variables", {})
        if "usual_expiry" in variables:
            variables["usual_expiry"] = math.ceil(choices.expiry)


def inputs(metadata: Json) -> dict[str, str]:
    """Inputs with which `blueprint/substitute` gives a copy's body as `parse` would."""
    sections = [metadata, *filter(None, metadata.get("input", {}).values())]
    return {name: name for section in sections for name in section.get("input", ())}


def last_step(config: Mapping[str, Any]) -> object:
    """Of a script or an automation."""
    steps = config.get("sequence") or config.get("actions")
    return steps[-1] if isinstance(steps, list) else steps


def _options(details: Json) -> object:
    return (details.get("selector", {}).get("select") or {}).get("options")
