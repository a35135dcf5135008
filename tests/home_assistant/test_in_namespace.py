"""Runs the scenarios in a network of their own: Home Assistant listens on every address."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.home_assistant.home import PYTHON
from tests.support.tools import missing, require_program

# A home network that leads nowhere, and the Supervisor's address. The machine's name resolves.
NETWORK = """
    ip link set lo up
    ip link add lan type veth peer name far
    ip address add 192.0.2.7/24 dev lan
    ip link set far up
    ip link set lan up
    ip route add 224.0.0.0/4 dev lan
    ip address add 172.30.32.2/32 dev lo
    hostname localhost
    exec "$@"
"""


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name", sorted(file.stem for file in Path(__file__).parent.glob("*scenarios.py"))
)
def test_scenarios(tmp_path, name):
    if not PYTHON.exists():
        missing("Home Assistant (script/setup-home-assistant installs it)")
    for program in ("ip", "ffmpeg", "mosquitto"):
        require_program(program)
    as_root = ("--map-root-user",) if os.geteuid() else ()
    inside = (require_program("unshare"), *as_root, "--net", "--uts", "sh", "-ec", NETWORK, "sh")
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin", "IN_OWN_NETWORK": "1"}
    environment["LOGNAME"] = "root"  # Inside, there is no other user for Mosquitto to become.
    if subprocess.run((*inside, "true"), env=environment, check=False).returncode:
        missing("The right to make a network namespace")
    scenarios = Path(__file__).with_name(f"{name}.py")
    runner = sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--durations=5", "-v", "-rP"
    run = subprocess.run(
        (*inside, *runner, "--basetemp", tmp_path, scenarios), env=environment, check=False
    )
    assert run.returncode == 0, "A scenario failed: see the captured output."
