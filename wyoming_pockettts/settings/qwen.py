"""Settings of the Qwen3 engine."""

from wyoming_pockettts.settings.base import SettingsGroup


class QwenSettings(SettingsGroup):
    """Qwen3."""
