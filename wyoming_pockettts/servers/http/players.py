"""The route that says which of Home Assistant's players are used, and why not."""

from dataclasses import dataclass

from aiohttp import web

from wyoming_pockettts.announce.speakers import Speakers
from wyoming_pockettts.servers.http.routes import route


@dataclass
class PlayerInfo:
    """`used` is for messages to its room and to all. The setting `use_speaker` changes it."""

    entity_id: str
    label: str
    room: str | None
    used: bool
    why_not: str | None
    can_play: bool


@dataclass
class PlayerList:
    """By room, and then by name."""

    players: list[PlayerInfo]


class PlayerRoutes:
    """The list is empty without Home Assistant."""

    def __init__(self, speakers: Speakers) -> None:
        self._speakers = speakers

    @route("GET /v1/players")
    async def _list(self, _: web.Request) -> PlayerList:
        """List Home Assistant's players, and say why any is not used."""
        plan = self._speakers.plan
        reasons = plan.reasons()
        players = [
            PlayerInfo(
                entity_id=key,
                label=plan.label_of(player),
                room=plan.room_name(player.area),
                used=key not in reasons,
                why_not=reasons.get(key),
                can_play=player.plays,
            )
            for key, player in plan.players.items()
        ]
        players.sort(key=lambda p: (not p.room, (p.room or "").casefold(), p.label.casefold()))
        return PlayerList(players)
