import asyncio
import json
import shutil
import socket

import aiohttp
import pytest

from tests.support.broker import Broker
from tests.support.commands import run_command
from tests.support.server import running
from tests.support.tone import ToneModel
from tests.support.tools import free_port
from tests.support.voice_files import pocket_state, recording

pytestmark = pytest.mark.usefixtures("fast_machine")


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    """It stays on loopback, and has no model unless one is named."""
    monkeypatch.delenv("SUPERVISOR_TOKEN", raising=False)
    flags = ("--data-dir", tmp_path / "data", "--uri", "tcp://127.0.0.1:0", "--no-http")
    return lambda *more: run_command("doctor", *flags, *more)


def in_words(finding):
    return " ".join(filter(None, (finding["detail"], finding["cure"], finding["where"])))


def findings(outcome, check, status):
    """The text of each such finding. Every failure must come with a cure and a status of 1."""
    checks = outcome.json["checks"]
    failures = [each for each in checks if each["status"] == "fail"]
    assert all(each["cure"] for each in failures)
    assert (outcome.status, outcome.json["ok"]) == ((1, False) if failures else (0, True))
    return [in_words(each) for each in checks if (each["check"], each["status"]) == (check, status)]


def test_a_fresh_installation_has_no_failure_and_downloads_nothing(doctor, tmp_path):
    outcome = doctor()
    assert outcome.status == 0
    assert "english is not downloaded" in outcome.out
    assert {path.name for path in (tmp_path / "data").glob("models/*")} <= {"choice.json"}
    (offline,) = findings(doctor("--json", "--local-files-only"), "models", "fail")
    assert "models download english" in offline


def test_an_installation_that_had_no_compiler_is_told_so(doctor, monkeypatch):
    assert not findings(doctor("--json"), "kernel", "warn")
    monkeypatch.setenv("POCKET_KERNEL", "none")
    (slow,) = findings(doctor("--json"), "kernel", "warn")
    assert "C compiler" in slow


def test_a_broker_whose_name_is_unknown_is_told_from_one_that_is_down(doctor, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    (down,) = findings(doctor("--json", f"--mqtt=mqtt://127.0.0.1:{free_port()}"), "broker", "fail")
    monkeypatch.setattr(socket, "create_connection", unknown)
    (nameless,) = findings(doctor("--json", "--mqtt=mqtt://localhost"), "broker", "fail")
    assert ("IP address" in down, "IP address" in nameless) == (False, True)


def test_a_model_is_tried_and_each_broken_file_is_named(doctor, pocket_folder, tmp_path):
    (voices := tmp_path / "data" / "voices").mkdir(parents=True)
    (voices / "ann.wav").write_bytes(recording())
    (voices / "empty.wav").touch()
    (voices / "foreign.safetensors").write_bytes(pocket_state())
    (tmp_path / "data" / "lexicon.txt").write_text("\nno rule here\n")

    outcome = doctor("--json", "--model", pocket_folder, "--voice", "nobody")
    assert "loads" in findings(outcome, "models", "ok")[0]
    assert any("backbone" in part for part in findings(outcome, "precision", "ok"))
    assert findings(outcome, "voices", "ok")[0].endswith(": 1.")
    named = [each["name"] for each in outcome.json["problems"] if each["subject"] == "voices"]
    assert named == ["default voice", "empty.wav", "foreign"]
    assert len(findings(outcome, "voices", "fail")) == 3
    assert "2" in findings(outcome, "lexicon", "fail")[0].partition("Edit")[0]
    assert outcome.err.count("WARNING") == 0


def test_a_damaged_or_unknown_model_fails(doctor, pocket_folder, tmp_path):
    weights = shutil.copytree(pocket_folder, tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000])
    assert (
        "model.safetensors"
        in findings(doctor("--json", "--model", weights.parent), "models", "fail")[0]
    )
    assert "klingon" in findings(doctor("--json", "--model", "klingon"), "models", "fail")[0]


def test_a_data_folder_that_cannot_be_made_fails(doctor, tmp_path):
    (tmp_path / "data").touch()
    assert "--data-dir" in findings(doctor("--json"), "data folder", "fail")[0]


def test_a_port_that_another_program_holds_fails(doctor, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.cli.doctor._PATIENCE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        outcome = doctor("--json", "--uri", f"tcp://{address}", "--http", address)
    wyoming, http = findings(outcome, "ports", "fail")
    assert "--uri" in wyoming
    assert "--http" in http
    assert "--api-key" in findings(doctor("--json", "--http", "0.0.0.0:0"), "ports", "fail")[0]


@pytest.mark.parametrize("announced", [True, False])
async def test_a_running_server_is_recognised(doctor, make_settings, monkeypatch, announced):
    if not announced:
        monkeypatch.setattr("wyoming_pockettts.checks.discovery._LISTEN_SECONDS", 0.3)
    settings = make_settings(http="127.0.0.1:0", zeroconf=announced and "kitchen")
    async with running(settings, [ToneModel()]) as app:
        flags = f"--uri tcp://127.0.0.1:{app.wyoming.port} --http 127.0.0.1:{app.http_port}"
        outcome = await asyncio.to_thread(doctor, "--json", "--zeroconf", *flags.split())
    assert ["is running" in port for port in findings(outcome, "ports", "ok")] == [True, True]
    (discovery,) = findings(outcome, "discovery", "ok" if announced else "fail")
    assert ("Announced as kitchen" if announced else "5353") in discovery


def test_an_absent_broker_or_home_assistant_fails_and_shows_no_secret(doctor):
    address = f"127.0.0.1:{free_port()}"
    outcome = doctor(
        *("--json", "--mqtt", f"mqtt://ann:s3cret@{address}", "--clip-address", "127.0.0.1:0"),
        *("--ha-url", f"http://{address}", "--ha-token", "s3cret"),
    )
    assert "Check that it runs" in findings(outcome, "broker", "fail")[0]
    assert "--ha-url" in findings(outcome, "Home Assistant", "fail")[0]
    assert "s3cret" not in outcome.out + outcome.err


async def test_the_broker_is_tried_without_disturbing_a_running_server(
    doctor, make_settings, tmp_path
):
    async with (
        Broker(tmp_path) as broker,
        broker.watcher() as watcher,
        running(make_settings(mqtt=broker.url), [ToneModel()]),
    ):
        await watcher.sees("pockettts/status", "online")
        outcome = await asyncio.to_thread(doctor, "--json", "--mqtt", broker.url)
        await watcher.publish("marker", "after")
        await watcher.sees("marker", "after")
        assert watcher.payloads("pockettts/status") == [b"online"]
    assert "accepts" in findings(outcome, "broker", "ok")[0]


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_a_broker_that_refuses_the_login_fails(doctor, tmp_path, version):
    async with Broker(tmp_path, "allow_anonymous false") as broker:
        flags = ("--json", "--mqtt", broker.url, "--mqtt-version", version)
        outcome = await asyncio.to_thread(doctor, *flags)
    assert "user name and password" in findings(outcome, "broker", "fail")[0]


def test_it_takes_a_command_line_that_was_written_for_piper(doctor):
    assert doctor("--length-scale", "1.25", "--json").json["ok"]


@pytest.mark.parametrize(
    "flags",
    [
        "--target k=127.0.0.1:10700",
        "--target all-rooms=group:kitchen,hall",
        "--target k=mqtt:speech",
        "--target k=command:",
        "--target k=media_player.kitchen",
        "--cache-phrases {folder}/absent.txt",
        "--cache-phrases {folder}",
        "--ha-token half",
        "--mqtt broker.invalid",
        "--http 127.0.0.1:{port} --uri tcp://127.0.0.1:{port}",
        "--uri unix://{folder}/file",
        "--mode clone",
        "--model klingon",
    ],
)
def test_it_refuses_what_serve_refuses_in_the_same_words(tmp_path, monkeypatch, flags):
    monkeypatch.delenv("SUPERVISOR_TOKEN", raising=False)
    monkeypatch.setattr("wyoming_pockettts.cli.serve.begin_serving", asyncio.Event)
    (tmp_path / "file").write_text("not a socket")
    line = ["--data-dir", tmp_path, "--local-files-only", "--no-standby"]
    line += ["--uri", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"]
    line += flags.format(folder=tmp_path, port=free_port()).split()
    refusal = run_command("serve", *line).err.splitlines()[-1].removeprefix("wyoming-pockettts: ")
    checks = run_command("doctor", "--json", *line).json["checks"]
    failures = [in_words(each) for each in checks if each["status"] == "fail"]
    assert any(failure.startswith(refusal) for failure in failures), (refusal, failures)
    assert (tmp_path / "file").exists()


async def test_a_running_server_checks_itself_without_speaking(make_settings):
    settings, tone = make_settings(http="127.0.0.1:0"), ToneModel()
    async with running(settings, [tone]) as app:
        settings.lexicon_file.write_text("no rule here\n")
        async with aiohttp.request("POST", f"http://127.0.0.1:{app.http_port}/v1/checks") as reply:
            found = (await reply.json())["checks"]
    assert [each["check"] for each in found if each["status"] == "fail"] == ["lexicon"]
    assert {"processor", "models", "voices", "broker"} <= {each["check"] for each in found}
    assert not tone.utterances


def test_a_stored_setting_that_cannot_be_used_is_named(doctor, tmp_path):
    (tmp_path / "data").mkdir()
    stored = {"version": 1, "settings": {"quiet_hours": "late"}}
    (tmp_path / "data" / "settings.json").write_text(json.dumps(stored))
    assert "quiet_hours" in findings(doctor("--json"), "settings", "fail")[0]
