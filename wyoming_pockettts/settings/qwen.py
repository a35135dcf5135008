"""Settings of the Qwen3 engine. The flags are named as in the `qts` server."""

from typing import Literal

from pydantic import Field

from wyoming_pockettts.settings.base import SettingsGroup, UserPath

Mode = Literal["none", "custom", "design", "clone"]


MAX_FRAMES = 1500  # Two minutes.


class QwenSettings(SettingsGroup):
    """Qwen3."""

    backend: Literal["auto", "cuda", "vulkan", "cpu"] = Field(
        default="auto",
        description="Where Qwen3 runs. auto takes a graphics card if there is one, else the CPU. "
        "vulkan needs GGUF files.",
    )
    vocoder_ep: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="Where Qwen3's vocoder runs. auto follows the backend."
    )
    frames: int | None = Field(
        default=None,
        ge=1,
        le=MAX_FRAMES,
        description="The most 80 ms frames that Qwen3 makes for one piece of text. "
        "Default: 256 to 512, by its length.",
    )
    model_dir: UserPath | None = Field(
        default=None, description="A Qwen3 model folder to serve, and the one that mode uses."
    )
    mode: Mode | None = Field(
        default=None,
        description="Make one way of choosing a Qwen3 voice the default, and refuse requests "
        "for the others.",
    )
    speaker: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="The speaker of mode custom, or else of the Piper voice, by name or id.",
    )
    language_id: int | None = Field(
        default=None,
        description="The language of a fixed mode, as a Qwen3 id such as 2050 (English).",
    )
    voice_clone_wav: UserPath | None = Field(
        default=None, description="The recording that mode clone speaks like."
    )
    voice_clone_ref_text: str | None = Field(
        default=None, description="What that recording says. With it, the clone is closer."
    )
    voice_clone_prompt: UserPath | None = Field(
        default=None, description="A saved clone prompt (.pb) for mode clone, in place of a WAV."
    )
