"""The engines, and their models by name, path or repository. Nothing else names an engine."""

import os
import re
from pathlib import Path

from wyoming_pockettts.engines.base import Family, Model, StateFormat
from wyoming_pockettts.engines.hub.model import RepositoryModel
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.engines.pocket import model as pocket
from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.engines.pocket.sizes import smaller_size
from wyoming_pockettts.engines.pocket.state_check import check_state
from wyoming_pockettts.engines.qwen import model as qwen
from wyoming_pockettts.engines.qwen.prompt import read_prompt
from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.files import expand_home
from wyoming_pockettts.languages import base_language
from wyoming_pockettts.settings import Settings

FAMILIES = (
    Family(
        kind="pocket",
        known_models=pocket.KNOWN_MODELS,
        recognise_name=pocket.recognise_name,
        recognise_path=pocket.recognise_path,
        needs="Pocket TTS needs model.safetensors and a tokenizer",
        state=StateFormat(suffix=".safetensors", signature=rb"...\0\0\0\0\0\{", check=check_state),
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
        numerous=True,
    ),
)

_REPOSITORY = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?", re.ASCII)


def family_of(model: Model) -> Family | None:
    """None for a repository that is not downloaded yet."""
    return next((family for family in FAMILIES if family.kind == model.kind), None)


def state_formats() -> dict[str, StateFormat]:
    """Every engine's voice states, by suffix."""
    return {family.state.suffix: family.state for family in FAMILIES if family.state}


def standby_model(model: Model, settings: Settings) -> Model | None:
    """The model that may speak while `model` cannot be loaded."""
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
        return f"the model size {size.label} (--model {size.model})"
    return "a Piper voice, as there is no smaller Pocket model"


def standby_language(voice: str) -> str | None:
    """The language in the name of one of the standby's voices, such as de_DE-thorsten-low."""
    return piper.language_of(voice)


def find_model(reference: str, settings: Settings) -> Model:
    """The model that `reference` means. Uses no network. Raises SettingsError or ModelError."""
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
            f"Cannot read the model {reference[:200]!r}: {error.strerror}. Check its path."
        ) from error
    if match := _REPOSITORY.fullmatch(reference):
        return _repository_model(match["repo"], match["revision"], settings)
    raise SettingsError(
        f"There is no model or folder {reference!r}. `wyoming-pockettts models` lists the names."
    )


def known_models(settings: Settings) -> list[Model]:
    """Every model that has a name."""
    return [find_model(name, settings) for family in FAMILIES for name in family.known_models]


def served_models(settings: Settings) -> list[Model]:
    """The models that were named, or else the language's and any Pocket model that is here."""
    references = [*settings.model, *([str(settings.model_dir)] if settings.model_dir else [])]
    if references:
        models = [find_model(reference, settings) for reference in dict.fromkeys(references)]
    else:
        present = [find_model(name, settings) for name in pocket.KNOWN_MODELS]
        models = [_default_model(settings), *(model for model in present if model.disk_bytes())]
    by_name: dict[str, Model] = {}
    for model in models:
        if references and model.name in by_name:
            raise SettingsError(f"Two models are both named {model.name}. Rename or drop one.")
        by_name.setdefault(model.name, model)
    return list(by_name.values())


def _repository_model(repo: str, revision: str | None, settings: Settings) -> Model:
    if repo.lower() in {published.GATED_REPO, published.OPEN_REPO}:
        # These hold every language and size, which is many gigabytes.
        model = pocket.recognise_name(base_language(settings.language or "en"), settings)
        if revision or model is None:
            raise SettingsError(
                f"{repo} holds many models. Name one, such as english or german_24l; "
                "`wyoming-pockettts models` lists them."
            )
        return model
    if language := published.language_in(repo.partition("/")[2]):
        settings = settings.model_copy(update={"language": language})
    return RepositoryModel(
        repo, revision or "main", settings, lambda folder: _recognise_path(folder, settings)
    )


def _default_model(settings: Settings) -> Model:
    voice = settings.voice or ""
    model: Model | None
    if piper.is_installed() and (model := piper.recognise_name(voice, settings)):
        return model
    if model := pocket.recognise_name(voice.partition("@")[2], settings):
        return model
    language = base_language(
        settings.language or piper.language_of(voice) or pocket.language_of(voice) or "en"
    )
    model = pocket.recognise_name(language, settings)
    if model is None and piper.is_installed():
        model = piper.default_model(language, settings)
    if model is None:
        raise SettingsError(
            f"No model speaks the language {language!r}. Pocket TTS has en, de, fr, es, it, pt "
            "and nl; the extra [piper] adds about forty more."
        )
    return model


def _recognise_path(path: Path, settings: Settings) -> Model:
    for family in FAMILIES:
        if model := family.recognise_path(path, settings):
            return model
    *needs, last = (family.needs for family in FAMILIES)
    raise ModelError(f"{path} holds no model that is known here. {', '.join(needs)}, and {last}.")
