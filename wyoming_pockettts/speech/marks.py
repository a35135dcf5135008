"""Notes what was spoken, and tells whether a reply of then is still what we would say."""

import asyncio
import hashlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from wyoming_pockettts.audio.chimes import Chimes
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.models.pool import ModelPool
from wyoming_pockettts.settings.live import LiveSettings
from wyoming_pockettts.speech.plan import SentencePlan
from wyoming_pockettts.speech.request import Playing, Priority, Request
from wyoming_pockettts.text.lexicon import Lexicon
from wyoming_pockettts.version import VERSION
from wyoming_pockettts.voices.catalog import VoiceCatalog, VoiceQuery
from wyoming_pockettts.voices.resolver import Answer, VoiceResolver
from wyoming_pockettts.voices.store.index import VoiceIndex

MAX_UNTAKEN = 1000
_MAX_SAID_CHARS = 200
_MAX_CHIME_CHARS = 255  # No file has a longer name.
_SOUND_SETTINGS = {"language", "sample_rate", "precision", "seed", "max_pause"}
_SOUND_SETTINGS |= {"sentence_silence", "lead_in", "tail"}
_VOICE_SETTINGS = ("speed", "volume", "temperature", "instructions")  # A voice's own go first.

Item = TypeVar("Item", bound=Hashable)


class Feed(Generic[Item]):
    """News for one reader, who comes for it. Each item is kept once, and the oldest make way."""

    def __init__(self) -> None:
        self._items: dict[Item, None] = {}
        self._filled = asyncio.Event()

    def add(self, item: Item) -> None:
        self._items[item] = None
        if len(self._items) > MAX_UNTAKEN:
            del self._items[next(iter(self._items))]
        self._filled.set()

    async def take(self) -> list[Item]:
        """Wait until there is any, and return all."""
        await self._filled.wait()
        self._filled.clear()
        items, self._items = self._items, {}
        return list(items)


@dataclass(frozen=True)
class Given:
    """A voice's part of a reply, or a `chime`. `voice` and `language` are what was asked for.

    `mark` stands for all that decided its sound, and is the same after a restart.
    """

    voice: str | None
    language: str | None
    mark: str
    as_asked: bool
    filled: bool
    chime: str | None = None


@dataclass(frozen=True)
class Said:
    """A short sentence. `request` asks for it alone, and `key` is its name in the cache."""

    key: str
    request: Request
    words: str
    language: str
    was_cached: bool  # If not, the take was too faulty for that.


class Marks:
    """Use it from the event loop only."""

    def __init__(  # noqa: PLR0913
        self,
        live: LiveSettings,
        *,
        lexicon: Lexicon,
        chimes: Chimes,
        index: VoiceIndex,
        catalog: VoiceCatalog,
        resolver: VoiceResolver,
        pool: ModelPool,
    ) -> None:
        self.given: Feed[Given] = Feed()
        self.said: Feed[Said] = Feed()
        self._live, self._lexicon, self._chimes, self._index = live, lexicon, chimes, index
        self._catalog, self._resolver, self._pool = catalog, resolver, pool

    def note_reply(self, answers: Iterable[Answer], began_with: str, *, filled: bool) -> None:
        """`began_with` is what `circumstances` was before its first sentence was planned."""
        for answer in answers:
            query, meant = answer.query, answer.meant
            name, language = query.name, query.language
            if query.language_first or (query.speaker and meant.speakers):
                name = meant.name
            elif query.is_open and self._catalog.default().languages != meant.languages:
                language = meant.languages[0]  # Its text told the language.
            mark = self._mark(answer, began_with, is_open=not (name or language))
            name, language = name and name[:200], language and language[:20]
            self.given.add(Given(name, language, mark, answer.as_asked, filled))

    def note_chimes(self, marks: Mapping[str, str]) -> None:
        """Those of a reply, by name."""
        for name, mark in marks.items():
            if len(name) <= _MAX_CHIME_CHARS:
                self.given.add(Given(None, None, mark, as_asked=True, filled=False, chime=name))

    def note_said(self, request: Request, plans: Iterable[tuple[SentencePlan, bool]]) -> None:
        """Add to `said` those for which a better take could be made and cached."""
        for plan, was_cached in plans:
            sentence, words, language = plan.sentence, plan.utterance.text, plan.utterance.language
            is_plain = sentence.style.speed == sentence.style.volume == 1 and not sentence.say_as
            is_short = max(len(sentence.text), len(request.instructions or "")) <= _MAX_SAID_CHARS
            is_ours = plan.voice.voice is plan.voice.meant and not request.source
            if plan.key and language and plan.seed is None and is_plain and is_short and is_ours:
                alone = replace(
                    request,
                    text=sentence.text,
                    voice=plan.voice.voice.name,
                    voice_speaker=None,
                    model=None,
                    language=sentence.style.language or request.language,
                    priority=Priority.LIVE,
                    playing=Playing.WHOLE,
                )
                self.said.add(Said(plan.key, alone, words, language, was_cached))

    def note_change(self) -> None:
        """Some sentence sounds different now, although no mark shows it."""
        self.given.add(Given(None, None, "", as_asked=True, filled=False))

    def circumstances(self) -> str:
        """What decides the sound of every voice, and may change in the middle of a reply."""
        settings = self._live.current.model_dump(include=_SOUND_SETTINGS)
        return ascii((VERSION, sorted(settings.items()), self._lexicon.mark))

    async def is_stale(self, given: Given) -> bool:
        """Whether it would be said better or differently now. It loads no model."""
        if given.filled or not given.mark:
            return True
        if given.chime:
            return await asyncio.to_thread(self._chimes.mark, given.chime) != given.mark
        query = VoiceQuery(name=given.voice, language=given.language, strict=False, rereads=False)
        await asyncio.to_thread(self._lexicon.problems)  # It reads a file that has changed.
        try:
            wanted = await self._resolver.look_up(query)
        except RequestError:
            return False  # Nothing speaks, so the old audio is the best that there is.
        now = self._resolver.foresee(wanted)
        if now is not wanted or self._pool.failure(now.model):
            # A stand-in is no gain, but a voice that has gone must not be heard any more.
            return given.as_asked and not wanted.as_asked
        if not (given.as_asked or self._pool.has_loaded(now.model)):
            return False  # Its model may fail again.
        is_open = not (given.voice or given.language)
        return self._mark(now, self.circumstances(), is_open=is_open) != given.mark

    def _mark(self, answer: Answer, circumstances: str, *, is_open: bool) -> str:
        voice, settings = answer.voice, self._live.current
        source, details = voice.source, voice.details
        file = self._index.file_at(source.file)
        own = (getattr(details, name) for name in _VOICE_SETTINGS)
        parts = (
            circumstances,
            voice.model,
            (source.preset, source.design, source.transcript, file and (file.size, file.modified)),
            (details.language, voice.languages[0]),
            [
                getattr(settings, name) if value is None else value
                for name, value in zip(_VOICE_SETTINGS, own, strict=True)
            ],
            # Another language's voice may now be the one to read the text.
            sorted(self._catalog.menu.languages) if is_open else (),
        )
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
