"""The one JSON body of speech and jobs: OpenAI's fields, ours, and those of qts."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from wyoming_pockettts.compat.qts.modes import apply_fields
from wyoming_pockettts.compat.qts.shapes import QtsFields
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_TEMPERATURE, MIN_SPEED
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.voices.catalog import VoiceCatalog

OPENAI_MODELS = re.compile(r"tts-1(-hd)?(-\d+)?|gpt-4o-mini-tts(-[\d-]+)?")
OPENAI_VOICES = frozenset(
    {"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx"}
    | {"sage", "shimmer", "verse"}
)

Name = Annotated[str, Field(max_length=500)]
Prose = Annotated[str, Field(max_length=10_000)]
AudioFormat = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]


class Body(BaseModel):
    """JSON from a client. Unknown keys are ignored, as clients of other servers send their own."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class AnyFields(Body):
    """A JSON object whose fields another layer checks. They are in `model_extra`."""

    model_config = ConfigDict(extra="allow")


class VoiceId(Body):
    """OpenAI's other way to name a voice."""

    id: Name


class SpeechBody(QtsFields, Body):
    """What to say, and how."""

    input: str | None = Field(default=None, description="The text.", examples=["Good morning."])
    model: Name | None = Field(default=None, description="A served model, or one of OpenAI's.")
    voice: Name | None = Field(default=None, description="A voice, or one of OpenAI's.")
    instructions: Prose | None = Field(
        default=None, description="A style, for a model that follows one."
    )
    speed: float | None = Field(default=None, ge=MIN_SPEED, le=MAX_SPEED)
    response_format: AudioFormat | None = Field(default=None, description="Default: mp3.")
    stream_format: Literal["audio", "sse"] | None = None
    language: Name | None = Field(default=None, description="Such as de, pt-BR or auto.")
    seed: int | None = Field(default=None, ge=0, lt=2**64)
    temperature: float | None = Field(default=None, ge=0, le=MAX_TEMPERATURE)
    top_k: int | None = Field(default=None, ge=0, lt=2**31)
    top_p: float | None = Field(default=None, ge=0, le=1)
    repetition_penalty: float | None = Field(default=None, ge=0.1, le=10)

    @field_validator("voice", mode="before", json_schema_input_type=Name | VoiceId | None)
    @classmethod
    def _unwrap_voice(cls, voice: object) -> object:
        return voice["id"] if isinstance(voice, dict) and "id" in voice else voice

    @property
    def words(self) -> str:
        return self.text or self.input or ""

    async def to_request(
        self,
        settings: Settings,
        models: Mapping[str, Model],
        catalog: VoiceCatalog,
        upload: Path | None = None,
    ) -> Request:
        if not self.words.strip():
            raise RequestError("There is no text to speak.", "Send it as input.", field="input")
        model = self.model or None
        if model and model not in models and OPENAI_MODELS.fullmatch(model):
            model = None
        request = Request(
            text=self.words,
            model=model,
            voice=await self._voice(catalog),
            language=self.language or None,
            instructions=self.instructions or None,
            speed=self.speed,
            seed=self.seed,
            temperature=self.temperature,
            top_k=self.top_k,
            top_p=self.top_p,
            repetition_penalty=self.repetition_penalty,
            max_frames=self.frames,
        )
        if not (self.qts_conditioning or upload or self.language_id is not None):
            return request
        return await asyncio.to_thread(apply_fields, request, self, upload, settings, models)

    async def _voice(self, catalog: VoiceCatalog) -> str | None:
        name = self.voice
        if name and name.lower() in OPENAI_VOICES:
            # The user may have given one of these names to a voice of their own.
            known = (voice.name for voice in await catalog.listing())
            return next((own for own in known if own.lower() == name.lower()), None)
        return name or None
