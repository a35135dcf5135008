import pytest

from tests.supervisor.mock import MockSupervisor
from wyoming_pockettts.home_assistant.addon.options import Layout


@pytest.fixture
def layout(tmp_path):
    return Layout(root=tmp_path, host="127.0.0.1", wyoming_port=0, ingress_port=0, clip_port=0)


@pytest.fixture
async def mock():
    async with MockSupervisor() as supervisor:
        supervisor.ports["0/tcp"] = 10202  # The layout's clip port.
        yield supervisor
