"""Routes for voices. Adding and deleting take the calls of OpenAI's client."""

import time
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Annotated, Any, Literal

from aiohttp import web
from pydantic import GetPydanticSchema

from wyoming_pockettts.audio.formats import FORMATS
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.servers.http.access import Named, is_keyless
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import Explained, named_in_path
from wyoming_pockettts.servers.http.routes import Multipart, route
from wyoming_pockettts.servers.http.speech_body import AnyFields, AudioFormat, Body, Name
from wyoming_pockettts.servers.http.streaming import AUDIO_TYPES, stream_speech
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.voices.catalog import VoiceCatalog, language_fault
from wyoming_pockettts.voices.editing import VoiceEditor
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.resolver import VoiceResolver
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


Details = Annotated[dict[str, Any], GetPydanticSchema(lambda _, schema: schema(VoiceDetails))]


class DefaultVoiceBody(Body):
    """The voice of requests that name none."""

    voice: Name


class VoiceForm(VoiceDetails):
    """A new voice. With `replace` as existing, only a voice that is still there is replaced."""

    name: str
    replace: Literal["true", "false", "existing"] = "false"
    audio_sample: bytes = b""


@dataclass
class VoiceInfo:
    """A voice. Its `details` are its own, and `inherited` those that its base lends.

    `stand_in` is the voice that speaks in its place just now, and may be a `standby`.
    """

    id: str
    object: str
    name: str
    model: str
    languages: list[str]
    description: str
    licence: str
    stored: bool
    details: Details
    inherited: Details
    stand_in: str | None
    standby: bool
    preview_text: str


@dataclass
class AddedVoice(VoiceInfo):
    """A voice that was just stored."""

    created_at: int
    notice: str | None
    warnings: list[str]


@dataclass
class UnavailableVoice(Explained):
    """A stored voice that no served model can speak. It can be deleted."""

    id: str
    name: str


@dataclass
class VoiceList:
    """`problems` says why a file of the voices folder cannot be used."""

    voices: list[VoiceInfo]
    default: str | None
    problems: dict[str, str]
    unavailable: list[UnavailableVoice]


@dataclass
class VoiceNames:
    """What a client without the key learns."""

    voices: list[Named]


@dataclass
class DeletedVoice:
    """As OpenAI's client expects it. `default` is the default voice from now on."""

    id: str
    object: str
    deleted: bool
    default: str | None


class VoiceRoutes:
    """List, add, change, preview and delete."""

    def __init__(
        self,
        service: SpeechService,
        catalog: VoiceCatalog,
        resolver: VoiceResolver,
        editor: VoiceEditor,
        bodies: Bodies,
    ) -> None:
        self._service, self._catalog, self._resolver = service, catalog, resolver
        self._editor, self._bodies = editor, bodies

    @route("GET /v1/audio/voices")
    async def _list(self, http: web.Request) -> VoiceList | VoiceNames:
        """List the voices. Without the key, only the names of those that come with a model."""
        voices = await self._catalog.listing()
        if is_keyless(http):
            return VoiceNames([Named(v.name, v.name) for v in voices if not v.stored])
        refusals = self._catalog.menu.refusals
        left_out = self._catalog.left_out().items()
        listed = {voice.name: voice for voice in voices}
        standbys = {
            other.name: listed.get(other.name) or replace(other, details=VoiceDetails())
            for voice in voices
            if (other := self._speaker_for(voice)).attribution != voice.attribution
        }
        return VoiceList(
            voices=[
                self._info(v, standby=v.name in standbys) for v in (standbys | listed).values()
            ],
            default=await self._default(),
            problems={name: str(why) for name, why in left_out if name not in refusals},
            unavailable=[
                UnavailableVoice(**vars(Explained.of(why)), id=name, name=name)
                for name, why in refusals.items()
            ],
        )

    @route("POST /v1/audio/voices", body=Multipart(VoiceForm))
    async def _add(self, http: web.Request) -> AddedVoice:
        """Add a voice from a sample, a base voice or a design."""
        async with self._bodies.form(http, SAMPLE_PART, _DETAILS_CHARS) as form:
            fields = form.fields
            name = fields.pop("name", "")
            replacing = fields.pop("replace", "false").lower()
            if replacing not in {"true", "false", "existing"}:
                raise RequestError("replace must be true, false or existing.", field="replace")
            # What OpenAI's client sends: its prompt is our design, and the rest tells us nothing.
            if "prompt" in fields:
                fields["design"] = fields.pop("prompt")
            for unused in ("consent", "type", "script_hint"):
                fields.pop(unused, None)
            if replacing == "existing":
                with named_in_path():
                    await self._editor.require(name)
            details = VoiceDetails.parse(fields)
            voice = await self._editor.add(name, form.upload, details, replace=replacing != "false")
        fault = language_fault(voice, details.language and base_language(details.language))
        notice = (
            f"No model for its language is served, so {voice.model} speaks it." if fault else None
        )
        return AddedVoice(
            **vars(self._info(voice)),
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
        return self._info(voice)

    @route("DELETE /v1/audio/voices/{voice:[^/]+}")
    async def _delete(self, http: web.Request) -> DeletedVoice:
        """Delete a stored voice."""
        name = http.match_info["voice"]
        with named_in_path():
            await self._editor.remove(name)
        return DeletedVoice(
            name, "audio.voice.deleted", deleted=True, default=await self._default()
        )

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
        return self._info(await self._catalog.find())

    async def _default(self) -> str | None:
        return (await self._catalog.find()).name if self._catalog.menu.languages else None

    def _speaker_for(self, voice: Voice) -> Voice:
        return self._resolver.foresee(self._resolver.answer_with(voice)).voice

    def _info(self, voice: Voice, *, standby: bool = False) -> VoiceInfo:
        details, other = voice.details.given(), voice if standby else self._speaker_for(voice)
        return VoiceInfo(
            id=voice.name,
            object="audio.voice",
            name=voice.name,
            model=voice.model,
            languages=list(voice.languages),
            description=voice.description,
            licence=voice.licence,
            stored=voice.stored,
            details={key: value for key, value in details.items() if key not in voice.inherited},
            inherited={key: value for key, value in details.items() if key in voice.inherited},
            stand_in=None if other is voice else other.name,
            standby=standby,
            preview_text=_preview_text(voice),
        )


def _preview_text(voice: Voice) -> str:
    """Digits are read in the voice's own language, where we have no sentence in it."""
    return _PREVIEWS.get(voice.languages[0], "1, 2, 3, 4, 5.")
