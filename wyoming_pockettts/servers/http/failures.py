"""Errors as HTTP answers: in OpenAI's shape, or in the shape of qts on its routes."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Any, Self

from aiohttp import web
from aiohttp.typedefs import Handler

from wyoming_pockettts.compat.qts.jobs.queue import UnknownJobError
from wyoming_pockettts.compat.qts.shapes import QTS_PREFIX, QtsErrorAnswer
from wyoming_pockettts.errors import (
    BusyError,
    ConflictError,
    LimitError,
    ModelError,
    NotFoundError,
    PocketTTSError,
    RequestError,
    where_is,
)

_LOGGER = logging.getLogger(__name__)

_STORAGE_ERRNOS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES})


@dataclass
class Explained:
    """What is wrong, and what to do. `where` tells a user of this server where `setting` is."""

    cause: str
    cure: str
    setting: str | None
    where: str

    @classmethod
    def of(cls, error: PocketTTSError) -> Self:
        return cls(error.cause, error.cure, error.setting, where_is(error.setting))


@dataclass
class ErrorDetails(Explained):
    """`message` is the three sentences in one. `param` names the field at fault, if one is."""

    message: str
    type: str
    param: str | None
    code: str


@dataclass
class ErrorAnswer:
    """An error in OpenAI's shape."""

    error: ErrorDetails


class HttpError(PocketTTSError):
    """A refusal with its HTTP status."""

    def __init__(
        self,
        status: HTTPStatus,
        code: str,
        cause: str,
        cure: str = "",
        *,
        setting: str | None = None,
    ) -> None:
        super().__init__(cause, cure, setting=setting)
        self.status = status
        self.code = code

    @classmethod
    def of(cls, error: PocketTTSError, status: HTTPStatus, code: str | None = None) -> Self:
        made = cls(status, code or error.code, error.cause, error.cure, setting=error.setting)
        made.field = error.field
        return made

    def as_json(self) -> dict[str, Any]:
        details = ErrorDetails(
            **vars(Explained.of(self)),
            message=str(self),
            type="invalid_request_error" if self.status < 500 else "server_error",
            param=self.field,
            code=self.code,
        )
        return asdict(ErrorAnswer(details))


def not_found(cause: str, cure: str = "") -> HttpError:
    """For what the path names. An unknown name in a body is a bad request instead."""
    return HttpError(HTTPStatus.NOT_FOUND, NotFoundError.code, cause, cure)


@contextmanager
def named_in_path() -> Iterator[None]:
    """Answer 404 for what the block does not find."""
    try:
        yield
    except NotFoundError as error:
        raise not_found(error.cause, error.cure) from error


def too_large(cause: str, cure: str = "", setting: str | None = None) -> HttpError:
    """For a body past its limit."""
    return HttpError(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE, LimitError.code, cause, cure, setting=setting
    )


def explain(error: Exception) -> HttpError:
    """What to tell the client. A fault that is not the client's is logged here."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, NotFoundError) and error.field == "model":
        return HttpError.of(error, HTTPStatus.NOT_FOUND, "model_not_found")
    if isinstance(error, PocketTTSError):
        return HttpError.of(error, _status_of(error))
    if isinstance(error, OSError) and error.errno in _STORAGE_ERRNOS:
        cause = f"The server cannot store this: {error.strerror}."
        cure = "Check the free space and the permissions of its data folder."
        _LOGGER.error("%s %s (%s)", cause, cure, error)
        return HttpError(HTTPStatus.INSUFFICIENT_STORAGE, "storage_failed", cause, cure)
    _LOGGER.error("An HTTP request failed unexpectedly.", exc_info=error)
    cause, cure = "The server failed unexpectedly.", "Its log has the details."
    return HttpError(HTTPStatus.INTERNAL_SERVER_ERROR, "internal_error", cause, cure)


def _status_of(error: PocketTTSError) -> HTTPStatus:
    if isinstance(error, UnknownJobError):
        return HTTPStatus.NOT_FOUND
    if isinstance(error, ConflictError):
        return HTTPStatus.CONFLICT
    if isinstance(error, RequestError):
        return HTTPStatus.BAD_REQUEST
    if isinstance(error, BusyError | ModelError):
        return HTTPStatus.SERVICE_UNAVAILABLE
    if getattr(error.__cause__, "errno", None) in _STORAGE_ERRNOS:
        return HTTPStatus.INSUFFICIENT_STORAGE
    return HTTPStatus.INTERNAL_SERVER_ERROR


@web.middleware
async def answer_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn any exception into an answer. Once audio has left, only a cut connection can tell."""
    headers = {}
    try:
        return await handler(request)
    except web.HTTPError as error:  # From the router.
        status = HTTPStatus(error.status)
        cause = f"{status.phrase}: {request.method} {request.rel_url.raw_path}."
        failure = HttpError(status, status.name.lower(), cause, "See openapi.json.")
        if "Allow" in error.headers:
            headers["Allow"] = error.headers["Allow"]
    except ConnectionError:
        raise
    except Exception as error:
        failure = explain(error)
        if request.writer.output_size:
            _LOGGER.warning("Cut off an HTTP answer: %s", failure)
            raise ConnectionAbortedError from error
    if failure.status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    if failure.code == BusyError.code:
        headers["Retry-After"] = "1"
    if not request.path.startswith(QTS_PREFIX):
        return web.json_response(failure.as_json(), status=failure.status, headers=headers)
    # There, 404 means an unknown job and nothing else.
    status = HTTPStatus.BAD_REQUEST if failure.field else failure.status
    return web.json_response(asdict(QtsErrorAnswer(str(failure))), status=status, headers=headers)
