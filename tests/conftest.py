import logging
import os
from pathlib import Path

import pytest

from tests.support.server import open_parts
from tests.support.standin import pocket_standin
from tests.support.tone import ToneModel
from tests.support.tools import QUICK
from wyoming_pockettts.engines.pocket import choice
from wyoming_pockettts.models import pool
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech import monitor, pacing

# Other tests that --quick leaves out find that by `not_quick`, in the helper that they call.
_NOT_QUICK = [
    Path(__file__).parent / path
    for path in (
        *("home_assistant", "servers/http/page", "test_listening.py"),
        "engines/qwen/test_engine.py",
        *("engines/pocket/test_reference.py", "engines/pocket/test_cloning.py"),
    )
]


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="No emulator, PyTorch, browser or Home Assistant."
    )


def pytest_ignore_collect(collection_path, config):
    return (config.option.quick and collection_path in _NOT_QUICK) or None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker, but each set of scenarios has its own, and starts early."""
    items.sort(key=lambda item: item.path.name != "test_in_namespace.py")
    for item in items:
        file, _, test = item.nodeid.partition("::")
        alone = item.path.name == "test_in_namespace.py"
        item.add_marker(
            pytest.mark.xdist_group(test.strip("]").rpartition("[")[2] if alone else file)
        )


def pytest_configure(config):
    if config.option.quick:
        os.environ[QUICK] = "1"
    for name in list(os.environ):
        if name.startswith("POCKETTTS_") or name == "SUPERVISOR_TOKEN":
            del os.environ[name]


@pytest.fixture(autouse=True)
def _own_log_level():
    """A command that runs in this process sets it, which would hide a later test's records."""
    yield
    logging.getLogger("wyoming_pockettts").setLevel(logging.NOTSET)


@pytest.fixture
def fast_machine(monkeypatch):
    """However loaded the machine is, `auto` is the standard size and no reply counts as slow."""
    monkeypatch.setattr(choice, "LEAST_REAL_TIME_FACTOR", 0)
    monkeypatch.setattr(choice, "_TIMING_SECONDS", 0.001)
    monkeypatch.setattr(pacing, "FILL_AFTER_SECONDS", 3600)
    monkeypatch.setattr(pool, "SLOW_SPEED", 0)
    monkeypatch.setattr(monitor, "SLOW_SPEED", 0)


@pytest.fixture
def make_settings(tmp_path, request):
    """The real defaults, except that they touch nothing outside the test's folder and loopback."""

    def make(**changes):
        values = {
            "data_dir": tmp_path / "data",
            "uri": "tcp://127.0.0.1:0",
            "http": "127.0.0.1:0",
            "clip_address": "127.0.0.1:0",
        }
        if "pocket_folder" in request.fixturenames:
            values["seed"] = 1  # Whether test weights end a sentence before its cap is chance.
        return Settings(**values | changes)

    return make


@pytest.fixture
def settings(make_settings):
    return make_settings()


@pytest.fixture
def tone():
    return ToneModel()


@pytest.fixture
async def parts(settings, tone):
    async with open_parts(settings, [tone]) as opened:
        yield opened


@pytest.fixture
def service(parts):
    return parts.service


@pytest.fixture(scope="session")
def pocket_folder():
    """A small English stand-in with the voices alba and marius. It can clone, and speaks noise."""
    return pocket_standin(end_bias=-4.5)
