import time
from contextlib import AsyncExitStack

import pytest

from tests.announce.home_assistant.mock import TOKEN, MockHomeAssistant
from tests.announce.support import open_home
from tests.support.satellite import SoundService


@pytest.fixture(autouse=True)
def patient_alarms(monkeypatch):
    """On a loaded machine, an alarm's words may be late enough to get a chime before them."""
    monkeypatch.setattr("wyoming_pockettts.announce.audio.ALARM_CHIME_SECONDS", 60)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """A speaker that is away counts as dead at once, nearly."""
    for name in "AWAY_SECONDS", "LINK_DOWN_SECONDS":
        monkeypatch.setattr(f"wyoming_pockettts.announce.queue.{name}", 0.2)
    monkeypatch.setattr("wyoming_pockettts.announce.queue.FIRST_RETRY_SECONDS", 0.05)


@pytest.fixture
def set_clock(monkeypatch):
    """Step the wall clock by some seconds, as a time server does. Durations are not affected."""

    def step(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    monkeypatch.setattr("wyoming_pockettts.announce.queue._CLOCK_CHECK_SECONDS", 0.02)
    return step


@pytest.fixture
async def den():
    async with SoundService() as service:
        yield service


@pytest.fixture
async def hall():
    async with SoundService() as service:
        yield service


@pytest.fixture
async def start(make_settings, den, hall):
    """Open a home. Unless told otherwise, its one target is the den."""
    async with AsyncExitStack() as stack:

        async def start_home(tone=None, **changes):
            settings = make_settings(**{"target": {"den": den.address}} | changes)
            return await stack.enter_async_context(open_home(settings, tone))

        yield start_home


@pytest.fixture
async def ha(monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.playing.START_UP_SECONDS", 0.01)
    monkeypatch.setattr("wyoming_pockettts.home_assistant.playing.POLL_SECONDS", 0.05)
    monkeypatch.setattr("wyoming_pockettts.home_assistant.client.RECONNECT_SECONDS", 0.1)
    async with MockHomeAssistant() as mock:
        mock.settings = {
            "ha_url": mock.url,
            "ha_token": TOKEN,
            "clip_address": "127.0.0.1:0",
            "target": {},
        }
        yield mock
