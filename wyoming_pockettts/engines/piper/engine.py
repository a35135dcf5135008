"""A loaded Piper voice. Piper's library makes the phonemes; the graph runs here, with a seed."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from piper import PiperConfig, PiperVoice

from wyoming_pockettts.audio.pcm import Samples
from wyoming_pockettts.engines.base import FRAME_SECONDS, Frame, Utterance, VoiceSource
from wyoming_pockettts.errors import ModelError, SynthesisError, VoiceError
from wyoming_pockettts.system.files import remove_abandoned, write_atomically
from wyoming_pockettts.system.machine import usable_cores

_GRAPH_VERSION = 1
# The graph reads its noise from a ring of this length. A prime, so that no two rows line up.
_NOISE_LENGTH = 65_537
# This temperature gives a voice's own amount of noise. Much more than its own garbles it.
_USUAL_TEMPERATURE, _MOST_NOISE = 0.3, 1.25
# A piece is computed in one go, so its length bounds first audio, memory and the wait to cancel.
_MAX_PIECE_CHARS = 200
_CUTS = (r"[.!?]\s|[。！？।]", r"[,;:،]\s|[，、；]", r"\s")
_LEAST_PEAK = 0.01  # A quieter sentence is not speech, and is not made as loud.
_FINAL_MARK = re.compile(r"""[.?!,;:…。？！．؟،，、；।][ "'”’»)]*$""")


def seeded_graph(weights: Path, folder: Path) -> Path:
    """A copy of a voice's graph that takes its noise as an input, made once and kept in `folder`.

    The original draws its own, from a generator that cannot be seeded for each run.
    """
    try:
        stat = weights.stat()
        graph = folder / f"{stat.st_size}-{stat.st_mtime_ns}-v{_GRAPH_VERSION}.onnx"
        if not graph.is_file():
            remove_abandoned(folder)
            for outdated in set(folder.glob("*.onnx")) - {graph}:
                outdated.unlink(missing_ok=True)
            write_atomically(graph, _with_noise_input(weights))
    except OSError as error:
        raise ModelError(
            f"Cannot prepare {weights} in {folder}: {error.strerror}.",
            "Check the file, the free space and the folder's permissions.",
        ) from error
    return graph


def _with_noise_input(weights: Path) -> bytes:
    import onnx
    from google.protobuf.message import DecodeError
    from onnx.helper import make_node, make_tensor, make_tensor_value_info

    try:
        model = onnx.load_model_from_string(weights.read_bytes())
    except DecodeError as error:
        raise ModelError(
            f"{weights} is damaged, or is no ONNX file.", "Download it again."
        ) from error
    graph = model.graph
    graph.input.append(make_tensor_value_info("noise", onnx.TensorProto.FLOAT, [_NOISE_LENGTH]))
    draws = [at for at, node in enumerate(graph.node) if node.op_type == "RandomNormalLike"]
    for count, at in enumerate(reversed(draws)):
        (like,), (output,), own = graph.node[at].input, graph.node[at].output, f"noise{count}/"
        start = count * _NOISE_LENGTH // len(draws)
        for name, value in (("start", start), ("step", 1), ("ring", _NOISE_LENGTH)):
            graph.initializer.append(make_tensor(own + name, onnx.TensorProto.INT64, [], [value]))
        reading = [
            make_node("Shape", [like], [own + "shape"]),
            make_node("Size", [like], [own + "size"]),
            make_node("Add", [own + "start", own + "size"], [own + "end"]),
            make_node("Range", [own + "start", own + "end", own + "step"], [own + "range"]),
            make_node("Mod", [own + "range", own + "ring"], [own + "places"]),
            make_node("Gather", ["noise", own + "places"], [own + "values"]),
            make_node("Reshape", [own + "values", own + "shape"], [output]),
        ]
        del graph.node[at]
        for node in reversed(reading):
            graph.node.insert(at, node)
    return bytes(model.SerializeToString())


class PiperEngine:
    """Speaks a piece at once, and hands it on in frames."""

    workers = 1
    interleaves = True
    piece_bytes = 4 * 2**20  # Its whole audio.

    def __init__(
        self,
        graph: Path,
        config: dict[str, Any],
        speaker_ids: Mapping[str, int],
        threads: int | None,
        refusal: Callable[[VoiceSource], VoiceError | None],
    ) -> None:
        self._speaker_ids = speaker_ids
        self._default_speaker_id = config.get("default_speaker_id", 0)
        self._refusal = refusal
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or usable_cores()
        options.log_severity_level = 4  # Failures are raised; they need not be printed too.
        options.enable_cpu_mem_arena = False  # It would keep the longest piece's memory for good.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            self._voice = PiperVoice(session, PiperConfig.from_dict(config))
            self._voice.download_dir = graph.parent
            self.sample_rate = self._voice.config.sample_rate
            self._speak(Utterance(text="a", source=VoiceSource(), language=None, seed=0))
        except ImportError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            graph.unlink(missing_ok=True)
            raise ModelError(
                f"Cannot load the Piper voice: {error}.",
                "Check that its .onnx and .onnx.json files "
                "belong together, or download them again.",
            ) from error
        self.memory_bytes = 2 * graph.stat().st_size
        identity = json.dumps([graph.parent.name, graph.name, config, version("piper-tts")])
        self.fingerprint = f"piper-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"

    def prepare(self, source: VoiceSource) -> None:
        if refusal := self._refusal(source):
            raise refusal

    def split(self, text: str) -> Sequence[str]:
        pieces, start = [], 0
        while len(text) - start > _MAX_PIECE_CHARS:
            ahead = text[start : start + _MAX_PIECE_CHARS]
            cuts = ([match.end() for match in re.finditer(cut, ahead)] for cut in _CUTS)
            length = next((ends[-1] for ends in cuts if ends), len(ahead))
            pieces.append(ahead[:length])
            start += length
        return [piece.strip() for piece in (*pieces, text[start:]) if piece.strip()]

    def expect(self, utterance: Utterance) -> AbstractContextManager[None]:  # noqa: ARG002
        return nullcontext()

    def synthesize(self, utterance: Utterance) -> Generator[Frame, None, None]:
        self.prepare(utterance.source)
        try:
            samples = self._speak(utterance)
        except Exception as error:
            raise SynthesisError(f"Piper failed on this text: {error}.", "Reword it.") from error
        size = round(self.sample_rate * FRAME_SECONDS)
        for offset in range(0, len(samples), size):
            frame = samples[offset : offset + size]
            yield Frame(samples=frame, sample_rate=self.sample_rate, offset=offset)

    def export(self, source: VoiceSource, path: Path) -> None:  # noqa: ARG002
        raise VoiceError("A Piper voice has no state to export.", "Copy its .onnx and .json files.")

    def close(self) -> None:
        self.__dict__.pop("_voice", None)

    def _speak(self, utterance: Utterance) -> Samples:
        voice, config = self._voice, self._voice.config
        temperature = utterance.sampling.temperature
        amount = 1.0 if temperature is None else math.sqrt(temperature / _USUAL_TEMPERATURE)
        amount = min(amount, _MOST_NOISE)
        scales = [config.noise_scale * amount, config.length_scale, config.noise_w_scale * amount]
        inputs: dict[str, Any] = {"scales": np.array(scales, np.float32)}
        if config.num_speakers > 1:
            speaker_id = self._speaker_ids.get(
                utterance.source.preset or "", self._default_speaker_id
            )
            inputs["sid"] = np.array([speaker_id], np.int64)
        random = np.random.default_rng(utterance.seed)
        sentences = [np.empty(0, np.float32)]
        # eSpeak takes a C string in UTF-8.
        text = utterance.text.replace("\0", " ")
        if text and not (utterance.runs_on or _FINAL_MARK.search(text)):
            text += "."  # Without it, some voices cut their last word short.
        for phonemes in filter(None, voice.phonemize(text)):
            ids = voice.phonemes_to_ids(phonemes)
            inputs["input"] = np.array([ids], np.int64)
            inputs["input_lengths"] = np.array([len(ids)], np.int64)
            inputs["noise"] = random.standard_normal(_NOISE_LENGTH, np.float32)
            samples = voice.session.run(None, inputs)[0].ravel()
            # Piper's own level: each sentence peaks at full scale.
            sentences.append(samples / np.abs(samples).max(initial=_LEAST_PEAK))
        return np.concatenate(sentences)
