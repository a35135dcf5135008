"""Finished announcements, held for the speakers that fetch them by URL."""

import asyncio
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from wyoming_pockettts.announce.targets.base import TargetError
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.system.network import join_address, reachable_addresses, split_address

KEEP_SECONDS = 60.0  # After its turn, for a player that was slower than we thought.
MAX_KEPT_BYTES = 8 * 2**20
MAX_KEPT_CLIPS = 64


@dataclass
class Clip:
    """A WAV file under a name that cannot be guessed."""

    wav: bytes
    name: str = field(default_factory=lambda: f"{secrets.token_hex(16)}.wav")
    fetched: asyncio.Event = field(default_factory=asyncio.Event)
    fetched_at: float = 0  # By the event loop's clock, when it was first asked for.

    def note_fetch(self) -> None:
        if not self.fetched.is_set():
            self.fetched_at = asyncio.get_running_loop().time()
            self.fetched.set()


def is_clip_url(url: str) -> bool:
    """Whether this looks like the address of an announcement, of this run or an earlier one."""
    return bool(re.search(r"/[0-9a-f]{32}\.wav$", url))


class Clips:
    """The clips on offer. `servers.clips` serves them."""

    def __init__(self, live: LiveSettings) -> None:
        self._live = live
        self._clips: dict[str, Clip] = {}
        self._expiries: dict[str, asyncio.TimerHandle] = {}
        self._port = 0
        self._served = asyncio.Event()

    def served_at(self, port: int) -> None:
        self._port = port
        self._served.set()

    def get(self, name: str) -> Clip | None:
        return self._clips.get(name)

    async def base_url(self) -> str:
        """Looked up each time, as the machine's address and the setting may change."""
        try:
            async with asyncio.timeout(self._live.current.target_timeout):
                await self._served.wait()
        except TimeoutError:
            raise TargetError(
                "The port for the audio is not open.", setting="clip_address"
            ) from None
        if self._live.current.clip_url:
            return self._live.current.clip_url
        host, _ = split_address(self._live.current.clip_address)
        addresses = await asyncio.to_thread(reachable_addresses, host)
        return f"http://{join_address(addresses[0] if addresses else '127.0.0.1', self._port)}"

    @contextmanager
    def offer(self, wav: bytes) -> Iterator[Clip]:
        """Serve a clip during the block. Only one that was played is kept a little longer."""
        clip = Clip(wav)
        self._clips[clip.name] = clip
        try:
            yield clip
        except BaseException:
            del self._clips[clip.name]
            raise
        loop = asyncio.get_running_loop()
        self._expiries[clip.name] = loop.call_later(KEEP_SECONDS, self._remove, clip.name)
        while (
            len(self._expiries) > MAX_KEPT_CLIPS
            or sum(len(self._clips[name].wav) for name in self._expiries) > MAX_KEPT_BYTES
        ):
            self._remove(next(iter(self._expiries)))

    def _remove(self, name: str) -> None:
        self._expiries.pop(name).cancel()
        del self._clips[name]
