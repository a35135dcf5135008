"""Settings of announcements."""

from wyoming_pockettts.settings.base import SettingsGroup


class AnnounceSettings(SettingsGroup):
    """Announcements."""
