"""Sending speech as it is made: as plain audio, or as server-sent events."""

import base64
import json
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from aiohttp import web

from wyoming_pockettts.audio.formats import FORMATS, encode_stream
from wyoming_pockettts.compat.qts.shapes import RATE_HEADER
from wyoming_pockettts.servers.http.failures import explain
from wyoming_pockettts.speech.request import Playing, Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.speech.stream import Speech

OPENAI_PCM_RATE = 24_000
AUDIO_TYPES = tuple(each.media_type for each in FORMATS.values())
# The second header keeps nginx from holding a stream back.
EVENT_HEADERS = (("Content-Type", "text/event-stream"), ("X-Accel-Buffering", "no"))
_MAX_HEADER_CHARS = 600


def event(content: Mapping[str, Any]) -> bytes:
    """One server-sent event."""
    return f"data: {json.dumps(content)}\n\n".encode()


async def stream_speech(
    http: web.Request, service: SpeechService, request: Request, format_name: str, *, sse: bool
) -> web.StreamResponse:
    """The answer starts with the first audio, so that any error before it has its status."""
    if format_name == "pcm":  # It has no header that could tell of another rate.
        request = replace(request, sample_rate=OPENAI_PCM_RATE)
    response = web.StreamResponse(headers=EVENT_HEADERS)
    if not sse:
        response.content_type = FORMATS[format_name].media_type
    try:
        async with (
            service.speak(replace(request, playing=Playing.STREAM)) as speech,
            aclosing(encode_stream(speech, speech.sample_rate, format_name)) as chunks,
        ):
            async for chunk in chunks:
                if not response.prepared:
                    response.headers.update(speech_headers(speech))
                    await response.prepare(http)
                if chunk:
                    await response.write(_delta(chunk) if sse else chunk)
    except Exception as error:
        if not (sse and response.prepared) or isinstance(error, ConnectionError):
            raise
        await response.write(event({"type": "error", **explain(error).as_json()}))
        return response
    if sse:
        characters = len(request.text) if isinstance(request.text, str) else 0
        usage = {
            "input_tokens": characters,
            "output_tokens": speech.frames,
            "total_tokens": characters + speech.frames,
        }
        done = {"type": "speech.audio.done", "usage": usage, "notices": speech.notices}
        await response.write(event(done))
    return response


def speech_headers(speech: Speech) -> dict[str, str]:
    """Who really speaks, and what was done differently than asked."""
    texts = {
        "X-Speech-Voice": speech.voice.name,
        "X-Speech-Model": speech.voice.model,
        "X-Speech-Notice": " ".join(speech.notices),
    }
    return {
        RATE_HEADER: str(speech.sample_rate),
        **{
            name: quote(text[:_MAX_HEADER_CHARS], safe=" @/',.:()", errors="replace")
            for name, text in texts.items()
            if text
        },
    }


def _delta(chunk: bytes) -> bytes:
    return event({"type": "speech.audio.delta", "audio": base64.b64encode(chunk).decode()})
