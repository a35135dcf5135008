from contextlib import asynccontextmanager

import pytest

from tests.announce.conftest import den, impatient  # noqa: F401
from tests.support.broker import Broker
from tests.support.server import running
from tests.support.tone import ToneModel
from wyoming_pockettts.speech.request import Request


@pytest.fixture
async def broker(tmp_path, request):
    async with Broker(tmp_path, persistent=getattr(request, "param", False)) as started:
        yield started


@pytest.fixture
async def watcher(broker):
    async with broker.watcher() as connected:
        yield connected


@pytest.fixture
def serve(make_settings, broker, watcher, den):  # noqa: F811
    """The whole server, online at the broker. Unless told otherwise, its one target is the den."""

    @asynccontextmanager
    async def serving(**changes):
        settings = make_settings(**{"mqtt": broker.url, "target": {"den": den.address}} | changes)
        async with running(settings, [ToneModel()]) as app:
            await watcher.sees(f"{settings.mqtt_topic}/status", "online")
            yield app
        await watcher.sees(f"{settings.mqtt_topic}/status", "offline")

    return serving


async def spoken(app, *texts):
    """What direct requests give."""
    return [(await app.service.synthesize(Request(text=text))).pcm for text in texts]
