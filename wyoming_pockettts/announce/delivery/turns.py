"""How an announcement sounds at one speaker when its turn has come."""

import time
from collections.abc import Callable

from wyoming_pockettts.announce.audio import MessageAudio
from wyoming_pockettts.announce.delivery.announcement import Delivery
from wyoming_pockettts.announce.delivery.quiet import QuietHours
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.speakers import Speaker, Speakers
from wyoming_pockettts.announce.targets.base import Playback
from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.service import SpeechService


class UnoccupiedError(PocketTTSError):
    """The message is only for rooms with someone in them."""

    code = "unoccupied"


class Turns:
    """Goes by the settings as they are at that moment, and not when the message was sent."""

    def __init__(
        self, settings: Settings, service: SpeechService, chimes: Chimes, speakers: Speakers
    ) -> None:
        self.settings = settings
        self.quiet = QuietHours(settings)
        self._service, self._chimes, self._speakers = service, chimes, speakers

    def apply(self, settings: Settings) -> None:
        self.settings = settings
        self.quiet.apply(settings)

    def playback(
        self, delivery: Delivery, on_start: Callable[[], None], is_followed: Callable[[], bool]
    ) -> Playback:
        """Starts the synthesis, unless another speaker has."""
        announcement, message, settings = delivery.announcement, delivery.message, self.settings
        if announcement.audio is None or announcement.audio.failed:
            streamed = any(d.speaker.target.streams for d in announcement.deliveries)
            announcement.audio = MessageAudio(
                self.settings, self._service, self._chimes, message, streamed=streamed
            )
        level = message.speaker_volume
        if level is None and message.urgent:
            level = settings.alarm_volume
        elif level is None:
            level = self._speakers.volume_for(delivery.speaker)
        return Playback(
            audio=announcement.audio,
            gain=1.0 if message.urgent else self.quiet.gain(time.time()),
            urgent=message.urgent,
            speaker_volume=level,
            lead_in=self._speakers.lead_in_for(delivery.speaker),
            text=message.words,
            on_start=on_start,
            is_followed=is_followed,
        )

    async def play(self, speaker: Speaker, message: Message, playback: Playback) -> None:
        if message.occupied is True and not await self._speakers.is_occupied(speaker):
            raise UnoccupiedError("No sensor shows anyone in its room.")
        await speaker.target.play(playback)
