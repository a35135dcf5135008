"""The Qwen3 half of `voices design`: choosing the two models, and speaking the sample."""

from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.cli import output
from wyoming_pockettts.engines.base import ANY_RECORDING, Model, VoiceSource
from wyoming_pockettts.engines.registry import known_models
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.models.selection import served_models
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.languages import base_language


def design_models(settings: Settings, wish: VoiceSource) -> tuple[Model, Model]:
    """The model that designs and the one that clones, found out before either is loaded."""
    served = served_models(settings)
    able = [model for model in (*served, *known_models(settings)) if model.refusal(wish) is None]
    designer = next((model for model in able if model in served or model.disk_bytes()), None)
    if designer is None:
        raise ModelError(
            "Designing a voice needs a Qwen3 VoiceDesign model.", f"Add --model {able[0].name}."
        )
    unnamed = settings.model_copy(update={"model": (), "model_dir": None, "mode": None})
    pockets = [model for model in served if model.kind == "pocket"] or [
        model for model in served_models(unnamed) if model.kind == "pocket"
    ]
    language = base_language(settings.language) if settings.language else None
    for pocket in pockets:
        if language in {None, *pocket.languages}:
            if refusal := pocket.refusal(ANY_RECORDING):
                raise refusal
            return designer, pocket
    raise ModelError(f"No served Pocket model speaks {language!r}.", "See `models list`.")


async def speak_sample(
    service: SpeechService, designer: Model, wish: str, text: str, language: str
) -> bytes:
    """A WAV file. Speed and volume are left to the clone, which would otherwise get them twice."""
    output.note(f"{designer.name} is speaking the sample...")
    request = Request(
        text=text,
        source=VoiceSource(design=wish),
        model=designer.name,
        language=language if language in designer.languages else "auto",
        speed=1,
        volume=1,
    )
    audio = await service.synthesize(request)
    return encode(audio.pcm, audio.sample_rate, "wav")
