"""Messages that are kept under an address in place of being played, as for a phone."""

import asyncio
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

from wyoming_pockettts.announce.events import Link
from wyoming_pockettts.announce.targets.base import Playback, TargetError, describe_error
from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.errors import BusyError
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.files import write_atomically

LINK_SECONDS = 3600
MAX_LINKS = 200
MAX_LINK_BYTES = 64 * 2**20
_SWEEP_SECONDS = 600
_NAME = re.compile(r"[0-9a-f]{32}\.(mp3|wav)")


class Links:
    """A target whose messages become files, so that an address outlasts a restart.

    None is dropped before its time to make room: a new one is refused instead.
    """

    kind = address = "link"
    streams = False

    def __init__(self, live: LiveSettings, base_url: Callable[[], Awaitable[str]]) -> None:
        self._folder, self._base_url = live.current.cache_folder / "links", base_url

    async def play(self, playback: Playback) -> None:
        pcm, base_url = await playback.audio.whole(), await self._base_url()
        ending = playback.audio.message.link or "mp3"
        name = f"{secrets.token_hex(16)}.{ending}"
        content = await asyncio.to_thread(encode, pcm, playback.rate, ending)
        expires = datetime.fromtimestamp(int(time.time()) + LINK_SECONDS, UTC)
        await asyncio.to_thread(self._store, name, content)
        seconds = round(len(pcm) / 2 / playback.rate, 2)
        playback.link = Link(f"{base_url}/{name}", seconds, expires.isoformat())

    def read(self, name: str) -> bytes | None:
        """It blocks."""
        with suppress(OSError):
            path = self._folder / name
            if _NAME.fullmatch(name) and time.time() < path.stat().st_mtime + LINK_SECONDS:
                return path.read_bytes()
        return None

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.to_thread(self._sweep)
            await asyncio.sleep(_SWEEP_SECONDS)

    def _store(self, name: str, content: bytes) -> None:
        sizes = [*self._sweep(), len(content)]
        if len(sizes) > MAX_LINKS or sum(sizes) > MAX_LINK_BYTES:
            raise BusyError(
                f"There is room for {MAX_LINKS} links and {MAX_LINK_BYTES >> 20} MiB at a time.",
                "Wait until some have expired.",
            )
        try:
            write_atomically(self._folder / name, content, durable=False)
        except OSError as error:
            cause = f"The audio cannot be stored: {describe_error(error)}."
            raise TargetError(cause, "Check the disk of the data folder.") from error

    def _sweep(self) -> list[int]:
        """Delete those that have expired, and give the sizes of the others."""
        sizes = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                status = path.stat()
                if abs(time.time() - status.st_mtime) < LINK_SECONDS:  # The clock may be set back.
                    sizes.append(status.st_size)
                else:
                    path.unlink()
        return sizes
