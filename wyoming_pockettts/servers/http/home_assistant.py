"""Routes for our actions, such as Say, in Home Assistant."""

from http import HTTPStatus

from aiohttp import web

from wyoming_pockettts.errors import ConflictError
from wyoming_pockettts.home_assistant.client import HomeAssistantError
from wyoming_pockettts.home_assistant.scripts import Scripts, ScriptsState
from wyoming_pockettts.servers.http.failures import HttpError
from wyoming_pockettts.servers.http.routes import route


class HomeAssistantRoutes:
    """`scripts` is None without access to Home Assistant, and with announcements off."""

    def __init__(self, scripts: Scripts | None) -> None:
        self._scripts = scripts

    @route("GET /v1/home-assistant/scripts")
    async def _state(self, _: web.Request) -> ScriptsState:
        """Tell which actions Home Assistant has. Both lists are empty if it can have none."""
        return self._scripts.state if self._scripts else ScriptsState([], [])

    @route("POST /v1/home-assistant/scripts")
    async def _make(self, _: web.Request) -> ScriptsState:
        """Add the actions that are missing. Home Assistant drops the comments of scripts.yaml."""
        if not self._scripts:
            raise ConflictError(
                "This server makes no announcements in Home Assistant.",
                "Give it access to Home Assistant, and turn announcements on.",
            )
        try:
            await self._scripts.make()
        except HomeAssistantError as error:
            raise HttpError.of(error, HTTPStatus.BAD_GATEWAY) from error
        return self._scripts.state
