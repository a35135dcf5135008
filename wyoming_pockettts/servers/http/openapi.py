"""The OpenAPI document, made from the routes' own types. Imported only when it is asked for."""

import inspect
import re
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from wyoming_pockettts.compat.qts.shapes import QTS_PREFIX, QtsErrorAnswer
from wyoming_pockettts.servers.http.failures import ErrorAnswer
from wyoming_pockettts.servers.http.routes import Multipart, Route
from wyoming_pockettts.version import VERSION

Json = dict[str, Any]

_PATH_PARAMETER = re.compile(r"{(\w+)(?::[^}]*)?}")
_EXAMPLES = MappingProxyType({"model": "english", "voice": "alba", "job_id": "1"})


def document(routes: Sequence[Route]) -> Json:
    """Describe these routes."""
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
