"""Routes for voices. Adding and deleting take the calls of OpenAI's client."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any

from aiohttp import web

from wyoming_pockettts.audio.formats import FORMATS
from wyoming_pockettts.errors import NotFoundError, RequestError
from wyoming_pockettts.servers.http.bodies import Bodies
from wyoming_pockettts.servers.http.failures import not_found
from wyoming_pockettts.servers.http.speech_body import AnyFields, Body, Name
from wyoming_pockettts.servers.http.streaming import stream_speech
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.voices.menu import Voice
from wyoming_pockettts.voices.store.library import RECLONE_HINT, VoiceDetails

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


class VoiceRoutes:
    """List, add, change, preview and delete."""

    def __init__(self, service: SpeechService, bodies: Bodies) -> None:
        self._service = service
        self._bodies = bodies

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/audio/voices", self._list),
            web.post("/v1/audio/voices", self._add),
            web.patch("/v1/audio/voices/{voice:[^/]+}", self._change),
            web.delete("/v1/audio/voices/{voice:[^/]+}", self._delete),
            web.get("/v1/audio/voices/{voice:[^/]+}/preview", self._preview, allow_head=False),
            web.put("/v1/audio/default-voice", self._choose_default),
        ]

    async def _list(self, _: web.Request) -> web.Response:
        voices = await self._service.voices()
        default = (await self._service.default_voice()).name if voices else None
        return web.json_response(
            {
                "voices": [_voice_json(voice) for voice in voices],
                "default": default,
                "problems": dict(self._service.library.problems),
            }
        )

    async def _add(self, http: web.Request) -> web.Response:
        async with self._bodies.form(http, SAMPLE_PART, _DETAILS_CHARS) as form:
            fields = form.fields
            name = fields.pop("name", "")
            replace = fields.pop("replace", "false").lower()
            if replace not in {"true", "false"}:
                raise RequestError("replace must be true or false.", "replace")
            # What OpenAI's client sends: its prompt is our design, and the rest tells us nothing.
            if "prompt" in fields:
                fields["design"] = fields.pop("prompt")
            for unused in ("consent", "type", "script_hint"):
                fields.pop(unused, None)
            voice = await self._service.add_voice(
                name, form.upload, VoiceDetails.parse(fields), replace=replace == "true"
            )
        notice = RECLONE_HINT if replace == "true" else None
        created = {"created_at": int(time.time()), "notice": notice}
        return web.json_response(_voice_json(voice) | created)

    async def _change(self, http: web.Request) -> web.Response:
        changes = await self._bodies.json(http, AnyFields, _DETAILS_CHARS)
        details = VoiceDetails.parse(changes.model_extra or {})
        with _named_in_path():
            voice = await self._service.update_voice(http.match_info["voice"], details)
        return web.json_response(_voice_json(voice))

    async def _delete(self, http: web.Request) -> web.Response:
        name = http.match_info["voice"]
        with _named_in_path():
            await self._service.remove_voice(name)
        return web.json_response({"id": name, "object": "audio.voice.deleted", "deleted": True})

    async def _preview(self, http: web.Request) -> web.StreamResponse:
        format_name = http.query.get("response_format", "wav")
        if format_name not in FORMATS:
            raise RequestError(f"Choose a format from: {', '.join(FORMATS)}.", "response_format")
        name = http.match_info["voice"]
        with _named_in_path():
            voice = await self._service.check(Request(text="", voice=name))
        request = Request(text=_preview_text(voice), voice=name)
        return await stream_speech(http, self._service, request, format_name, sse=False)

    async def _choose_default(self, http: web.Request) -> web.Response:
        body = await self._bodies.json(http, DefaultVoiceBody)
        await self._service.set_default_voice(body.voice)
        return web.json_response(_voice_json(await self._service.default_voice()))


@contextmanager
def _named_in_path() -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise not_found(str(error)) from error


def _preview_text(voice: Voice) -> str:
    """Digits are read in the voice's own language, where we have no sentence in it."""
    return _PREVIEWS.get(voice.languages[0], "1, 2, 3, 4, 5.")


def _voice_json(voice: Voice) -> dict[str, Any]:
    return {
        "id": voice.name,
        "object": "audio.voice",
        "name": voice.name,
        "model": voice.model,
        "languages": list(voice.languages),
        "description": voice.description,
        "licence": voice.licence,
        "stored": voice.stored,
        "details": voice.details.given(),
        "preview_text": _preview_text(voice),
    }
