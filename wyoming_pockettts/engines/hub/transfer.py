"""The network side of `Hub`, imported only when something must be downloaded.

`huggingface_hub` gives the addresses, the metadata and the HTTP client. Its own download is not
used: it starts again from nothing after a restart, checks no hash, and waits minutes on a 429.
"""

import errno
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import filelock
import httpx
import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.hub.partials import partial_of, partials_of
from wyoming_pockettts.errors import AccessError, ModelError
from wyoming_pockettts.system.files import size_or_zero

_LOGGER = logging.getLogger(__name__)

# Cuts in one file that are resumed on the spot. Any longer wait is the caller's choice.
_MAX_RESUMES = 3
_LOCK_CHECK_SECONDS = 0.1


def run_remotely(
    work: Callable[["Remote"], None], repo: str, token: str | None, store: Path, progress: Progress
) -> None:
    """Do `work`, and turn whatever goes wrong into a ModelError with its cause and cure."""
    endpoint = (os.getenv("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    if token and not re.fullmatch(r"[!-~]+", token):  # The client's own error would quote it.
        raise AccessError(
            "The Hugging Face token has spaces or odd characters.",
            "Copy it again.",
            setting="hf_token",
        )
    try:
        try:
            work(Remote(endpoint, repo, token, store, progress))
        except httpx.HTTPError as error:
            if not token or _status(error) != HTTPStatus.UNAUTHORIZED:
                raise
            # A stale token from an old login must not bar what is open to everyone.
            work(Remote(endpoint, repo, None, store, progress))
    except httpx.HTTPError as error:
        raise _network_error(error, endpoint, repo, has_token=bool(token)) from error
    except HFValidationError as error:
        raise ModelError(
            f"{repo!r} is not a repository's name.", "Write it as owner/name."
        ) from error
    except (httpx.InvalidURL, ImportError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"Cannot download {repo}: {endpoint} does not answer as a model hub ({error}).",
            "Check any proxy or mirror, and whether the network asks for a login.",
        ) from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _disk_full(repo, store) from error
        raise ModelError(
            f"Cannot store {repo} in {store}: {error.strerror or error}.",
            "Make that folder writable, or choose another data folder.",
            setting="data_dir",
        ) from error


@dataclass(frozen=True)
class _File:
    name: str
    url: str
    path: Path
    size: int | None
    etag: str

    @property
    def partial(self) -> Path:
        return partial_of(self.path, self.etag)


class Remote:
    """One repository on the hub."""

    def __init__(
        self, endpoint: str, repo: str, token: str | None, store: Path, progress: Progress
    ) -> None:
        self._endpoint = endpoint
        self._repo = repo
        self._token: str | bool = token or False
        self._store = store
        self._progress = progress
        self._done = self._total = 0

    def list_files(self, revision: str) -> tuple[str, list[str]]:
        """The commit that a revision stands for, and its files."""
        info = huggingface_hub.HfApi(self._endpoint, token=self._token).model_info(
            self._repo, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT
        )
        return info.sha or revision, [file.rfilename for file in info.siblings or ()]

    def download(self, revision: str, paths: Mapping[str, Path]) -> None:
        """Put each named file at its path, reporting progress over them all."""
        files = [self._describe(revision, name, path) for name, path in paths.items()]
        self._total = sum(file.size or 0 for file in files)
        for file in files:
            with self._locked(file):
                # It may have come meanwhile, or be left from an older commit of the same branch.
                if not (file.path.is_file() and self._is_intact(file, file.path)):
                    self._complete(file)
            self._done += file.size or 0
            self._report(0)

    def _report(self, of_this_file: int) -> None:
        done = self._done + of_this_file
        self._progress.report("downloading", done, max(done, self._total))

    def _describe(self, revision: str, name: str, path: Path) -> _File:
        self._report(0)
        url = huggingface_hub.hf_hub_url(
            self._repo, name, revision=revision, endpoint=self._endpoint
        )
        found = huggingface_hub.get_hf_file_metadata(url, self._token, endpoint=self._endpoint)
        if not (found.etag and found.commit_hash):  # A captive portal answers 200 to anything.
            raise ValueError("it names no commit and hash")
        return _File(name, url, path, found.size, found.etag)

    @contextmanager
    def _locked(self, file: _File) -> Iterator[None]:
        """The system lets go of this lock when its holder is killed."""
        locks = self._store / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        key = hashlib.sha256(bytes(file.path.relative_to(self._store))).hexdigest()[:32]
        lock = filelock.FileLock(locks / key)
        while True:
            try:
                lock.acquire(timeout=_LOCK_CHECK_SECONDS)
                break
            except filelock.Timeout:
                self._report(size_or_zero(file.partial))
        try:
            yield
        finally:
            lock.release()

    def _complete(self, file: _File) -> None:
        file.path.parent.mkdir(parents=True, exist_ok=True)
        for partial in partials_of(file.path):
            if partial != file.partial or file.size is None:
                partial.unlink()
        missing = (file.size or 0) - size_or_zero(file.partial)
        if missing > shutil.disk_usage(file.path.parent).free:
            raise _disk_full(f"{self._repo} ({missing / 2**20:.0f} MiB more)", self._store)
        _LOGGER.info("Downloading %s from %s", file.name, self._repo)
        try:
            self._receive_all(file)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Others need the disk too.
                file.partial.unlink(missing_ok=True)
            raise
        if not self._is_intact(file, file.partial):
            file.partial.unlink()
            raise ModelError(
                f"{file.name} of {self._repo} arrived damaged: its hash is not the hub's, so it "
                "was deleted.",
                "Try again; if it keeps happening, check any proxy or mirror.",
            )
        file.partial.replace(file.path)

    def _receive_all(self, file: _File) -> None:
        for resumes_left in reversed(range(_MAX_RESUMES + 1)):
            before = size_or_zero(file.partial)
            try:
                self._receive(file)
            except httpx.TransportError:
                if not resumes_left or size_or_zero(file.partial) <= before:
                    raise
            else:
                return

    def _receive(self, file: _File) -> None:
        have = size_or_zero(file.partial)
        if have and file.size and have >= file.size:
            return
        headers = build_hf_headers(token=self._token) | {"Accept-Encoding": "identity"}
        if have:
            headers["Range"] = f"bytes={have}-"
        # The client drops the token when a redirect leaves the hub.
        with huggingface_hub.get_session().stream(
            "GET",
            file.url,
            headers=headers,
            follow_redirects=True,
            timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
        ) as response:
            response.raise_for_status()
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                have = 0
            with file.partial.open("ab" if have else "wb") as output:
                for chunk in response.iter_bytes():
                    have += output.write(chunk)
                    output.flush()
                    self._report(have)
                    if file.size is not None and have > file.size:
                        break
                os.fsync(output.fileno())
        if file.size is not None and have < file.size:
            raise httpx.ReadError("the file ended early")

    def _is_intact(self, file: _File, path: Path) -> bool:
        """Large files are named by their SHA-256, and small ones by git's hash."""
        size = size_or_zero(path)
        if file.size not in (None, size):
            return False
        if re.fullmatch(r"[0-9a-f]{64}", file.etag):
            digest = hashlib.sha256()
        elif re.fullmatch(r"[0-9a-f]{40}", file.etag):
            digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
        else:
            _LOGGER.warning("%s gives no hash to check %s with", self._endpoint, file.name)
            return True
        with path.open("rb") as content:
            while chunk := content.read(2**20):
                digest.update(chunk)
                self._report(size)
        return digest.hexdigest() == file.etag


def _status(error: httpx.HTTPError) -> int | None:
    response: httpx.Response | None = getattr(error, "response", None)
    return None if response is None else response.status_code


def _disk_full(what: str, store: Path) -> ModelError:
    return ModelError(
        f"The disk is too full to download {what} to {store}.",
        "Free some space there, and try again.",
    )


def _network_error(
    error: httpx.HTTPError, endpoint: str, repo: str, *, has_token: bool
) -> ModelError:
    status, start = _status(error), f"Cannot download {repo}:"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        cure = (
            "check that the token is valid, is of that account and may read gated repositories"
            if has_token
            else "give this server a token of that account"
        )
        return AccessError(
            f"{start} the hub refused access ({status}).",
            f"If it is gated, accept its terms at {endpoint}/{repo} and {cure}. "
            "If not, check its name and any proxy or firewall.",
            setting="hf_token",
        )
    if status == HTTPStatus.NOT_FOUND:
        asked = error.response.url.path  # type: ignore[attr-defined]
        return ModelError(f"{start} the hub has no {asked} (404).", "Check the name and revision.")
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return ModelError(
            f"{start} the hub has had too many requests from here (429).",
            f"Try again in a few minutes{'' if has_token else '. A token raises the limit'}.",
            setting=None if has_token else "hf_token",
        )
    if status:
        return ModelError(f"{start} the hub failed ({status}).", "Try again later.")
    return ModelError(
        f"{start} the connection to {endpoint} failed or was cut "
        f"({str(error) or type(error).__name__}).",
        "Check the network; the next try goes on from where this one stopped.",
    )
