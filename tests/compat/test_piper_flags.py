import json
import shlex
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.server import describe, server_process
from wyoming_pockettts.cli.flags import flag_parser, given_settings
from wyoming_pockettts.compat.piper_flags import translate
from wyoming_pockettts.engines.piper import model as piper
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.servers.http.access import Access
from wyoming_pockettts.settings import SERVER_GROUPS, SPEECH_GROUPS
from wyoming_pockettts.settings.sources import make_settings

URI = "--uri tcp://127.0.0.1:10200"
OWN_LENGTH = {"piper_inference": ["length_scale=1"]}


def read(line):
    """The settings that a command line gives, and its warnings."""
    words, warnings = translate(shlex.split(f"{URI} {line}"))
    values = given_settings(flag_parser(SPEECH_GROUPS + SERVER_GROUPS).parse_args(words))
    Access(make_settings(values))
    del values["uri"]
    return values, " ".join(warnings)


@pytest.mark.parametrize(
    ("line", "values", "warned"),
    [
        ("--length-scale 1.25", {"speed": "0.8", **OWN_LENGTH}, ""),
        ("--length_scale=2 --length-scale 0.5", {"speed": "2", **OWN_LENGTH}, ""),
        (
            "--length 2 --sentence_silence 0.4",
            {"speed": "0.5", "sentence_silence": "0.4", **OWN_LENGTH},
            "",
        ),
        ("--length-scale 0", {"speed": "4", **OWN_LENGTH}, "out of range"),
        ("--length-scale 2 --speed 3", {"speed": "3"}, "Ignoring --length-scale"),
        ("--piper /usr/share/piper/piper --max-piper-procs 1 --backend piper", {}, ""),
        ("--streaming --zeroconf piper", {"streaming": True, "zeroconf": "piper"}, ""),
        (
            "--noise-scale 0.667 --noise_w=0",
            {"piper_inference": ["noise_scale=0.667", "noise_w=0"]},
            "",
        ),
        ("--use-cuda --update-voices --auto-punctuation ''", {}, "--use-cuda"),
        ("--backend omnivoice --omnivoice-steps 8 --omnivoice-ref-dir /r", {}, "OmniVoice"),
        (
            "--voice en_US-libritts-high --speaker 7",
            {"voice": "en_US-libritts-high", "speaker": "7"},
            "",
        ),
        ("--voice de-thorsten-low", {"language": "de"}, "old Piper name"),
        ("--voice en-us-kathleen-low", {"language": "en"}, "old Piper name"),
        ("--data-dir /data --download-dir /data", {"data_dir": "/data"}, ""),
        (
            "--data-dir /data --data-dir /share/piper",
            {"data_dir": "/data", "piper_dir": ["/share/piper"]},
            "",
        ),
        (
            "--data-dir /readonly --download-dir /new",
            {"data_dir": "/new", "piper_dir": ["/readonly"]},
            "",
        ),
        ("--web-server", {"http": "127.0.0.1:5000"}, ""),
        ("--web-server-port 8000", {}, ""),
        ("--web-server --web-server-host ::1 --web-server-port=80", {"http": "[::1]:80"}, ""),
        ("--web-server --web-server-host 0.0.0.0", {"http": "127.0.0.1:5000"}, "--api-key"),
        (
            "--web-server --web-server-host 0.0.0.0 --api-key k",
            {"http": "0.0.0.0:5000", "api_key": "k"},
            "",
        ),
        (
            "--web-server --web-server-host 0.0.0.0 --web-server-allow 172.30.32.2",
            {
                "http": "0.0.0.0:5000",
                "http_allow": ["172.30.32.2"],
                "http_without_key": True,
                "http_host": ["*"],
            },
            "",
        ),
    ],
)
def test_a_piper_flag_becomes_our_setting(line, values, warned):
    found, warnings = read(line)
    assert found == values
    assert warned in warnings
    assert bool(warned) == bool(warnings)


@pytest.mark.parametrize(
    "line",
    ["--length-scale slow", "--length-scale -1", "--length-scale nan", "--noise-w", "--noise-w -1"],
)
def test_a_bad_value_is_named(line):
    with pytest.raises(SettingsError, match=line.split()[0]):
        translate(line.split())


async def test_the_command_line_of_pipers_add_on_starts_the_server(tmp_path):
    without_piper = (
        "import sys; sys.modules['piper'] = None; "
        "from wyoming_pockettts.cli.main import main; sys.exit(main())"
    )
    line = (
        "--piper /usr/share/piper/piper --length-scale 1.0 --noise-scale 0.667 --noise-w 0.333 "
        "--speaker 0 --voice de_DE-thorsten-low --max-piper-procs 1 --update-voices --streaming "
        f"--data-dir {tmp_path} --data-dir {tmp_path}/share --download-dir {tmp_path} "
        "--local-files-only"
    )
    async with server_process(
        *line.split(), command=(sys.executable, "-c", without_piper)
    ) as server:
        voices = (await describe(server.uri)).voices
    assert (voices[0].name, voices[0].languages) == ("juergen", ["de", "de_DE"])
    assert sum("Ignoring --update-voices." in line for line in server.log) == 1


def test_the_other_default_address_is_pointed_out():
    assert "stdio://" in translate(["--piper", "piper"])[1][0]


def test_a_piper_voice_of_ones_own_is_served_or_gives_its_language(tmp_path, monkeypatch):
    (tmp_path / "mine.onnx").write_text("weights")
    config = {"espeak": {"voice": "fr-fr"}, "phoneme_id_map": {"a": 1}, "audio": {"sample_rate": 1}}
    (tmp_path / "mine.onnx.json").write_text(json.dumps(config))
    line = f"--voice mine --data-dir {tmp_path}"

    monkeypatch.setattr(piper, "is_installed", lambda: True)
    assert read(line) == ({"model": [f"{tmp_path}/mine.onnx"], "data_dir": str(tmp_path)}, "")
    monkeypatch.setattr(piper, "is_installed", lambda: False)
    values, warnings = read(line)
    assert values == {"language": "fr", "data_dir": str(tmp_path)}
    assert "[piper]" in warnings


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--help",
        "--mode custom --speaker serena --backend cuda --model-dir /qwen",
        "--voice my-voice-low --data-dir=/data --no-http --zeroconf",
        "--instructions '--use-cuda is spoken' --api-key=--piper --log-format a_b=c",
        "--debug -- --length-scale 2 --use_cuda",
        "--voice",
    ],
)
def test_our_own_command_line_is_left_alone(line):
    assert translate(shlex.split(line)) == (shlex.split(line), [])


def test_no_flag_of_ours_is_taken_for_an_abbreviation():
    for action in flag_parser(SPEECH_GROUPS + SERVER_GROUPS)._actions:  # noqa: SLF001
        for flag in action.option_strings:
            assert translate([flag, "1"]) == ([flag, "1"], [])


WORDS = st.sampled_from(
    "--voice --data-dir --download-dir --length-scale --web-server --web-server-port --speaker "  # noqa: SIM905
    "--backend piper --noise-w --use-cuda -- --w = 0 1e999 de-x-low \0".split()
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(WORDS | st.text(max_size=4), max_size=8))
def test_any_words_are_translated_or_refused(words):
    try:
        ours, _ = translate(words)
    except SettingsError:
        return
    flags = ours[: ours.index("--")] if "--" in ours else ours
    assert not {"--length-scale", "--download-dir", "--web-server", "--use-cuda"} & set(flags)
