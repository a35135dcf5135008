"""Declaring a route of the API once, for both the router and the OpenAPI document."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel

Method = TypeVar("Method", bound=Callable[[Any, web.Request], Awaitable[object]])


@dataclass(frozen=True)
class Route:
    """A handler, and what it takes and gives. `route` explains the fields."""

    method: str
    path: str
    handler: Callable[..., Awaitable[object]]
    body: object
    answer: object
    query: Mapping[str, object]
    head: bool


@dataclass(frozen=True)
class Multipart:
    """A multipart body with the fields of this shape. A field of bytes is a file."""

    shape: type


def route(
    line: str,
    *,
    body: object = None,
    answer: object = None,
    query: Mapping[str, object] | None = None,
    head: bool = True,
) -> Callable[[Method], Method]:
    """Serve a method at `line`, such as "GET /health". Its docstring is the route's summary.

    It returns a response, or a dataclass or model, which is sent as JSON. `body` and `answer`
    only describe: each is a type for JSON, a Multipart, a media type, or a tuple of these.
    `answer` defaults to the method's return type. `query` gives the type of each parameter.
    Without `head`, a GET route refuses HEAD, as one must that starts work or never ends.
    """

    def declare(handler: Method) -> Method:
        method, path = line.split()
        declared = Route(method, path, handler, body, answer, query or {}, head)
        vars(handler).setdefault("routes", []).insert(0, declared)
        return handler

    return declare


ROUTES = web.AppKey("routes", list[Route])


def add_routes(app: web.Application, group: object) -> None:
    """Serve each method of `group` that `route` has marked, in the order of its class."""
    for member in vars(type(group)).values():
        for each in getattr(member, "routes", ()):
            app.setdefault(ROUTES, []).append(each)
            options = {"allow_head": each.head} if each.method == "GET" else {}
            app.add_routes([web.route(each.method, each.path, _bound(each, group), **options)])


def json_answer(content: object, **options: Any) -> web.Response:
    """For a handler that sets the status or headers of its JSON."""
    return web.json_response(text=json.dumps(content, default=_fields), **options)


def _bound(
    declared: Route, group: object
) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def handle(http: web.Request) -> web.StreamResponse:
        answer = await declared.handler(group, http)
        return answer if isinstance(answer, web.StreamResponse) else json_answer(answer)

    return handle


def _fields(value: object) -> Mapping[str, object]:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else vars(value)
