"""The listening check, which tells whether each served language is understood."""

import asyncio
import time
from dataclasses import dataclass

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.engines.registry import family_of
from wyoming_pockettts.errors import PocketTTSError
from wyoming_pockettts.listening.hearing import Hearing, Sources, count_errors, error_share
from wyoming_pockettts.listening.phrases import Phrases, phrases_of
from wyoming_pockettts.listening.report import Report, Section
from wyoming_pockettts.listening.transcriber import (
    Transcriber,
    TranscriberError,
    TranscriberLanguageError,
)
from wyoming_pockettts.speech.request import Request

# A small listener gets some words of clear speech wrong, and of short replies many.
MOST_ERROR_SHARE = 0.25
REPLIES_CHECKED = 8


@dataclass
class Verification:
    """One run. `done` counts the phrases heard so far, of `language`."""

    service: Sources
    transcriber: Transcriber
    done: int = 0
    language: str | None = None

    async def run(self) -> Report:
        """Stores the report too. Raises TranscriberError, or SettingsError for a full disk."""
        sections = [
            await self._check(model, language)
            for model in list(self.service.models.values())
            for language in self._languages(model)
        ]
        verdicts = {section.verdict for section in sections} - {"skipped"}
        report = Report(time=time.time(), ok=verdicts == {"understood"}, sections=sections)
        await asyncio.to_thread(report.write, self.service.live.current)
        return report

    def _languages(self, model: Model) -> list[str]:
        return [code for code in model.languages if phrases_of(code)] or [model.languages[0]]

    async def _check(self, model: Model, language: str) -> Section:
        self.language, self.done = language, 0
        family = family_of(model)
        is_published = family and model.name in family.known_models
        public = model.name if is_published else f"a {model.kind} model"
        section = Section(language=language, model=model.name, public_model=public)
        if not (phrases := phrases_of(language)):
            section.verdict, section.summary = "skipped", "This language cannot be checked."
            return section
        try:
            section.listener = await self.transcriber.describe(language)
            await self._hear(section, phrases, is_published=bool(is_published))
        except PocketTTSError as error:
            if isinstance(error, TranscriberError) and type(error) is not TranscriberLanguageError:
                raise
            section.error_code, section.summary = error.code, str(error)
        return section

    async def _hear(self, section: Section, phrases: Phrases, *, is_published: bool) -> None:
        service, language = self.service, section.language
        # The menu of a repository's model is known only once that is loaded.
        first = Request(text=phrases.sentences[0], model=section.model, language=language)
        async with service.attempts.open(first) as plan:
            voice = plan.voice.voice
            section.voice = plan.voice.meant.name
        is_own = voice.stored or not (is_published and voice.source.preset)
        section.public_voice = "an own voice" if is_own else voice.source.preset or ""
        hearing = Hearing(
            service, self.transcriber, section.model, section.voice, language, self._count
        )
        seed = service.live.current.seed or 0
        lines = await hearing.hear(phrases.sentences, seed)
        if len(lines) == len(phrases.sentences):
            lines += await hearing.hear(phrases.replies[:REPLIES_CHECKED], seed, short=True)
        section.lines = lines
        is_understood = error_share(lines) <= MOST_ERROR_SHARE
        section.verdict = "understood" if is_understood else "not_understood"
        section.summary = _summary(section)

    def _count(self) -> None:
        self.done += 1


def _summary(section: Section) -> str:
    lines = section.lines
    words = sum(line.words for line in lines)
    counted = f"{words - count_errors(lines)} of {words} words were heard right"
    short = [not line.errors for line in lines if line.short]
    counted += f", and {sum(short)} of {len(short)} short replies." if short else "."
    if section.verdict == "understood":
        return f"Speech is understood: {counted}"
    if not any(line.clip for line in lines):
        cause = "The model made no sound. Try another voice."
    elif error_share(lines) > 0.75:
        cause = (
            "Either the model makes noise in place of speech, or the listener is set to another "
            "language. Play a clip to hear which."
        )
    else:
        cause = (
            "Play the clips. If they are unclear, try another voice or a larger model. "
            "If they are clear, the listener needs a larger model."
        )
    return f"Speech is not understood: only {counted} {cause}"
