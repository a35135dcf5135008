"""Routes that add a language's model to a running server, and remove one."""

from dataclasses import dataclass, replace

from aiohttp import web

from wyoming_pockettts.models.selection import Offer, ServedModels
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.settings.layers import Values
from wyoming_pockettts.settings.live import LiveSettings


@dataclass
class Offers:
    """The served ones first."""

    models: list[Offer]


class LanguageRoutes:
    """List, add and remove."""

    def __init__(self, models: ServedModels, live: LiveSettings) -> None:
        self._models = models
        self._live = live

    @route("GET /v1/settings/models")
    async def _list(self, _: web.Request) -> Offers:
        """List the models that can be served."""
        flagged = self._live.given.extra_model
        offers = await self._models.offers()
        return Offers([replace(each, fixed=each.fixed or each.name in flagged) for each in offers])

    @route("PUT /v1/settings/models/{model:.+}")
    async def _add(self, http: web.Request) -> Offers:
        """Serve a model from now on."""
        name = http.match_info["model"]
        # The latest comes last, as it is the one that speaks its language.
        await self._live.change(lambda stored: {"extra_model": [*_others(stored, name), name]})
        await self._models.retry(name)
        return await self._list(http)

    @route("DELETE /v1/settings/models/{model:.+}")
    async def _remove(self, http: web.Request) -> Offers:
        """Stop serving a model, and delete its download."""
        name, served = http.match_info["model"], self._models
        model = await served.find_removable(name)
        names = await served.references_to(model)
        await self._live.change(lambda stored: {"extra_model": _others(stored, *names)})
        await served.remove_files(name)
        return await self._list(http)


def _others(stored: Values, *names: str) -> list[str]:
    return [name for name in stored.get("extra_model", ()) if name not in names]
