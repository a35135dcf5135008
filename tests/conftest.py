import os

import pytest

from tests.support.server import open_parts
from tests.support.standin import pocket_standin
from tests.support.tone import ToneModel
from wyoming_pockettts.engines.pocket import choice
from wyoming_pockettts.models import pool
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech import monitor, pacing


def pytest_configure():
    for name in list(os.environ):
        if name.startswith("POCKETTTS_") or name == "SUPERVISOR_TOKEN":
            del os.environ[name]


@pytest.fixture(autouse=True)
def _fast_machine(monkeypatch):
    """However loaded the machine is, `auto` is the standard size and no reply counts as slow.

    A file that tests those on a clock of its own overrides this.
    """
    monkeypatch.setattr(choice, "LEAST_REAL_TIME_FACTOR", 0)
    monkeypatch.setattr(choice, "_TIMING_SECONDS", 0.001)
    monkeypatch.setattr(pacing, "FILL_AFTER_SECONDS", 3600)
    monkeypatch.setattr(pool, "SLOW_SPEED", 0)
    monkeypatch.setattr(monitor, "SLOW_SPEED", 0)


@pytest.fixture
def make_settings(tmp_path):
    """Settings that touch nothing outside the test's folder and loopback."""

    def make(**changes):
        values = {
            "data_dir": tmp_path / "data",
            "seed": 1,
            "uri": "tcp://127.0.0.1:0",
            "http": False,
            "clip_address": "127.0.0.1:0",
            "zeroconf": False,
            "standby": False,
        }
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
