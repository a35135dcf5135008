"""What all targets, and the connection to Home Assistant, share."""

import socket
from unittest.mock import Mock

import aiohttp
import pytest

from wyoming_pockettts.announce.targets.base import describe_error


@pytest.mark.parametrize("number", [socket.EAI_NONAME, socket.EAI_NODATA, socket.EAI_AGAIN])
async def test_a_name_that_cannot_be_looked_up_points_to_the_ip_address(number, monkeypatch):
    failure = socket.gaierror(number, "No such name")
    monkeypatch.setattr(socket, "getaddrinfo", Mock(side_effect=failure))
    connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver())
    async with aiohttp.ClientSession(connector=connector) as session:
        with pytest.raises(aiohttp.ClientConnectionError) as raised:
            await session.get("http://homeassistant.local:8123")
    assert "IP address" in describe_error(raised.value)
    assert "IP address" in describe_error(failure)
