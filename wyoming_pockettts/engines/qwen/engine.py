"""A loaded Qwen3 model: turns utterances into jobs for its process, and replies into frames."""

import hashlib
import logging
import queue
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from wyoming_pockettts.engines.base import Frame, Progress, Sampling, Utterance, VoiceSource
from wyoming_pockettts.engines.qwen import voicing
from wyoming_pockettts.engines.qwen.checkpoint import Checkpoint
from wyoming_pockettts.engines.qwen.designs import MAX_ANCHOR_FRAMES, Anchor
from wyoming_pockettts.engines.qwen.messages import (
    Encode,
    Failed,
    Job,
    Load,
    Loaded,
    Samples,
    Speak,
    Spoken,
)
from wyoming_pockettts.engines.qwen.process import ModelProcess
from wyoming_pockettts.engines.qwen.prompt import (
    MAX_REFERENCE_FRAMES,
    MAX_TRANSCRIPT_CHARS,
    ClonePrompt,
    Context,
    read_prompt,
    serialize_prompt,
)
from wyoming_pockettts.engines.qwen.traits import FRAME_SAMPLES, LANGUAGES, SAMPLE_RATE, Kind
from wyoming_pockettts.errors import (
    LimitError,
    ModelError,
    RequestError,
    SynthesisError,
    VoiceError,
)
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.qwen import MAX_FRAMES
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.surrogates import without_surrogates

_LOGGER = logging.getLogger(__name__)

# In bytes of UTF-8, which follow speaking time across scripts better than characters do.
MAX_PIECE_BYTES = 300
_BREAKS = (r"[.!?…]+\s|[。！？]", r"[,;:]\s|[，、；：]", r"\s")
MAX_INSTRUCTION_CHARS = 1000
_MAX_CACHED_PROMPTS = 64
_WAIT_SECONDS = 0.05
# Raise it when a change here alters the sound of the same utterance.
_SOUND_VERSION = 1

_Result = TypeVar("_Result")
# Work that yields an empty frame whenever it has waited a while, so that it can be closed.
_Steps = Generator[Frame, None, _Result]


class QwenEngine:
    """See `Engine`. Raises ModelError if the model does not load."""

    sample_rate = SAMPLE_RATE
    workers = 1
    interleaves = False
    piece_bytes = 4 * 2**20  # Its audio; the state is in the model's own process.
    # Outside the memory budget: one Qwen3 model is larger than all of it, and would evict Pocket.
    memory_bytes = 0

    def __init__(
        self, name: str, checkpoint: Checkpoint, settings: Settings, progress: Progress
    ) -> None:
        self._name = name
        self._traits = checkpoint.traits
        self._settings = settings
        self._holds_designs = not checkpoint.is_gguf
        self._prompts: OrderedDict[tuple[object, ...], ClonePrompt] = OrderedDict()
        self._prompts_lock = threading.Lock()
        load = Load(
            checkpoint=checkpoint,
            backend=settings.backend,
            vocoder_backend=settings.vocoder_ep,
            threads=settings.threads,
        )
        self.process = ModelProcess(name, load)
        try:
            self.backend = self._wait_until_loaded(progress)
            self.fingerprint = self._fingerprint(checkpoint)
        except BaseException:
            self.close()
            raise
        self._log_start()

    def prepare(self, source: VoiceSource) -> None:
        voicing.check_source(source, self._traits, self._name)
        if source.sample:
            _finish(self._clone_prompt(source))

    def split(self, text: str) -> Sequence[str]:
        return split_text(text)

    def expect(self, utterance: Utterance) -> AbstractContextManager[None]:  # noqa: ARG002
        return nullcontext()

    def synthesize(self, utterance: Utterance) -> Generator[Frame, None, None]:
        voicing.check_source(utterance.source, self._traits, self._name)
        if not utterance.text.strip():
            return
        job = yield from self._job_for(utterance)
        spoken = yield from self._run(job, Spoken, audible=True)
        if spoken.capped:
            yield replace(_nothing(spoken.frames * FRAME_SAMPLES), capped=True)

    def export(self, source: VoiceSource, path: Path) -> None:
        voicing.check_source(source, self._traits, self._name)
        if not (source.sample or source.state):
            raise VoiceError("This voice has no recording to export.", "Choose a cloned voice.")
        if path.suffix.lower() != ".pb":
            raise VoiceError(
                f"{path.name} is not a name for a Qwen3 clone prompt.", "End it in .pb."
            )
        write_atomically(path, serialize_prompt(_finish(self._clone_prompt(source))))

    def close(self) -> None:
        self.process.close()

    def _wait_until_loaded(self, progress: Progress) -> str:
        progress.report("loading")
        try:
            return _finish(self._run(None, Loaded), lambda: progress.report("loading")).backend
        except SynthesisError as error:
            raise ModelError(error.cause, error.cure, setting=error.setting) from error

    def _fingerprint(self, checkpoint: Checkpoint) -> str:
        stats = [path.stat() for path in checkpoint.weight_files()]
        files = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
        setup = (self.backend, self._settings.vocoder_ep, self._settings.frames, _SOUND_VERSION)
        return hashlib.sha256(repr((self._name, files, setup)).encode()).hexdigest()[:16]

    def _log_start(self) -> None:
        if self.backend == "cpu" and self._settings.backend == "auto":
            _LOGGER.warning("No graphics card was found: %s runs on the CPU, slowly.", self._name)
        else:
            _LOGGER.info("%s runs on %s.", self._name, self.backend)
        if self._traits.kind is Kind.VOICE_DESIGN and not self._holds_designs:
            _LOGGER.warning(
                "As a GGUF model, %s cannot hold a designed voice from one sentence to the next. "
                "Its safetensors form can.",
                self._name,
            )

    def _job_for(self, utterance: Utterance) -> _Steps[Speak]:
        source, language = utterance.source, self._language_code(utterance.language)
        cap = utterance.sampling.max_frames or self._settings.frames or frame_cap(utterance.text)
        instructions = _checked(utterance.instructions) if self._traits.follows_instructions else ""
        job = Speak(
            text=as_plain_text(utterance.text),
            language=LANGUAGES[language][0] if language else "auto",
            seed=utterance.seed % 2**63,
            max_frames=min(cap, MAX_FRAMES),
            sampling=utterance.sampling,
            speaker=self._traits.find_speaker(source.preset or ""),
            instructions=instructions or None,
        )
        if source.sample or source.state:
            prompt = yield from self._clone_prompt(source)
            context = prompt.context
            context = context and replace(context, text=as_plain_text(context.text))
            return replace(job, embedding=prompt.embedding, context=context)
        if source.design is not None or source.preset == voicing.DESIGNED:
            description = _checked(source.design) or instructions or voicing.DEFAULT_DESCRIPTION
            style = "" if instructions == description else instructions
            job = replace(job, instructions=f"{description} {style}".strip())
            # Greedy, without a stored voice, is the way to get the library's own plain result.
            if source.design is not None or not job.greedy:
                return replace(job, context=(yield from self._anchor(description, language)))
        return job

    def _language_code(self, language: str | None) -> str | None:
        if language is None or language.lower() == "auto":
            return None
        code = self._traits.find_language(language)
        if code is None:
            raise RequestError(
                f"{self._name} does not speak {language!r}.",
                f"It speaks {self._traits.describe_languages()}.",
                field="language",
            )
        return code

    def _anchor(self, description: str, language: str | None) -> _Steps[Context | None]:
        if not self._holds_designs:
            return None
        language = language or self._traits.find_language(self._settings.language or "") or "en"
        anchor = Anchor(self._settings.data_dir / "designs", description, language)
        if context := anchor.read():
            return context
        job = Speak(
            text=anchor.sentence,
            language=LANGUAGES[language][0],
            seed=anchor.seed,
            max_frames=MAX_ANCHOR_FRAMES,
            sampling=Sampling(),
            instructions=description,
        )
        spoken = yield from self._run(job, Spoken)
        if spoken.capped or spoken.codes is None:
            raise SynthesisError(f"{self._name} rambles with this description.", "Reword it.")
        context = Context(text=anchor.sentence, codes=spoken.codes)
        anchor.write(context)
        return context

    def _clone_prompt(self, source: VoiceSource) -> _Steps[ClonePrompt]:
        if source.sample is None:
            return read_prompt(source.state or Path())
        try:
            stat = source.sample.stat()
        except OSError as error:
            raise VoiceError(
                f"Cannot read {source.sample.name}: {error.strerror}.", "Add the voice again."
            ) from error
        key = (source.sample, stat.st_size, stat.st_mtime_ns, source.transcript)
        prompt = self._prompts.get(key)
        if prompt is None:
            job = self._encoding_job(source.sample, as_plain_text(source.transcript or "").strip())
            prompt = replace((yield from self._run(job, ClonePrompt)), model_id=self._name)
        with self._prompts_lock:
            self._prompts[key] = prompt
            self._prompts.move_to_end(key)
            if len(self._prompts) > _MAX_CACHED_PROMPTS:
                self._prompts.popitem(last=False)
        return prompt

    def _encoding_job(self, sample: Path, transcript: str) -> Encode:
        from wyoming_pockettts.audio.samples import read_voice_sample

        # Cutting a recording would part it from its transcript.
        samples = read_voice_sample(
            sample,
            SAMPLE_RATE,
            max_seconds=self._settings.max_upload_seconds,
            keep_seconds=None if transcript else 30,
        )
        limit = MAX_REFERENCE_FRAMES * FRAME_SAMPLES
        if len(samples) > limit or len(transcript) > MAX_TRANSCRIPT_CHARS:
            raise VoiceError(
                f"A recording with a transcript may have {limit // SAMPLE_RATE} s and "
                f"{MAX_TRANSCRIPT_CHARS} characters.",
                "Shorten both, or leave the transcript out.",
            )
        return Encode(samples=samples, transcript=transcript or None)

    def _run(
        self, job: Job | None, expected: type[_Result], *, audible: bool = False
    ) -> _Steps[_Result]:
        call = self.process.submit(job)
        offset = 0
        try:
            while True:
                reply = None
                with suppress(queue.Empty):
                    reply = call.replies.get(timeout=_WAIT_SECONDS)
                if isinstance(reply, expected):
                    return reply
                if isinstance(reply, Failed):
                    cause = f"{self._name} failed. {reply.cause}"
                    raise SynthesisError(cause, reply.cure, setting=reply.setting)
                if isinstance(reply, Samples) and audible:
                    for start in range(0, len(reply.samples), FRAME_SAMPLES):
                        samples = reply.samples[start : start + FRAME_SAMPLES]
                        yield Frame(samples=samples, sample_rate=SAMPLE_RATE, offset=offset)
                        offset += len(samples)
                else:
                    yield _nothing(offset)
        finally:
            self.process.cancel(call)


def _nothing(offset: int) -> Frame:
    return Frame(samples=np.empty(0, np.float32), sample_rate=SAMPLE_RATE, offset=offset)


def _finish(steps: _Steps[_Result], while_waiting: Callable[[], None] = lambda: None) -> _Result:
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return cast("_Result", end.value)
            while_waiting()


def _checked(instructions: str | None) -> str:
    text = " ".join(as_plain_text(instructions or "").split())
    if len(text) > MAX_INSTRUCTION_CHARS:
        raise LimitError(
            f"An instruction or description may have {MAX_INSTRUCTION_CHARS} characters, "
            f"not {len(text)}.",
            "Shorten it.",
            field="instructions",
        )
    return text


def split_text(text: str) -> list[str]:
    """Cut at the strongest break in the later part of each piece."""
    pieces = []
    text = text.strip()
    while text:
        head = text[:MAX_PIECE_BYTES].encode()[:MAX_PIECE_BYTES].decode(errors="ignore")
        end = len(head) if len(head) == len(text) else _last_break(head)
        pieces.append(head[:end].strip())
        text = text[end:].lstrip()
    return pieces


def frame_cap(text: str) -> int:
    """The caps of `qts`: about twice what the longest text of each step takes."""
    size = len(text.encode())
    return 256 if size <= 60 else 384 if size <= 120 else 512


def as_plain_text(text: str) -> str:
    """Keep users' text from being read as the model's control tokens, such as `<|im_end|>`."""
    return without_surrogates(text).replace("<|", "< |")  # Styles and transcripts come here too.


def _last_break(head: str) -> int:
    for pattern in _BREAKS:
        ends = [match.end() for match in re.finditer(pattern, head)]
        if ends and ends[-1] > len(head) // 3:
            return ends[-1]
    return len(head)
