"""The request fields, paths, headers and errors of qts."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

QTS_PREFIX = "/v1/qts/"
JOBS_PATH = f"{QTS_PREFIX}audio/jobs"
RATE_HEADER, FRAMES_HEADER = "x-qts-sample-rate", "x-qts-generated-frames"

_Name = Annotated[str, Field(max_length=500)]
_Prose = Annotated[str, Field(max_length=10_000)]


class QtsConditioning(BaseModel):
    """Who speaks, as qts has it. The paths must lie in the voices folder."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    type: _Name | None = None
    speaker: _Name | None = None
    instruct: _Prose | None = None
    prompt_path: _Prose | None = None
    wav_path: _Prose | None = None
    ref_text: _Prose | None = None


class QtsFields(BaseModel):
    """The fields of a speech request that only a qts client sends."""

    model_config = ConfigDict(defer_build=True)

    text: str | None = Field(default=None, description="qts: the text. It wins over input.")
    language_id: int | None = Field(default=None, description="qts: a Qwen3 language's id.")
    frames: int | None = Field(default=None, ge=1, lt=2**31, description="qts: a cap per piece.")
    qts_conditioning: QtsConditioning | None = None

    def wants_whole_file(self, response_format: str | None) -> bool:
        """Whether a qts client asks. It expects a WAV file with its true length."""
        if response_format is None:
            return any(getattr(self, name) is not None for name in QtsFields.model_fields)
        return response_format == "wav" and self.text is not None


@dataclass
class QtsErrorAnswer:
    """An error in the shape of qts."""

    error: str
