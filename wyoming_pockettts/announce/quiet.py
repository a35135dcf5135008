"""Quiet hours, and the switch that has the same effect."""

import math
import time
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.settings.announce import read_hours
from wyoming_pockettts.settings.live import LiveSettings


class QuietHours:
    """What quiet does to a message. Moments are Unix times."""

    def __init__(self, live: LiveSettings, journal: Journal) -> None:
        self._live, self._journal = live, journal

    @property
    def zone(self) -> tzinfo | None:
        """Home Assistant's time zone. None stands for the machine's."""
        try:
            return ZoneInfo(self._journal.zone) if self._journal.zone else None
        except (LookupError, ValueError, TypeError, OSError):
            return None

    @property
    def now(self) -> bool:
        return self._end(time.time()) is not None

    def held_until(self, message: Message, moment: float) -> float | None:
        return self._end(moment) if self._mode(message) == "hold" else None

    def gain(self, message: Message) -> float:
        lowered = self._mode(message) != "ignore" and self.now
        return self._live.current.quiet_volume if lowered else 1.0

    def explain(self, until: float) -> str:
        if until == math.inf:
            return "It is held until quiet mode is switched off."
        return (
            f"It is held until quiet hours end at {datetime.fromtimestamp(until, self.zone):%H:%M}."
        )

    def _mode(self, message: Message) -> str:
        return "ignore" if message.urgent else message.quiet or self._live.current.quiet_mode

    def _end(self, moment: float) -> float | None:
        if self._journal.quiet:
            return math.inf
        if not (hours := self._live.current.quiet_hours):
            return None
        start, end = read_hours(hours)
        local = datetime.fromtimestamp(moment, self.zone)
        clock = local.time()
        if not (start <= clock < end if start < end else clock >= start or clock < end):
            return None
        day = local.date() + timedelta(days=clock >= end)
        # In the hour that autumn repeats, the end that is meant is the one still to come.
        return datetime.combine(day, end.replace(fold=local.fold), self.zone).timestamp()
