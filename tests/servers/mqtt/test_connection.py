import tomllib
from importlib.metadata import version
from pathlib import Path

import aiomqtt

from wyoming_pockettts.servers.mqtt.connection import BrokerConnection

PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]


def test_aiomqtt_is_pinned_because_we_use_its_private_members():
    """Its public API hides the flag of a redelivery, and cannot leave a frozen broker at once.

    Before moving the pin, compare `BrokerConnection` with the new release's `client.py`.
    """
    assert f"aiomqtt=={version('aiomqtt')}" in PROJECT["dependencies"]
    for name in "_wait_for", "_on_socket_close", "_on_message":
        assert getattr(BrokerConnection, name) is not getattr(aiomqtt.Client, name)
