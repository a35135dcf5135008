"""Typed settings: one flat set of names, declared in groups."""

from wyoming_pockettts.settings.announce import AnnounceSettings
from wyoming_pockettts.settings.base import SettingsGroup
from wyoming_pockettts.settings.http import HttpSettings
from wyoming_pockettts.settings.qwen import QwenSettings
from wyoming_pockettts.settings.speech import LimitSettings, ModelSettings, SoundSettings
from wyoming_pockettts.settings.wyoming import WyomingSettings

SPEECH_GROUPS: tuple[type[SettingsGroup], ...] = (
    ModelSettings,
    SoundSettings,
    QwenSettings,
    LimitSettings,
)
SERVER_GROUPS: tuple[type[SettingsGroup], ...] = (WyomingSettings, HttpSettings, AnnounceSettings)


class Settings(
    ModelSettings,
    SoundSettings,
    QwenSettings,
    LimitSettings,
    WyomingSettings,
    HttpSettings,
    AnnounceSettings,
):
    """Every setting. docs/reference/settings.md lists them."""
