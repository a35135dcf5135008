"""Quiet hours, by the clock or by an entity, and the switch that has the same effect."""

import math
import time
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from wyoming_pockettts.announce.floor_plan import DOMAINS
from wyoming_pockettts.announce.journal import Journal
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.speakers import Speaker, Speakers
from wyoming_pockettts.settings.announce import read_hours
from wyoming_pockettts.settings.live import LiveSettings


class QuietHours:
    """What quiet does to a message. Moments are Unix times."""

    def __init__(self, live: LiveSettings, speakers: Speakers, journal: Journal) -> None:
        self._live, self._speakers, self._journal = live, speakers, journal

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

    def held_until(self, message: Message, speaker: Speaker | None, moment: float) -> float | None:
        return self._end(moment) if self._mode(message, speaker, moment) == "hold" else None

    def drops(self, message: Message, speaker: Speaker | None) -> bool:
        return self._mode(message, speaker, time.time()) == "drop"

    def awaits_room(self, message: Message, speaker: Speaker | None) -> bool:
        """After a restart, only Home Assistant's list tells whether a player's room is quiet."""
        if message.urgent or not (speaker and self._live.current.quiet_room and self.now):
            return False
        unlisted = speaker.target.address not in self._speakers.plan.players
        return speaker.target.kind in DOMAINS and unlisted and not self._speakers.complete

    def gain(self, message: Message, speaker: Speaker) -> float:
        lowered = self._mode(message, speaker, time.time()) != "ignore"
        return self._live.current.quiet_volume if lowered else 1.0

    def explain(self, until: float) -> str:
        if self._journal.quiet:
            return "It is held until quiet mode is switched off."
        if until == math.inf:
            return f"It is held for quiet hours until {self._live.current.quiet_entity} is off."
        end = datetime.fromtimestamp(until, self.zone)
        return f"It is held until quiet hours end at {end:%H:%M}."

    def _mode(self, message: Message, speaker: Speaker | None, moment: float) -> str:
        exempt = message.urgent or message.link
        if exempt or self._end(moment) is None or not self._covers(speaker):
            return "ignore"
        return message.quiet or self._live.current.quiet_mode

    def _covers(self, speaker: Speaker | None) -> bool:
        """A speaker that is not known yet may be in a quiet room."""
        rooms, speakers = self._live.current.quiet_room, self._speakers
        if not rooms or speaker is None:
            return True
        found = speakers.resolve(rooms, whole_rooms=True)
        in_room = speakers.area_of(speaker) in found.areas
        return in_room or speakers.queue_of(speaker.target.address) in found.speakers

    def _end(self, moment: float) -> float | None:
        if self._journal.quiet or self._journal.quiet_by_entity:
            return math.inf
        hours = self._live.current.quiet_hours
        if not hours or self._journal.quiet_by_entity is not None:
            return None
        start, end = read_hours(hours)
        local = datetime.fromtimestamp(moment, self.zone)
        clock = local.time()
        if not (start <= clock < end if start < end else clock >= start or clock < end):
            return None
        day = local.date() + timedelta(days=clock >= end)
        # In the hour that autumn repeats, the end that is meant is the one still to come.
        return datetime.combine(day, end.replace(fold=local.fold), self.zone).timestamp()
