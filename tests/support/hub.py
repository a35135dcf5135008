"""A local stand-in for the Hugging Face hub, with the faults that a real one has.

Like the real one, it redirects a large file to a second server and names it by its SHA-256, and
serves a small one itself under git's hash.
"""

import hashlib
import json
import os
import re
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote, unquote, urlsplit

LARGE_BYTES = 10_000


@dataclass(frozen=True)
class Asked:
    method: str
    path: str
    range: str | None
    authorization: str | None
    at_storage: bool


@dataclass
class _Fault:
    status: int | None = None
    cut_after: int | None = None
    stall_after: int | None = None
    corrupt: bool = False
    ignore_range: bool = False
    method: str | None = None
    match: str = ""
    times: float = float("inf")


class MockHub:
    """Inside `with`, HF_ENDPOINT points here and no real token is in sight, for children too."""

    def __init__(self):
        self.requests = []
        self.bytes_sent = 0
        self.stalled = threading.Event()
        self.known_tokens = None  # If a set, any other token gets 401, even on an open repository.
        self._revisions = {}
        self._gates = {}
        self._faults = []
        self._released = threading.Event()
        self._stack = ExitStack()

    def __enter__(self):
        self.url, self._storage_url = self._serve(at_storage=False), self._serve(at_storage=True)
        self._stack.enter_context(
            patch.dict(os.environ, HF_ENDPOINT=self.url, HF_TOKEN_PATH=os.devnull)
        )
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
            os.environ.pop(name, None)
        os.environ["no_proxy"] = f"127.0.0.1,localhost,{os.getenv('no_proxy', '')}"
        return self

    def __exit__(self, *_):
        self._released.set()
        self._stack.close()

    def add(self, repo, files, revision="main", token=None):
        """Serve `files` (name to bytes or a path). With `token`, the repository is gated."""
        files = {
            name: content.read_bytes() if isinstance(content, Path) else content
            for name, content in files.items()
        }
        files = self._revisions.get((repo, revision), (None, {}))[1] | files
        commit = revision
        if not re.fullmatch("[0-9a-f]{40}", revision):
            commit = hashlib.sha1(
                repr({n: _etag(c) for n, c in files.items()}).encode()
            ).hexdigest()
        self._revisions[repo, revision] = self._revisions[repo, commit] = (commit, files)
        self._gates[repo] = token

    def fail(self, **fault):
        """Spoil answers whose path has `match`, for `times` times or until `heal`.

        `status` (for one `method`, or all) answers with that code. The others act on a file's
        body: `cut_after` or `stall_after` so many bytes, `corrupt`, or `ignore_range`.
        """
        self._faults.append(_Fault(**fault))

    def heal(self):
        """End all faults, and let stalled answers go on."""
        self._faults.clear()
        self._released.set()

    def _serve(self, at_storage):
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with suppress(ConnectionError):
                    answer(self, at_storage)

            do_HEAD = do_GET  # noqa: N815

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stack.callback(server.server_close)
        self._stack.callback(server.shutdown)
        return f"http://{'localhost' if at_storage else '127.0.0.1'}:{server.server_port}"

    def _take_fault(self, asked, *, for_body):
        for fault in self._faults:
            fits = fault.match in asked.path and fault.method in (None, asked.method)
            if fits and fault.times > 0 and (fault.status is None) == for_body:
                fault.times -= 1
                return fault
        return _Fault()

    def _refusal(self, asked, repo):
        token = (asked.authorization or "").removeprefix("Bearer ") or None
        if status := self._take_fault(asked, for_body=False).status:
            return status
        if asked.at_storage:
            return None
        if token and self.known_tokens is not None and token not in self.known_tokens:
            return 401
        if repo not in self._gates:
            return 404 if token else 401
        if self._gates[repo] not in (None, token):
            return 403 if token else 401
        return None

    def _answer(self, http, at_storage):
        path, headers = urlsplit(http.path).path, http.headers
        asked = Asked(http.command, path, headers["Range"], headers["Authorization"], at_storage)
        self.requests.append(asked)
        route = re.fullmatch(r"/api/models/([^/]+/[^/]+)/revision/([^/]+)()", path)
        route = route or re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        repo, revision, name = map(unquote, route.groups()) if route else ("", "", "")
        commit, files = self._revisions.get((repo, revision), (None, {}))
        if status := self._refusal(asked, repo):
            _start(http, status, 0, {"Retry-After": "300"} if status == 429 else {})
        elif commit is None or (name and name not in files):
            _start(
                http, 404, 0, {"X-Error-Code": "EntryNotFound" if commit else "RevisionNotFound"}
            )
        elif not name:
            listing = {"id": repo, "sha": commit, "siblings": [{"rfilename": n} for n in files]}
            body = json.dumps(listing).encode()
            _start(http, 200, len(body), {})
            http.wfile.write(body)
        elif len(files[name]) >= LARGE_BYTES and not at_storage:
            redirect = {
                "Location": f"{self._storage_url}/{repo}/resolve/{commit}/{quote(name)}",
                "X-Repo-Commit": commit,
                "X-Linked-Etag": _etag(files[name]),
                "X-Linked-Size": len(files[name]),
            }
            _start(http, 302, 0, redirect)
        else:
            self._send_file(http, asked, commit, files[name])

    def _send_file(self, http, asked, commit, content):
        headers = {"X-Repo-Commit": commit, "ETag": _etag(content)}
        if asked.method == "HEAD":
            _start(http, 200, len(content), headers)
            return
        fault = self._take_fault(asked, for_body=True)
        if fault.corrupt:
            content = content[:-1] + bytes([content[-1] ^ 1])
        start = int(asked.range[6:-1]) if asked.range and not fault.ignore_range else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        body = content[start:]
        _start(http, 206 if start else 200, len(body), headers)
        first = body[: fault.cut_after][: fault.stall_after]
        self.bytes_sent += len(first)
        http.wfile.write(first)
        if fault.stall_after is not None:
            self.stalled.set()
            self._released.wait()
            http.wfile.write(body[len(first) :])


def _start(http, status, length, headers):
    http.send_response(status)
    for name, value in {"Content-Length": length, **headers}.items():
        http.send_header(name, str(value))
    http.end_headers()


def _etag(content):
    if len(content) >= LARGE_BYTES:
        return f'"{hashlib.sha256(content).hexdigest()}"'
    blob = b"blob %d\0" % len(content) + content
    return f'"{hashlib.sha1(blob).hexdigest()}"'
