"""Zeroconf, inside a network namespace so that no packet leaves this machine."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import PATIENCE, running, speak
from tests.support.tone import ToneModel
from tests.support.tools import missing, require_program
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.network import SERVICE_TYPE

ADDRESS = "192.0.2.7"
NETWORK = (
    "ip link set lo up && ip link add home type veth peer name far && ip link set far up && "
    f"ip addr add {ADDRESS}/24 dev home && ip link set home up && ip route add default dev home"
)


async def find_speak_and_restart(data_dir):
    from zeroconf import ServiceStateChange
    from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

    changes, names = asyncio.Queue(), []

    def note(name, state_change, **_):
        if state_change != ServiceStateChange.Updated:
            changes.put_nowait((state_change, name))

    settings = Settings(data_dir=data_dir, http=False, standby=False)
    async with (
        asyncio.timeout(PATIENCE),
        AsyncZeroconf() as zeroconf,
        AsyncServiceBrowser(zeroconf.zeroconf, SERVICE_TYPE, handlers=[note]),
    ):
        for _ in range(2):
            async with running(settings, [ToneModel()]):
                change, name = await changes.get()
                info = await zeroconf.async_get_service_info(SERVICE_TYPE, name)
                assert (change, info.parsed_addresses()) == (ServiceStateChange.Added, [ADDRESS])
                assert (await speak(f"tcp://{info.parsed_addresses()[0]}:{info.port}", "Hello."))[0]
            assert await changes.get() == (ServiceStateChange.Removed, name)
            names.append(name)
    assert names[0] == names[1]


def test_a_browser_finds_the_server_by_one_name_and_sees_it_leave(tmp_path):
    require_program("ip")
    isolated = [require_program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"], check=False).returncode:
        missing("the right to make a network namespace")
    script = f'{NETWORK} && exec "$0" -m {__name__} "$1"'
    subprocess.run(
        [*isolated, "sh", "-c", script, sys.executable, tmp_path],
        cwd=Path(__file__).parents[2],
        check=True,
    )


@pytest.mark.parametrize(
    ("host", "zeroconf", "wanted"),
    [("127.0.0.1", None, False), ("::1", None, False), ("::", None, True), ("::", False, False)],
)
def test_it_is_on_by_default_unless_on_loopback(host, zeroconf, wanted):
    assert Settings(zeroconf=zeroconf).wants_discovery(host) == wanted


if __name__ == "__main__":
    asyncio.run(find_speak_and_restart(sys.argv[1]))
