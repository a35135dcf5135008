"""Which voices a model of each kind can be."""

from functools import partial
from types import MappingProxyType

from wyoming_pockettts.engines.base import Preset, VoiceSource
from wyoming_pockettts.engines.qwen.prompt import read_prompt
from wyoming_pockettts.engines.qwen.traits import Kind, Traits
from wyoming_pockettts.errors import VoiceError

# The voice of a VoiceDesign model that a request's instructions describe.
DESIGNED = "designed"
DEFAULT_DESCRIPTION = "A clear, friendly adult voice at an even pace."
# No speaker at all: the model makes one up each time.
UNCONDITIONED = "unconditioned"

LICENCE = "Apache-2.0"
# Each published speaker's id and native language, the default one first.
PUBLISHED_SPEAKERS = MappingProxyType(
    {
        "ryan": (3061, "en"),
        "aiden": (2861, "en"),
        "serena": (3066, "zh"),
        "vivian": (3065, "zh"),
        "uncle_fu": (3010, "zh"),
        "eric": (2875, "zh"),
        "dylan": (2878, "zh"),
        "ono_anna": (2873, "ja"),
        "sohee": (2864, "ko"),
    }
)


def presets_of(traits: Traits) -> list[Preset]:
    """The voices that a model offers without any file of the user's."""
    preset = partial(Preset, language="en", licence=LICENCE)
    if traits.kind is Kind.VOICE_DESIGN:
        return [preset(name=DESIGNED, description="The voice that the instructions describe")]
    if traits.kind is Kind.BASE:
        return [preset(name=UNCONDITIONED, description="A different voice for each sentence")]
    native = {name: language for name, (_, language) in PUBLISHED_SPEAKERS.items()}
    return [
        preset(name=name, language=native.get(name, "en"), aliases=(str(traits.speaker_ids[name]),))
        for name in dict.fromkeys([*native, *traits.speaker_ids])
        if name in traits.speaker_ids
    ]


def check_source(source: VoiceSource, traits: Traits, model: str) -> None:
    """Raise VoiceError, with the cure, if the model cannot be this voice."""
    if source.state is not None and source.state.suffix.lower() != ".pb":
        raise VoiceError(
            f"{model} reads clone prompts (.pb), not {source.state.name}.",
            "Serve the model that made it.",
        )
    if source.sample is not None or source.state is not None:
        needed, ability = Kind.BASE, "clone a voice"
    elif source.design is not None or source.preset == DESIGNED:
        needed, ability = Kind.VOICE_DESIGN, "design a voice from a description"
    elif source.preset in (UNCONDITIONED, None):
        return
    else:
        needed, ability = Kind.CUSTOM_VOICE, f"be the speaker {source.preset!r}"
    if traits.kind is not needed:
        raise VoiceError(
            f"{model} is a {traits.kind.label} model and cannot {ability}.",
            f"That takes a Qwen3 {needed.label} model.",
        )
    # An embedding is as wide as the talker that it was made for.
    if source.state and (width := len(read_prompt(source.state).embedding)) != traits.width:
        raise VoiceError(
            f"{source.state.name} was made for another model size: its embedding has {width} "
            f"values, and {model} takes {traits.width}.",
            "Clone the recording with this model.",
        )
    if needed is Kind.CUSTOM_VOICE and traits.find_speaker(source.preset or "") is None:
        choices = ", ".join(f"{name} ({id_})" for name, id_ in traits.speaker_ids.items())
        raise VoiceError(f"{model} has no speaker {source.preset!r}.", f"It has {choices}.")
