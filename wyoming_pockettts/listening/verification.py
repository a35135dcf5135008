"""The listening check, which tells whether each served language is understood, and its report."""

import asyncio
import hashlib
import platform
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, computed_field

from wyoming_pockettts.audio.formats import encode
from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import (
    ModelError,
    PocketTTSError,
    SettingsError,
    SynthesisError,
    where_is,
)
from wyoming_pockettts.listening.comparison import compare, compare_plan
from wyoming_pockettts.listening.sentences import SENTENCES
from wyoming_pockettts.listening.transcriber import Transcriber, TranscriberError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.attempts import Attempts
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.sentences import voice_prefix
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.stored import StoredFile
from wyoming_pockettts.version import VERSION
from wyoming_pockettts.voices.catalog import VoiceCatalog

REPORT_VERSION = 1
# A small listener gets some words of clear speech wrong.
MOST_ERROR_SHARE = 0.25
_NOTABLE_ERROR_SHARE = 0.1
_NOISE_ERROR_SHARE = 0.75
# Noise can keep a listener busy for long, and more of it would show nothing new.
_HOPELESS_AFTER = 3

Verdict = Literal["understood", "not_understood", "failed", "skipped"]


@dataclass(frozen=True)
class Sources:
    """The parts of speech that listening needs."""

    live: LiveSettings
    service: SpeechService
    attempts: Attempts
    catalog: VoiceCatalog
    models: Mapping[str, Model]
    pool: ModelPool


class Line(BaseModel):
    """One sentence. `clip` names its sound file, unless the model made none."""

    text: str
    heard: str
    words: int
    errors: int
    lost: list[str]
    invented: list[str]
    clip: str | None


class Section(BaseModel):
    """One language of one model. `public_*` are names that are nobody's own."""

    language: str
    model: str
    voice: str = ""
    public_model: str
    public_voice: str = ""
    listener: str = ""
    verdict: Verdict = "failed"
    error_code: str | None = None
    summary: str = ""
    cure: str = ""
    setting: str | None = None
    lines: list[Line] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def where(self) -> str:
        return where_is(self.setting)


class Report(BaseModel):
    """`ok` needs one language that was understood, and none that was not or that failed."""

    time: float
    ok: bool
    sections: list[Section]

    @classmethod
    def read(cls, settings: Settings) -> Self | None:
        return _report_file(settings).read(cls.model_validate)

    def write(self, settings: Settings) -> None:
        """Also deletes the clips of earlier reports. Raises OSError."""
        _report_file(settings).write(self.model_dump())
        own = {line.clip for section in self.sections for line in section.lines}
        for path in clips_folder(settings).glob("*.wav"):
            if path.name not in own:
                with suppress(OSError):
                    path.unlink()

    def public(self) -> dict[str, Any]:
        """For a bug report, so it has only words of our own.

        What was heard stays out, as a listener may be primed with the names in the house.
        """
        return {
            "version": REPORT_VERSION,
            "program": VERSION,
            "machine": platform.machine(),
            "ok": self.ok,
            "languages": [
                {
                    "model": section.public_model,
                    "voice": section.public_voice,
                    **section.model_dump(include={"language", "listener", "verdict", "error_code"}),
                    "phrases": [
                        line.model_dump(include={"text", "words", "errors"})
                        | {"lost": line.lost, "invented": len(line.invented)}
                        for line in section.lines
                    ],
                }
                for section in self.sections
            ],
        }


@dataclass
class Verification:
    """One run, which asks the listener only in `allowed`. `done` counts sentences of `language`."""

    sources: Sources
    transcriber: Transcriber
    allowed: Collection[str] = frozenset(SENTENCES)
    done: int = 0
    language: str | None = None

    async def run(self) -> Report:
        """Stores the report too, also that of a failure. Raises SettingsError for a full disk."""
        settings, sections = self.sources.live.current, []
        subjects = [
            (model, language)
            for model in self.sources.models.values()
            for language in [each for each in model.languages if each in SENTENCES]
            or model.languages[:1]
        ]
        try:
            for model, language in subjects:
                sections.append(await self._check(model, language))
                if sections[-1].error_code == TranscriberError.code:
                    break  # It would keep each of the others waiting too.
            verdicts = {section.verdict for section in sections} - {"skipped"}
            report = Report(time=time.time(), ok=verdicts == {"understood"}, sections=sections)
            await asyncio.to_thread(report.write, settings)
        except OSError as error:
            raise SettingsError(
                f"Cannot write to {clips_folder(settings).parent}: {error.strerror}.",
                "Check its free space and owner.",
            ) from error
        return report

    async def _check(self, model: Model, language: str) -> Section:
        self.language, self.done = language, 0
        family = family_of(model)
        is_published = bool(family and model.name in family.known_models)
        public = model.name if is_published else f"a {model.kind} model"
        section = Section(language=language, model=model.name, public_model=public)
        if language not in SENTENCES:
            section.verdict, section.summary = "skipped", "This language cannot be checked."
        elif language not in self.allowed:
            section.verdict = "skipped"
            section.summary = (
                "No voice assistant uses the Whisper add-on in this language, "
                "so it might have to download another model."
            )
            section.cure = "Add such an assistant, or name another speech-to-text service."
        else:
            try:
                section.listener = await self.transcriber.describe(language)
                await self._hear_sentences(section, is_published=is_published)
                self._conclude(section, model)
            except PocketTTSError as error:
                section.error_code, section.summary = error.code, error.cause
                section.cure, section.setting = error.cure, error.setting
        return section

    async def _hear_sentences(self, section: Section, *, is_published: bool) -> None:
        attempts, language = self.sources.attempts, section.language
        first_seed = self.sources.live.current.seed or 0
        for seed, text in enumerate(SENTENCES[language], first_seed):
            request = Request(
                text=text, voice=section.voice or None, model=section.model, language=language
            )
            async with attempts.open(request) as plan:
                if plan.voice.model.name != section.model:  # The standby must not pass for it.
                    failure = self.sources.pool.failure(self.sources.models[section.model])
                    raise failure or ModelError("The model is not ready.", "Try again when it is.")
                voice, audio = plan.voice.voice, None
                is_own = voice.stored or not (is_published and voice.source.preset)
                section.voice = voice.name
                section.public_voice = "an own voice" if is_own else voice.source.preset or ""
                with suppress(SynthesisError):
                    audio = await attempts.speak(plan, seed)
            section.lines.append(await self._hear(plan, audio))
            self.done += 1
            if self.done == _HOPELESS_AFTER and _error_share(section.lines) > 0.9:
                break

    async def _hear(self, plan: SentencePlan, audio: Audio | None) -> Line:
        text, language = plan.sentence.text, self.language or ""
        heard, clip = "", None
        if audio and audio.pcm:
            clip = await asyncio.to_thread(_store_clip, self.sources.live.current, plan, audio)
            heard = await self.transcriber.transcribe(audio, language)
        found = await asyncio.to_thread(compare_plan, plan, heard)
        if found.errors:  # Named in our own words, as the lexicon's are private.
            found = await asyncio.to_thread(compare, text, heard, language)
        return Line(
            text=text,
            heard=heard,
            words=found.words,
            errors=found.errors,
            lost=list(found.lost),
            invented=list(found.invented),
            clip=clip,
        )

    def _conclude(self, section: Section, model: Model) -> None:
        lines, share = section.lines, _error_share(section.lines)
        words = sum(line.words for line in lines)
        counted = f"{words - sum(line.errors for line in lines)} of {words} words were heard right."
        if share <= MOST_ERROR_SHARE:
            section.verdict, section.summary = "understood", f"Speech is understood: {counted}"
        else:
            section.verdict = "not_understood"
            section.summary = f"Speech is not understood: only {counted}"
        if not any(line.clip for line in lines):
            section.cure = "The model made no sound. Try another voice."
        elif share > _NOISE_ERROR_SHARE:
            section.cure = (
                "Either the model makes noise in place of speech, or the listener is set to "
                "another language. Play a clip to hear which."
            )
        elif share >= _NOTABLE_ERROR_SHARE:
            section.cure = (
                "Play the clips. If they are clear, the listener needs a larger model. "
                "If they are not, try another voice or a larger model."
            )
        is_reduced = model.kind == "pocket" and self.sources.live.current.precision != "float"
        if section.cure and is_reduced:
            section.cure += (
                " If the speech is at fault, also set the precision to float and check again. "
                "That is slower, and takes about three times the memory."
            )
            section.setting = "precision"


def clips_folder(settings: Settings) -> Path:
    """The sound files of the latest report."""
    return settings.cache_folder / "listening" / "clips"


def _report_file(settings: Settings) -> StoredFile:
    path = clips_folder(settings).with_name("report.json")
    return StoredFile(path, REPORT_VERSION, disposable=True)


def _store_clip(settings: Settings, plan: SentencePlan, audio: Audio) -> str | None:
    """Returns the file's name, unless the voice has been deleted."""
    try:
        prefix = voice_prefix(plan)
    except OSError:
        return None
    name = f"{prefix}{hashlib.sha256(audio.pcm).hexdigest()[:12]}.wav"
    content = encode(audio.pcm, audio.sample_rate, "wav")
    write_atomically(clips_folder(settings) / name, content, durable=False)
    return name


def _error_share(lines: Sequence[Line]) -> float:
    return sum(line.errors for line in lines) / max(sum(line.words for line in lines), 1)
