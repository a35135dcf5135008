import asyncio
import logging
import socket
import threading
from dataclasses import replace

import pytest
from aiohttp import web
from pydantic import SecretStr

from tests.supervisor.mock import TOKEN, interface, running_addon
from tests.support.broker import Broker
from tests.support.server import PATIENCE, describe, speak, until, uri_of
from tests.support.tone import ToneModel
from tests.support.tools import free_port, require_program
from wyoming_pockettts.home_assistant.addon import findings
from wyoming_pockettts.home_assistant.addon.client import Supervisor, SupervisorError


def clip_url(app):
    return app.live.current.clip_url


async def test_it_is_offered_once_when_its_port_answers_before_the_model_loads(layout, mock):
    answers, loaded = [], threading.Event()

    async def ask_at_once(offer):
        port = offer["config"]["uri"].rpartition(":")[2]
        answers.append(await describe(f"tcp://127.0.0.1:{port}"))

    mock.on_offer = ask_at_once
    async with running_addon(layout, mock, [ToneModel(before_load=lambda _: loaded.wait())]) as app:
        await until(lambda: mock.offers)
        loaded.set()
        await mock.asked_again("/services/mqtt")
        uri = f"tcp://{socket.gethostname()}:{app.wyoming.port}"
    assert mock.offers == [{"service": "wyoming", "config": {"uri": uri}}]
    assert [answer.installed for answer in answers] == [True]


async def test_a_broker_that_comes_later_is_used_with_its_login(
    layout, mock, tone, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG, "wyoming_pockettts")
    user, password, passwords = "add@ons", "p@ss:/%41#wörd", tmp_path / "passwords"
    command = require_program("mosquitto_passwd"), "-b", "-c", passwords, user, password
    assert await (await asyncio.create_subprocess_exec(*command)).wait() == 0
    rules = tmp_path / "rules"
    rules.write_text(f"topic read #\nuser {user}\ntopic readwrite #\n")
    async with (
        Broker(tmp_path, f"password_file {passwords}", f"acl_file {rules}") as broker,
        broker.watcher() as watcher,
        running_addon(layout, mock, [tone]) as app,
    ):
        await mock.asked_again("/services/mqtt")
        login = {"username": user, "password": password}
        mock.broker = {"host": "127.0.0.1", "port": broker.port} | login
        await watcher.sees("pockettts/status", "online")
        mock.broker = None  # The broker's add-on restarts.
        await mock.asked_again("/services/mqtt")
        assert app.live.current.mqtt
        assert (await speak(uri_of(app), "Hello."))[0]
    assert caplog.text.count("There is no MQTT broker") == 1
    assert "p@ss" not in caplog.text
    assert "p%40ss" not in caplog.text


async def test_speakers_get_the_hosts_address_and_port_and_it_follows_them(layout, mock, tone):
    mock.ports["0/tcp"] = 8202
    mock.interfaces = [
        interface("198.51.100.2/24", primary=False),
        interface("203.0.113.5/24", connected=False),
        interface(),
        interface("169.254.3.3/16", "192.0.2.7/24"),
    ]
    async with running_addon(layout, mock, [tone]) as app:
        assert await app.players.clips.base_url() == "http://192.0.2.7:8202"
        mock.interfaces = [interface("192.0.2.8/24")]
        await until(lambda: clip_url(app) == "http://192.0.2.8:8202")


async def test_a_change_holds_at_once_and_cuts_no_reply_short(layout, mock):
    finish = threading.Event()

    def hold(*_):
        finish.wait(PATIENCE)

    tone = ToneModel(before_frame=hold)
    async with running_addon(layout, mock, [tone]) as app:
        reply = asyncio.create_task(speak(uri_of(app), "Hello."))
        await until(lambda: tone.utterances)
        mock.interfaces = [interface("192.0.2.8/24")]
        await until(lambda: clip_url(app) == "http://192.0.2.8:10202")
        finish.set()
        assert (await reply)[0]


async def test_with_the_port_closed_home_assistant_can_still_fetch(layout, mock, tone, caplog):
    layout = replace(layout, clip_port=(port := free_port()))
    mock.ports[f"{port}/tcp"] = None
    async with running_addon(layout, mock, [tone]) as app:
        assert clip_url(app) == f"http://{socket.gethostname()}:{port}"
    assert f"Sonos and Cast, cannot: port {port} is closed" in caplog.text


async def test_the_users_own_broker_and_address_are_kept(layout, mock, tone, tmp_path):
    async with Broker(tmp_path) as broker, broker.watcher() as watcher:
        layout.settings_file.parent.mkdir()
        layout.settings_file.write_text(f'mqtt = "{broker.url}"\nclip_url = "http://tts.example"')
        async with running_addon(layout, mock, [tone]) as app:
            await watcher.sees("pockettts/status", "online")
            assert clip_url(app) == "http://tts.example"
    assert "/services/mqtt" not in mock.asked


async def test_without_announcements_it_asks_for_no_broker_and_no_address(layout, mock, tone):
    async with running_addon(layout, mock, [tone], announcements=False):
        await until(lambda: mock.offers)
    assert not {"/services/mqtt", "/network/info", "/addons/self/info"} & set(mock.asked)


@pytest.mark.parametrize(
    "broken",
    [
        lambda: web.Response(status=502),
        lambda: web.Response(text="<html>"),
        lambda: web.json_response({"result": "ok"}),
    ],
)
async def test_it_speaks_while_the_supervisor_fails_and_catches_up(
    layout, mock, tone, caplog, broken
):
    mock.broken = broken
    async with running_addon(layout, mock, [tone]) as app:
        assert (await speak(uri_of(app), "Hello."))[0]
        await mock.asked_again("/discovery")
        mock.broken = None
        await until(lambda: mock.offers and clip_url(app) == "http://192.0.2.7:10202")
    assert caplog.text.count("cannot offer this add-on yet") == 1
    assert TOKEN not in caplog.text


async def test_answers_of_an_unknown_form_and_a_wrong_token_are_errors(mock):
    with pytest.raises(SupervisorError, match="HTTP 401"):
        await Supervisor(mock.url, SecretStr("wrong")).broker()
    supervisor = Supervisor(mock.url, SecretStr(TOKEN))
    mock.broken = lambda: web.json_response({"result": "ok", "data": []})
    for call in (supervisor.broker, supervisor.host_address, lambda: supervisor.published_port(1)):
        with pytest.raises(SupervisorError, match="unknown form"):
            await call()


async def test_the_whisper_addon_is_used_once_it_runs_unless_that_is_refused(layout, mock, tone):
    async with running_addon(layout, mock, [tone]) as app:
        for answer in (None, {"state": "stopped", "hostname": "localhost"}, {"state": "started"}):
            mock.whisper = answer
            await mock.asked_again("/addons/core_whisper/info")
            assert app.live.current.listener is None
        await app.live.change({"listener": "off"})
        mock.whisper = {"state": "started", "hostname": "localhost"}
        await until(lambda: "listener" in app.live.found)
        assert app.live.current.listener == "off"
        await app.live.change({"listener": None})
        assert app.live.current.listener == "tcp://localhost:10300"


async def test_what_the_supervisor_logs_is_asked_rarely_but_again_after_a_failure(
    layout, mock, tone, monkeypatch
):
    monkeypatch.setattr(findings, "_RARELY", 10**6)
    mock.whisper = {"state": "started", "hostname": "localhost"}
    async with running_addon(layout, mock, [tone]) as app:
        mock.interfaces = [interface("192.0.2.8/24")]
        await mock.asked_again("/services/mqtt", times=5)
        logged = [path for path in mock.asked if path.endswith("/info")]
        assert sorted(logged) == ["/addons/core_whisper/info", "/addons/self/info", "/network/info"]
        await app.live.change({"target": {"shed": f"tcp://127.0.0.1:{free_port()}"}})
        await app.announcer.submit({"text": "Hi.", "targets": "shed", "expires": 1})
        await until(lambda: clip_url(app) == "http://192.0.2.8:10202")
    assert mock.asked.count("/addons/self/info") == 1
