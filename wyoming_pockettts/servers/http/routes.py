"""Declaring a route of the API once, for both the router and the OpenAPI document."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar, get_type_hints

from aiohttp import web
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from wyoming_pockettts.compat.qts.shapes import QTS_PREFIX, QtsErrorAnswer
from wyoming_pockettts.servers.http.failures import ErrorAnswer
from wyoming_pockettts.version import VERSION

Method = TypeVar("Method", bound=Callable[[Any, web.Request], Awaitable[object]])
Json = dict[str, Any]

_PATH_PARAMETER = re.compile(r"{(\w+)(?::[^}]*)?}")
_EXAMPLES = MappingProxyType({"model": "english", "voice": "alba", "job_id": "1"})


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


def openapi_document(routes: Sequence[Route]) -> Json:
    """Describe these routes, from their own types."""
    schemas = _Schemas()
    paths: Json = {}
    for route in routes:
        path = _PATH_PARAMETER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "wyoming-pockettts", "version": VERSION},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": schemas.generate(),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


class _Schemas:
    """Hands out empty schemas and fills them in together, so that they share their definitions."""

    def __init__(self) -> None:
        self._wanted: list[tuple[Json, JsonSchemaMode, TypeAdapter[Any]]] = []

    def of(self, shape: Any, mode: JsonSchemaMode) -> Json:
        schema: Json = {}
        self._wanted.append((schema, mode, TypeAdapter(shape)))
        return schema

    def content(self, shapes: object, mode: JsonSchemaMode) -> Json:
        content: Json = {}
        for shape in shapes if isinstance(shapes, tuple) else (shapes,):
            if isinstance(shape, str):
                content[shape] = {"schema": {"type": "string"}} if shape == "text/plain" else {}
            elif isinstance(shape, Multipart):
                content["multipart/form-data"] = {"schema": self.of(shape.shape, mode)}
            else:
                content["application/json"] = {"schema": self.of(shape, mode)}
        return content

    def generate(self) -> object:
        made, shared = TypeAdapter.json_schemas(
            [(index, mode, adapter) for index, (_, mode, adapter) in enumerate(self._wanted)],
            ref_template="#/components/schemas/{model}",
        )
        for (index, _), schema in made.items():
            self._wanted[index][0].update(schema)
        return shared["$defs"]


def _operation(route: Route, schemas: _Schemas) -> Json:
    answer = route.answer or get_type_hints(route.handler)["return"]
    error = QtsErrorAnswer if route.path.startswith(QTS_PREFIX) else ErrorAnswer
    parameters: list[Json] = [
        {"name": name, "in": "query", "schema": schemas.of(shape, "validation")}
        for name, shape in route.query.items()
    ]
    for name in _PATH_PARAMETER.findall(route.path):
        schema = {"type": "string", "examples": [_EXAMPLES.get(name, name)]}
        parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
    operation = {
        "summary": (inspect.getdoc(route.handler) or "").partition("\n")[0],
        "parameters": parameters,
        "responses": {
            status: {"description": meaning, "content": schemas.content(shape, "serialization")}
            for status, meaning, shape in (("200", "OK", answer), ("default", "An error.", error))
        },
    }
    if route.body:
        content = schemas.content(route.body, "validation")
        operation["requestBody"] = {"required": True, "content": content}
    return operation
