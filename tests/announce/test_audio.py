import threading

import numpy as np
import pytest

from tests.announce.home_assistant.mock import ANNOUNCE, PLAY
from tests.announce.support import LONG
from tests.support.server import until
from tests.support.tone import RATE, ToneModel
from wyoming_pockettts.announce.audio import pause_in
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.audio.pcm import to_pcm
from wyoming_pockettts.errors import BusyError, ModelError, SynthesisError
from wyoming_pockettts.speech.request import Request

SATELLITE, PLAYER = "assist_satellite.den", "media_player.den"
BRIEFING = "First item here. Second item here. Third item here. Fourth item here."
ALARM = {"text": "Fire", "priority": "urgent"}


@pytest.fixture
def short_parts(monkeypatch, ha):
    monkeypatch.setattr("wyoming_pockettts.announce.audio.PART_SECONDS", 0.8)
    ha.add(SATELLITE, 1)
    return ha


@pytest.fixture
def short_alert(tmp_path):
    """Settings with an alert chime that does not make the tests wait."""
    (tmp_path / "alert.wav").write_bytes(
        encode(to_pcm(np.sin(np.arange(2400) / 5) / 4), RATE, "wav")
    )
    return {"chimes_dir": tmp_path}


@pytest.mark.parametrize("seed", range(20))
def test_a_part_ends_in_the_last_of_the_quietest_moments(seed):
    random = np.random.default_rng(seed)
    samples = random.uniform(-0.3, 0.3, 3 * RATE + random.integers(999)).astype(np.float32)
    first, last = random.integers(RATE), RATE + RATE // 4 + random.integers(RATE)
    for start in first, last:
        samples[start : start + RATE // 5] = 0
    offset = pause_in(to_pcm(samples), RATE)
    assert offset % 2 == 0
    assert last < offset // 2 < last + RATE // 5


async def test_parts_start_before_all_is_made_and_add_up(start, short_parts):
    go_on = threading.Event()
    tone = ToneModel(before_frame=lambda said, _: "Fourth" in said.text and go_on.wait(60))
    home = await start(tone, **short_parts.settings, speaker_lead_in={SATELLITE: 0.5})
    key = await home.submit(BRIEFING)
    await until(lambda: short_parts.played)
    go_on.set()
    await home.final(key)
    parts = [pcm for _, pcm in short_parts.played]
    assert b"".join(parts) == bytes(RATE) + await home.pcm(BRIEFING)
    assert max(map(len, parts[1:])) <= 2 * 0.8 * RATE
    assert not any(part[-200:].strip(b"\0") for part in parts[:-1])
    assert home.statuses(key) == ["queued", "playing", "done"]


async def test_an_alarm_and_a_stop_come_between_parts(start, short_parts):
    short_parts.may_finish.clear()
    home = await start(**short_parts.settings)
    key = await home.submit(BRIEFING)
    await until(lambda: short_parts.played)
    await home.submit(ALARM)
    home.announcer.changed.add(
        lambda: (
            home.statuses(key)[-2:] == ["queued", "playing"]
            and len(home.statuses(key)) > 2
            and short_parts.may_finish.clear()
        )
    )
    short_parts.may_finish.set()
    await until(lambda: len(short_parts.played) == 3)
    await home.stop(id=key)
    short_parts.may_finish.set()
    await home.outcome("End")
    first, *rest = (pcm for _, pcm in short_parts.played)
    assert rest == [await home.pcm("Fire"), first, await home.pcm("End")]


async def test_a_sonos_with_its_cancel_button_is_stopped_at_once(start, ha):
    ha.add(PLAYER, PLAY | ANNOUNCE, pl="sonos", di="one")
    ha.add("button.cancel", 0, pl="sonos", di="one", tk="cancel_announcement")
    home = await start(**ha.settings)
    key = await home.submit(LONG)
    await until(lambda: ha.played)
    await home.stop()
    assert (await home.final(key)).reason == "It was stopped."
    assert ha.called("press", "entity_id") == ["button.cancel"]


def raising(error):
    def hook(*_):
        raise error

    return hook


@pytest.mark.parametrize(
    "fault",
    [
        {"before_load": raising(ModelError("Planted."))},
        {"before_frame": raising(SynthesisError("Planted."))},
    ],
    ids=["no model", "failing model"],
)
async def test_an_alarm_that_no_model_speaks_is_the_alert_chime(start, den, short_alert, fault):
    home = await start(ToneModel(**fault), standby=False, **short_alert)
    event = await home.outcome(ALARM)
    assert (event.status, event.code) == ("done", "chime_only")
    assert home.announcer.rows()[0].partial
    assert "alert chime" in event.reason
    assert "Planted" in event.reason
    assert den.heard() == [2 * home.chimes.load("alert", RATE)]
    assert (await home.outcome("Hi")).status == "failed"


async def test_an_alarm_does_not_wait_in_silence_for_a_model(start, ha, short_alert, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.announce.audio.ALARM_CHIME_SECONDS", 0.05)
    ha.add(SATELLITE, 1)
    loaded = threading.Event()
    tone = ToneModel(before_load=lambda _: loaded.wait(60))
    home = await start(tone, **ha.settings, **short_alert)
    key = await home.submit(ALARM)
    await until(lambda: ha.played)
    loaded.set()
    await home.final(key)
    alert = home.chimes.load("alert", RATE)
    assert [pcm for _, pcm in ha.played] == [2 * alert, await home.pcm("Fire")]


async def test_a_wrong_voice_or_chime_does_not_silence_an_alarm(start, den):
    home = await start()
    await home.outcome(ALARM | {"voice": "nobody", "chime": "missing"})
    assert den.heard() == [home.chimes.load("alert", RATE) + await home.pcm("Fire")]


async def test_a_full_server_fails_neither_an_alarm_nor_a_normal_message(start):
    home = await start(max_requests=1)
    async with home.service.speak(Request(text=LONG)) as speech:
        await anext(aiter(speech))
        with pytest.raises(BusyError):
            await home.pcm("No room")
        assert (await home.outcome(ALARM)).reason is None
        normal = await home.submit("Hi")
    assert (await home.final(normal)).status == "done"


async def test_a_chime_can_end_it(start, den, short_alert):
    home = await start(**short_alert)
    await home.outcome({"text": "Hi", "end_chime": "alert"})
    assert den.heard() == [await home.pcm("Hi") + home.chimes.load("alert", RATE)]
    await home.outcome({"end_chime": "alert"})
    assert den.heard()[1] == home.chimes.load("alert", RATE)


@pytest.mark.parametrize("chime", [None, "alert"])
async def test_an_alarm_does_not_wait_in_silence_for_its_last_word(
    start, ha, short_alert, monkeypatch, chime
):
    monkeypatch.setattr("wyoming_pockettts.announce.audio.ALARM_CHIME_SECONDS", 0.7)
    ha.add(SATELLITE, 1)
    go_on = threading.Event()
    tone = ToneModel(before_frame=lambda said, _: "Leave" in said.text and go_on.wait(60))
    home = await start(tone, **ha.settings, **short_alert)
    await home.pcm("Warm")
    text = "There is a fire in the garage. Leave the house now."
    key = await home.submit(ALARM | {"text": text, "chime": chime})
    await until(lambda: ha.played)
    go_on.set()
    await home.final(key)
    alert = home.chimes.load("alert", RATE) * (1 if chime else 2)
    assert [pcm for _, pcm in ha.played] == [alert, await home.pcm(text)]


async def test_a_model_that_hangs_in_an_alarm_is_given_up(start, den, short_alert, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.announce.audio.ALARM_WORDS_SECONDS", 0.5)
    go_on = threading.Event()
    tone = ToneModel(before_frame=lambda said, _: "Leave" in said.text and go_on.wait(90))
    home = await start(tone, **short_alert)
    await home.pcm("Warm")
    event = await home.outcome(ALARM | {"text": "Fire in here. Leave the house now."})
    go_on.set()
    assert "No model answered" in event.reason
    assert den.heard()[0].endswith(home.chimes.load("alert", RATE))
