"""Routes for speech, for models, and for how text is read."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace

from aiohttp import web
from pydantic import Field

from wyoming_pockettts.compat.qts.shapes import JOBS_PATH
from wyoming_pockettts.compat.qts.whole_files import WholeFiles
from wyoming_pockettts.engines.base import ANY_RECORDING, Model
from wyoming_pockettts.errors import LimitError, NotFoundError, PocketTTSError
from wyoming_pockettts.servers.http.access import Named, is_keyless
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import Explained
from wyoming_pockettts.servers.http.routes import route
from wyoming_pockettts.servers.http.speech_body import OPENAI_MODELS, Body, Name, SpeechBody
from wyoming_pockettts.servers.http.streaming import AUDIO_TYPES, speech_headers, stream_speech
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.plan import text_language
from wyoming_pockettts.speech.reading import text_too_long
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.text.rules import TextRules
from wyoming_pockettts.voices.catalog import VoiceCatalog


class NormalizeBody(Body):
    """A text to show as it will be spoken."""

    input: str = Field(examples=["It is 21.5 °C."])
    voice: Name | None = None
    language: Name | None = Field(default=None, description="Default: that of the voice.")


@dataclass
class Spoken:
    """A text as it will be spoken."""

    spoken: str


@dataclass
class ModelInfo:
    """A served model."""

    id: str
    object: str
    created: int
    owned_by: str
    kind: str
    languages: list[str]
    follows_instructions: bool
    clones: bool
    clone_obstacle: str | None
    clone_problem: Explained | None  # The same, in parts.


@dataclass
class ModelList:
    """OpenAI's clients read `data`, and Open WebUI reads `models`."""

    object: str
    data: list[ModelInfo]
    models: list[ModelInfo]


@dataclass
class ModelNames:
    """What a client without the key learns."""

    models: list[Named]


class SpeechRoutes:
    """OpenAI's speech and models, and the text as it will be spoken."""

    def __init__(  # noqa: PLR0913
        self,
        live: LiveSettings,
        service: SpeechService,
        bodies: Bodies,
        *,
        models: Mapping[str, Model],
        catalog: VoiceCatalog,
        rules: TextRules,
    ) -> None:
        self._live, self._service, self._models = live, service, models
        self._catalog, self._rules = catalog, rules
        self._bodies = bodies
        self._whole_files = WholeFiles(service, speech_headers)

    @route("POST /v1/audio/speech", body=SpeechBody, answer=(*AUDIO_TYPES, "text/event-stream"))
    async def _speak(self, http: web.Request) -> web.StreamResponse:
        """Speak a text, streamed as it is made."""
        limit = self._live.current.max_text_chars
        try:
            body = await self._bodies.json(http, SpeechBody, limit)
            if len(body.words) > limit:
                raise text_too_long(limit)
        except PocketTTSError as error:
            if error.code == LimitError.code:
                error.cure += f" A long text can be a job: POST it to {JOBS_PATH}."
            raise
        request = await body.to_request(self._live.current, self._models, self._catalog)
        if body.stream_format is None and body.wants_whole_file(body.response_format):
            return await self._whole_files.answer(http, request)
        format_name = body.response_format or "mp3"
        sse = body.stream_format == "sse"
        return await stream_speech(http, self._service, request, format_name, sse=sse)

    @route("GET /v1/models")
    @route("GET /v1/audio/models")  # Where Open WebUI asks.
    async def _list_models(self, http: web.Request) -> ModelList | ModelNames:
        """List the served models. Without the key, /v1/audio/models gives only their names."""
        if is_keyless(http):
            return ModelNames([Named(name, name) for name in self._models])
        models = await asyncio.to_thread(list, map(_model_info, self._models.values()))
        return ModelList("list", models, models)

    @route("GET /v1/models/{model:.+}")
    async def _show_model(self, http: web.Request) -> ModelInfo:
        """Describe one model. One of OpenAI's names means that of the default voice."""
        name, models = http.match_info["model"], self._models
        if name not in models and OPENAI_MODELS.fullmatch(name):
            return replace(
                await asyncio.to_thread(_model_info, self._catalog.default_model()), id=name
            )
        if name not in models:
            choices = ", ".join(models)
            raise NotFoundError(
                f"There is no model {name!r}.", f"Choose from: {choices}.", field="model"
            )
        return await asyncio.to_thread(_model_info, models[name])

    @route("POST /v1/normalize", body=NormalizeBody)
    async def _normalize(self, http: web.Request) -> Spoken:
        """Show a text as it will be spoken."""
        settings = self._live.current
        limit = settings.max_text_chars
        body = await self._bodies.json(http, NormalizeBody, limit)
        if len(body.input) > limit:
            raise text_too_long(limit)
        voice = await self._service.check(Request(text=body.input, voice=body.voice))
        spoken = await asyncio.to_thread(
            self._rules.preview,
            body.input,
            text_language(body.language, voice, settings),
            max_pause=settings.max_pause,
            max_nesting=settings.max_nesting,
        )
        return Spoken(spoken)


def _model_info(model: Model) -> ModelInfo:
    """Blocks: whether Pocket can clone depends on its files."""
    obstacle = model.refusal(ANY_RECORDING)
    return ModelInfo(
        id=model.name,
        object="model",
        created=0,
        owned_by=model.attribution.name,
        kind=model.kind,
        languages=list(model.languages),
        follows_instructions=model.follows_instructions,
        clones=obstacle is None,
        clone_obstacle=str(obstacle) if obstacle else None,
        clone_problem=Explained.of(obstacle) if obstacle else None,
    )
