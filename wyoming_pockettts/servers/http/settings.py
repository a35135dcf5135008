"""Routes for the stored settings, and for the checks of `doctor`."""

import asyncio
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from wyoming_pockettts.checks.finding import Finding
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.servers.http.speech_body import AnyFields
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.stored import STORABLE
from wyoming_pockettts.speech.service import SpeechService


@dataclass
class Override:
    """A setting that was given at start. For a table or list, only `keys` are affected."""

    origin: str
    keys: list[str] | None


@dataclass
class LeftOut:
    """A stored value that this server cannot use."""

    name: str
    key: str | None
    reason: str


@dataclass
class SettingsInfo:
    """`values` are in force. `stored` is what was changed here, which `overrides` win over."""

    values: dict[str, Any]
    stored: dict[str, Any]
    overrides: dict[str, Override]
    left_out: list[LeftOut]


@dataclass
class CheckReport:
    """`ok` unless a check has failed."""

    ok: bool
    checks: list[Finding]


class SettingsRoutes:
    """Only what the Settings screen can change is shown."""

    def __init__(self, service: SpeechService, bodies: Bodies, live: LiveSettings) -> None:
        self._service = service
        self._bodies = bodies
        self._live = live
        self._checking = asyncio.Lock()

    @route("GET /v1/settings")
    async def _read(self, _: web.Request) -> SettingsInfo:
        """Read the settings that can be changed while the server runs."""
        live = self._live
        values = live.current.model_dump(mode="json", include=set(STORABLE))
        # A program's arguments may hold a secret.
        for name, address in values["target"].items():
            if address.strip().startswith("command:"):
                values["target"][name] = "command:"
        overrides = {}
        for name in live.given.model_fields_set & {*STORABLE, "model"}:
            value = getattr(live.given, name)
            keys = list(value) if isinstance(value, dict | tuple) else None
            overrides[name] = Override(live.origin_of(name) or "", keys)
        left_out = [LeftOut(entry.name, entry.key, str(why)) for entry, why in live.left_out]
        return SettingsInfo(values, live.stored, overrides, left_out)

    @route("PATCH /v1/settings", body=AnyFields)
    async def _change(self, http: web.Request) -> SettingsInfo:
        """Store and apply settings. Null removes one, or one key of a table."""
        await self._live.change((await self._bodies.json(http, AnyFields)).model_extra or {})
        return await self._read(http)

    @route("POST /v1/checks")
    async def _check(self, _: web.Request) -> CheckReport:
        """Check this installation. It takes some seconds."""
        from wyoming_pockettts.checks.everything import check_running

        async with self._checking:
            findings = await check_running(self._live.current, self._service)
        return CheckReport(all(finding.status != "fail" for finding in findings), findings)
