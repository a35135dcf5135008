"""Makes a speech service, for Python programs, the server and the commands."""

from collections.abc import Sequence
from typing import Any

from wyoming_pockettts.compat.qts.modes import fixed_voice
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.sources import make_settings
from wyoming_pockettts.settings.upgrade import upgrade_data_folder
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.service import SpeechService

__all__ = ["Audio", "Request", "open_service"]


def open_service(**settings: Any) -> SpeechService:
    """A speech service to use with `async with`. Its `speak` streams and `synthesize` collects.

    The arguments are settings by name; variables and files are not read. Raises SettingsError.
    """
    chosen = make_settings(settings)
    upgrade_data_folder(chosen)
    return make_service(chosen)


def make_service(
    settings: Settings, models: Sequence[Model] | None = None, *, warm: bool = True
) -> SpeechService:
    """A service that also honours `--mode`."""
    return SpeechService(settings, models, warm=warm, fixed_voice=fixed_voice)
