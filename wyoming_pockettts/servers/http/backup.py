"""Routes that make and restore a backup."""

import asyncio
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from aiohttp import web

from wyoming_pockettts.errors import BusyError, ConflictError, PocketTTSError, RequestError
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.routes import Multipart, route
from wyoming_pockettts.servers.http.settings import in_words, shortened, value_in_words
from wyoming_pockettts.settings.layers import Values, entries_of
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.settings.stored import format_stored, patched, stored_file
from wyoming_pockettts.system.threads import in_own_thread
from wyoming_pockettts.voices.backup import MAX_MB, Backup, open_backup, remove_drafts, write_backup
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.store.library import VoiceLibrary

_LOGGER = logging.getLogger(__name__)

_READ_BYTES = 2**18
_NAMED_CONFLICTS = 30
_OVERHEAD_MB = 2  # The ZIP file's own headers.


@dataclass
class RestoreForm:
    """Without `replace`, a backup that would replace something is refused with 409."""

    backup: bytes
    replace: Literal["true", "false"] = "false"


@dataclass
class Restored:
    """What the backup held. `problems` names what is not here as it was in the backup."""

    voices: int
    chimes: int
    lexicon: bool
    settings: list[str]
    problems: list[str]


class BackupRoutes:
    """One at a time, as each needs room on the disk.

    A restore is decided by renaming its upload. If the server is killed before that, the next
    start deletes the upload, and if after, the next start finishes the restore.
    """

    def __init__(
        self, catalog: VoiceCatalog, library: VoiceLibrary, bodies: Bodies, live: LiveSettings
    ) -> None:
        self._catalog = catalog
        self._library = library
        self._bodies = bodies
        self._live = live
        self._turn = asyncio.Lock()
        self._upload = live.given.data_dir / "uploads" / ".restore.partial"
        self._decided = self._upload.with_name("restore-v1.zip")

    @route("GET /v1/backup", answer="application/zip", head=False)
    async def _download(self, http: web.Request) -> web.StreamResponse:
        """Download the voices, lexicon, chimes and stored settings as one file."""
        name = time.strftime("pockettts-%Y-%m-%d.zip")
        response = web.StreamResponse(
            headers={"Content-Disposition": f'attachment; filename="{name}"'}
        )
        async with self._turn:
            await self._live.reread_voice()
            with await in_own_thread(self._write) as file:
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
        async with self._turn:
            with self._locked():
                async with self._bodies.form(http, "backup", max_mb=limit, at=self._upload) as form:
                    if form.upload is None:
                        cause = "The form needs a file in a part named backup."
                        raise RequestError(cause, field="backup")
                    replace = form.fields.get("replace") == "true"
                    work = asyncio.create_task(self._restore_file(form.upload, replace=replace))
                    try:
                        return await asyncio.shield(work)
                    finally:
                        await asyncio.wait([work])  # It ends also for a client that leaves.

    async def recover(self) -> None:
        """Clear up after a server that was killed during a restore."""
        if not await asyncio.to_thread(lambda: self._upload.exists() or self._decided.exists()):
            return
        try:
            with suppress(BusyError), self._locked():
                await asyncio.to_thread(self._upload.unlink, missing_ok=True)
                if await asyncio.to_thread(self._decided.exists):
                    await asyncio.to_thread(remove_drafts, self._live.current)
                    await self._restore_file(self._decided, replace=True)
                    _LOGGER.info("Finished the restore that was interrupted.")
        except (PocketTTSError, OSError) as error:
            _LOGGER.warning("An interrupted restore cannot be finished. Do it again. %s", error)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Against another server on this data folder. It never waits."""
        from filelock import FileLock, Timeout

        try:
            held = FileLock(self._live.given.data_dir / ".restore.lock").acquire(blocking=False)
        except Timeout:
            raise BusyError("Another server is restoring a backup.", "Try again later.") from None
        with held:
            yield

    def _write(self) -> IO[bytes]:
        live, displaced = self._live, self._library.displaced()
        file = tempfile.TemporaryFile(dir=live.given.data_dir)  # noqa: SIM115
        try:
            write_backup(file, live.current, live.stored, live.chosen_voice, displaced)
        except BaseException:
            file.close()
            raise
        return file

    async def _restore_file(self, path: Path, *, replace: bool) -> Restored:
        try:
            backup = await in_own_thread(lambda: self._unpack(path, replace=replace))
            await self._live.change(backup.changes, strict=False)
            problems = [
                f"The voice {old} is now named {new}, as a built-in voice has its name."
                for old, new in backup.renamed.items()
            ]
            if backup.guessed:
                problems.append(
                    "The backup was zipped again without saying which alphabet its names are in, "
                    "so these may have wrong letters: "
                    f"{', '.join(backup.guessed[:_NAMED_CONFLICTS])}. If so, delete them and "
                    "restore the file as it was downloaded."
                )
            problems += [str(why) for _, why in self._live.left_out]
            try:
                if backup.default_voice:
                    await self._catalog.set_default(backup.default_voice)
            except RequestError as error:
                problems.append(f"The default voice stays as it was. {error}")
        except Exception:
            await asyncio.to_thread(self._decided.unlink, missing_ok=True)
            raise
        await asyncio.to_thread(self._decided.unlink)
        counts = backup.count("voice"), backup.count("chime"), bool(backup.count("lexicon"))
        return Restored(*counts, list(backup.stored), problems)

    def _unpack(self, path: Path, *, replace: bool) -> Backup:
        settings, stored, chosen = self._live.current, self._live.read(), self._live.chosen_voice
        with open_backup(path) as backup:
            format_stored(patched(stored, backup.changes(stored)))
            files = backup.fit(settings, self._library.free_name)
            replaced = self._replaced_settings(stored, backup.stored)
            if chosen and backup.default_voice not in {"", chosen}:
                replaced.append(f"the default voice (now {chosen}; then {backup.default_voice})")
            if (replaced := replaced + files) and not replace:
                more = len(replaced) - _NAMED_CONFLICTS
                names = ", ".join(replaced[:_NAMED_CONFLICTS])
                cause = f"Restoring would replace {names}{f' and {more} more' * (more > 0)}."
                raise ConflictError(cause, "To go on, send it with replace=true.")
            path.replace(self._decided)
            if backup.hidden:
                self._library.hold_names(backup.hidden)
            backup.unpack(settings)
            return backup

    def _replaced_settings(self, stored: Values, theirs: Values) -> list[str]:
        here = {(entry.name, entry.key): entry.value for entry in entries_of(stored)}
        if stored_file(self._live.given).exists():  # Where nothing was ever set, nothing is lost.
            here.setdefault(("quiet_hours", None), "off")
        found = []
        for entry in entries_of(theirs):
            old = here.get((entry.name, entry.key), entry.value)
            if (now := value_in_words(old)) != (then := value_in_words(entry.value)):
                what = in_words(entry.name, entry.key, old)
                found.append(f"{what} (now {shortened(now)}; then {shortened(then)})")
        return found
