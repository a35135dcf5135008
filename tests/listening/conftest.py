import pytest

from tests.support.hearing import PitchReader


@pytest.fixture
async def reader():
    async with PitchReader() as started:
        yield started
