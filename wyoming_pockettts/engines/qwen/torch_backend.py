"""Safetensors models on PyTorch: with CUDA graphs on a card, and plainly on the CPU.

Neither library's public calls can stop between single frames or continue a designed voice, so
this drives their generation loops directly. Only the model's process imports it.
"""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wyoming_pockettts.engines.qwen.checkpoint import VOCODER_FOLDER, Checkpoint
from wyoming_pockettts.engines.qwen.decoder import CONVOLUTION_CONTEXT, MAX_BATCH, StreamingDecoder
from wyoming_pockettts.engines.qwen.messages import Encode, Load, Speak, Spoken
from wyoming_pockettts.engines.qwen.prompt import ClonePrompt, Context
from wyoming_pockettts.engines.qwen.traits import CODEBOOKS, SAMPLE_RATE, Kind
from wyoming_pockettts.errors import ModelError, SynthesisError

_GRAPH_POSITIONS = 2048
_TALKER_OPTIONS = ("do_sample", "temperature", "top_k", "top_p", "repetition_penalty")

OnFrame = Callable[[Any], None]


class _Stop(Exception):  # noqa: N818
    """Leaves a library's generation loop."""


class TorchBackend:
    """One loaded model."""

    def __init__(self, job: Load) -> None:
        self.name = _choose_device(job.backend, "backend")
        follows = job.vocoder_backend == "auto"
        vocoder_device = self.name if follows else _choose_device(job.vocoder_backend, "vocoder_ep")
        if job.threads:
            torch.set_num_threads(job.threads)
        # cuDNN's attention compiles a kernel for each new length, and every length is new here.
        torch.backends.cuda.enable_cudnn_sdp(False)  # noqa: FBT003
        from qwen_tts import Qwen3TTSModel, Qwen3TTSTokenizer

        with _complete_folder(job.checkpoint) as folder:
            if self.name == "cuda":
                self._graphs: _Graphs | None = _Graphs(folder)
                self._tts = self._graphs.fast.model
            else:
                self._graphs = None
                self._tts = Qwen3TTSModel.from_pretrained(folder, **_placement("cpu"))
        self._model = self._tts.model
        if vocoder_device != self.name:
            self._model.speech_tokenizer = Qwen3TTSTokenizer.from_pretrained(
                str(job.checkpoint.vocoder), **_placement(vocoder_device)
            )
        self._kind = job.checkpoint.traits.kind
        if self._kind is Kind.VOICE_DESIGN:
            # It continues from codes alone: it was not trained with a speaker embedding.
            self._model.generate_speaker_prompt = lambda _: [None]
        if vocoder_device == "cuda":  # The first convolution of each length is slow there.
            for frames in range(1, CONVOLUTION_CONTEXT + MAX_BATCH + 1):
                self._vocode(np.zeros((frames, CODEBOOKS), np.int32), frames)

    def encode(self, job: Encode) -> ClonePrompt:
        (item,) = self._tts.create_voice_clone_prompt(
            (job.samples, SAMPLE_RATE), job.transcript, x_vector_only_mode=not job.transcript
        )
        context = None
        if job.transcript:
            context = Context(text=job.transcript, codes=_codes(item.ref_code))
        return ClonePrompt(embedding=item.ref_spk_embedding.float().cpu().numpy(), context=context)

    def speak(
        self, job: Speak, send: Callable[[NDArray[np.float32]], None], cancelled: threading.Event
    ) -> Spoken:
        decoder = StreamingDecoder(self._vocode, job.context.codes if job.context else None)

        def on_frame(codes: Any) -> None:
            if cancelled.is_set() or decoder.frames == job.max_frames:
                raise _Stop
            send(decoder.push(_codes(codes)))

        options = self._tts._merge_generate_kwargs(**job.sampling_options)  # noqa: SLF001
        # One frame past the cap tells an utterance that was cut from one that just fitted.
        options.update(subtalker_dosample=options["do_sample"], max_new_tokens=job.max_frames + 2)
        torch.manual_seed(job.seed)
        capped = True
        with torch.inference_mode(), suppress(_Stop):
            generate = self._graphs.generate if self._graphs else self._generate_plainly
            capped = not generate(self._inputs(job), options, on_frame)
        if not cancelled.is_set():
            send(decoder.flush())
        return Spoken(frames=decoder.frames, capped=capped, codes=decoder.codes)

    def _inputs(self, job: Speak) -> dict[str, Any]:
        def tokens(role: str, text: str | None) -> Any:
            if not text:
                return [None]
            template = getattr(self._tts, f"_build_{role}_text")
            return self._tts._tokenize_texts([template(text)])  # noqa: SLF001

        prompt = None
        if job.embedding is not None or job.context:
            prompt = {
                "ref_spk_embedding": [
                    None if job.embedding is None else torch.tensor(job.embedding)
                ],
                "ref_code": [torch.tensor(job.context.codes).long() if job.context else None],
                "icl_mode": [job.context is not None],
                "x_vector_only_mode": [job.context is None],
            }
        return {
            "input_ids": tokens("assistant", job.text),
            "instruct_ids": tokens("instruct", job.instructions),
            "ref_ids": tokens("ref", job.context.text if job.context else None),
            "voice_clone_prompt": prompt,
            "languages": [job.language],
            "speakers": [job.speaker],
            # How the text is fed, as in each kind's public call. It does not concern the audio.
            "non_streaming_mode": self._kind is not Kind.BASE,
        }

    def _generate_plainly(
        self, inputs: dict[str, Any], options: dict[str, Any], on_frame: OnFrame
    ) -> bool:
        def on_step(_module: Any, _arguments: Any, output: Any) -> None:
            if (codes := output.hidden_states[1]) is not None:  # None for the prompt.
                on_frame(codes[0])

        with self._model.talker.register_forward_hook(on_step):
            self._model.generate(**inputs, **options)
        return True

    def _vocode(self, codes: NDArray[np.int32], last_frames: int) -> NDArray[np.float32]:
        def keep_last(_module: Any, _arguments: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state[:, -last_frames:]

        tokenizer = self._model.speech_tokenizer
        decoder = tokenizer.model.decoder
        with torch.inference_mode(), decoder.pre_transformer.register_forward_hook(keep_last):
            audio = decoder(torch.tensor(codes).T[None].to(tokenizer.device, torch.long))
        return np.asarray(audio.flatten().float().cpu().numpy(), np.float32)


class _Graphs:
    """The talker and its code predictor, captured as CUDA graphs."""

    def __init__(self, folder: str) -> None:
        from faster_qwen3_tts import FasterQwen3TTS
        from faster_qwen3_tts.predictor_graph import PredictorGraph

        dtype = _placement("cuda")["dtype"]
        self.fast = FasterQwen3TTS.from_pretrained(
            folder, dtype=dtype, max_seq_len=_GRAPH_POSITIONS
        )
        self.fast.warmup()
        # Sampling is part of the predictor's graph, so greedy decoding needs one of its own.
        talker = self.fast.model.model.talker
        predictor = talker.code_predictor
        self._greedy_predictor = PredictorGraph(
            predictor,
            predictor.model.config,
            talker.config.hidden_size,
            dtype=dtype,
            do_sample=False,
        )
        self._greedy_predictor.capture()

    def generate(self, inputs: dict[str, Any], options: dict[str, Any], on_frame: OnFrame) -> bool:
        """Whether the model ended by itself, and not because the graph ran out of positions."""
        from faster_qwen3_tts.streaming import fast_generate_streaming

        model = self.fast.model.model
        prompt, *rest = self.fast._build_talker_inputs_local(m=model, **inputs)  # noqa: SLF001
        model.talker.rope_deltas = None
        room = _GRAPH_POSITIONS - prompt.shape[1]
        if room < 1:
            raise SynthesisError(
                "The instructions and the reference are too long.", "Shorten them."
            )
        for codes, _ in fast_generate_streaming(
            model.talker,
            prompt,
            *rest,
            config=model.config.talker_config,
            predictor_graph=(
                self.fast.predictor_graph if options["do_sample"] else self._greedy_predictor
            ),
            talker_graph=self.fast.talker_graph,
            max_new_tokens=options["max_new_tokens"],
            chunk_size=1,
            **{name: options[name] for name in _TALKER_OPTIONS},
        ):
            on_frame(codes[0])
            room -= 1
        return bool(room > 0)


def _choose_device(asked: str, setting: str) -> str:
    if asked != "cpu" and torch.cuda.is_available():
        return "cuda"
    if asked in ("auto", "cpu"):
        return "cpu"
    raise ModelError(
        f"PyTorch {torch.__version__} finds no {asked} device, though one was asked for.",
        "Check the driver and PyTorch's build, or choose cpu.",
        setting=setting,
    )


def _placement(device: str) -> dict[str, Any]:
    native_bfloat = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return {"device_map": device, "dtype": torch.bfloat16 if native_bfloat else torch.float32}


@contextmanager
def _complete_folder(checkpoint: Checkpoint) -> Iterator[str]:
    """The library looks for the vocoder in one place only, so a sibling's is linked there."""
    if checkpoint.vocoder == checkpoint.talker / VOCODER_FOLDER:
        yield str(checkpoint.talker)
        return
    with tempfile.TemporaryDirectory(prefix="pockettts-qwen-") as folder:
        for path in checkpoint.talker.iterdir():
            if path.is_file():
                Path(folder, path.name).symlink_to(path)
        Path(folder, VOCODER_FOLDER).symlink_to(checkpoint.vocoder)
        yield folder


def _codes(tensor: Any) -> NDArray[np.int32]:
    return np.asarray(tensor.cpu().numpy(), np.int32)
