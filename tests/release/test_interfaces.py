"""Programs written against release 1.0.0 keep working. `record.py` says how it was observed."""

import json
import tomllib

import pytest

from tests.release import observe
from tests.release.program import HERE, RECORDED, Program, differences
from tests.release.record import server_flags
from tests.support.broker import Broker
from tests.support.commands import run_command
from wyoming_pockettts import open_service
from wyoming_pockettts.cli.main import main
from wyoming_pockettts.settings.sources import make_settings

RELEASED = json.loads((RECORDED / "interfaces.json").read_text())
COMMAND_LINE = RELEASED["command line"]
SETTINGS = tomllib.loads((RECORDED / "settings.toml").read_text())
del SETTINGS["version"]


def lost(part, now):
    return list(differences(RELEASED[part], now, part))


@pytest.mark.parametrize(
    ("new", "count"),
    [
        ({"a": [{"b": 1, "c": 2}, 3, 4], "d": "x", "e": 5}, 0),
        ({"a": [{"b": 2}, 3], "d": None}, 1),
        ({"a": [{"b": 1}]}, 2),
        ({"a": "text", "d": None}, 1),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(new, count):
    assert len(list(differences({"a": [3, {"b": 1}], "d": None}, new))) == count


async def test_wyoming_mqtt_and_http_clients(pocket_folder, tmp_path):
    async with (
        Broker(tmp_path) as broker,
        broker.watcher() as watcher,
        Program().serving(*server_flags(pocket_folder, tmp_path / "data", broker)) as server,
    ):
        broken = lost("wyoming", await observe.wyoming(server))
        broken += lost("mqtt", await observe.mqtt(watcher))
        broken += lost("http", await observe.http_api(server))
    # That notice said to clear Home Assistant's cache, which the server now does itself.
    assert broken == ["http/answers/POST /v1/audio/voices base/body/notice was 'text', and is None"]


def test_python_programs(pocket_folder, tmp_path):
    now = Program().script(HERE / "python_names.py", pocket_folder, tmp_path)
    old = RELEASED["python"]
    # Only what the manual shows is promised: the errors by name, and a request's first fields.
    exports = {
        name: {key: value for key, value in export.items() if key in {"code", "is"}}
        for name, export in old["exports"].items()
        if "code" in export
    }
    fields = dict(list(old["exports"]["Request"]["arguments"].items())[:11])
    assert list(fields)[-1] == "raw"
    promised = {
        "exports": old["exports"] | exports | {"Request": {"arguments": fields}},
        "methods": {name: old["methods"][name] for name in ("speak", "synthesize")},
        "audio": old["audio"],
        "speech": ["sample_rate", "notices"],
        "streaming gives the same audio": True,
    }
    assert list(differences(promised, now, "python")) == []
    required = [n for n, how in now["exports"]["Request"]["arguments"].items() if "required" in how]
    assert required == ["text"]


@pytest.mark.parametrize("command", COMMAND_LINE["commands"])
def test_every_flag_of_a_command(command, capsys):
    """A command names all the arguments that it cannot place, and does not run."""
    pipers = COMMAND_LINE["piper"] if command in {"serve", "doctor"} else ""
    line = f"{command} {COMMAND_LINE['commands'][command]} {COMMAND_LINE['shared']} {pipers}"
    with pytest.raises(SystemExit):
        main([*line.split(), "--never-a-flag"])
    assert capsys.readouterr().err.endswith("unrecognized arguments: --never-a-flag\n")


def test_every_setting_as_an_argument(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert SETTINGS.keys() == COMMAND_LINE["settings"].keys()
    open_service(**SETTINGS)
    settings = make_settings(SETTINGS)
    shown = settings.model_dump(mode="json")
    for secret in ("hf_token", "api_key", "mqtt", "ha_token"):
        shown[secret] = getattr(settings, secret).get_secret_value()
    assert {name: shown[name] for name in SETTINGS} == SETTINGS
    for name, choices in COMMAND_LINE["settings"].items():
        for choice in choices:
            assert getattr(make_settings({name: choice}), name) == choice


def test_every_setting_as_a_variable(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in SETTINGS.items():
        items = [f"{key}={value[key]}" for key in value] if isinstance(value, dict) else value
        text = ",".join(items) if isinstance(items, list) else str(items)
        monkeypatch.setenv(f"POCKETTTS_{name.upper()}", text)
    outcome = run_command("cache", "clear")
    assert outcome.status == 0, outcome.err
    assert "POCKETTTS_" not in outcome.err
    monkeypatch.setenv("POCKETTTS_NEVER_A_SETTING", "1")
    assert "POCKETTTS_NEVER_A_SETTING" in run_command("cache", "clear").err


def test_the_addons_saved_options():
    now = observe.addon(Program().source / "config.yaml")
    # The Supervisor lays saved options over the defaults, so a new one needs a default or a "?".
    for name, rule in now["schema"].items():
        assert name in now["options"] or rule.endswith("?")
    # It keeps the standard model wherever that is in use: see tests/models/test_served.py.
    assert now["options"]["model_size"] == "auto"
    now["options"]["model_size"] = "standard"
    assert lost("addon", now) == []


def test_automations_made_from_the_blueprint():
    now = observe.blueprint(Program().source / "blueprints" / "announce.yaml")
    assert lost("blueprint", now) == []
    required = {name for name, field in now.items() if field["default"] is None}
    assert required <= {"when", "message"}
