"""Model files from the Hugging Face hub, kept under `<models folder>/owner/name/revision/`.

A file appears there only once it is whole and its hash is right, so being there is proof enough,
and nothing on disk ever needs the network again.
"""

import os
import re
import shutil
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.hub.partials import partials_of
from wyoming_pockettts.errors import ModelError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.threads import start_thread

if TYPE_CHECKING:
    from wyoming_pockettts.engines.hub.transfer import Remote

# In a revision's folder: the names of all its model files, written once they are all there.
_MANIFEST = ".complete-v1"
_MODEL_SUFFIXES = (".safetensors", ".onnx", ".json", ".yaml", ".yml", ".txt", ".model")
# The model card tells the language, and a community model's voices are recordings.
_COMPANIONS = re.compile(r"README\.md|(voices/)?[^/]+\.wav")
_MOST_COMPANIONS = 32
_REPO = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_CANCEL_CHECK_SECONDS = 0.1


class Hub:
    """Downloads are resumed and checked. Threads and processes may share the folder."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @property
    def has_token(self) -> bool:
        return self._token() is not None

    def cached(self, repo: str, filename: str, revision: str = "main") -> Path | None:
        """The file, if it has been downloaded."""
        path = _inside(self._folder(repo, revision), filename)
        return path if os.path.isfile(path) else None  # noqa: PTH113 (this one never raises)

    def fetch(self, repo: str, filename: str, revision: str, progress: Progress) -> Path:
        """The file, downloaded if need be. Raises ModelError, or BusyError once cancelled."""
        if path := self.cached(repo, filename, revision):
            return path
        path = _inside(self._folder(repo, revision), filename)
        self._online(
            repo, filename, progress, lambda remote: remote.download(revision, {filename: path})
        )
        return path

    def cached_folder(self, repo: str, revision: str = "main") -> Path | None:
        """The folder, if a `fetch_folder` has finished and its files are still there."""
        folder = self._folder(repo, revision)
        with suppress(OSError, UnicodeDecodeError):
            names = (folder / _MANIFEST).read_text("utf-8").splitlines()
            if names and all((folder / name).is_file() for name in names):
                return folder
        return None

    def fetch_folder(self, repo: str, revision: str, progress: Progress) -> Path:
        """A repository's weights, tokenizers, descriptions and voices at one commit. Never code."""
        folder = self._folder(repo, revision)

        def download(remote: "Remote") -> None:
            commit, listed = remote.list_files(revision)
            names = [name for name in listed if name.endswith(_MODEL_SUFFIXES)]
            if not names:
                raise ModelError(f"{repo} holds no model files.", "Check its name.")
            names += sorted(filter(_COMPANIONS.fullmatch, listed))[:_MOST_COMPANIONS]
            remote.download(commit, {name: _inside(folder, name) for name in names})
            write_atomically(folder / _MANIFEST, "\n".join(names).encode())

        if not self.cached_folder(repo, revision):
            self._online(repo, "The model", progress, download)
        return folder

    def cached_folders(self, repo: str) -> list[Path]:
        """The folder of each revision that `fetch_folder` has fetched."""
        return [note.parent for note in self._folder(repo, "main").parent.glob(f"*/{_MANIFEST}")]

    def remove(self, repo: str, prefix: str = "", *, but: str | None = None) -> None:
        """Delete the repository, or a file or folder of it in every revision `but` one."""
        root = self._folder(repo, "main").parent
        targets = [root]
        if prefix := prefix.rstrip("/"):
            files = [
                _inside(revision, prefix) for revision in root.glob("*/") if revision.name != but
            ]
            targets = [*files, *(part for file in files for part in partials_of(file))]
        try:
            for target in targets:
                if target.is_dir() and not target.is_symlink():
                    shutil.rmtree(target)
                else:
                    target.unlink(missing_ok=True)
        except OSError as error:
            raise ModelError(
                f"Cannot delete {error.filename}: {error.strerror}.", "Make its folder writable."
            ) from error

    def _folder(self, repo: str, revision: str) -> Path:
        if not _REPO.fullmatch(repo):
            raise ModelError(f"{repo!r} is not a repository's name.", "Write it as owner/name.")
        return _inside(self._settings.models_folder / repo, quote(revision, safe=""))

    def _token(self) -> str | None:
        """Where `huggingface_hub` looks, which takes too long to import for this alone."""
        given = self._settings.hf_token.get_secret_value() if self._settings.hf_token else ""
        token = given or os.getenv("HF_TOKEN") or os.getenv("HUGGING_FACE_HUB_TOKEN") or ""
        if not token.strip():
            home = (
                os.getenv("HF_HOME") or f"{os.getenv('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
            )
            with suppress(OSError, RuntimeError, UnicodeDecodeError):
                token = Path(os.getenv("HF_TOKEN_PATH") or f"{home}/token").expanduser().read_text()
        return token.strip() or None

    def _online(
        self, repo: str, what: str, progress: Progress, work: Callable[["Remote"], None]
    ) -> None:
        """Run `work` on a thread of its own, so that a silent server cannot delay cancelling."""
        cause = f"{what} of {repo} is not on this machine, and downloads are switched off"
        cure = "Allow them for one start, or copy the model's folder here and serve that."
        if os.getenv("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
            raise ModelError(f"{cause} by HF_HUB_OFFLINE.", cure)
        if self._settings.local_files_only:
            raise ModelError(f"{cause}.", cure, setting="local_files_only")
        progress.report("downloading")

        def run() -> None:
            from wyoming_pockettts.engines.hub.transfer import run_remotely

            run_remotely(work, repo, self._token(), self._settings.models_folder, progress)

        outcome = start_thread(run, "download")
        try:
            while not wait([outcome], _CANCEL_CHECK_SECONDS).done:
                if progress.cancelled.is_set():
                    progress.report("downloading")
        except KeyboardInterrupt:
            progress.cancelled.set()
            raise
        outcome.result()


def _inside(folder: Path, name: str) -> Path:
    if any(part in ("", ".", "..") for part in name.split("/")) or re.search(r"[\\\0\n]", name):
        raise ModelError(f"{name!r} cannot be a file or revision of a model.", "Check its name.")
    return folder / name
