"""A voice of the library, and how its files and details decide who speaks."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.engines.registry import state_formats
from wyoming_pockettts.errors import VoiceError
from wyoming_pockettts.voices.store.details import VoiceDetails, name_key


@dataclass(frozen=True)
class StoredVoice:
    """`details` include those that a stored base lends."""

    name: str
    details: VoiceDetails
    source: VoiceSource
    # What was heard in its recording. Only a voice that was just added has them.
    warnings: tuple[str, ...] = field(default=(), compare=False)


def check_origin(details: VoiceDetails, *, has_source: bool) -> None:
    """Raise VoiceError unless exactly one thing says who speaks."""
    origins = {"a file": has_source, "base": details.base, "design": details.design}
    given = [origin for origin, value in origins.items() if value]
    if not given:
        raise VoiceError(
            "A voice needs a recording, a base voice or a design.", "Give one of them."
        )
    if len(given) > 1:
        raise VoiceError(
            f"A voice cannot have both {given[0]} and {given[1]}.", "Drop one.", field=given[1]
        )


def stored_voice(name: str, file: Path | None, details: VoiceDetails) -> StoredVoice:
    """The voice on its own, with any base taken for a preset."""
    if file is None:
        source = VoiceSource(preset=details.base, design=details.design)
    elif file.suffix.lower() in state_formats():
        source = VoiceSource(state=file)
    else:
        source = VoiceSource(sample=file, transcript=details.transcript)
    return StoredVoice(name, details, source)


def inherit(
    voice: StoredVoice, others: Iterable[StoredVoice], presets: Collection[str]
) -> StoredVoice:
    """A base may be a stored voice too. It lends its source, and its details as defaults."""
    if voice.details.base is None:
        return voice
    unseen = {name_key(other.name): other for other in others}
    unseen.pop(name_key(voice.name), None)
    root, values = voice, voice.details.given()
    while base := unseen.pop(name_key(root.details.base or ""), None):
        if root.details.base in presets and root.details.base != base.name:
            break  # alba is the preset, whoever else is called Alba.
        root = base
        lent = base.details.model_dump(exclude_none=True, exclude={"description", "design"})
        values = lent | values
    return StoredVoice(voice.name, VoiceDetails(**values), root.source)
