import pytest

from tests.support.hearing import PitchReader
from wyoming_pockettts.listening.verification import Sources


@pytest.fixture
async def reader():
    async with PitchReader() as started:
        yield started


def sources_of(parts):
    return Sources(
        parts.live, parts.service, parts.attempts, parts.voices, parts.models, parts.pool
    )
