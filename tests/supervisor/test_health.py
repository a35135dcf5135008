import asyncio
import os
import socket
import subprocess
import sys
import threading

from tests.support.server import running
from tests.support.tone import ToneModel
from wyoming_pockettts.cli.health import problem_at


def run_check(uri):
    command = sys.executable, "-X", "importtime", "-m", "wyoming_pockettts.cli.health"
    environment = os.environ | {"POCKETTTS_URI": uri}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


async def test_a_server_is_healthy_during_a_download_and_the_check_is_light(settings, caplog):
    downloaded = threading.Event()
    async with running(settings, [ToneModel(before_load=lambda _: downloaded.wait())]) as app:
        uri = f"tcp://0.0.0.0:{app.wyoming.port}"
        check = await asyncio.to_thread(run_check, uri)
        downloaded.set()
    assert check.returncode == 0, check.stderr
    imported = {line.rpartition("|")[2].strip() for line in check.stderr.splitlines()}
    assert "socket" in imported
    assert not imported & {"numpy", "pydantic", "asyncio"}
    assert not caplog.records

    stopped = await asyncio.to_thread(run_check, uri)
    assert stopped.returncode == 1
    assert f"No Wyoming answer at {uri}" in stopped.stderr


async def test_a_unix_socket_is_checked_too(make_settings, tone, tmp_path):
    uri = f"unix://{tmp_path}/s"
    async with running(make_settings(uri=uri), [tone]):
        assert await asyncio.to_thread(problem_at, uri) is None
    assert problem_at(uri)


def test_a_port_that_accepts_but_hangs_is_not_healthy():
    with socket.create_server(("127.0.0.1", 0)) as hung:
        assert "timed out" in problem_at(f"tcp://127.0.0.1:{hung.getsockname()[1]}", 0.05)
