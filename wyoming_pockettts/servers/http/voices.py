"""Routes for voices. Adding and deleting take the calls of OpenAI's client."""

import time
from dataclasses import dataclass
from types import MappingProxyType
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import GetPydanticSchema

from wyoming_pockettts.audio.formats import FORMATS
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.servers.http.access import Named, is_keyless
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import named_in_path
from wyoming_pockettts.servers.http.routes import Multipart, route
from wyoming_pockettts.servers.http.speech_body import AnyFields, AudioFormat, Body, Name
from wyoming_pockettts.servers.http.streaming import AUDIO_TYPES, stream_speech
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.voices.catalog import VoiceCatalog
from wyoming_pockettts.voices.editing import VoiceEditor
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.store.library import VoiceDetails

SAMPLE_PART = "audio_sample"
_DETAILS_CHARS = 20_000
_PREVIEWS = MappingProxyType(
    {
        "en": "Good evening. The doors are locked, and tomorrow will be sunny.",
        "de": "Guten Abend. Die Türen sind verschlossen, und morgen scheint die Sonne.",
        "es": "Buenas noches. Las puertas están cerradas y mañana hará sol.",
        "fr": "Bonsoir. Les portes sont fermées, et demain il fera beau.",
        "it": "Buonasera. Le porte sono chiuse e domani ci sarà il sole.",
        "ja": "こんばんは。戸締まりは済んでいます。明日は晴れるでしょう。",
        "ko": "안녕하세요. 문은 모두 잠겨 있고, 내일은 맑겠습니다.",
        "nl": "Goedenavond. De deuren zijn op slot en morgen schijnt de zon.",
        "pt": "Boa noite. As portas estão trancadas e amanhã vai fazer sol.",
        "ru": "Добрый вечер. Двери заперты, а завтра будет солнечно.",
        "zh": "晚上好。门都锁好了，明天是晴天。",
    }
)


class DefaultVoiceBody(Body):
    """The voice of requests that name none."""

    voice: Name


class VoiceForm(VoiceDetails):
    """A new voice."""

    name: str
    replace: Literal["true", "false"] = "false"
    audio_sample: bytes = b""


@dataclass
class VoiceInfo:
    """A voice. Its details hold only those that have a value."""

    id: str
    object: str
    name: str
    model: str
    languages: list[str]
    description: str
    licence: str
    stored: bool
    details: Annotated[dict[str, Any], GetPydanticSchema(lambda _, schema: schema(VoiceDetails))]
    preview_text: str


@dataclass
class AddedVoice(VoiceInfo):
    """A voice that was just stored."""

    created_at: int
    notice: str | None
    warnings: list[str]


@dataclass
class VoiceList:
    """`problems` says why a file of the voices folder cannot be used."""

    voices: list[VoiceInfo]
    default: str | None
    problems: dict[str, str]


@dataclass
class VoiceNames:
    """What a client without the key learns."""

    voices: list[Named]


@dataclass
class DeletedVoice:
    """As OpenAI's client expects it."""

    id: str
    object: str
    deleted: bool


class VoiceRoutes:
    """List, add, change, preview and delete."""

    def __init__(
        self, service: SpeechService, catalog: VoiceCatalog, editor: VoiceEditor, bodies: Bodies
    ) -> None:
        self._service, self._catalog, self._editor = service, catalog, editor
        self._bodies = bodies

    @route("GET /v1/audio/voices")
    async def _list(self, http: web.Request) -> VoiceList | VoiceNames:
        """List the voices. Without the key, only their names."""
        voices = await self._catalog.listing()
        if is_keyless(http):
            return VoiceNames([Named(voice.name, voice.name) for voice in voices])
        default = (await self._catalog.find()).name if voices else None
        problems = {name: str(why) for name, why in self._catalog.left_out().items()}
        return VoiceList([_voice_info(voice) for voice in voices], default, problems)

    @route("POST /v1/audio/voices", body=Multipart(VoiceForm))
    async def _add(self, http: web.Request) -> AddedVoice:
        """Add a voice from a sample, a base voice or a design."""
        async with self._bodies.form(http, SAMPLE_PART, _DETAILS_CHARS) as form:
            fields = form.fields
            name = fields.pop("name", "")
            replace = fields.pop("replace", "false").lower()
            if replace not in {"true", "false"}:
                raise RequestError("replace must be true or false.", field="replace")
            # What OpenAI's client sends: its prompt is our design, and the rest tells us nothing.
            if "prompt" in fields:
                fields["design"] = fields.pop("prompt")
            for unused in ("consent", "type", "script_hint"):
                fields.pop(unused, None)
            voice = await self._editor.add(
                name, form.upload, VoiceDetails.parse(fields), replace=replace == "true"
            )
        notice = None
        return AddedVoice(
            **vars(_voice_info(voice)),
            created_at=int(time.time()),
            notice=notice,
            warnings=list(voice.warnings),
        )

    @route("PATCH /v1/audio/voices/{voice:[^/]+}", body=VoiceDetails)
    async def _change(self, http: web.Request) -> VoiceInfo:
        """Change a stored voice. Null clears a detail."""
        changes = await self._bodies.json(http, AnyFields, _DETAILS_CHARS)
        details = VoiceDetails.parse(changes.model_extra or {})
        with named_in_path():
            voice = await self._editor.update(http.match_info["voice"], details)
        return _voice_info(voice)

    @route("DELETE /v1/audio/voices/{voice:[^/]+}")
    async def _delete(self, http: web.Request) -> DeletedVoice:
        """Delete a stored voice."""
        name = http.match_info["voice"]
        with named_in_path():
            await self._editor.remove(name)
        return DeletedVoice(name, "audio.voice.deleted", deleted=True)

    @route(
        "GET /v1/audio/voices/{voice:[^/]+}/preview",
        answer=AUDIO_TYPES,
        query={"response_format": AudioFormat},
        head=False,
    )
    async def _preview(self, http: web.Request) -> web.StreamResponse:
        """Speak a sample sentence."""
        format_name = http.query.get("response_format", "wav")
        if format_name not in FORMATS:
            raise RequestError(
                f"Choose a format from: {', '.join(FORMATS)}.", field="response_format"
            )
        name = http.match_info["voice"]
        with named_in_path():
            voice = await self._service.check(Request(text="", voice=name))
        request = Request(text=_preview_text(voice), voice=name)
        return await stream_speech(http, self._service, request, format_name, sse=False)

    @route("PUT /v1/audio/default-voice", body=DefaultVoiceBody)
    async def _choose_default(self, http: web.Request) -> VoiceInfo:
        """Choose the default voice."""
        body = await self._bodies.json(http, DefaultVoiceBody)
        await self._catalog.set_default(body.voice)
        return _voice_info(await self._catalog.find())


def _preview_text(voice: Voice) -> str:
    """Digits are read in the voice's own language, where we have no sentence in it."""
    return _PREVIEWS.get(voice.languages[0], "1, 2, 3, 4, 5.")


def _voice_info(voice: Voice) -> VoiceInfo:
    return VoiceInfo(
        id=voice.name,
        object="audio.voice",
        name=voice.name,
        model=voice.model,
        languages=list(voice.languages),
        description=voice.description,
        licence=voice.licence,
        stored=voice.stored,
        details=voice.details.given(),
        preview_text=_preview_text(voice),
    )
