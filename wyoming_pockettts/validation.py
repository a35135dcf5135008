"""Whether a server could start with some settings, found without starting one."""

from wyoming_pockettts.announce.directory import Directory
from wyoming_pockettts.announce.home_assistant.clips import Clips
from wyoming_pockettts.announce.targets.topic import BrokerLink
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.errors import ModelError, SettingsError
from wyoming_pockettts.settings import Settings


def check_settings(settings: Settings) -> None:
    """Blocks, but uses no network. Raises SettingsError."""
    Directory(settings, BrokerLink(), Clips(settings), lambda: None)
    try:
        for reference in (*settings.model, *settings.extra_model):
            find_model(reference, settings)
    except ModelError as error:
        raise SettingsError(str(error)) from error
