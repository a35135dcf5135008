"""GGUF models on qwentts.cpp: CPU, CUDA or Vulkan. Only the model's process imports it."""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qwentts_cpp import QwenLibrary, QwenStatus, QwenTTS, QwenTTSError
from qwentts_cpp._binding import QT_AUDIO_CHUNK_CB, QT_CANCEL_CB, QtAudio

from wyoming_pockettts.engines.qwen.messages import Encode, Load, Speak, Spoken
from wyoming_pockettts.engines.qwen.prompt import ClonePrompt, Context
from wyoming_pockettts.engines.qwen.traits import FRAME_SAMPLES
from wyoming_pockettts.errors import ModelError

_CARD, _BUILT_IN_GRAPHICS = 1, 2  # Of GGML's types of device.


class GgmlBackend:
    """One loaded pair of GGUF files."""

    def __init__(self, job: Load) -> None:
        library = _open_library()
        devices = _devices(library)
        self.name = next(iter(devices)) if job.backend == "auto" else job.backend
        if self.name not in devices:
            raise ModelError(
                f"The backend {self.name} was asked for, but this build of qwentts.cpp finds only "
                f"{', '.join(devices)}.",
                "Check the driver, or name a build with that backend in QWENTTS_CPP_LIBRARY.",
                setting="backend",
            )
        if job.vocoder_backend not in ("auto", self.name):
            raise ModelError(
                f"A GGUF vocoder runs where its talker does ({self.name}).",
                "Leave the vocoder's backend at auto.",
                setting="vocoder_ep",
            )
        os.environ["GGML_BACKEND"] = devices[self.name]
        talker, vocoder = job.checkpoint.talker, job.checkpoint.vocoder
        try:
            self._tts = QwenTTS(talker, vocoder, library_path=library.path, log_level="warning")
        except QwenTTSError as error:  # Its text does not tell these two apart.
            raise ModelError(
                f"qwentts.cpp could not load {talker.name} and {vocoder.name} on {self.name}: "
                f"one of them is damaged, or they do not fit into memory.",
                "Download them again, or use smaller ones. The detailed log shows which it is.",
                setting="debug",
            ) from error

    def encode(self, job: Encode) -> ClonePrompt:
        reference = self._tts.extract_voice_ref(job.samples)
        context = None
        if job.transcript:
            context = Context(text=job.transcript, codes=reference.ref_codes.T.copy())
        return ClonePrompt(embedding=reference.ref_spk_emb, context=context)

    def speak(
        self, job: Speak, send: Callable[[NDArray[np.float32]], None], cancelled: threading.Event
    ) -> Spoken:
        """Calls the C function itself: the binding's `stream` stops only every eighth frame."""
        limit = job.max_frames * FRAME_SAMPLES
        made = 0

        def on_chunk(pointer: Any, count: int, _user_data: Any) -> bool:
            nonlocal made
            send(np.ctypeslib.as_array(pointer, (count,))[: max(0, limit - made)].copy())
            made += count
            return True

        parameters, _keep_alive = self._parameters(job)
        parameters.on_chunk = QT_AUDIO_CHUNK_CB(on_chunk)
        parameters.cancel = QT_CANCEL_CB(lambda _: cancelled.is_set())
        native, audio = self._tts.library._lib, QtAudio()  # noqa: SLF001
        context = self._tts._require_ctx()  # noqa: SLF001
        status = native.qt_synthesize(context, ctypes.byref(parameters), ctypes.byref(audio))
        native.qt_audio_free(ctypes.byref(audio))
        if status != QwenStatus.OK and not cancelled.is_set():
            # The library's own error ends this process, as a lost device stays lost within it.
            raise QwenTTSError(self._tts.library.last_error())
        return Spoken(frames=min(made, limit) // FRAME_SAMPLES, capped=made > limit)

    def _parameters(self, job: Speak) -> Any:
        defaults = {"temperature": 0.9, "top_k": 50, "top_p": 1.0, "repetition_penalty": 1.05}
        return self._tts._make_tts_params(  # noqa: SLF001
            text=job.text,
            lang=job.language,
            instruct=job.instructions,
            speaker=job.speaker,
            ref_audio_24k=None,
            ref_spk_emb=job.embedding,
            ref_codes=job.context.codes.T if job.context else None,
            ref_text=job.context.text if job.context else None,
            seed=job.seed,
            max_new_tokens=job.max_frames + 1,  # The extra frame shows that it was cut.
            subtalker_do_sample=None,
            subtalker_temperature=defaults["temperature"],
            subtalker_top_k=defaults["top_k"],
            subtalker_top_p=defaults["top_p"],
            dump_dir=None,
            **(defaults | job.sampling_options),
        )


def _open_library() -> QwenLibrary:
    try:  # Left to itself, the binding passes over a wrong path for the build in its wheel.
        return QwenLibrary(os.environ.get("QWENTTS_CPP_LIBRARY"))
    except (OSError, QwenTTSError) as error:
        raise ModelError(
            f"qwentts.cpp did not load ({' '.join(str(error).split())}).",
            "Name the libqwen file of a build for this machine in QWENTTS_CPP_LIBRARY.",
        ) from error


def _devices(library: QwenLibrary) -> dict[str, str]:
    """Each backend's best device, such as {"vulkan": "Vulkan1", "cpu": "CPU"}. Cards come first."""
    native = library._lib  # noqa: SLF001
    # A build may keep its backends as plug-ins, which GGML would look for beside Python.
    native.ggml_backend_load_all_from_path(os.fsencode(library.path.resolve().parent))
    native.ggml_backend_dev_get.restype = ctypes.c_void_p
    native.ggml_backend_dev_name.restype = ctypes.c_char_p
    devices: dict[str, str] = {}
    for wanted in (_CARD, _BUILT_IN_GRAPHICS):  # Vulkan may list the processor's graphics first.
        for index in range(native.ggml_backend_dev_count()):
            device = ctypes.c_void_p(native.ggml_backend_dev_get(ctypes.c_size_t(index)))
            if native.ggml_backend_dev_type(device) == wanted:
                name = native.ggml_backend_dev_name(device).decode()
                devices.setdefault(name.rstrip("0123456789").lower(), name)
    return devices | {"cpu": "CPU"}
