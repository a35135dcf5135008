"""The way in for Python programs."""

from typing import Any

from wyoming_pockettts.settings.sources import make_settings
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.service import SpeechService

__all__ = ["Audio", "Request", "open_service"]


def open_service(**settings: Any) -> SpeechService:
    """A speech service to use with `async with`. Its `speak` streams and `synthesize` collects.

    The arguments are settings by name; variables and files are not read. Raises SettingsError.
    """
    return SpeechService(make_settings(settings, {}))
