"""Routes for speech, for models, and for how text is read."""

import asyncio
from typing import Any

from aiohttp import web
from pydantic import Field

from wyoming_pockettts.engines.base import ANY_RECORDING, Model
from wyoming_pockettts.errors import NotFoundError
from wyoming_pockettts.files import MAX_USER_FILE_BYTES
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.speech_body import Body, Name, SpeechBody
from wyoming_pockettts.servers.http.streaming import stream_speech
from wyoming_pockettts.servers.http.whole_files import WholeFiles
from wyoming_pockettts.speech.plan import text_language
from wyoming_pockettts.speech.reading import text_too_long
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService

# A body has room for twelve bytes a character, so this admits the largest file even if escaped.
_LEXICON_CHARS = MAX_USER_FILE_BYTES // 4


class NormalizeBody(Body):
    """A text to show as it will be spoken."""

    input: str = Field(examples=["It is 21.5 °C."])
    voice: Name | None = None
    language: Name | None = Field(default=None, description="Default: that of the voice.")


class LexiconBody(Body):
    """The whole lexicon file."""

    text: str


class SpeechRoutes:
    """OpenAI's speech and models."""

    def __init__(self, service: SpeechService, bodies: Bodies) -> None:
        self._service = service
        self._bodies = bodies
        self._whole_files = WholeFiles(service)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/audio/speech", self._speak),
            web.get("/v1/models", self._list_models),
            web.get("/v1/models/{model:.+}", self._show_model),
            web.get("/v1/audio/models", self._list_models),  # Where Open WebUI asks.
        ]

    async def _speak(self, http: web.Request) -> web.StreamResponse:
        body = await self._bodies.json(http, SpeechBody, self._service.settings.max_text_chars)
        request = await body.to_request(self._service)
        if body.wants_whole_file:
            return await self._whole_files.answer(http, request)
        format_name = body.response_format or "mp3"
        sse = body.stream_format == "sse"
        return await stream_speech(http, self._service, request, format_name, sse=sse)

    async def _list_models(self, _: web.Request) -> web.Response:
        models = await asyncio.to_thread(list, map(_model_json, self._service.models.values()))
        return web.json_response({"object": "list", "data": models, "models": models})

    async def _show_model(self, http: web.Request) -> web.Response:
        name, models = http.match_info["model"], self._service.models
        if name not in models:
            choices = ", ".join(models)
            raise NotFoundError(f"There is no model {name!r}. Choose from: {choices}.", "model")
        return web.json_response(await asyncio.to_thread(_model_json, models[name]))


class TextRoutes:
    """The lexicon, and the text as it will be spoken."""

    def __init__(self, service: SpeechService, bodies: Bodies) -> None:
        self._service = service
        self._bodies = bodies

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/normalize", self._normalize),
            web.get("/v1/lexicon", self._read_lexicon),
            web.put("/v1/lexicon", self._write_lexicon),
        ]

    async def _normalize(self, http: web.Request) -> web.Response:
        settings = self._service.settings
        limit = settings.max_text_chars
        body = await self._bodies.json(http, NormalizeBody, limit)
        if len(body.input) > limit:
            raise text_too_long(limit)
        voice = await self._service.check(Request(text="", voice=body.voice))
        spoken = await asyncio.to_thread(
            self._service.rules.preview,
            body.input,
            text_language(body.language, voice, settings),
            max_pause=settings.max_pause,
            max_nesting=settings.max_nesting,
        )
        return web.json_response({"spoken": spoken})

    async def _read_lexicon(self, _: web.Request) -> web.Response:
        lexicon = self._service.rules.lexicon
        text, problems = await asyncio.to_thread(lambda: (lexicon.read(), lexicon.problems()))
        return web.json_response({"text": text, "problems": problems})

    async def _write_lexicon(self, http: web.Request) -> web.Response:
        body = await self._bodies.json(http, LexiconBody, _LEXICON_CHARS)
        await asyncio.to_thread(self._service.rules.lexicon.write, body.text)
        return await self._read_lexicon(http)


def _model_json(model: Model) -> dict[str, Any]:
    """Blocks: whether Pocket can clone depends on its files."""
    return {
        "id": model.name,
        "object": "model",
        "created": 0,
        "owned_by": model.attribution.name,
        "kind": model.kind,
        "languages": list(model.languages),
        "follows_instructions": model.follows_instructions,
        "clones": model.refusal(ANY_RECORDING) is None,
    }
