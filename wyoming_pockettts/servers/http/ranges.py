"""Parts of a file, for players that seek and resume."""

from http import HTTPStatus

from aiohttp import web


def select_range(http: web.Request, response: web.StreamResponse, size: int) -> tuple[int, int]:
    """Set the status and headers, and return where to start and stop. A bad range is ignored."""
    try:
        wanted = http.http_range
    except ValueError:
        wanted = slice(None)
    start, stop, _ = wanted.indices(size)
    if start >= stop:
        response.set_status(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
        response.headers["Content-Range"] = f"bytes */{size}"
    elif wanted.start is not None:
        response.set_status(HTTPStatus.PARTIAL_CONTENT)
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    response.headers["Accept-Ranges"] = "bytes"
    response.content_length = max(0, stop - start)
    return start, stop
