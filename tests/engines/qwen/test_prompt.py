import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from hypothesis import given, settings
from hypothesis import strategies as st

from wyoming_pockettts.engines.qwen.prompt import (
    MAX_PROMPT_BYTES,
    ClonePrompt,
    Context,
    parse_prompt,
    read_prompt,
    serialize_prompt,
)
from wyoming_pockettts.errors import VoiceError

# What protoc makes of the schema that qts publishes.
SCHEMA = """
name: "voice_clone_prompt.proto" package: "qwen3tts.prompt" syntax: "proto3"
message_type { name: "TensorI32"
  field { name: "shape" number: 1 label: LABEL_REPEATED type: TYPE_UINT32 }
  field { name: "values" number: 2 label: LABEL_REPEATED type: TYPE_SINT32 } }
message_type { name: "TensorF32"
  field { name: "shape" number: 1 label: LABEL_REPEATED type: TYPE_UINT32 }
  field { name: "values" number: 2 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "VoiceClonePromptV2"
  field { name: "schema_version" number: 1 type: TYPE_UINT32 }
  field { name: "source" number: 2 type: TYPE_STRING }
  field { name: "model_id" number: 3 type: TYPE_STRING }
  field { name: "speaker_encoder_sample_rate_hz" number: 4 type: TYPE_UINT32 }
  field { name: "x_vector_only_mode" number: 5 type: TYPE_BOOL }
  field { name: "icl_mode" number: 6 type: TYPE_BOOL }
  field { name: "ref_text" number: 7 type: TYPE_STRING }
  field { name: "ref_code" number: 8 type: TYPE_MESSAGE type_name: "TensorI32" }
  field { name: "ref_spk_embedding" number: 9 type: TYPE_MESSAGE type_name: "TensorF32" } }
"""
POOL = descriptor_pool.DescriptorPool()
POOL.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
Published = message_factory.GetMessageClass(
    POOL.FindMessageTypeByName("qwen3tts.prompt.VoiceClonePromptV2")
)
CODES = np.arange(2000, 2048, dtype=np.int32).reshape(3, 16)
EMBEDDING_ONLY = {"icl_mode": False, "x_vector_only_mode": True, "ref_code": None, "ref_text": ""}


def published(**changes):
    fields = {
        "schema_version": 2,
        "source": "wyoming-pockettts",
        "model_id": "Qwen/Base",
        "speaker_encoder_sample_rate_hz": 24000,
        "icl_mode": True,
        "ref_text": "Grüße 你好",
        "ref_code": {"shape": [3, 16], "values": CODES.ravel().tolist()},
        "ref_spk_embedding": {"shape": [3], "values": [0.5, -1.25, 8]},
    }
    return Published(**fields | changes)


def test_a_prompt_is_written_as_the_published_schema_says():
    prompt = ClonePrompt(
        embedding=np.array([0.5, -1.25, 8], np.float32),
        context=Context(text="Grüße 你好", codes=CODES),
        model_id="Qwen/Base",
    )
    assert Published.FromString(serialize_prompt(prompt)) == published()


@pytest.mark.parametrize("changes", [{}, EMBEDDING_ONLY])
def test_a_published_prompt_round_trips_byte_for_byte(changes):
    content = published(**changes).SerializeToString()
    prompt = parse_prompt(content)
    assert prompt.embedding.tolist() == [0.5, -1.25, 8]
    assert (prompt.context is None) == bool(changes)
    assert serialize_prompt(prompt) == content


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"schema_version": 3}, "version 3.*Upgrade"),
        ({"schema_version": 1}, "version is 1"),
        ({"x_vector_only_mode": True}, "exactly one"),
        ({"icl_mode": False}, "exactly one"),
        ({"ref_code": None}, "must have codes"),
        ({"icl_mode": False, "x_vector_only_mode": True}, "only then"),
        ({"ref_text": " "}, "transcript"),
        ({"ref_spk_embedding": None}, "shape of its embedding"),
        ({"ref_spk_embedding": {"shape": [1, 1], "values": [1]}}, "shape of its embedding"),
        ({"ref_spk_embedding": {"shape": [1], "values": [float("nan")]}}, "not numbers"),
        ({"ref_code": {"shape": [2**32 - 1, 16], "values": [1]}}, "shape of its codes"),
        ({"ref_code": {"shape": [16, 3], "values": [1] * 48}}, r"\[frames, 16\]"),
        ({"ref_code": {"shape": [1, 16], "values": [2048] * 16}}, "0 to 2047"),
        ({"ref_code": {"shape": [1, 16], "values": [-1] * 16}}, "0 to 2047"),
        ({"ref_code": {"shape": [751, 16], "values": [1] * 751 * 16}}, "750 frames"),
    ],
)
def test_an_invalid_prompt_is_refused_with_the_reason(changes, reason):
    with pytest.raises(VoiceError, match=f"anna.pb .*{reason}"):
        parse_prompt(published(**changes).SerializeToString(), "anna.pb")


def test_a_huge_or_missing_file_is_refused(tmp_path):
    (tmp_path / "huge.pb").write_bytes(bytes(MAX_PROMPT_BYTES + 1))
    with pytest.raises(VoiceError, match="over 1 MiB"):
        read_prompt(tmp_path / "huge.pb")
    with pytest.raises(VoiceError, match="Cannot read gone"):
        read_prompt(tmp_path / "gone.pb")


def test_a_file_cut_short_is_never_taken_for_whole():
    content = published().SerializeToString()
    for length in range(len(content)):
        with pytest.raises(VoiceError):
            parse_prompt(content[:length])


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.integers(0, 200), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_file_is_refused_or_still_valid(position, removed, inserted):
    content = published().SerializeToString()
    try:
        prompt = parse_prompt(content[:position] + inserted + content[position + removed :])
    except VoiceError:
        return
    assert np.array_equal(parse_prompt(serialize_prompt(prompt)).embedding, prompt.embedding)
