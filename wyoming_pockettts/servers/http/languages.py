"""Routes that add a language's model to a running server, and remove one."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from wyoming_pockettts.engines.registry import family_of, known_models
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.service import SpeechService


@dataclass
class Offer:
    """A model that can be served. A `fixed` one cannot be removed here."""

    name: str
    kind: str
    languages: list[str]
    disk_bytes: int
    served: bool
    fixed: bool


@dataclass
class Offers:
    """The served ones first."""

    models: list[Offer]


class LanguageRoutes:
    """List, add and remove."""

    def __init__(self, service: SpeechService, live: LiveSettings) -> None:
        self._service = service
        self._live = live

    @route("GET /v1/settings/models")
    async def _list(self, _: web.Request) -> Offers:
        """List the models that can be served."""
        return Offers(await asyncio.to_thread(self._offers))

    @route("PUT /v1/settings/models/{model:.+}")
    async def _add(self, http: web.Request) -> Offers:
        """Serve a model from now on."""
        name = http.match_info["model"]
        await self._live.change(
            lambda stored: {"extra_model": [*{*stored.get("extra_model", ()), name}]}
        )
        return await self._list(http)

    def _offers(self) -> list[Offer]:
        served, added = dict(self._service.models), self._live.stored.get("extra_model", ())
        known = {
            model.name: model
            for model in known_models(self._live.current)
            if (family := family_of(model)) and not family.large
        }
        return [
            Offer(
                name,
                model.kind,
                list(model.languages),
                model.disk_bytes(),
                name in served,
                name in served and name not in added,
            )
            for name, model in (served | known | served).items()
        ]
