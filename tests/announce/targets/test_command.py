import shlex

import psutil
import pytest

from tests.announce.support import LONG
from tests.support.server import until
from wyoming_pockettts.audio.formats import wav_header


def script(text, *arguments):
    return "command:" + shlex.join(["sh", "-c", text, *map(str, arguments)])


async def test_a_player_gets_wav_or_raw_audio_and_never_the_text(start, tmp_path):
    wav, raw, planted = tmp_path / "wav", tmp_path / "raw", tmp_path / "planted"
    text = f"$(touch {planted}); `touch {planted}` {{rate}}"
    home = await start(
        target={
            "wav": script('cat > "$0"', wav),
            "raw": script('(echo "$@"; cat) > "$0"', raw, "-r{rate}"),
        },
        speed=4,
    )
    finals = await home.finals(await home.submit(text), 2)
    assert {event.status for event in finals.values()} == {"done"}
    assert wav.read_bytes() == wav_header(24000) + await home.pcm(text)
    assert raw.read_bytes() == b"-r24000\n" + await home.pcm(text)
    assert not planted.exists()


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        ("command:no-such-player", "Hi", "No such file"),
        ("command:true", LONG, "ended early"),
        (script("cat > /dev/null; exit 3"), "Hi", "status 3"),
        ("command:sleep 60", "Hi", "hung"),
    ],
    ids=["missing", "early", "status", "hung"],
)
async def test_a_failing_player_is_reported(start, command, text, cause):
    home = await start(target={"den": command}, target_timeout=0.1 if cause == "hung" else 30)
    event = await home.outcome(text)
    assert event.status == "failed"
    assert cause in event.reason


async def test_stop_ends_a_scripts_own_player_too(start, tmp_path):
    pid = tmp_path / "pid"
    home = await start(target={"den": script('sleep 60 & echo $! > "$0"; cat', pid)})
    await home.submit(LONG)
    await until(lambda: pid.exists() and pid.read_text())
    player = psutil.Process(int(pid.read_text()))
    await home.stop()

    def ended():
        try:
            return player.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(ended)


async def test_a_player_does_not_inherit_our_secrets(start, tmp_path, monkeypatch):
    home = await start(target={"den": script('env > "$0"; cat', tmp_path / "env")})
    for name in "POCKETTTS_HA_TOKEN", "POCKETTTS_MQTT", "SUPERVISOR_TOKEN", "HF_TOKEN":
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("PULSE_SINK", "kitchen")
    await home.outcome("Hi")
    lines = (tmp_path / "env").read_text().splitlines()
    assert [line for line in lines if line.endswith(("hunter2", "=kitchen"))] == [
        "PULSE_SINK=kitchen"
    ]
