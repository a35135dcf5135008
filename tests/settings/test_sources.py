import pytest

from wyoming_pockettts.cli.flags import flag_parser, given_settings
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import SERVER_GROUPS, SPEECH_GROUPS, Settings
from wyoming_pockettts.settings.sources import load_settings


def flags(*arguments):
    return given_settings(flag_parser(SPEECH_GROUPS + SERVER_GROUPS).parse_args(arguments))


def test_flags_go_before_variables_and_variables_before_the_file(tmp_path):
    (tmp_path / "s.toml").write_text('speed = 0.5\nvolume = 0.5\nvoice = "eve"\nmodel = "dutch"')
    variables = {"POCKETTTS_SPEED": "1.5", "POCKETTTS_VOLUME": "1.5", "POCKETTTS_SEED": ""}
    settings = load_settings(flags("--speed", "2"), variables, tmp_path / "s.toml")
    assert (settings.speed, settings.volume, settings.voice) == (2, 1.5, "eve")
    assert (settings.model, settings.seed) == (("dutch",), None)


def test_every_source_can_say_lists_tables_and_switches(tmp_path):
    (tmp_path / "s.toml").write_text(
        'version = 1\nmodel = ["en", "de"]\nzeroconf = "Hall"\nhttp = false\ncache = false\n'
        '[target]\nhall = "tcp://127.0.0.1:1"\nlog = "mqtt:a/b"'
    )
    variables = {
        "POCKETTTS_MODEL": "en, de",
        "POCKETTTS_ZEROCONF": "Hall",
        "POCKETTTS_HTTP": "off",
        "POCKETTTS_CACHE": "0",
        "POCKETTTS_TARGET": "hall=tcp://127.0.0.1:1, log=mqtt:a/b",
    }
    given = flags(
        *("--model", "en", "--model", "de", "--zeroconf", "Hall", "--no-http", "--no-cache"),
        *("--target", "hall=tcp://127.0.0.1:1", "--target", "log=mqtt:a/b"),
    )
    from_file = load_settings({}, {}, tmp_path / "s.toml")
    assert from_file == load_settings({}, variables) == load_settings(given, {})
    assert (from_file.http, from_file.target["log"]) == (False, "mqtt:a/b")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_from_any_editor(encoding, tmp_path):
    (tmp_path / "s.toml").write_bytes('Voice = "Zoë"\r\nlead-in = 1\r\n'.encode(encoding))
    settings = load_settings({}, {"POCKETTTS_CONFIG": str(tmp_path / "s.toml")})
    assert (settings.voice, settings.lead_in) == ("Zoë", 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sped = 1", r"sped in .*s\.toml: there is no such setting \(did you mean speed"),
        ("speed = 9", "speed in .*: Input should be less than or equal to 4"),
        ("speed = nan", "finite"),
        ("voice = alba", r"not valid TOML.*line 1"),
        ('uri = "tcp://host"', "HOST:PORT"),
        ('uri = "tcp://127.0.0..1:0"', "HOST:PORT"),
        ("version = 2", "Upgrade"),
    ],
)
def test_a_mistake_is_named(content, message, tmp_path):
    (tmp_path / "s.toml").write_text(content)
    with pytest.raises(SettingsError, match=message):
        load_settings({}, {}, tmp_path / "s.toml")


def test_an_unknown_users_home_stays_a_plain_name():
    assert load_settings({"data_dir": "~nobody-at-all"}, {}).data_dir.name == "~nobody-at-all"
    with pytest.raises(SettingsError, match="Cannot read"):
        load_settings({}, {"POCKETTTS_CONFIG": "~nobody-at-all/s.toml"})


def test_an_error_does_not_repeat_a_secret():
    with pytest.raises(SettingsError, match="POCKETTTS_TARGET") as caught:
        load_settings({}, {"POCKETTTS_TARGET": "ftp://me:hunter2@host"})
    assert "hunter2" not in str(caught.value)


def test_no_group_hides_anothers_setting_or_check():
    groups = SPEECH_GROUPS + SERVER_GROUPS
    assert sum(len(group.model_fields) for group in groups) == len(Settings.model_fields)
    checks = [name for group in groups for name in vars(group) if name.startswith("_check")]
    assert len(checks) == len(set(checks))


def test_a_quoted_version_is_the_same_version(tmp_path):
    (tmp_path / "s.toml").write_text('version = "1"\nspeed = 1.5')
    assert load_settings({}, {}, tmp_path / "s.toml").speed == 1.5


def test_no_break_spaces_from_a_web_page_count_as_spaces_outside_values(tmp_path):
    (tmp_path / "s.toml").write_text('\xa0speed\xa0=\xa02\nvoice\xa0=\xa0"a\xa0b"\n', "utf-8")
    settings = load_settings({}, {}, tmp_path / "s.toml")
    assert (settings.speed, settings.voice) == (2, "a\xa0b")


def test_a_setting_that_was_appended_below_a_table_is_named(tmp_path):
    (tmp_path / "s.toml").write_text('[target]\nhall = "tcp://127.0.0.1:1"\nspeed = 1.2')
    with pytest.raises(SettingsError, match=r"speed is a setting .* above the table \[target\]"):
        load_settings({}, {}, tmp_path / "s.toml")
