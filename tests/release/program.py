"""A release of the program, reached only as its users reach it."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tests.support.server import server_process, until
from tests.support.tools import free_port, require_program

HERE = Path(__file__).parent
RECORDED = HERE / "1.0.0"
_OWN_NETWORK = (
    "ip link set lo up && ip link add home type veth peer name far && ip link set far up && "
    'ip addr add 192.0.2.7/24 dev home && ip link set home up && exec "$@"'
)


@dataclass(frozen=True)
class Program:
    """The code in the folder `source`."""

    source: Path = HERE.parents[1]
    command = (sys.executable, "-P", "-m", "wyoming_pockettts")

    @property
    def environment(self):
        return os.environ | {"PYTHONPATH": str(self.source)}

    def run(self, *arguments, text=b""):
        return self._output(*self.command, *arguments, text=text)

    def script(self, file, *arguments):
        return json.loads(self._output(sys.executable, "-P", file, *arguments))

    @asynccontextmanager
    async def serving(self, *arguments):
        """The server's process, with a client of its HTTP API as `.http`."""
        address = f"127.0.0.1:{free_port()}"
        async with (
            server_process(
                *arguments, "--http", address, command=self.command, env=self.environment
            ) as server,
            aiohttp.ClientSession(f"http://{address}") as server.http,
        ):
            yield server

    async def zeroconf_name(self, data_dir):
        """Home Assistant knows a server by this. No packet leaves its network namespace."""
        apart = require_program("unshare"), "--net", "--map-root-user", "sh", "-c", _OWN_NETWORK
        arguments = "--data-dir", data_dir, "--local-files-only", "--uri", "tcp://0.0.0.0:10200"
        command = (*apart, "sh", *self.command)
        async with server_process(*arguments, command=command, env=self.environment) as server:

            def announced():
                return re.search(r"zeroconf as (\S+)", "".join(server.log))

            await until(announced)
            return announced()[1]

    def _output(self, *command, text=b""):
        done = subprocess.run(
            list(map(str, command)),
            input=text,
            env=self.environment,
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout


async def fetch(server, method, path, **options):
    """The answer to a request that must succeed: JSON as data, anything else as bytes."""
    async with server.http.request(method, path, **options) as reply:
        assert reply.ok, await reply.text()
        return await (reply.json() if reply.content_type == "application/json" else reply.read())


async def finished(server, job):
    path = f"/v1/qts/audio/jobs/{job['job_id']}"
    while (state := await fetch(server, "GET", path))["status"] in {"queued", "running"}:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return state


def differences(old, new, where=""):
    """What `new` has lost of `old`. It may have more keys and more items."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(differences(item, other)) for other in new):
                yield f"{where} has lost {item!r}"
    elif old is not None and old != new:
        yield f"{where} was {old!r}, and is {new!r}"
