"""Settings of the HTTP server."""

from wyoming_pockettts.settings.base import SettingsGroup


class HttpSettings(SettingsGroup):
    """HTTP."""
