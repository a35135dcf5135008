"""Reading request bodies within their limits: JSON into memory, uploads onto the disk."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, TypeVar

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError
from pydantic import BaseModel, ValidationError

from wyoming_pockettts.errors import RequestError, first_fault
from wyoming_pockettts.servers.http.failures import HttpError, too_large
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import PARTIAL_SUFFIX, remove_abandoned

Shape = TypeVar("Shape", bound=BaseModel)

_CHUNK_BYTES = 2**18
_OTHER_FIELDS_BYTES = 2**16
_BYTES_PER_CHARACTER = 12  # An emoji, as two JSON escapes.
_MAX_PARTS = 32
_UPLOADS_AT_ONCE = 4


@dataclass
class Form:
    """A multipart body: its text parts, and where its one file is for now."""

    fields: dict[str, str] = field(default_factory=dict)
    upload: Path | None = None


@dataclass
class _Limit:
    left: int  # Bytes.
    refusal: HttpError

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise self.refusal


class Bodies:
    """Reads the bodies of one server."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = settings.data_dir / "uploads"
        self._uploads = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def read(self, request: web.Request, characters: int = 0) -> bytes:
        """The whole body, which may hold a text of that many characters."""
        size = _byte_limit(characters)
        why = f": a text may have {characters:,} characters" if characters else ""
        limit = _Limit(size, too_large(f"The body is over {size:,} bytes{why}.", "Send less."))
        _check_headers(request, limit)
        return b"".join([chunk async for chunk in self._chunks(request.content.readany, limit)])

    async def json(self, request: web.Request, shape: type[Shape], characters: int = 0) -> Shape:
        return parse(await self.read(request, characters), shape)

    @asynccontextmanager
    async def form(
        self,
        request: web.Request,
        file_part: str,
        characters: int = 0,
        max_mb: int | None = None,
        at: Path | None = None,
    ) -> AsyncIterator[Form]:
        """Read a multipart body. Its file, by default a sample, is deleted when the block ends."""
        if request.content_type != "multipart/form-data":
            raise _unsupported("The body is not a form.", "Send it as multipart/form-data.")
        most_mb = max_mb or self._settings.max_upload_mb
        cause, setting = f"The upload is over {most_mb:,} MiB.", None if max_mb else "max_upload_mb"
        upload = _Limit(most_mb * 2**20, too_large(cause, "Choose a smaller file.", setting))
        size = _byte_limit(characters)
        cause = f"The form is over {size:,} bytes apart from its file."
        text = _Limit(size, too_large(cause, f"Put the file in the part named {file_part}."))
        _check_headers(request, _Limit(upload.left + text.left, upload.refusal))
        path = at or self._folder / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"
        async with self._uploads:
            try:
                yield await self._read_parts(request, file_part, path, text, upload)
            finally:
                with suppress(OSError):
                    await asyncio.to_thread(path.unlink)

    async def _read_parts(
        self, request: web.Request, file_part: str, path: Path, text: _Limit, upload: _Limit
    ) -> Form:
        form = Form()
        with _malformed():
            reader = await request.multipart()
        for _ in range(_MAX_PARTS):
            async with self._patience():
                part = await reader.next()
                if part is None:
                    return form
                if not isinstance(part, BodyPartReader) or not (name := part.name):
                    raise RequestError("Each part of the form must have a name, and no parts.")
            if name == file_part:
                form.upload = path
                await self._store(self._chunks(_part_reader(part), upload), path)
                continue
            content = b"".join([chunk async for chunk in self._chunks(_part_reader(part), text)])
            try:
                form.fields[name] = content.decode()
            except UnicodeDecodeError:
                cause = f"The part {name!r} is not UTF-8 text."
                raise RequestError(cause, f"Name the file's part {file_part}.") from None
        raise too_large(f"The form has over {_MAX_PARTS - 1} parts.")

    async def _store(self, chunks: AsyncIterator[bytes], path: Path) -> None:
        with await asyncio.to_thread(self._create, path) as file:
            async for chunk in chunks:
                await asyncio.to_thread(file.write, chunk)

    def _create(self, path: Path) -> BinaryIO:
        self._folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned(self._folder)
        return path.open("wb")

    async def _chunks(
        self, read: Callable[[], Awaitable[bytes]], limit: _Limit
    ) -> AsyncIterator[bytes]:
        while True:
            async with self._patience():
                chunk = await read()
            if not chunk:
                return
            limit.spend(len(chunk))
            yield chunk

    @asynccontextmanager
    async def _patience(self) -> AsyncIterator[None]:
        """A sender that stalls holds memory or an upload's turn, so it gets the shorter time."""
        seconds = min(self._settings.write_timeout, self._settings.idle_timeout)
        try:
            async with asyncio.timeout(seconds):
                with _malformed():
                    yield
        except TimeoutError:
            message = f"The rest of the body did not come within {seconds:g} s."
            raise HttpError(
                HTTPStatus.REQUEST_TIMEOUT, "timeout", message, "Send it again."
            ) from None


def parse(content: bytes | str, shape: type[Shape]) -> Shape:
    """Read JSON of that shape, or raise RequestError with the field at fault."""
    try:
        return shape.model_validate_json(content, strict=True)
    except ValidationError as error:
        field, reason = first_fault(error)
        raise RequestError(f"{field or 'The body'}: {reason}.", field=field or None) from None


@contextmanager
def _malformed() -> Iterator[None]:
    try:
        yield
    # aiohttp's multipart reader tells of bad input in all these ways.
    except (
        ValueError,
        LookupError,
        RuntimeError,
        AssertionError,
        HttpProcessingError,
        web.RequestPayloadError,
    ) as error:
        raise RequestError("The body is malformed or cut short.", "Send it again.") from error


def _unsupported(cause: str, cure: str) -> HttpError:
    return HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", cause, cure)


def _byte_limit(characters: int) -> int:
    return characters * _BYTES_PER_CHARACTER + _OTHER_FIELDS_BYTES


def _check_headers(request: web.Request, limit: _Limit) -> None:
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise _unsupported("The body is compressed.", "Send it without compression.")
    if (request.content_length or 0) > limit.left:
        raise limit.refusal


def _part_reader(part: BodyPartReader) -> Callable[[], Awaitable[bytes]]:
    async def read() -> bytes:
        chunk = b""
        while not chunk and not part.at_eof():
            chunk = await part.read_chunk(_CHUNK_BYTES)
        return chunk

    return read
