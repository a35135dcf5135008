"""`python -m wyoming_pockettts.cli.health`: ends with 0 if the Wyoming port answers.

The port answers during a download and with a broken model too, as a restart cures neither.
This runs twice a minute, so it imports next to nothing.
"""

import json
import os
import socket
import sys

from wyoming_pockettts.system.network import is_wildcard, split_address

_PATIENCE_SECONDS = 20.0
_MAX_LINE_BYTES = 2**20


def problem_at(uri: str, patience: float = _PATIENCE_SECONDS) -> str | None:
    """Why the server that listens on `uri` is not healthy, if it is not."""
    try:
        with _connect(uri, patience) as connection, connection.makefile("rb") as replies:
            connection.sendall(b'{"type": "describe"}\n')
            kind = json.loads(replies.readline(_MAX_LINE_BYTES))["type"]
            # Leaving with an answer unread would reset the connection.
            connection.shutdown(socket.SHUT_WR)
            replies.read(_MAX_LINE_BYTES)
    except (OSError, ValueError, LookupError, TypeError) as error:
        return f"No Wyoming answer at {uri}: {error}. Another address goes in POCKETTTS_URI."
    return None if kind == "info" else f"{uri} answered with {kind!r}, not with its voices."


def _connect(uri: str, patience: float) -> socket.socket:
    scheme, _, address = uri.partition("://")
    if scheme != "unix":
        host, port = split_address(address)
        return socket.create_connection(
            ("127.0.0.1" if is_wildcard(host) else host, port), patience
        )
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(patience)
    try:
        connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


if __name__ == "__main__":
    sys.exit(problem_at(os.environ.get("POCKETTTS_URI", "").strip() or "tcp://0.0.0.0:10200"))
