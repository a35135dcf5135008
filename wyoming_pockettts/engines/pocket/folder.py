"""A Pocket model in a folder: the user's own, or a download of a community model.

Upstream's configuration, under any name, says where the weights and the tokenizer are.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.engines.pocket.description import Config, Description, read_config
from wyoming_pockettts.engines.pocket.files import cannot_clone, has_encoder
from wyoming_pockettts.errors import ModelError, VoiceError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.languages import base_language, is_language

_CONFIG_SUFFIXES = (".yaml", ".yml")
_HUB_ADDRESS = re.compile(
    r"hf://(?P<repo>[^/]+/[^/]+)/(?P<name>[^@]+)(?:@(?P<revision>.+))?"
    r"|https://huggingface\.co/(?P<repo2>[^/]+/[^/]+)/resolve/(?P<revision2>[^/]+)/(?P<name2>[^?]+).*"
)
_MOST_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class HubFile:
    """A file that a configuration borrows from another repository."""

    repo: str
    name: str
    revision: str = "main"


Place = Path | HubFile

# What upstream clones for a model that has no voice of its own. Alba MacKenna, CC BY 4.0.
_SPARE_RECORDING = HubFile("kyutai/tts-voices", "alba-mackenna/casual.wav")


class FolderFiles:
    """See `ModelFiles`. Its presets are the states in `embeddings/`, or else its recordings."""

    def __init__(
        self, folder: Path, weights: Place, tokenizer: Place, repo: str | None, hub: Hub
    ) -> None:
        self._folder, self._weights, self._tokenizer = folder, weights, tokenizer
        self._repo, self._hub = repo, hub
        self._can_clone: bool | None = None
        self.tokenizer_is_json = tokenizer.name.endswith(".json")

    def present(self) -> tuple[Path, Path] | None:
        weights, tokenizer = self._here(self._weights), self._here(self._tokenizer)
        return (weights, tokenizer) if weights and tokenizer else None

    def fetch(self, progress: Progress) -> tuple[Path, Path]:
        return self._fetch(self._weights, progress), self._fetch(self._tokenizer, progress)

    def voices(self) -> Sequence[str]:
        return list(self._voices())

    def voice(self, name: str, progress: Progress) -> Path:
        return self._fetch(self._voices()[name], progress)

    def is_recording(self, name: str) -> bool:
        return self._voices()[name].name.endswith(".wav")

    def edition(self) -> object:
        places = (self._tokenizer, *self._voices().values())
        return [(p.name, p.stat().st_mtime_ns) if isinstance(p, Path) else p for p in places]

    def why_no_cloning(self) -> VoiceError | None:
        if self._can_clone is None and (weights := self._here(self._weights)):
            self._can_clone = has_encoder(weights)
        if self._can_clone is not False:
            return None
        return cannot_clone(
            f"The weights in {self._folder} have no encoder, so they cannot clone.",
            "Serve the model by its name, to get Kyutai's gated weights.",
        )

    def cloning_weights(self, progress: Progress) -> Path:
        return self._fetch(self._weights, progress)

    def remove(self) -> None:
        """The folder is the user's or its repository's, and what is borrowed may be shared."""

    def _voices(self) -> dict[str, Place]:
        files = sorted(self._folder.glob("embeddings/[!.]*.safetensors"))
        if files or not self._repo or self.why_no_cloning():
            return {file.stem: file for file in files}
        files = sorted(self._folder.glob("voices/*.wav")) or sorted(self._folder.glob("*.wav"))
        recordings: dict[str, Place] = {file.stem.replace("@", "-"): file for file in files}
        return recordings or {self._repo.partition("/")[2]: _SPARE_RECORDING}

    def _here(self, place: Place) -> Path | None:
        if isinstance(place, HubFile):
            return self._hub.cached(place.repo, place.name, place.revision)
        return place if place.exists() else None

    def _fetch(self, place: Place, progress: Progress) -> Path:
        if isinstance(place, HubFile):
            return self._hub.fetch(place.repo, place.name, place.revision, progress)
        return place


@dataclass(frozen=True, kw_only=True)
class FolderModel:
    """What a folder holds."""

    name: str
    languages: Sequence[str]
    files: FolderFiles
    description: Description
    owner: str  # The same for every revision of a repository, and for no other model.


def read_folder(path: Path, settings: Settings) -> FolderModel | None:
    """The Pocket model in a folder, or of a configuration file. Raises ModelError."""
    named = path if path.suffix in _CONFIG_SUFFIXES and path.is_file() else None
    folder, repo = path.parent if named else path, None
    if path.is_relative_to(settings.models_folder):
        *parts, _ = (*path.relative_to(settings.models_folder).parts, "")[:4]
        if len(parts) == 3 and (named or path == settings.models_folder.joinpath(*parts)):
            folder, repo = settings.models_folder.joinpath(*parts), "/".join(parts[:2])
    config_file = named or _find_config(folder, anywhere=bool(repo))
    tokenizer: Place | None = _first_file(folder, "tokenizer.json", "tokenizer.model")
    weights: Place | None = _first_file(folder, "model.safetensors")
    if not (config_file or (isinstance(weights, Path) and _is_pocket(weights, tokenizer))):
        return None
    release = published.releases().get(folder.name)
    config = Config(Description(**release.description) if release else Description())
    if not (named or (repo and config_file)):
        config_file = _first_file(folder, "config.yaml") or config_file  # Even if it is broken.
    if config_file:
        config = read_config(config_file)
    weights = _locate(config.weights, folder, repo, weights)
    tokenizer = _locate(config.tokenizer, folder, repo, tokenizer)
    if weights is None:
        raise ModelError(
            f"{folder} has no weights.",
            "Put them there in one file, as model.safetensors or under "
            "the name in the configuration's weights_path.",
        )
    if tokenizer is None:
        raise ModelError(
            f"{folder} has no tokenizer.", "Put tokenizer.json or tokenizer.model there."
        )
    name = (repo.partition("/")[2] if repo else folder.name).replace("@", "-")
    stem = config_file.stem if config_file else ""
    # A model that was trained on from Kyutai's may still have the address of their weights.
    languages = (
        _language_in(*([name, stem] if repo else [stem]))
        or _languages_of_card(folder)
        or _language_in(config.weights, name)
        or [base_language(settings.language or "en")]
    )
    return FolderModel(
        name=name,
        languages=tuple(languages),
        files=FolderFiles(folder, weights, tokenizer, repo, Hub(settings)),
        description=config.description,
        owner=str(folder.parent if repo else weights),
    )


def _find_config(folder: Path, *, anywhere: bool) -> Path | None:
    """Of several, the usual name goes first, and then the model with the fewest layers."""
    found = []
    for file in (*folder.glob("[!.]*"), *(folder.glob("*/*") if anywhere else ())):
        if file.suffix in _CONFIG_SUFFIXES and file.is_file():
            head = _head(file)
            if re.search(rb"\bflow_lm:", head) and re.search(rb"(?m)^mimi:", head):
                layers = max(map(int, re.findall(rb"num_layers: *(\d{1,4})", head)), default=0)
                found.append((file != folder / "config.yaml", layers, file))
    return min(found)[2] if found else None


def _is_pocket(weights: Path, tokenizer: Place | None) -> bool:
    """A damaged file beside a tokenizer counts too, so that loading can name the damage."""
    others = weights.with_name("config.json").exists()
    return b'"flow_lm.' in _head(weights) or (tokenizer is not None and not others)


def _locate(address: str, folder: Path, repo: str | None, usual: Place | None) -> Place | None:
    """Where a file is. One that is in the folder is not downloaded."""
    if not address:
        return usual
    remote = None
    if parts := _HUB_ADDRESS.fullmatch(address):
        revision = parts["revision"] or parts["revision2"] or "main"
        remote = HubFile(parts["repo"] or parts["repo2"], parts["name"] or parts["name2"], revision)
    name = PurePosixPath(remote.name if remote else address)
    inside = [name.name] if name.is_absolute() or ".." in name.parts else [str(name), name.name]
    if remote and repo:
        is_own = remote.repo.lower() == repo.lower()
        return (is_own and _first_file(folder, inside[0])) or usual or remote
    return _first_file(folder, *inside) or usual or remote


def _language_in(*names: str) -> list[str]:
    return [*filter(None, map(published.language_in, names))][:1]


def _languages_of_card(folder: Path) -> list[str]:
    """Those that the top of a repository's README.md lists."""
    import yaml

    with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        _, front, _ = _head(folder / "README.md").split(b"---", 2)
        # Read as plain text, or Norwegian would be `false`.
        listed = yaml.load(front, yaml.BaseLoader)["language"]  # noqa: S506 (it makes only strings)
        codes = [listed] if isinstance(listed, str) else listed
        return list(dict.fromkeys(base_language(code) for code in codes if is_language(code)))
    return []


def _first_file(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MOST_HEAD_BYTES)
