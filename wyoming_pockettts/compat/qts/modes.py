"""How `qts` chooses a Qwen3 voice: by a mode, fixed at start or named in a request."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

from wyoming_pockettts.compat.qts.shapes import QtsConditioning, QtsFields
from wyoming_pockettts.engines.base import ANY_RECORDING, Model, VoiceSource
from wyoming_pockettts.engines.qwen.model import (
    KNOWN_MODELS,
    QwenModel,
    published_traits,
    recognise_path,
)
from wyoming_pockettts.engines.qwen.voicing import DESIGNED, UNCONDITIONED
from wyoming_pockettts.errors import ModelError, RequestError, SettingsError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.qwen import Mode
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.menu import Voice, make_voice
from wyoming_pockettts.voices.store.details import VoiceDetails

_FIELD = "qts_conditioning"


def fixed_voice(settings: Settings, models: Mapping[str, Model]) -> Voice | None:
    """The voice that `--mode` fixes, or None without it. Blocks.

    Raises SettingsError if no served model can do that mode.
    """
    if settings.mode is None:
        return None
    try:
        source = _startup_source(settings)
        model = _choose_model(source, None, settings, models)
        model.check_runnable()
        language = _language(settings.language_id, model)
    except (RequestError, ModelError) as error:
        raise SettingsError(
            f"Mode {settings.mode} cannot start. {error.cause}",
            error.cure,
            setting=error.setting or "mode",
        ) from error
    voice = make_voice(source.preset or "default", model, source, language)
    return replace(voice, details=VoiceDetails(language=language))


def apply_fields(
    request: Request,
    fields: QtsFields,
    upload: Path | None,
    settings: Settings,
    models: Mapping[str, Model],
) -> Request:
    """Turn a request's `qts` fields and upload into its voice, model and language. Blocks.

    Raises RequestError for another mode than the fixed one, a file outside the voices folder, or
    a voice that no served model can be.
    """
    given, language_id = fields.qts_conditioning or QtsConditioning(), fields.language_id
    request = replace(request, instructions=_text(given.instruct) or request.instructions)
    mode = _mode_of(given, upload, settings) if upload or given != QtsConditioning() else None
    if mode is None:
        return _with_language(request, language_id, models)
    if mode == "design" and not (_text(request.instructions) or _text(settings.instructions)):
        raise RequestError(
            "Mode design needs a description of the voice.", "Give it in instruct.", field=_FIELD
        )
    if mode == "custom":
        source = _custom_source(given, settings, models)
    elif mode == "clone":
        source = _cloned_source(given, upload, settings)
    else:
        source = VoiceSource(preset=DESIGNED if mode == "design" else UNCONDITIONED)
    if settings.mode is None and (source.sample or source.state or mode == "custom"):
        # Other engines have speakers and clone too, unless a served Qwen3 model is meant.
        qwen = [model.name for model in _qwen_models(models)]
        if not qwen or (request.model in models and request.model not in qwen):
            request = _with_language(request, language_id, models)
            return replace(request, source=source, voice=None)
    model = _choose_model(source, request.model, settings, models)
    if language_id is None and request.language is None and settings.mode:
        language_id = settings.language_id
    language = _language(language_id, model) or request.language
    return replace(request, source=source, voice=None, model=model.name, language=language)


def _mode_of(given: QtsConditioning, upload: Path | None, settings: Settings) -> str | None:
    if given.type is not None and given.type not in get_args(Mode):
        choices = ", ".join(get_args(Mode))
        raise RequestError(f"The type must be one of {choices}, not {given.type!r}.", field=_FIELD)
    if settings.mode and given.type not in (None, settings.mode):
        raise RequestError(
            f"This server is fixed to mode {settings.mode}, and the request asks for {given.type}.",
            "Start it with that mode, or with none fixed.",
            field=_FIELD,
        )
    if mode := settings.mode or given.type:
        return mode
    if upload or given.prompt_path or given.wav_path:
        return "clone"
    return "custom" if given.speaker else None


def _startup_source(settings: Settings) -> VoiceSource:
    if settings.mode == "custom":
        if not settings.speaker:
            raise RequestError("It has no speaker.", "Name one.", setting="speaker")
        return VoiceSource(preset=settings.speaker)
    if settings.mode == "design":
        return VoiceSource(preset=DESIGNED)
    wav, prompt = settings.voice_clone_wav, settings.voice_clone_prompt
    if settings.mode == "none":
        return VoiceSource(preset=UNCONDITIONED)
    if wav and prompt:
        raise RequestError(
            "It is given a recording and a prompt.",
            "Give one of them, not both.",
            setting="voice_clone_prompt",
        )
    if wav and not wav.is_file():
        raise RequestError(f"{wav} is not a file.", "Name a recording.", setting="voice_clone_wav")
    if wav:
        return VoiceSource(sample=wav, transcript=_text(settings.voice_clone_ref_text))
    # With neither, each request brings its own reference.
    return VoiceSource(state=prompt) if prompt else VoiceSource(preset=UNCONDITIONED)


def _custom_source(
    given: QtsConditioning, settings: Settings, models: Mapping[str, Model]
) -> VoiceSource:
    asked = _text(given.speaker)
    if settings.mode is None:
        if asked is None:
            raise RequestError("Mode custom needs a speaker.", "Name one.", field=_FIELD)
        return VoiceSource(preset=asked)
    fixed = _startup_source(settings)
    find = _choose_model(fixed, None, settings, models).traits.find_speaker
    if asked and find(asked) != find(fixed.preset or ""):
        raise RequestError(
            f"This server is fixed to the speaker {fixed.preset}, not {asked!r}.",
            "Leave the speaker out.",
            field=_FIELD,
        )
    return fixed


def _cloned_source(given: QtsConditioning, upload: Path | None, settings: Settings) -> VoiceSource:
    transcript = _text(given.ref_text)
    if upload:
        return VoiceSource(sample=upload, transcript=transcript)
    if given.prompt_path:
        return VoiceSource(state=_voice_file(given.prompt_path, settings))
    if given.wav_path:
        return VoiceSource(sample=_voice_file(given.wav_path, settings), transcript=transcript)
    fixed = _startup_source(settings) if settings.mode else VoiceSource()
    if fixed.sample:
        return replace(fixed, transcript=transcript or fixed.transcript)
    if fixed.state:
        return fixed
    raise RequestError(
        "Mode clone needs a voice to clone.",
        "Give an upload, a prompt_path or a wav_path.",
        field=_FIELD,
    )


def _voice_file(name: str, settings: Settings) -> Path:
    """One answer for all that is refused, so that a caller cannot probe for other files."""
    try:
        folder = settings.voices_folder.resolve()
        path = (folder / name).resolve()
        if path.is_relative_to(folder) and path.is_file():
            return path
    except (OSError, ValueError, RuntimeError):
        pass
    raise VoiceError(
        f"{name!r} is not a file in the voices folder.", "Put it there first.", field=_FIELD
    )


def _choose_model(
    source: VoiceSource, named: str | None, settings: Settings, models: Mapping[str, Model]
) -> QwenModel:
    candidates = _qwen_models(models)
    if settings.mode and settings.model_dir:
        fixed = recognise_path(settings.model_dir, settings)
        if fixed is None:
            raise RequestError(
                f"{settings.model_dir} is not a Qwen3 model.",
                "Name the folder of one.",
                setting="model_dir",
            )
        named = fixed.name
    candidates = [model for model in candidates if model.name == named] or candidates
    if not candidates:
        raise RequestError(
            "No Qwen3 model is served.",
            f"Add one, such as {KNOWN_MODELS[0]}.",
            setting="model",
            field="model",
        )
    # In mode clone, even a server without a reference of its own needs a model that can clone.
    lacks_reference = settings.mode == "clone" and source.preset == UNCONDITIONED
    probe = ANY_RECORDING if lacks_reference else source
    refusals = []
    for model in candidates:
        refusal = model.refusal(probe)
        if refusal is None:
            return model
        refusals.append(refusal)
    raise VoiceError(
        " ".join(each.cause for each in refusals),
        refusals[0].cure,
        setting=refusals[0].setting,
        field=_FIELD,
    )


def _with_language(
    request: Request, language_id: int | None, models: Mapping[str, Model]
) -> Request:
    """A `qts` client sends its language as an id, also when Pocket is the one to speak."""
    if language_id is None:
        return request
    served = sorted(_qwen_models(models), key=lambda model: model.name != request.model)
    return replace(request, language=_language(language_id, next(iter(served), None)))


def _language(language_id: int | None, model: QwenModel | None) -> str | None:
    if language_id is None:
        return None
    traits = model.traits if model else published_traits(KNOWN_MODELS[0])
    code = traits.find_language(language_id)
    if code is None:
        raise RequestError(
            f"There is no language with the id {language_id}.",
            f"Choose from {traits.describe_languages()}.",
            field="language_id",
        )
    return code


def _qwen_models(models: Mapping[str, Model]) -> list[QwenModel]:
    return [model for model in models.values() if isinstance(model, QwenModel)]


def _text(value: str | None) -> str | None:
    return (value or "").strip() or None
