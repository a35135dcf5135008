"""Clone prompts: a voice as the Base model takes it, stored in the protobuf file of `qts`."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_pockettts.engines.qwen.traits import CODEBOOK_SIZE, CODEBOOKS, SAMPLE_RATE
from wyoming_pockettts.errors import VoiceError

SCHEMA_VERSION = 2
MAX_PROMPT_BYTES = 2**20
MAX_REFERENCE_FRAMES = 750  # One minute.
MAX_TRANSCRIPT_CHARS = 1500
# Real values are below 20. Far larger ones overflow inside the model.
_MAX_EMBEDDING_VALUE = 1e4


@dataclass(frozen=True, kw_only=True, eq=False)
class Context:
    """Speech that the model continues from."""

    text: str
    codes: NDArray[np.int32]  # [frames, CODEBOOKS]

    def __post_init__(self) -> None:
        if not 0 < len(self.text.strip()) <= MAX_TRANSCRIPT_CHARS:
            raise ValueError(f"its transcript must have 1 to {MAX_TRANSCRIPT_CHARS} characters")
        if self.codes.ndim != 2 or self.codes.shape[1] != CODEBOOKS:
            raise ValueError(f"its codes must have the shape [frames, {CODEBOOKS}]")
        if not 0 < len(self.codes) <= MAX_REFERENCE_FRAMES:
            raise ValueError(f"its reference must have 1 to {MAX_REFERENCE_FRAMES} frames")
        if self.codes.min() < 0 or self.codes.max() >= CODEBOOK_SIZE:
            raise ValueError(f"its codes must be from 0 to {CODEBOOK_SIZE - 1}")


@dataclass(frozen=True, kw_only=True, eq=False)
class ClonePrompt:
    """A speaker embedding and, for cloning in context, the reference speech itself."""

    embedding: NDArray[np.float32]
    context: Context | None = None
    model_id: str = ""


def read_prompt(path: Path) -> ClonePrompt:
    """Raises VoiceError, naming the file and what is wrong with it."""
    try:
        with path.open("rb") as file:
            return parse_prompt(file.read(MAX_PROMPT_BYTES + 1), path.name)
    except OSError as error:
        raise VoiceError(
            f"Cannot read {path.name}: {error.strerror}.", "Make it readable."
        ) from error


def parse_prompt(content: bytes, name: str = "The file") -> ClonePrompt:
    """Raises VoiceError for anything but a whole and valid prompt."""
    from google.protobuf.message import DecodeError

    if len(content) > MAX_PROMPT_BYTES:
        raise VoiceError(
            f"{name} is over {MAX_PROMPT_BYTES // 2**20} MiB, so it is no clone prompt.",
            "Use the recording itself.",
        )
    try:
        message = _message_class().FromString(content)
        if message.schema_version > SCHEMA_VERSION:
            raise VoiceError(
                f"{name} is a clone prompt of version {message.schema_version}, and this program "
                f"reads version {SCHEMA_VERSION}.",
                "Upgrade this program.",
            )
        return _prompt_of(message)
    except (DecodeError, ValueError) as error:
        reason = "it is not in that format" if isinstance(error, DecodeError) else error
        raise VoiceError(
            f"{name} is not a usable Qwen3 clone prompt: {reason}.", "Make it again from the audio."
        ) from error


def serialize_prompt(prompt: ClonePrompt) -> bytes:
    """The bytes of a `qwen3tts.prompt.VoiceClonePromptV2`."""
    fields: dict[str, Any] = {"x_vector_only_mode": True}
    if context := prompt.context:
        fields = {"icl_mode": True, "ref_text": context.text, "ref_code": _tensor(context.codes)}
    message = _message_class()(
        schema_version=SCHEMA_VERSION,
        source="wyoming-pockettts",
        model_id=prompt.model_id,
        speaker_encoder_sample_rate_hz=SAMPLE_RATE,
        ref_spk_embedding=_tensor(prompt.embedding),
        **fields,
    )
    return bytes(message.SerializeToString())


def _prompt_of(message: Any) -> ClonePrompt:
    if message.schema_version != SCHEMA_VERSION:
        raise ValueError(f"its version is {message.schema_version}, not {SCHEMA_VERSION}")
    if message.icl_mode == message.x_vector_only_mode:
        raise ValueError("exactly one of icl_mode and x_vector_only_mode must be set")
    if message.HasField("ref_code") != message.icl_mode:
        raise ValueError("it must have codes if it is in context, and only then")
    embedding = _array(message.ref_spk_embedding, np.float32, rank=1, name="embedding")
    if not np.all(np.abs(embedding) < _MAX_EMBEDDING_VALUE):
        raise ValueError("its embedding has values that are huge or not numbers")
    context = None
    if message.icl_mode:
        codes = _array(message.ref_code, np.int32, rank=2, name="codes")
        context = Context(text=message.ref_text, codes=codes)
    return ClonePrompt(embedding=embedding, context=context, model_id=message.model_id)


def _array(tensor: Any, dtype: type[np.generic], *, rank: int, name: str) -> NDArray[Any]:
    if len(tensor.shape) != rank or not 0 < len(tensor.values) == math.prod(tensor.shape):
        raise ValueError(f"the shape of its {name} does not fit the values")
    return np.array(tensor.values, dtype).reshape(tuple(tensor.shape))


def _tensor(array: NDArray[Any]) -> dict[str, Any]:
    return {"shape": array.shape, "values": array.ravel().tolist()}


@cache
def _message_class() -> Any:
    """Declared here and not generated, since generated code is tied to protobuf's version."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="prompt.proto", syntax="proto3")
    for name, value_type in (("TensorI32", field.TYPE_SINT32), ("TensorF32", field.TYPE_FLOAT)):
        tensor = file.message_type.add(name=name)
        tensor.field.add(name="shape", number=1, type=field.TYPE_UINT32, label=field.LABEL_REPEATED)
        tensor.field.add(name="values", number=2, type=value_type, label=field.LABEL_REPEATED)
    prompt = file.message_type.add(name="Prompt")
    prompt.field.add(name="schema_version", number=1, type=field.TYPE_UINT32)
    prompt.field.add(name="source", number=2, type=field.TYPE_STRING)
    prompt.field.add(name="model_id", number=3, type=field.TYPE_STRING)
    prompt.field.add(name="speaker_encoder_sample_rate_hz", number=4, type=field.TYPE_UINT32)
    prompt.field.add(name="x_vector_only_mode", number=5, type=field.TYPE_BOOL)
    prompt.field.add(name="icl_mode", number=6, type=field.TYPE_BOOL)
    prompt.field.add(name="ref_text", number=7, type=field.TYPE_STRING)
    prompt.field.add(name="ref_code", number=8, type_name=".TensorI32")
    prompt.field.add(name="ref_spk_embedding", number=9, type_name=".TensorF32")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Prompt"))
