"""The engines, and their models by name, path or repository. Nothing else names an engine."""

import os
import re
from pathlib import Path

from wyoming_pockettts.engines.base import Family, Model, StateFormat
from wyoming_pockettts.engines.hub.model import RepositoryModel
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.engines.piper import names as piper_names
from wyoming_pockettts.engines.pocket import choice, published
from wyoming_pockettts.engines.pocket import model as pocket
from wyoming_pockettts.engines.pocket.choice import (
    choose_size,
    describe_machine,
    settle_size,
    spare_sizes,
)
from wyoming_pockettts.engines.pocket.manifest import Verdict
from wyoming_pockettts.engines.pocket.native.library import kernel
from wyoming_pockettts.engines.pocket.sizes import STANDARD, sizes_of, smaller_size
from wyoming_pockettts.engines.qwen import model as qwen
from wyoming_pockettts.engines.qwen.prompt import read_prompt
from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import expand_home
from wyoming_pockettts.system.languages import base_language

# What others need to know of Pocket TTS's sizes.
__all__ = ["STANDARD", "choose_size", "describe_machine", "settle_size", "sizes_of", "spare_sizes"]

AUTO = "auto"

FAMILIES = (
    Family(
        kind="pocket",
        known_models=pocket.KNOWN_MODELS,
        recognise_name=pocket.recognise_name,
        recognise_path=pocket.recognise_path,
        needs="Pocket TTS needs model.safetensors and a tokenizer",
        state=StateFormat(
            suffix=".safetensors", signature=rb"...\0\0\0\0\0\{", check=pocket.check_state_file
        ),
        derived_states=pocket.derived_states,
        reads_digits=False,
    ),
    Family(
        kind="qwen",
        known_models=qwen.KNOWN_MODELS,
        recognise_name=qwen.recognise_name,
        recognise_path=qwen.recognise_path,
        needs="Qwen3-TTS a config.json or GGUF files",
        state=StateFormat(
            suffix=".pb", signature=rb"\x08[\x01-\x09][\x12\x1a\x20\x28\x30]", check=read_prompt
        ),
        check_runnable=qwen.check_runnable,
        large=True,
    ),
    Family(
        kind="piper",
        known_models=piper.KNOWN_MODELS,
        recognise_name=piper.recognise_name,
        recognise_path=piper.recognise_path,
        needs="Piper an .onnx and its .onnx.json",
        levels_itself=True,
        numerous=True,
    ),
)

# Also as upstream's README names a community model: hf://owner/repo/czech.yaml@revision.
_REPOSITORY = re.compile(
    r"(?:hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>(?:\w[\w.-]*/)*\w[\w.-]*\.ya?ml))?"
    r"(?:@(?P<revision>\w[\w./-]*))?",
    re.ASCII,
)


def family_of(model: Model) -> Family | None:
    """None for a repository that is not downloaded yet."""
    return next((family for family in FAMILIES if family.kind == model.kind), None)


def state_formats() -> dict[str, StateFormat]:
    """Every engine's voice states, by suffix."""
    return {family.state.suffix: family.state for family in FAMILIES if family.state}


def published_presets() -> set[str]:
    """The names of the presets that every published Pocket model has."""
    return set(published.VOICE_LANGUAGES)


def standby_model(model: Model, settings: Settings) -> Model | None:
    """The model that may speak while `model` cannot be loaded. Its first preset has its name."""
    if settings.standby and model.kind == "pocket" and piper.is_installed():
        return piper.default_model(model.languages[0], settings)
    return None


def lighter_choice(model: Model) -> str | None:
    """What takes less of the processor than `model`, in words that follow "use"."""
    if model.kind == "piper":
        return None
    if model.kind != "pocket":
        return "a Pocket TTS model"
    if size := smaller_size(model.name, model.languages[0]):
        return f"the model size {size.label} ({size.model})"
    return "a Piper voice, as there is no smaller Pocket model"


def standby_language(voice: str) -> str | None:
    """The language in the name of one of the standby's voices, such as de_DE-thorsten-low."""
    return piper_names.language_of(voice) or piper_names.language_of_old_name(voice)


def find_model(reference: str, settings: Settings) -> Model:
    """The model that `reference` means. Uses no network. Raises SettingsError or ModelError."""
    if reference == AUTO:
        return _auto_model(settings)
    path = expand_home(Path(reference))
    for family in FAMILIES:
        if model := family.recognise_name(reference, settings):
            return model
    try:
        if path.exists():
            # Not resolved: in the hub's cache a file is a link to a blob with no name.
            return _recognise_path(Path(os.path.abspath(path)), settings)  # noqa: PTH100
    except OSError as error:
        raise SettingsError(
            f"Cannot read the model {reference[:200]!r}: {error.strerror}.", "Check its path."
        ) from error
    if match := _REPOSITORY.fullmatch(reference):
        return _repository_model(match["repo"], match["revision"], match["file"] or "", settings)
    raise SettingsError(
        f"There is no model or folder {reference[:200]!r}.",
        "Use a name such as english or german_24l, a folder, or a repository as owner/name.",
    )


def known_models(settings: Settings) -> list[Model]:
    """Every model that has a name."""
    return [find_model(name, settings) for family in FAMILIES for name in family.known_models]


def offered_models(settings: Settings) -> list[Model]:
    """What a user may add by a click: each language's sizes, Piper's voices, and what is here."""
    sizes = [size for code in published.DEFAULT_VOICES for size in sizes_of(code)]
    # A language's standard size comes first, and the largest last.
    names = [size.model for size in sorted(sizes, key=lambda size: size.work > 1)]
    names += piper.KNOWN_MODELS if piper.is_installed() else ()
    return [*(find_model(name, settings) for name in names), *pocket_models_here(settings)]


def pocket_models_here(settings: Settings) -> list[Model]:
    """The published ones that are downloaded."""
    models = (find_model(name, settings) for name in pocket.KNOWN_MODELS)
    return [model for model in models if model.disk_bytes()]


def piper_models_here(settings: Settings) -> list[Model]:
    """The voices in Piper's folders, if it is installed."""
    return [*piper.models_here(settings)] if piper.is_installed() else []


def verdict_of(model: Model) -> Verdict | None:
    """What building a Pocket model for this machine has found, if that is done."""
    return model.verdict() if isinstance(model, pocket.PocketModel) else None


def has_kernel() -> bool:
    """Whether Pocket's native kernel was compiled for this processor."""
    return kernel() is not None


def is_built(model: Model) -> bool:
    """Whether loading it takes neither a download nor a build."""
    needs_build = isinstance(model, pocket.PocketModel)
    return model.disk_bytes() > 0 and not (needs_build and verdict_of(model) is None)


def model_of_voice(settings: Settings) -> Model | None:
    """The model that the setting `voice` names, as a Piper voice or as `name@model`."""
    voice = settings.voice or ""
    if piper.is_installed() and (model := piper.recognise_name(voice, settings)):
        return model
    return pocket.recognise_name(voice.partition("@")[2], settings)


def default_language(settings: Settings) -> str:
    """The language that `auto` is for."""
    voice = settings.voice or ""
    return base_language(
        settings.language or standby_language(voice) or pocket.language_of(voice) or "en"
    )


def _repository_model(repo: str, revision: str | None, file: str, settings: Settings) -> Model:
    if repo.lower() in {published.GATED_REPO, published.OPEN_REPO}:
        # These hold every language and size, which is many gigabytes.
        model = pocket.recognise_name(base_language(settings.language or "en"), settings)
        if revision or file or model is None:
            raise SettingsError(
                f"{repo} holds many models.",
                "Name one, such as english or german_24l.",
            )
        return model
    if language := published.language_in(repo.partition("/")[2]):
        settings = settings.model_copy(update={"language": language})
    return RepositoryModel(
        repo, revision or "main", settings, lambda folder: _recognise_path(folder / file, settings)
    )


def _auto_model(settings: Settings) -> Model:
    language = default_language(settings)
    model: Model | None = pocket.recognise_name(
        choice.chosen_model(language, settings) or "", settings
    )
    if model is None and piper.is_installed():
        model = piper.default_model(language, settings)
    if model is None:
        raise SettingsError(
            f"No model speaks the language {language!r}.",
            "Pocket TTS has en, de, fr, es, it, pt and nl. Piper adds about forty more.",
            setting="language",
        )
    return model


def _recognise_path(path: Path, settings: Settings) -> Model:
    for family in FAMILIES:
        if model := family.recognise_path(path, settings):
            return model
    *needs, last = (family.needs for family in FAMILIES)
    raise ModelError(
        f"{path} holds no model that is known here.", f"{', '.join(needs)}, and {last}."
    )
