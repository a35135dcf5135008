import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from wyoming_pockettts.announce.delivery.quiet import QuietHours
from wyoming_pockettts.audio.pcm import from_pcm


def around_now():
    now = datetime.now(UTC).astimezone()
    return f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"


@pytest.fixture
def central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("central_europe")
@pytest.mark.parametrize(
    ("hours", "now", "end"),
    [
        ("22:00-07:00", "2027-01-10T21:59+01", None),
        ("22:00-07:00", "2027-01-10T22:00+01", "2027-01-11T07:00+01"),
        ("22-7", "2027-01-11T06:59+01", "2027-01-11T07:00+01"),
        ("22-7", "2027-01-11T07:00+01", None),
        ("22-7", "2027-03-27T23:00+01", "2027-03-28T07:00+02"),
        ("13:00 - 14:30", "2027-01-10T13:10+01", "2027-01-10T14:30+01"),
        ("13:00 - 14:30", "2027-01-10T23:00+01", None),
        ("21:00-24:00", "2027-01-10T23:00+01", "2027-01-11T00:00+01"),
    ],
)
def test_when_quiet_hours_end(make_settings, hours, now, end):
    quiet = QuietHours(make_settings(quiet_hours=hours, quiet_mode="hold"))
    until = quiet.held_until(datetime.fromisoformat(now).timestamp())
    assert until == (end and datetime.fromisoformat(end).timestamp())


@pytest.mark.parametrize("hours", ["night", "22:00", "25-7", "7-7", "22:60-7"])
def test_wrong_hours_are_refused(make_settings, hours):
    with pytest.raises(ValidationError, match="such as 22:00-07:00"):
        make_settings(quiet_hours=hours)


async def test_all_but_urgent_ones_are_lowered(start, den):
    home = await start(quiet_hours=around_now(), quiet_volume=0.25)
    await home.outcome("Hi")
    await home.outcome({"text": "Hi", "priority": "urgent"})
    lowered, urgent = den.heard()
    assert urgent == await home.pcm("Hi")
    np.testing.assert_allclose(from_pcm(lowered), from_pcm(urgent) / 4, atol=1e-4)


async def test_all_but_urgent_ones_are_held_until_morning(start, den, monkeypatch):
    monkeypatch.setattr("wyoming_pockettts.announce.delivery.queue._CLOCK_CHECK_SECONDS", 0.02)
    home = await start(quiet_hours=around_now(), quiet_mode="hold", announcement_expiry=600)
    held = await home.submit("Held")
    assert "quiet hours" in home.events[0].reason
    assert (await home.outcome({"text": "Brief", "expires": 0.05})).status == "expired"
    assert (await home.outcome({"text": "Fire", "priority": "urgent"})).status == "done"
    assert (home.statuses(held), home.target("den").speaking) == (["queued"], False)

    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 3660)
    assert (await home.final(held)).status == "done"
    assert den.heard() == [await home.pcm("Fire"), await home.pcm("Held")]
