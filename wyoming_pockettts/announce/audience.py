"""Which speakers a message is for, and which of the settings for speakers apply to each."""

import math
from collections.abc import Mapping

from wyoming_pockettts.announce.addresses import NEEDS_ACCESS, PlaceName, is_entity_id
from wyoming_pockettts.announce.directory import EVERYWHERE, Directory, Resolution, Speaker
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.names import folded, printable
from wyoming_pockettts.errors import NotFoundError


async def speakers_for(directory: Directory, message: Message, names: list[str]) -> Resolution:
    """Asks Home Assistant first where its answer could matter."""
    result = _choose(directory, message, names)
    if home := directory.home:
        entities = any(is_entity_id(s.target.address) for s in result.speakers.values())
        if result.errors or (entities and not home.listing.loaded):
            await home.listing.refresh()
            return _choose(directory, message, names)
    return result


async def is_occupied(directory: Directory, speaker: Speaker) -> bool:
    """By the sensors of its area, just now. Raises TargetError."""
    if directory.home is None:
        return False
    await directory.home.known_house()
    return await directory.home.is_occupied(directory.area_of(speaker))


def value_for(directory: Directory, speaker: Speaker, table: Mapping[str, float]) -> float | None:
    """The value of the name in `table` that covers this speaker and the fewest others."""
    covering: list[tuple[float, float]] = []
    for name, value in table.items():
        if _is_everywhere(directory, [name]):
            covering.append((math.inf, value))
            continue
        queues = directory.resolve([name], whole_rooms=True).speakers
        if directory.queue_of(speaker.target.address) in queues:
            covering.append((0 if directory.is_speaker(name) else len(queues), value))
    return min(covering, key=lambda item: item[0])[1] if covering else None


def _is_everywhere(directory: Directory, names: list[str]) -> bool:
    """An `all` that the user has declared is a group like any other."""
    return EVERYWHERE in map(folded, names) and not directory.declares(EVERYWHERE)


def _choose(directory: Directory, message: Message, names: list[str]) -> Resolution:
    if message.occupied is True and not directory.home:
        error = NotFoundError(f"occupied: true {NEEDS_ACCESS}, or give a list.", field="occupied")
        return Resolution(errors={"occupied": error})
    rooms = message.occupied if isinstance(message.occupied, list) else None
    if message.urgent and (not names or _is_everywhere(directory, names)):
        result = _for_alarm(directory, names)
    else:
        result = directory.resolve(names or ([EVERYWHERE] if rooms is None else rooms))
    if rooms is None:
        return result
    occupied = directory.resolve(rooms, whole_rooms=True)
    areas = {room: area.id for room in rooms if (area := directory.place(PlaceName("area", room)))}
    speakers = {
        queue: speaker
        for queue, speaker in result.speakers.items()
        if queue in occupied.speakers or directory.area_of(speaker) in areas.values()
    }
    errors = result.errors | occupied.errors
    for room in areas.keys() - names:  # Someone may well be in a room that has no speaker.
        errors.pop(printable(room), None)
    return Resolution(speakers, errors)


def _for_alarm(directory: Directory, names: list[str]) -> Resolution:
    known = directory.every_name()
    result = directory.resolve([*known, *names] or [EVERYWHERE], whole_rooms=True)
    if known and directory.home and not directory.home.listing.loaded:
        result.errors[EVERYWHERE] = directory.not_found("Home Assistant's speakers are left out.")
    return result
