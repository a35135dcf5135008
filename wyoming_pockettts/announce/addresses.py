"""Reading and checking the targets that the settings declare."""

import re
from dataclasses import dataclass

from wyoming_pockettts.announce.floor_plan import DOMAINS, PLACE_KINDS, PlaceKind
from wyoming_pockettts.announce.names import MAX_NAME_CHARS, folded, quoted
from wyoming_pockettts.announce.targets.base import Target
from wyoming_pockettts.announce.targets.command import CommandTarget
from wyoming_pockettts.announce.targets.topic import BrokerLink, TopicTarget
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.announce import check_topic
from wyoming_pockettts.system.network import split_address

EVERYWHERE = "all"
GIVE_ACCESS = "Give the server Home Assistant's address and a token."
_FORMS = (
    "use tcp://HOST:PORT, an assist_satellite or media_player entity id, area:AREA, floor:FLOOR, "
    "label:LABEL, mqtt:TOPIC, command:PROGRAM or group:NAME,NAME"
)


@dataclass(frozen=True)
class Group:
    """Other targets, by name."""

    members: tuple[str, ...]
    kind = "group"


@dataclass(frozen=True)
class PlaceName:
    """The speakers of a Home Assistant area, floor or label, by its id, name or alias."""

    kind: PlaceKind
    name: str


@dataclass(frozen=True)
class EntityId:
    """One of Home Assistant's players."""

    address: str

    @property
    def kind(self) -> str:
        return self.address.partition(".")[0]


Address = Target | Group | PlaceName | EntityId


def read_home_assistant_name(name: str) -> PlaceName | EntityId | None:
    """From `area:Kitchen`, `media_player.kitchen` and the like."""
    if re.fullmatch(rf"({'|'.join(DOMAINS)})\.[a-z0-9_]{{1,200}}", folded(name)):
        return EntityId(folded(name))
    prefix, _, rest = name.partition(":")
    kind = next((kind for kind in PLACE_KINDS if kind == folded(prefix)), None)
    return PlaceName(kind, rest.strip()) if kind and rest.strip() else None


def read_targets(settings: Settings, link: BrokerLink) -> dict[str, Address]:
    """The declared targets, by name. Raises SettingsError."""
    targets: dict[str, Address] = {}
    for name, address in settings.target.items():
        try:
            _check_name(name, list(targets))
            targets[name] = _read_address(name, address.strip(), settings, link)
        except ValueError as error:
            raise SettingsError(
                f"The target {name!r} cannot be used: {error}.", setting="target"
            ) from None
    return targets


def check_targets(settings: Settings) -> None:
    """Raises SettingsError for what is wrong whatever Home Assistant or the network may hold."""
    if not settings.ha_access and (settings.ha_url or settings.ha_token):
        raise SettingsError(
            "Home Assistant's address and its token go together.",
            "Give both, or neither.",
            setting="ha_token" if settings.ha_url else "ha_url",
        )
    targets = read_targets(settings, BrokerLink())
    if _has_players(settings) or settings.find_targets:
        return
    known = {EVERYWHERE, *map(folded, targets)}
    # A group that has some of its members plays on those.
    empty = [
        group.members[0]
        for group in targets.values()
        if isinstance(group, Group) and known.isdisjoint(map(folded, group.members))
    ]
    for setting, names in (
        ("target", empty),
        ("speaker_volume", settings.speaker_volume),
        ("speaker_lead_in", settings.speaker_lead_in),
        ("room_speaker", settings.room_speaker),
    ):
        for name in names:
            if folded(name) not in known:
                cure = "Declare it first, or correct the name."
                raise SettingsError(f"There is no target {quoted(name)}.", cure, setting=setting)


def _has_players(settings: Settings) -> bool:
    return bool(settings.ha_access) and settings.announcements


def _check_name(name: str, others: list[str]) -> None:
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_CHARS:
        raise ValueError(f"a name has 1 to {MAX_NAME_CHARS} printable characters")
    if folded(name) in map(folded, others):
        raise ValueError("another name differs from it only in case, spaces or dashes")


def _read_address(name: str, address: str, settings: Settings, link: BrokerLink) -> Address:
    scheme, _, rest = address.partition(":")
    if address.startswith("tcp://"):
        from wyoming_pockettts.announce.targets.wyoming import WyomingTarget

        host, port = split_address(rest.strip("/"))
        host.encode("idna")  # Raises for a name that can never be looked up.
        return WyomingTarget(host, port, settings.target_timeout)
    if scheme == "command":
        return CommandTarget(rest, settings.target_timeout)
    if scheme == "group" and (members := [m.strip() for m in rest.split(",") if m.strip()]):
        if _has_players(settings) and folded(name) != EVERYWHERE:
            # A group that is named after one of its rooms means the room, and not itself.
            members = [f"area:{m}" if folded(m) == folded(name) else m for m in members]
        return Group(tuple(members))
    if scheme == "mqtt" and not rest.startswith("//"):
        if not settings.mqtt:
            raise ValueError("a topic needs an MQTT broker, and none is set")
        return TopicTarget(check_topic(rest), link, settings.target_timeout)
    if known := read_home_assistant_name(address):
        if not settings.ha_access:
            raise ValueError(f"{address} needs Home Assistant's address and a token")
        if not settings.announcements:
            raise ValueError("announcements on Home Assistant's speakers are switched off")
        return known
    raise ValueError(_FORMS)
