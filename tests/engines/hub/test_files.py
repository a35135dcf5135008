import random
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.hub import MockHub
from tests.support.tools import free_port
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.errors import AccessError, BusyError, ModelError
from wyoming_pockettts.settings import Settings

REPO, NAME = "acme/speech", "languages/english/model.safetensors"
WEIGHTS = random.Random(0).randbytes(400_000)
FILES = {NAME: WEIGHTS, "tokenizer.json": b'{"pieces": 4000}'}
FETCH = f"""
import sys
from wyoming_pockettts.engines.base import Progress
from wyoming_pockettts.engines.hub.files import Hub
from wyoming_pockettts.settings import Settings

class Printed(Progress):
    def report(self, stage, done=0, total=0):
        print(done, flush=True)

Hub(Settings(data_dir=sys.argv[1])).fetch({REPO!r}, {NAME!r}, "main", Printed())
print("huggingface_hub" in sys.modules)
"""


class Watched(Progress):
    def __init__(self, mark=1):
        super().__init__()
        self.seen = []
        self.mark, self.reached = mark, threading.Event()

    def report(self, stage, done=0, total=0):
        super().report(stage, done, total)
        self.seen.append((done, total))
        if done >= self.mark:
            self.reached.set()


@pytest.fixture
def server():
    with MockHub() as server:
        server.add(REPO, FILES)
        yield server


@pytest.fixture
def hub(server, tmp_path):
    return Hub(Settings(data_dir=tmp_path))


def fetch(hub, name=NAME, progress=None):
    return hub.fetch(REPO, name, "main", progress or Progress()).read_bytes()


def stored(folder):
    """Every file with something in it, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".locks" not in path.parts)
    return sorted(path.name for path in files if path.stat().st_size)


@pytest.mark.parametrize("name", FILES)
def test_a_file_arrives_with_rising_progress_and_no_token(hub, server, name):
    progress = Watched()
    assert hub.cached(REPO, name) is None
    assert fetch(hub, name, progress) == FILES[name]
    assert progress.seen == sorted(progress.seen)
    assert progress.seen[-1] == (len(FILES[name]),) * 2
    assert not hub.has_token
    assert not any(asked.authorization for asked in server.requests)


def test_a_file_on_disk_needs_neither_the_network_nor_the_library(hub, server, tmp_path):
    fetch(hub)
    server.requests.clear()
    printed = subprocess.check_output([sys.executable, "-c", FETCH, tmp_path], text=True)
    assert printed.split() == ["False"]
    assert server.requests == []


def test_revisions_are_kept_apart_and_removed_together(hub, server):
    server.add(REPO, {NAME: b"older"}, "refs/pr/1")
    old = hub.fetch(REPO, NAME, "refs/pr/1", Progress())
    assert (old.read_bytes(), fetch(hub)) == (b"older", WEIGHTS)
    fetch(hub, "tokenizer.json")
    hub.remove(REPO, "languages/eng")
    assert hub.cached(REPO, NAME)
    hub.remove(REPO, "languages/english/")
    assert not old.exists()
    assert hub.cached(REPO, NAME) is None
    assert hub.cached(REPO, "tokenizer.json")
    hub.remove(REPO)
    assert hub.cached(REPO, "tokenizer.json") is None


def test_a_cut_is_resumed_on_the_spot(hub, server):
    server.fail(cut_after=150_000, times=2)
    assert fetch(hub) == WEIGHTS
    assert server.bytes_sent == len(WEIGHTS)


def test_many_cuts_fail_clearly_and_the_next_try_resumes(hub, server, tmp_path):
    server.fail(cut_after=20_000)
    with pytest.raises(ModelError, match=r"was cut.*Check the network"):
        fetch(hub)
    assert hub.cached(REPO, NAME) is None
    server.heal()
    assert fetch(hub) == WEIGHTS
    assert server.bytes_sent == len(WEIGHTS)
    assert stored(tmp_path) == ["model.safetensors"]


def test_a_server_that_cannot_resume_sends_it_all_again(hub, server):
    server.fail(cut_after=150_000, times=1)
    server.fail(ignore_range=True)
    assert fetch(hub) == WEIGHTS


def test_half_of_an_older_file_is_not_resumed_into_a_newer_one(hub, server, tmp_path):
    server.fail(cut_after=20_000)
    with pytest.raises(ModelError):
        fetch(hub)
    server.heal()
    server.add(REPO, {NAME: WEIGHTS[::-1]})
    assert fetch(hub) == WEIGHTS[::-1]
    assert stored(tmp_path) == ["model.safetensors"]


def test_removing_a_file_removes_its_unfinished_download(hub, server, tmp_path):
    server.fail(cut_after=20_000)
    with pytest.raises(ModelError):
        fetch(hub)
    hub.remove(REPO, NAME)
    assert stored(tmp_path) == []


@pytest.mark.parametrize("name", FILES)
def test_a_wrong_hash_leaves_nothing(hub, server, tmp_path, name):
    server.fail(corrupt=True, times=1)
    with pytest.raises(ModelError, match=r"damaged.*hash.*Try again"):
        fetch(hub, name)
    assert stored(tmp_path) == []
    assert fetch(hub, name) == FILES[name]


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(
    ("status", "kind", "cure"),
    [
        (401, AccessError, "accept its terms.*a token of that account.*--hf-token"),
        (403, AccessError, "accept its terms.*a token of that account.*--hf-token"),
        (404, ModelError, "Check the name"),
        (429, ModelError, "Try again in a few minutes"),
        (503, ModelError, "Try again later"),
    ],
)
def test_a_refusal_is_explained_and_not_retried(hub, server, tmp_path, method, status, kind, cure):
    server.fail(status=status, method=method)
    with pytest.raises(ModelError, match=rf"{REPO}.*\({status}\).*{cure}") as caught:
        fetch(hub)
    assert caught.type is kind
    assert [asked.method for asked in server.requests].count(method) == 1
    assert stored(tmp_path) == []


@pytest.mark.parametrize("status", [401, 429, 503])
def test_a_refused_listing_is_explained_and_not_retried(hub, server, status):
    server.fail(status=status)
    with pytest.raises(ModelError, match=rf"\({status}\)"):
        hub.fetch_folder(REPO, "main", Progress())
    assert len(server.requests) == 1


def test_no_network_is_explained(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ModelError, match=r"connection to http://127.*Check the network"):
        fetch(hub)


def test_a_page_that_is_not_the_hub_is_not_taken_for_a_model(hub, server, tmp_path):
    server.fail(status=200)
    with pytest.raises(ModelError, match="does not answer as a model hub"):
        fetch(hub)
    with pytest.raises(ModelError, match="does not answer as a model hub"):
        hub.fetch_folder(REPO, "main", Progress())
    assert stored(tmp_path) == []


def test_a_file_that_would_not_fit_is_not_started(hub, server, tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(ModelError, match=r"disk is too full.*Free some space"):
        fetch(hub)
    assert server.bytes_sent == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_disk_that_fills_up_leaves_nothing(hub, server, tmp_path):
    server.fail(cut_after=0, times=1)
    with pytest.raises(ModelError):
        fetch(hub)
    (partial,) = tmp_path.rglob("*.download")
    partial.unlink()
    partial.symlink_to("/dev/full")
    with pytest.raises(ModelError, match=r"disk is too full.*Free some space"):
        fetch(hub)
    assert list(partial.parent.iterdir()) == []
    assert fetch(hub) == WEIGHTS


def test_a_folder_that_cannot_be_made_is_explained(hub, tmp_path):
    (tmp_path / "models").touch()
    with pytest.raises(ModelError, match=r"Cannot store.*--data-dir"):
        fetch(hub)


@pytest.mark.parametrize("source", ["setting", "variable", "login"])
def test_a_token_opens_a_gate_and_stays_at_the_hub(server, tmp_path, monkeypatch, source):
    server.add(REPO, FILES, token="hf_secret")
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
    elif source == "login":
        (tmp_path / "token").write_text("hf_secret\n")
        monkeypatch.delenv("HF_TOKEN_PATH")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
    hub = Hub(Settings(data_dir=tmp_path, hf_token="hf_secret" if source == "setting" else None))
    assert hub.has_token
    assert fetch(hub) == WEIGHTS
    assert {asked.authorization for asked in server.requests if asked.at_storage} == {None}


@pytest.mark.parametrize("token", ["hf_wrong", "hf_wrong\nsecond line", "hf_wrongé"])
def test_a_bad_token_is_blamed_and_never_shown(server, tmp_path, caplog, token):
    caplog.set_level("DEBUG")
    server.add(REPO, FILES, token="hf_secret")
    with pytest.raises(AccessError, match="token") as caught:
        fetch(Hub(Settings(data_dir=tmp_path, hf_token=token)))
    assert "hf_wrong" not in f"{caught.value} {caplog.text}"


def test_a_stale_token_does_not_bar_an_open_repository(server, tmp_path):
    server.known_tokens = set()
    assert fetch(Hub(Settings(data_dir=tmp_path, hf_token="hf_expired"))) == WEIGHTS


def test_downloads_can_be_forbidden(hub, server, tmp_path, monkeypatch):
    fetch(hub, "tokenizer.json")
    server.requests.clear()
    local = Hub(Settings(data_dir=tmp_path, local_files_only=True))
    assert fetch(local, "tokenizer.json") == FILES["tokenizer.json"]
    with pytest.raises(ModelError, match=r"switched off.*--local-files-only"):
        fetch(local)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match="switched off by HF_HUB_OFFLINE"):
        fetch(hub)
    assert server.requests == []


def test_cancelling_does_not_wait_for_a_silent_server(hub, server):
    server.fail(stall_after=100_000)
    progress = Watched(100_000)
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(fetch, hub, NAME, progress)
        assert progress.reached.wait(30)
        progress.cancelled.set()
        assert isinstance(fetching.exception(5), BusyError)
    assert hub.cached(REPO, NAME) is None
    server.heal()
    assert fetch(hub) == WEIGHTS


@pytest.mark.parametrize("killed", [False, True])
def test_a_second_process_waits_for_the_first_or_takes_over(hub, server, tmp_path, killed):
    server.fail(stall_after=100_000, times=1)
    waiting = Watched(100_000)
    command = [sys.executable, "-c", FETCH, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first, ThreadPoolExecutor() as pool:
        assert b"100000\n" in first.stdout
        second = pool.submit(fetch, hub, NAME, waiting)
        assert waiting.reached.wait(30)
        assert hub.cached(REPO, NAME) is None
        if killed:
            first.kill()
        else:
            server.heal()
        assert second.result(30) == WEIGHTS
        first.communicate()
    assert first.returncode == (-9 if killed else 0)
    assert server.bytes_sent == (len(WEIGHTS) if killed else 100_000)  # None was sent twice.
    assert stored(tmp_path) == ["model.safetensors"]


def test_a_folder_has_the_model_files_and_no_code(hub, server, tmp_path):
    server.add(REPO, {"README.md": b"Hello", "modeling.py": b"pass", "weights.bin": b"pickle"})
    progress = Watched()
    folder = hub.fetch_folder(REPO, "main", progress)
    assert stored(folder) == [".complete-v1", "README.md", "model.safetensors", "tokenizer.json"]
    assert progress.seen == sorted(progress.seen)
    assert progress.seen[-1] == (sum(map(len, FILES.values())) + len(b"Hello"),) * 2
    server.requests.clear()
    assert hub.fetch_folder(REPO, "main", Progress()) == hub.cached_folder(REPO) == folder
    assert server.requests == []
    (folder / NAME).unlink()
    assert hub.cached_folder(REPO) is None


def test_an_unfinished_folder_is_never_a_mix_of_two_commits(hub, server):
    server.fail(status=503, method="GET", match="tokenizer")
    with pytest.raises(ModelError):
        hub.fetch_folder(REPO, "main", Progress())
    assert hub.cached(REPO, NAME)
    assert hub.cached_folder(REPO) is None
    server.heal()
    server.add(REPO, {NAME: WEIGHTS[::-1]})
    assert (hub.fetch_folder(REPO, "main", Progress()) / NAME).read_bytes() == WEIGHTS[::-1]


@pytest.mark.parametrize(
    ("repo", "name", "revision"),
    [
        ("../speech", NAME, "main"),
        ("acme/..", NAME, "main"),
        ("speech", NAME, "main"),
        (REPO, "../../x.json", "main"),
        (REPO, "/x.json", "main"),
        (REPO, NAME, ".."),
        (REPO, NAME, ""),
    ],
)
def test_names_stay_inside_the_folder(hub, server, repo, name, revision):
    with pytest.raises(ModelError, match="name"):
        hub.fetch(repo, name, revision, Progress())
    assert server.requests == []


def test_a_listing_cannot_lead_out_of_the_folder(hub, server, tmp_path):
    server.add(REPO, {"../../../../outside.json": b"{}"})
    with pytest.raises(ModelError, match="cannot be a file"):
        hub.fetch_folder(REPO, "main", Progress())
    assert stored(tmp_path) == []
