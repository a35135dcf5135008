"""Reading the addresses of `--target NAME=ADDRESS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from wyoming_pockettts.announce.names import MAX_NAME_CHARS, folded
from wyoming_pockettts.announce.targets.base import Target
from wyoming_pockettts.announce.targets.command import CommandTarget
from wyoming_pockettts.announce.targets.topic import BrokerLink, TopicTarget
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.home_assistant.entity import DOMAINS
from wyoming_pockettts.home_assistant.house import PLACE_KINDS, PlaceKind
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.announce import check_topic
from wyoming_pockettts.system.network import split_address

NEEDS_ACCESS = "needs Home Assistant: set --ha-url and --ha-token"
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


Entry = Target | Group | PlaceName


def read_place(address: str) -> PlaceName | None:
    """From `area:Kitchen` and the like."""
    prefix, _, name = address.partition(":")
    kind = next((kind for kind in PLACE_KINDS if kind == folded(prefix)), None)
    return PlaceName(kind, name.strip()) if kind and name.strip() else None


def is_entity_id(name: str) -> bool:
    """Whether this is the id of an entity that could speak."""
    return bool(re.fullmatch(rf"({'|'.join(DOMAINS)})\.[a-z0-9_]{{1,200}}", name))


def read_targets(
    settings: Settings, link: BrokerLink, entity: Callable[[str], Target]
) -> dict[str, Entry]:
    """The declared targets, by name. Raises SettingsError."""
    entries: dict[str, Entry] = {}
    for name, address in settings.target.items():
        try:
            _check_name(name, list(entries))
            entries[name] = _read_address(address.strip(), settings, link, entity)
        except ValueError as error:
            raise SettingsError(f"--target {name!r}: {error}.") from None
    return entries


def _check_name(name: str, others: list[str]) -> None:
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_CHARS:
        raise ValueError(f"a name has 1 to {MAX_NAME_CHARS} printable characters")
    if folded(name) in map(folded, others):
        raise ValueError("another name differs from it only in case, spaces or dashes")


def _read_address(
    address: str, settings: Settings, link: BrokerLink, entity: Callable[[str], Target]
) -> Entry:
    scheme, _, rest = address.partition(":")
    if address.startswith("tcp://"):
        from wyoming_pockettts.announce.targets.wyoming import WyomingTarget

        host, port = split_address(rest.strip("/"))
        host.encode("idna")  # Raises for a name that can never be looked up.
        return WyomingTarget(host, port, settings.target_timeout)
    if scheme == "command":
        return CommandTarget(rest, settings.target_timeout)
    if scheme == "group" and (members := [m.strip() for m in rest.split(",") if m.strip()]):
        return Group(tuple(members))
    if scheme == "mqtt" and not rest.startswith("//"):
        if not settings.mqtt:
            raise ValueError("a topic needs a broker: set --mqtt")
        return TopicTarget(check_topic(rest), link, settings.target_timeout)
    if is_entity_id(address) or read_place(address):
        if not settings.ha_access:
            raise ValueError(f"{address} {NEEDS_ACCESS}")
        return read_place(address) or entity(address)
    raise ValueError(_FORMS)
