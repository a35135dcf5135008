import asyncio
import logging
import os
import signal
import socket
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from tests.announce.support import LONG
from tests.servers.mqtt.conftest import spoken
from tests.support.broker import Broker
from tests.support.server import running, speak, until, uri_of
from tests.support.tone import ToneModel
from tests.support.tools import free_port, require_program
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.servers.mqtt.connection import Absence, BrokerConnection
from wyoming_pockettts.settings.broker import Broker as BrokerAddress

both_versions = pytest.mark.parametrize("version", ["3.1.1", "5"])


@both_versions
@pytest.mark.parametrize("broker", [True], indirect=True, ids=["persistent"])
async def test_the_broker_is_killed_in_mid_announcement(serve, broker, watcher, den, version):
    text = "Before [pause 0.5s] after"
    async with serve(mqtt_version=version) as app:
        await watcher.publish("pockettts/say", text, retain=True)
        await watcher.event(status="playing")
        await broker.kill()
        await until(lambda: den.sounds and den.sounds[0].closed)
        await broker.start()
        await watcher.event(status="done")
        await watcher.publish("pockettts/say", {"text": "Next", "id": "next"})
        await watcher.event(id="next", status="done")
        assert den.heard() == await spoken(app, text, "Next")
    assert len(await watcher.finals(2)) == 2


@both_versions
async def test_messages_sent_while_we_were_away(serve, watcher, den, version, settings):
    async with serve(mqtt_version=version):
        await watcher.publish("pockettts/say", "Retained", retain=True)
        await watcher.finals(1)
    (contact,) = (settings.data_dir / "announcements").glob("*.contact")
    os.utime(contact, (time.time() - 100,) * 2)
    # More than the broker sends at a time, so that some come after we have subscribed.
    for _ in range(25):
        await watcher.publish("pockettts/say", {"text": "Stale", "expires": 60})
    await watcher.publish("pockettts/say", "Kept")
    await watcher.publish("pockettts/say", {"text": "Dated", "expires": time.time() + 60})

    async with serve(mqtt_version=version) as app:
        await watcher.publish("pockettts/say", {"text": "Live", "expires": 60, "id": "live"})
        await watcher.event(id="live", status="done")
        assert den.heard() == await spoken(app, "Retained", "Kept", "Dated", "Live")
    assert len(watcher.matching(status="expired")) == 25


@pytest.mark.parametrize("broker", [True], indirect=True, ids=["persistent"])
async def test_the_brokers_own_outage_does_not_age_a_message(serve, broker, watcher, monkeypatch):
    turns, attempts, clock = asyncio.Semaphore(1), [], SimpleNamespace(monotonic=time.monotonic)
    clock.time, connect = time.time, BrokerConnection.__aenter__

    async def connect_in_turn(connection):
        attempts.append(connection)
        await turns.acquire()
        return await connect(connection)

    monkeypatch.setattr(BrokerConnection, "__aenter__", connect_in_turn)
    monkeypatch.setattr("wyoming_pockettts.announce.deadline.time", clock)
    async with serve():
        await broker.kill()
        await until(lambda: len(attempts) == 2)
        clock.time, clock.monotonic = lambda: time.time() + 3600, lambda: time.monotonic() + 3600
        turns.release()
        await until(lambda: len(attempts) == 3)
        await broker.start()
        await broker.mosquitto_pub("-q", "1", "-t", "pockettts/say", "-m", "Fresh")
        turns.release()
        assert (await watcher.finals(1))[0]["status"] == "done"


async def test_a_refusal_after_our_own_absence_leaves_messages_old(tmp_path):
    contact = tmp_path / "contact"
    contact.touch()
    os.utime(contact, (time.time() - 3600,) * 2)
    absence = Absence(contact)
    await absence.load()
    absence.begin_backlog()
    absence.note_refusal()
    absence.begin_backlog()
    assert absence.age() >= 3600


class Link:
    """A way to the broker that can lose what the server sends, and then break."""

    def __init__(self):
        self.losing = False
        self.writers = []

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()
        self.losing = False

    @asynccontextmanager
    async def to(self, port):
        async def copy(reader, writer, *, upwards):
            with suppress(OSError):
                while data := await reader.read(2**16):
                    if not (upwards and self.losing):
                        writer.write(data)
            writer.close()

        async def accept(reader, writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            self.writers += writer, far_writer
            await asyncio.gather(
                copy(reader, far_writer, upwards=True), copy(far_reader, writer, upwards=False)
            )

        async with await asyncio.start_server(accept, "127.0.0.1", 0) as server:
            yield f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@both_versions
@pytest.mark.parametrize("restart", [False, True], ids=["reconnect", "restart"])
async def test_a_redelivery_is_not_spoken_but_a_repeat_is(
    serve, broker, watcher, den, make_settings, version, restart
):
    link = Link()
    async with link.to(broker.port) as url:
        fields = {"mqtt": url, "mqtt_version": version, "target": {"den": den.address}}

        async def repeat(app):
            await watcher.publish("pockettts/say", "Same")
            await watcher.publish("pockettts/say", {"text": "End", "id": "end"})
            await watcher.event(id="end", status="done")
            assert den.heard() == await spoken(app, "Same", "Same", "End")

        async with running(make_settings(**fields), [ToneModel()]) as app:
            await watcher.sees("pockettts/status", "online")
            link.losing = True  # The broker never gets our acknowledgement.
            await watcher.publish("pockettts/say", "Same")
            await until(lambda: den.sounds and den.sounds[0].closed)
            if not restart:
                link.cut()
                await repeat(app)
                assert len(watcher.matching(status="done")) == 3
        if restart:
            link.cut()
            await watcher.sees("pockettts/status", "offline")
            async with serve(**fields) as app:
                await repeat(app)
    assert b"offline" in watcher.payloads("pockettts/status")


async def test_the_last_events_leave_before_shutdown(serve, watcher):
    async with serve():
        await watcher.publish("pockettts/say", LONG)
        await watcher.sees("pockettts/speaking/den", "ON")
    assert "stopping" in (await watcher.event(status="cancelled"))["reason"]
    assert watcher.latest["pockettts/speaking/den"] == "OFF"


async def test_a_broker_that_is_down_affects_nothing_else(make_settings, broker, caplog):
    await broker.kill()
    url = broker.url.replace("//", "//me:hunter2@")
    with caplog.at_level(logging.DEBUG):
        async with running(make_settings(mqtt=url), [ToneModel()]) as app:
            assert (await speak(uri_of(app), "Hello"))[0]
            await until(lambda: app.problems.of("broker"))
            [problem] = app.problems.of("broker")
            assert ("refused" in problem.cause, problem.setting) == (True, "mqtt")
            await broker.start()
            await until(lambda: not app.problems.of("broker"))
    assert sum("refused" in r.message for r in caplog.records if r.levelname == "WARNING") == 1
    assert "hunter2" not in caplog.text


async def test_the_waits_between_attempts_grow(make_settings, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.servers.mqtt.client.FIRST_WAIT_SECONDS", 0.02)
    attempts = []

    def hang_up(_, writer):
        attempts.append(time.monotonic())
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with running(make_settings(mqtt=url), [ToneModel()]):
            await asyncio.wait_for(until(lambda: len(attempts) >= 6), 9)
    assert attempts[5] - attempts[4] >= 0.02 * 2**4


@pytest.mark.parametrize("scheme", ["mqtt", "mqtts"])
async def test_shutdown_does_not_wait_for_a_broker_that_never_answers(make_settings, scheme):
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        settings = make_settings(mqtt=f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
        async with asyncio.timeout(8):
            async with running(settings, [ToneModel()]):
                accepted, _ = await loop.sock_accept(silent)
            await loop.shutdown_default_executor()
        accepted.close()


async def test_shutdown_does_not_wait_for_a_frozen_broker(make_settings, broker, watcher, den):
    settings = make_settings(mqtt=broker.url, target={"den": den.address})
    async with asyncio.timeout(None) as patience, running(settings, [ToneModel()]) as app:
        await watcher.sees("pockettts/status", "online")
        broker.send_signal(signal.SIGSTOP)
        await app.announcer.submit(LONG)
        # Less than the 10 s after which the library itself gives up on a broker.
        patience.reschedule(asyncio.get_running_loop().time() + 6)
    assert not patience.expired()
    assert watcher.latest["pockettts/status"] == "online"
    broker.send_signal(signal.SIGCONT)
    await watcher.sees("pockettts/status", "offline")


async def test_tls_with_a_custom_authority_and_a_password(make_settings, tmp_path, caplog):
    key, certificate, passwords = (tmp_path / name for name in ("key", "ca.pem", "passwords"))
    for command in (
        [
            *(require_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=broker"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-keyout", key),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate),
        ],
        [require_program("mosquitto_passwd"), "-b", "-c", passwords, "me", "p@ss/w#rd"],
    ):
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    port = free_port()
    lines = f"listener {port} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}"
    async with (
        Broker(tmp_path, f"password_file {passwords}", *lines) as broker,
        broker.watcher() as watcher,
    ):
        for password, authority, complaint in [
            ("p@ss/w#rd", None, "certificate verify failed"),
            ("wrong", certificate, "Not authorized"),
            ("p%40ss/w#rd", certificate, None),
        ]:
            url = f"mqtts://me:{password}@127.0.0.1:{port}"
            async with running(make_settings(mqtt=url, mqtt_ca=authority), [ToneModel()]):
                if complaint:
                    await until(lambda complaint=complaint: complaint in caplog.text)
                else:
                    await watcher.sees("pockettts/status", "online")


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("mqtt://broker.lan", ("broker.lan", 1883, None, None)),
        ("mqtts://me@core-mosquitto/", ("core-mosquitto", 8883, "me", None)),
        ("mqtt://a%3Ab:p@s:s%25?@[::1]:7", ("::1", 7, "a:b", "p@s:s%?")),
    ],
)
def test_broker_addresses(make_settings, url, parts):
    found = BrokerAddress.from_settings(make_settings(mqtt=url))
    assert (found.host, found.port, found.username, found.password) == parts


@pytest.mark.parametrize(
    ("url", "authority"),
    [
        ("http://me:hunter2@host", None),
        ("mqtt://me:hunter2@host:99999", None),
        ("mqtt://me:hunter2", None),
        ("mqtt://me:hunter2@host", __file__),
        ("mqtts://me:hunter2@host", __file__),
        ("mqtts://me:hunter2@host", "missing.pem"),
    ],
    ids=range(6),
)
def test_a_wrong_address_is_refused_without_its_password(make_settings, url, authority):
    with pytest.raises(SettingsError, match="--mqtt") as caught:
        BrokerAddress.from_settings(make_settings(mqtt=url, mqtt_ca=authority))
    assert "hunter2" not in str(caught.value)
