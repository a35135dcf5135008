import asyncio
import socket

import pytest

from tests.support.server import running
from tests.support.tone import ToneModel
from tests.support.tools import free_port
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.system.binding import listen


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("ipv6", [True, False])
async def test_every_port_on_every_address_takes_ipv4(
    make_settings, monkeypatch, closed_port, ipv6
):
    if not ipv6:
        monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    settings = make_settings(
        uri="tcp://[::]:0",
        zeroconf=False,
        http="[::]:0",
        api_key="key",
        clip_address=f"[::]:{(clip_port := free_port())}",
        ha_url=f"http://127.0.0.1:{closed_port}",
        ha_token="token",
    )
    async with running(settings, [ToneModel()]) as app:
        for port in (app.wyoming.port, app.http_port, clip_port):
            _, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.close()


async def test_a_unix_socket_replaces_only_one_that_is_dead(tmp_path):
    address = f"unix://{tmp_path}/s"
    first = await listen(asyncio.Protocol, address, "uri")
    with pytest.raises(SettingsError, match=r"in use.*--uri"):
        await listen(asyncio.Protocol, address, "uri")
    first.close()
    (await listen(asyncio.Protocol, address, "uri")).close()
