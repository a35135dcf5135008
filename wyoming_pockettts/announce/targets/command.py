"""A player on this machine, fed through its standard input."""

import asyncio
import os
import re
import shlex
import signal
from contextlib import suppress

from wyoming_pockettts.announce.targets.base import Playback, TargetError, describe_error
from wyoming_pockettts.audio.formats import wav_header

_RATE = "{rate}"
# Ours, the Supervisor's and Hugging Face's, under each name by which they can reach us.
_SECRETS = re.compile(r"POCKETTTS_.*|(SUPERVISOR|HASSIO|HF|HUGGING_?FACE_HUB)_TOKEN", re.IGNORECASE)


class CommandTarget:
    """The player gets WAV, or raw PCM if its command asks for the rate. No shell is involved."""

    kind = "command"
    streams = True

    def __init__(self, command: str, timeout: float) -> None:
        """Raises ValueError."""
        self.address = f"command:{command}"
        self._words = shlex.split(command)
        self._timeout = timeout
        if not self._words:
            raise ValueError("name a program, as in command:aplay -q")

    async def play(self, playback: Playback) -> None:
        await playback.ready()
        program = self._words[0]
        player = await self._spawn(playback.rate)
        try:
            took_all = await self._feed(player, playback)
            async with asyncio.timeout(self._timeout):
                status = await player.wait()
        except TimeoutError:
            raise TargetError(f"{program} hung for {self._timeout:g} s, and was ended.") from None
        finally:
            await _end(player)
        if status or not took_all:
            raise TargetError(
                f"{program} ended {'' if took_all else 'early '}with status {status}.",
                "It must play its standard input; the server's log has its own message.",
            )
        await playback.played()

    async def _spawn(self, rate: int) -> asyncio.subprocess.Process:
        spawning = asyncio.create_task(
            asyncio.create_subprocess_exec(
                *(word.replace(_RATE, str(rate)) for word in self._words),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.DEVNULL,  # Ours may be carrying Wyoming events.
                env={k: v for k, v in os.environ.items() if not _SECRETS.fullmatch(k)},
                start_new_session=True,
            )
        )
        try:
            return await asyncio.shield(spawning)
        except OSError as error:
            raise TargetError(f"Cannot run {self._words[0]}: {describe_error(error)}.") from error
        except asyncio.CancelledError:
            with suppress(OSError):
                await _end(await spawning)
            raise

    async def _feed(self, player: asyncio.subprocess.Process, playback: Playback) -> bool:
        pipe = player.stdin
        assert pipe is not None  # noqa: S101
        playback.start()
        try:
            if _RATE not in self.address:
                pipe.write(wav_header(playback.rate))
            async for chunk in playback.paced():
                if pipe.is_closing():
                    return False
                pipe.write(chunk)
                async with asyncio.timeout(self._timeout):
                    await pipe.drain()
        except ConnectionError:
            return False
        finally:
            pipe.close()
        return True


async def _end(player: asyncio.subprocess.Process) -> None:
    """Kill its whole group, because a script's own player would play on."""
    if player.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(player.pid, signal.SIGKILL)
        await player.wait()
