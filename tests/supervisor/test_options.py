import itertools
import re
from typing import get_args

import aiohttp
import pytest
import yaml
from pydantic import SecretStr

from tests.supervisor.mock import ADDON, CONFIG, running_addon, save_options
from tests.support.hub import MockHub
from tests.support.server import describe, speak, until, uri_of
from wyoming_pockettts.engines.pocket import published
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.home_assistant.addon.options import Layout, Options, in_addon, layers_for
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.languages import base_language

pytestmark = pytest.mark.usefixtures("fast_machine")

HOME = "http://supervisor/core", SecretStr("secret")
RENAMED = {"model_size": "model", "token": "hf_token"}


def choices(option):
    return re.fullmatch(r"\w+\((.*)\)", CONFIG["schema"][option])[1].replace(",", "|").split("|")


def settings_with(layout, file=None, **options):
    save_options(layout, **options)
    if file is not None:
        layout.settings_file.parent.mkdir()
        layout.settings_file.write_text(file)
    return LiveSettings(layers_for(Options.read(layout), layout, HOME)).current


def test_the_form_and_the_code_have_the_same_options():
    assert CONFIG["schema"].keys() == CONFIG["options"].keys() == Options.model_fields.keys()
    for menu in ("language", "model_size"):
        assert choices(menu) == list(get_args(Options.model_fields[menu].annotation))
    for name, value in CONFIG["options"].items():
        assert (value or None) == (Options.model_fields[name].default or None)


def test_the_layout_is_what_the_supervisor_provides():
    layout = Layout()
    assert CONFIG["ingress_port"] == layout.ingress_port
    ports = layout.wyoming_port, layout.ingress_port, layout.clip_port
    assert CONFIG["ports"].keys() == {f"{port}/tcp" for port in ports}


def test_every_language_and_size_is_a_published_model_of_that_language():
    for language, size in itertools.product(choices("language"), choices("model_size")):
        name = Options(language=language, model_size=size).model()
        name = "english" if (name, language) == ("auto", "English") else name
        assert name in published.releases()
        assert published.language_in(name) == base_language(language)
        assert ("24l" in name) == (size == "large")
    english = {Options(model_size=size).model() for size in choices("model_size")}
    assert len(english) == len(choices("model_size"))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *((menu, value) for menu in ("language", "model_size") for value in choices(menu)),
        *(("speed", float(end)) for end in choices("speed")),
        ("announcements", False),
        ("voice", "nobody"),
    ],
)
async def test_every_choice_starts_the_server_and_asks_for_its_model(layout, mock, option, value):
    options = Options(**{option: value})
    with MockHub() as hub:
        async with running_addon(layout, mock, **{option: value}) as app:
            voices = (await describe(uri_of(app))).voices
            [model] = app.speech.models
            assert options.model() in {model, "auto"}
            wanted = f"languages/{model}/model.safetensors"
            await until(lambda: mock.offers and any(wanted in asked.path for asked in hub.requests))
            default = await app.speech.voices.find()
    language = base_language(options.language)
    assert {base_language(code) for voice in voices for code in voice.languages} == {language}
    assert default.name == published.DEFAULT_VOICES[language]


def test_options_become_settings(layout):
    settings = settings_with(layout, voice=" marius ", speed=1.2, token=" hf_x\n", debug=True)
    assert (settings.voice, settings.speed, settings.debug) == ("marius", 1.2, True)
    assert settings.hf_token.get_secret_value() == "hf_x"
    assert settings.zeroconf is False
    assert settings.ha_access == HOME


@pytest.mark.parametrize("blank", ["", " ", None])
def test_a_blank_field_is_no_value(layout, blank):
    settings = settings_with(layout, voice=blank, token=blank, of_another_version=1)
    assert settings.voice is settings.hf_token is None


def test_backups_leave_out_what_can_be_made_again_and_keep_voices(layout):
    settings = settings_with(layout)

    def excluded(path):  # As the Supervisor matches.
        return any(path.match(pattern) for pattern in CONFIG["backup_exclude"])

    assert excluded(settings.models_folder)
    assert excluded(settings.cache_folder)
    for kept in (settings.voices_folder, settings.chimes_folder, settings.lexicon_file):
        assert kept.is_relative_to(layout.root / "share")


def test_the_file_overrides_options_but_not_what_the_addon_needs(layout, caplog):
    file = """
        model = ["english", "german"]
        quiet_hours = "22-7"
        ha_url = "http://elsewhere.example"
        http_allow = "0.0.0.0/0"
        [target]
        shed = "tcp://192.0.2.9:10700"
    """
    settings = settings_with(layout, file, speed=1.5)
    assert settings.model == ("english", "german")
    assert (settings.quiet_hours, settings.speed) == ("22-7", 1.5)
    assert settings.target == {"shed": "tcp://192.0.2.9:10700"}
    assert (settings.ha_access, settings.http_allow) == (HOME, ("172.30.32.2",))
    assert "Ignoring ha_url" in caplog.text


def test_the_manuals_file_is_taken_whole(layout, caplog):
    [file] = re.findall(r"```toml\n(.*?)```", (ADDON / "DOCS.md").read_text(), re.DOTALL)
    assert settings_with(layout, file).mqtt
    assert not caplog.records


def test_without_announcements_there_is_no_broker_but_still_access(layout):
    settings = settings_with(layout, 'mqtt = "mqtt://broker"', announcements=False)
    assert (settings.mqtt, settings.announcements, settings.ha_access) == (None, False, HOME)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"language": "Klingon"}, "The option language: .*'English'"),
        ({"speed": 9}, "The option speed: "),
        ({"token": ["hf_secret"]}, "The option token: "),
        ({"api_key": "hf_secret with spaces"}, "The option api_key: "),
    ],
)
def test_a_bad_value_is_named_and_not_repeated(layout, given, message):
    with pytest.raises(SettingsError, match=message) as error:
        settings_with(layout, **given)
    assert "hf_secret" not in str(error.value)


@pytest.mark.parametrize(
    ("line", "problem", "volume"),
    [
        ("sped = 2", "sped from settings.toml. .*did you mean speed", 0.5),
        ("speed = 9", "speed from settings.toml", 0.5),
        ('model = "klingon"', "model from settings.toml", 0.5),
        ('mqtt = "192.0.2.1"', "mqtt from settings.toml", 0.5),
        ('target = {den = "kitchen"}', "target from settings.toml", 0.5),
        ("speed =", "not valid TOML", 1),
    ],
)
async def test_a_fault_in_the_file_is_shown_and_the_addon_speaks(
    layout, mock, tone, line, problem, volume
):
    layout.settings_file.parent.mkdir()
    layout.settings_file.write_text(f"{line}\nvolume = 0.5")
    async with running_addon(layout, mock, [tone]) as app:
        assert (await speak(uri_of(app), "Hello."))[0]
        assert app.live.current.volume == volume
        [shown] = app.problems.of("settings")
    assert re.search(problem, str(shown))


@pytest.mark.parametrize(
    ("key", "peer", "sent", "status"),
    [
        ("", "127.0.0.1", "horse", 403),
        ("horse", "127.0.0.1", "donkey", 401),
        ("horse", "127.0.0.1", "horse", 200),
        ("horse", "127.0.0.2", "", 200),
    ],
)
async def test_a_key_opens_the_api_to_the_network_and_ingress_needs_none(
    layout, mock, tone, monkeypatch, key, peer, sent, status
):
    monkeypatch.setattr("wyoming_pockettts.home_assistant.addon.options.INGRESS_PEER", "127.0.0.2")
    async with (
        running_addon(layout, mock, [tone], api_key=key) as app,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(local_addr=(peer, 0))) as client,
        client.get(
            f"http://127.0.0.1:{app.http_port}/v1/lexicon",
            headers={"Authorization": f"Bearer {sent}"},
        ) as response,
    ):
        assert response.status == status


def test_the_addon_names_each_setting_where_its_user_finds_it():
    shown = yaml.safe_load((ADDON / "translations" / "en.yaml").read_text())["configuration"]
    for option, setting in (dict(zip(shown, shown, strict=True)) | RENAMED).items():
        assert f"“{shown[option]['name']}”" in in_addon(setting)
    assert in_addon("quiet_hours") == "It is under Settings on the add-on's web page."
    assert in_addon("threads") == "The setting is threads in the add-on's settings.toml."
    assert in_addon("data_dir") == ""
