"""What every port does with its connections: who makes way for a new one, and how one ends."""

import asyncio
import socket
import struct
from collections.abc import Collection
from contextlib import suppress
from typing import Protocol, TypeVar


class Counted(Protocol):
    """A connection that counts against `max_connections`."""

    last_active: float

    @property
    def can_make_way(self) -> bool:
        """Whether closing it would lose no work."""


AnyCounted = TypeVar("AnyCounted", bound=Counted)


def one_too_many(others: Collection[AnyCounted], new: AnyCounted, limit: int) -> AnyCounted | None:
    """The connection to close, if `new` passes the limit.

    Idle ones must not lock others out, so it is the longest idle, and `new` only if all work.
    """
    if len(others) < limit:
        return None
    idle = (other for other in others if other.can_make_way)
    return min(idle, key=lambda other: other.last_active, default=new)


def hang_up(transport: asyncio.WriteTransport, *, cut_short: bool) -> None:
    """An answer that is cut short ends with a reset, so that no client takes it for whole."""
    if cut_short:
        set_option(transport, socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    transport.abort()


def set_option(transport: asyncio.BaseTransport, level: int, name: int, value: int | bytes) -> None:
    """A closed socket, or one that is not TCP, is left as it is."""
    with suppress(OSError):
        transport.get_extra_info("socket").setsockopt(level, name, value)
