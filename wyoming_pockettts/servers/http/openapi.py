"""The OpenAPI document. Imported and built only when it is asked for."""

import re
from types import MappingProxyType
from typing import Any

from pydantic.json_schema import models_json_schema

from wyoming_pockettts.announce.message import ANNOUNCEMENT_SCHEMA, Stop
from wyoming_pockettts.audio.formats import FORMATS
from wyoming_pockettts.jobs.store import JobRecord
from wyoming_pockettts.servers.http.failures import QTS_PREFIX
from wyoming_pockettts.servers.http.jobs import JOBS_PATH
from wyoming_pockettts.servers.http.speech import LexiconBody, NormalizeBody
from wyoming_pockettts.servers.http.speech_body import SpeechBody
from wyoming_pockettts.servers.http.voices import SAMPLE_PART, DefaultVoiceBody
from wyoming_pockettts.version import VERSION
from wyoming_pockettts.voices.store.library import VoiceDetails

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_EXAMPLES = MappingProxyType({"model": "english", "voice": "alba", "job_id": "1"})
_BODIES = (SpeechBody, NormalizeBody, LexiconBody, DefaultVoiceBody, VoiceDetails, Stop)


def document() -> Json:
    """Every route but the web page's files."""
    paths: Json = {}
    for route, operation in (_speech_routes() | _job_routes() | _other_routes()).items():
        method, path = route.split()
        for name in re.findall(r"{(\w+)}", path):
            schema = {"type": "string", "examples": [_EXAMPLES[name]]}
            parameter = {"name": name, "in": "path", "required": True, "schema": schema}
            operation.setdefault("parameters", []).append(parameter)
        error = _json("QtsError" if path.startswith(QTS_PREFIX) else "Error")
        operation["responses"]["default"] = {"description": "An error.", "content": error}
        paths.setdefault(path, {})[method.lower()] = operation
    _, generated = models_json_schema(
        [*((body, "validation") for body in _BODIES), (JobRecord, "serialization")],
        ref_template=_SCHEMAS + "{model}",
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "wyoming-pockettts", "version": VERSION},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": generated["$defs"] | _answers() | {"Announcement": ANNOUNCEMENT_SCHEMA},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _speech_routes() -> Json:
    audio = _raw(*(each.media_type for each in FORMATS.values()))
    voice_form = _form(
        "name",
        name={"type": "string"},
        replace={"enum": ["true", "false"]},
        **{SAMPLE_PART: _file()},
        **{
            name: {"type": "string", "description": field.description}
            for name, field in VoiceDetails.model_fields.items()
        },
    )
    preview_format = {"name": "response_format", "in": "query", "schema": {"enum": list(FORMATS)}}
    return {
        "POST /v1/audio/speech": _operation(
            "Speak a text, streamed as it is made.",
            audio | _raw("text/event-stream"),
            _json("SpeechBody"),
        ),
        "GET /v1/models": _operation("List the served models.", _json("Models")),
        "GET /v1/audio/models": _operation("The same list, for Open WebUI.", _json("Models")),
        "GET /v1/models/{model}": _operation("Describe one model.", _json("Model")),
        "GET /v1/audio/voices": _operation("List the voices.", _json("Voices")),
        "POST /v1/audio/voices": _operation(
            "Add a voice from a sample, a base voice or a design.", _json("Voice"), voice_form
        ),
        "PATCH /v1/audio/voices/{voice}": _operation(
            "Change a stored voice. Null clears a detail.", _json("Voice"), _json("VoiceDetails")
        ),
        "DELETE /v1/audio/voices/{voice}": _operation("Delete a stored voice.", _json("Deleted")),
        "GET /v1/audio/voices/{voice}/preview": _operation(
            "Speak a sample sentence.", audio, parameters=[preview_format]
        ),
        "PUT /v1/audio/default-voice": _operation(
            "Choose the default voice.", _json("Voice"), _json("DefaultVoiceBody")
        ),
    }


def _job_routes() -> Json:
    job, state, created = f"{JOBS_PATH}/{{job_id}}", _json("JobRecord"), _json("JobCreated")
    request = {"type": "string", "description": "A SpeechBody.", "examples": ['{"text": "Hi."}']}
    audio = _operation("Fetch a finished job's audio.", _raw("audio/wav"))
    audio["responses"]["206"] = {"description": "The range.", "content": _raw("audio/wav")}
    return {
        f"POST {JOBS_PATH}": _operation("Submit a long text.", created, _json("SpeechBody")),
        f"POST {JOBS_PATH}/multipart": _operation(
            "Submit a long text with a recording to clone.",
            created,
            _form("request", request=request, ref_wav=_file()),
        ),
        f"GET {job}": _operation("Read a job's state.", state),
        f"GET {job}/audio": audio,
        f"POST {job}/cancel": _operation("Stop a job. It then counts as failed.", state),
        f"DELETE {job}": _operation("Stop a job, and delete it with its audio.", state),
    }


def _other_routes() -> Json:
    replay = {"name": "replay", "in": "query", "schema": {"type": "boolean"}}
    return {
        "POST /v1/normalize": _operation(
            "Show a text as it will be spoken.", _json("Spoken"), _json("NormalizeBody")
        ),
        "GET /v1/lexicon": _operation("Read the lexicon.", _json("Lexicon")),
        "PUT /v1/lexicon": _operation(
            "Replace the lexicon.", _json("Lexicon"), _json("LexiconBody")
        ),
        "POST /v1/announcements": _operation(
            "Queue an announcement.",
            _json("Queued"),
            _json("Announcement") | {"text/plain": {"schema": {"type": "string"}}},
        ),
        "POST /v1/announcements/stop": _operation(
            "Stop one announcement, one target or all.", _json("Stopped"), _json("Stop")
        ),
        "GET /v1/announcements/targets": _operation("List targets and chimes.", _json("Targets")),
        "GET /v1/announcements/events": _operation(
            "Follow the events of announcements. It never ends.",
            _raw("text/event-stream"),
            parameters=[replay],
        ),
        "GET /health": _operation("The state. The details need the key.", _json("Health")),
        "GET /metrics": _operation("Prometheus metrics.", _raw("text/plain")),
    }


def _answers() -> Json:
    text, number, flag = {"type": "string"}, {"type": "number"}, {"type": "boolean"}
    texts, maybe = _list(text), {"type": ["string", "null"]}
    states = ["starting", "downloading", "degraded"]
    model_state = _object(
        name=text, kind=text, languages=texts, state=text, done=number, total=number, error=maybe
    )
    health = _object(
        status={"enum": ["ok", *states]},
        state={"enum": ["ready", *states]},
        cause=maybe,
        speaking=maybe,
        standby=flag,
        models=_list(model_state),
        notices=texts,
        version=text,
        wyoming=_object(host=text, port=number, local_only=flag) | {"type": ["object", "null"]},
        latency=_list(_object(at=number, first_audio_seconds=number)),
        mode=maybe,
        model_dir=maybe,
        queued_or_running_jobs=number,
    )
    target = _object(name=text, kind=text, speaking=flag, queued=number)
    return {
        "Error": _object(error=_object(message=text, type=text, param=maybe, code=text)),
        "QtsError": _object(error=text),
        "Model": _object(
            id=text,
            object=text,
            created=number,
            owned_by=text,
            kind=text,
            languages=texts,
            follows_instructions=flag,
            clones=flag,
        ),
        "Models": _object(object=text, data=_list(_ref("Model")), models=_list(_ref("Model"))),
        "Voice": _object(
            id=text,
            object=text,
            name=text,
            model=text,
            languages=texts,
            description=text,
            licence=text,
            stored=flag,
            details=_ref("VoiceDetails"),
            preview_text=text,
        ),
        "Voices": _object(
            voices=_list(_ref("Voice")),
            default=maybe,
            problems={"type": "object", "additionalProperties": text},
        ),
        "Deleted": _object(id=text, object=text, deleted=flag),
        "JobCreated": _object(job_id=text, status=text, progress_url=text, audio_url=text),
        "Spoken": _object(spoken=text),
        "Lexicon": _object(text=text, problems=texts),
        "Queued": _object(id=text),
        "Stopped": _object(stopped=number),
        "Targets": _object(targets=_list(target), chimes=texts),
        "Health": health | {"required": ["status", "state"]},
    }


def _operation(summary: str, answer: Json, body: Json | None = None, **more: Any) -> Json:
    operation = {"summary": summary, "responses": {"200": {"description": "OK", "content": answer}}}
    return operation | ({"requestBody": {"required": True, "content": body}} if body else {}) | more


def _ref(name: str) -> Json:
    return {"$ref": _SCHEMAS + name}


def _json(name: str) -> Json:
    return {"application/json": {"schema": _ref(name)}}


def _raw(*media_types: str) -> Json:
    return {media_type: {} for media_type in media_types}


def _form(required: str, /, **parts: Json) -> Json:
    return {"multipart/form-data": {"schema": _object(**parts) | {"required": [required]}}}


def _file() -> Json:
    return {"type": "string", "format": "binary"}


def _object(**properties: Any) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}
