"""Quiet hours, in the machine's local time, and the switch that has the same effect."""

import math
from datetime import datetime, timedelta

from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.announce import read_hours


class QuietHours:
    """What happens to an announcement that is not urgent. Moments are Unix times."""

    def __init__(self, settings: Settings) -> None:
        self.switched_on = False
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        self._hours = read_hours(settings.quiet_hours) if settings.quiet_hours else None
        self._hold = settings.quiet_mode == "hold"
        self._volume = settings.quiet_volume

    def held_until(self, moment: float) -> float | None:
        return self._end(moment) if self._hold else None

    def gain(self, moment: float) -> float:
        return self._volume if self._end(moment) else 1.0

    def _end(self, moment: float) -> float | None:
        if self.switched_on:
            return math.inf
        if self._hours is None:
            return None
        start, end = self._hours
        local = datetime.fromtimestamp(moment)  # noqa: DTZ006 - the clock on the wall
        clock = local.time()
        if not (start <= clock < end if start < end else clock >= start or clock < end):
            return None
        day = local.date() + timedelta(days=clock >= end)
        # In the hour that autumn repeats, the end that is meant is the one still to come.
        return datetime.combine(day, end.replace(fold=local.fold)).timestamp()
