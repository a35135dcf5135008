"""Routes that make and restore a backup."""

import asyncio
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from aiohttp import web

from wyoming_pockettts.backup import MAX_MB, Backup, open_backup, write_backup
from wyoming_pockettts.errors import ConflictError, RequestError
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.routes import Multipart, route
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.stored import format_stored, patched
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.voices.catalog import VoiceCatalog

_READ_BYTES = 2**18
_NAMED_CONFLICTS = 12
_OVERHEAD_MB = 2  # The ZIP file's own headers.


@dataclass
class RestoreForm:
    """Without `replace`, a backup that would replace something is refused with 409."""

    backup: bytes
    replace: Literal["true", "false"] = "false"


@dataclass
class Restored:
    """What the backup held. `problems` names what cannot be used on this server."""

    voices: int
    chimes: int
    lexicon: bool
    settings: list[str]
    problems: list[str]


class BackupRoutes:
    """One at a time, as each needs room on the disk."""

    def __init__(self, catalog: VoiceCatalog, bodies: Bodies, live: LiveSettings) -> None:
        self._catalog = catalog
        self._bodies = bodies
        self._live = live
        self._turn = asyncio.Lock()

    @route("GET /v1/backup", answer="application/zip", head=False)
    async def _download(self, http: web.Request) -> web.StreamResponse:
        """Download the voices, lexicon, chimes and stored settings as one file."""
        name = time.strftime("pockettts-%Y-%m-%d.zip")
        response = web.StreamResponse(
            headers={"Content-Disposition": f'attachment; filename="{name}"'}
        )
        async with self._turn:
            default = await self._chosen_voice()
            with await in_own_thread(lambda: self._write(default)) as file:
                response.content_type, response.content_length = "application/zip", file.tell()
                await response.prepare(http)
                file.seek(0)
                while block := await asyncio.to_thread(file.read, _READ_BYTES):
                    await response.write(block)
        return response

    @route("POST /v1/backup/restore", body=Multipart(RestoreForm))
    async def _restore(self, http: web.Request) -> Restored:
        """Add what a backup holds."""
        limit = MAX_MB + _OVERHEAD_MB
        async with self._turn, self._bodies.form(http, "backup", max_mb=limit) as form:
            if form.upload is None:
                raise RequestError("The form needs a file in a part named backup.", field="backup")
            # Once it has begun it ends, also for a client that leaves.
            replace = form.fields.get("replace") == "true"
            return await asyncio.shield(self._restore_file(form.upload, replace=replace))

    async def _chosen_voice(self) -> str | None:
        """A default that nobody chose follows the language of the server that is restored."""
        if await asyncio.to_thread((self._live.given.data_dir / "default-voice.json").exists):
            with suppress(RequestError):
                return (await self._catalog.find()).name
        return None

    def _write(self, default_voice: str | None) -> IO[bytes]:
        settings = self._live.current
        file = tempfile.TemporaryFile(dir=settings.data_dir)  # noqa: SIM115
        try:
            write_backup(file, settings, self._live.stored, default_voice)
        except BaseException:
            file.close()
            raise
        return file

    async def _restore_file(self, path: Path, *, replace: bool) -> Restored:
        chosen = await self._chosen_voice()

        def unpack() -> Backup:
            settings = self._live.current
            stored = self._live.read()
            with open_backup(path) as backup:
                format_stored(patched(stored, backup.changes(stored)))
                replaced = backup.replaces(settings, stored)
                if chosen and backup.default_voice not in {"", chosen}:
                    replaced.append("the choice of the default voice")
                if replaced and not replace:
                    more = len(replaced) - _NAMED_CONFLICTS
                    names = ", ".join(replaced[:_NAMED_CONFLICTS])
                    raise ConflictError(
                        f"Restoring would replace {names}{f' and {more} more' * (more > 0)}."
                    )
                backup.unpack(settings)
                return backup

        backup = await in_own_thread(unpack)
        await self._live.change(backup.changes, strict=False)
        problems = [str(why) for _, why in self._live.left_out]
        try:
            if backup.default_voice:
                await self._catalog.set_default(backup.default_voice)
        except RequestError as error:
            problems.append(f"The default voice stays as it was. {error}")
        counts = backup.count("voice"), backup.count("chime"), bool(backup.count("lexicon"))
        return Restored(*counts, list(backup.stored), problems)
