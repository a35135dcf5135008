"""Opens the addresses that the servers listen on."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable

from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.system.network import split_address


async def listen(
    accept: Callable[[], asyncio.Protocol], address: str, setting: str
) -> asyncio.Server:
    """Open `HOST:PORT` or `unix://PATH`. `[::]` serves IPv4 too, and only that if IPv6 is off.

    Raises SettingsError, which names `setting` and has the OSError as its cause.
    """
    loop, backlog = asyncio.get_running_loop(), socket.SOMAXCONN
    try:
        if address.startswith("unix://"):
            path = address.removeprefix("unix://")
            await _refuse_live_socket(path)
            return await loop.create_unix_server(accept, path, backlog=backlog)
        host, port = split_address(address.removeprefix("tcp://"))
        if host == "::" and socket.has_dualstack_ipv6():
            both = socket.create_server((host, port), family=socket.AF_INET6, dualstack_ipv6=True)
            return await loop.create_server(accept, sock=both, backlog=backlog)
        host = "0.0.0.0" if host == "::" else host  # noqa: S104
        return await loop.create_server(accept, host, port, backlog=backlog)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise SettingsError(
            f"Cannot listen on {address}: {reason}.",
            "Free that address, or choose another.",
            setting=setting,
        ) from error


async def _refuse_live_socket(path: str) -> None:
    """Without this, asyncio would replace the socket file of a running server."""
    try:
        _, writer = await asyncio.open_unix_connection(path)
    except OSError:
        return
    writer.close()
    raise OSError(errno.EADDRINUSE, "in use")
