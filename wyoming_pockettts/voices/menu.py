"""The menu of voices: every model's presets and the user's own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wyoming_pockettts.engines.base import Attribution, Model, Preset, VoiceSource
from wyoming_pockettts.errors import NotFoundError, PocketTTSError, VoiceError
from wyoming_pockettts.system.languages import base_language
from wyoming_pockettts.voices.store.details import StoredVoice, VoiceDetails, name_key

_CHOICES_SHOWN = 40


@dataclass(frozen=True, kw_only=True)
class Voice:
    """A source on a model. The first of its languages is the one it speaks unless told."""

    name: str
    model: str
    languages: tuple[str, ...]
    description: str
    licence: str
    attribution: Attribution
    source: VoiceSource
    details: VoiceDetails = field(default_factory=VoiceDetails)
    inherited: frozenset[str] = frozenset()  # The details that its base lends.
    stored: bool = False
    warnings: tuple[str, ...] = ()  # About the recording of a voice that was just added.
    speakers: Mapping[str, str] = field(default_factory=dict, compare=False)  # See `Preset`.

    @property
    def label(self) -> str:
        """Its description, for a menu that shows nothing else, so with its name in it."""
        name, description = self.name.partition("@")[0], self.description
        wanted, shown = (re.findall(r"[^\W_]+", text.casefold()) for text in (name, description))
        is_named = shown[: len(wanted)] == wanted if self.stored else set(wanted) <= set(shown)
        is_clear = (wanted and is_named) or description == name
        return description if is_clear else f"{name}: {description}"


def make_voice(name: str, model: Model, source: VoiceSource, language: str | None = None) -> Voice:
    """`source` on `model`, speaking `language` if the model knows it."""
    native = base_language(language) if language else None
    return Voice(
        name=name,
        model=model.name,
        languages=tuple(sorted(model.languages, key=lambda known: known != native)),
        description=name,
        licence="",
        attribution=model.attribution,
        source=source,
    )


def restated(error: PocketTTSError, first: str = "") -> VoiceError:
    """The same error as the fault of a request's voice, after a `first` sentence."""
    cause = f"{first} {error.cause}".strip()
    return VoiceError(cause, error.cure, setting=error.setting, field="voice")


class VoiceMenu:
    """The voices at one moment. Making one may block; using it does not.

    A voice that several models share has its plain name on the first model of its own
    language, and is `name@model` on the others. `name@model` works for every voice.
    """

    def __init__(self, models: Mapping[str, Model], stored: Sequence[StoredVoice]) -> None:
        self.models = dict(models)
        self._variants: dict[str, list[Voice]] = {}
        self._aliases: dict[str, str] = {}
        self.first_presets: dict[str, str] = {}  # By model.
        # Why a stored voice cannot be spoken by any served model.
        self.refusals: dict[str, VoiceError] = {}
        self._add_presets()
        own = {}
        for voice in stored:
            try:
                own[voice.name] = self.variants_of(voice)
            except VoiceError as error:
                self.refusals[voice.name] = error
        self._variants |= own
        self.languages = frozenset(code for voice in self._all() for code in voice.languages)

    def listing(self) -> list[Voice]:
        """What to offer. A stored voice is offered once, on the model that suits it best."""
        return [
            voice
            for variants in self._variants.values()
            for voice in (variants[:1] if variants[0].stored else variants)
        ]

    def find(self, name: str, model: str | None = None, language: str | None = None) -> Voice:
        """The voice of that name, on `model` if given, else on one that knows `language`.

        Raises NotFoundError or VoiceError.
        """
        plain, _, suffix = name.partition("@")
        key = self._match_loosely(plain)
        if key is None:
            if why := self.refusals.get(plain):
                raise restated(why, f"The voice {plain!r} cannot speak.")
            raise self._unknown(f"There is no voice {name[:100]!r}", model)
        wanted = model or suffix
        variants = [voice for voice in self._variants[key] if not wanted or voice.model == wanted]
        if not variants:
            raise self._unknown(f"The model {wanted[:100]!r} has no voice {key!r}", model)
        return next((voice for voice in variants if language in voice.languages), variants[0])

    def knows(self, name: str) -> bool:
        """Whether a voice really has this name, and does not only stand in for it."""
        plain, _, model = name.partition("@")
        variants = self._variants.get(self._match_loosely(plain) or "", ())
        return any(model in {"", voice.model} for voice in variants)

    def default_for(self, language: str | None, model: str | None = None) -> Voice:
        """The native voice of `language`, or the first that a model has. Raises NotFoundError."""
        voices = [voice for voice in self._all() if model in {None, voice.model}]
        if not voices:
            why = next(iter(self.refusals.values()), VoiceError("", "Add a voice of your own."))
            cause = f"The model has no voice to speak in. {why.cause}".strip()
            raise NotFoundError(cause, why.cure, setting=why.setting, field="voice")
        order = list(self.models)
        able = [voice for voice in voices if language is None or language in voice.languages]
        if not able:
            known = sorted({code for voice in voices for code in voice.languages})
            raise NotFoundError(
                f"No served model speaks {language!r}.",
                f"Choose from {', '.join(known)}, or add a model for it.",
                setting="extra_model",
                field="language",
            )
        return min(
            able,
            key=lambda voice: (
                order.index(voice.model),
                language not in {None, voice.languages[0]},
                voice.name.partition("@")[0] != self.first_presets.get(voice.model),
            ),
        )

    def _all(self) -> Iterator[Voice]:
        for variants in self._variants.values():
            yield from variants

    def _match_loosely(self, name: str) -> str | None:
        if name in self._variants:
            return name
        alike = (key for key in self._variants if name_key(key) == name_key(name))
        return next(alike, self._aliases.get(name))

    def _unknown(self, problem: str, model: str | None) -> NotFoundError:
        names = [voice.name for voice in self.listing() if model in {None, voice.model}]
        more = ", ..." if len(names) > _CHOICES_SHOWN else ""
        choices = ", ".join(names[:_CHOICES_SHOWN]) + more
        return NotFoundError(f"{problem}.", f"Choose from: {choices}.", field="voice")

    def _add_presets(self) -> None:
        found: dict[str, list[tuple[Model, Preset]]] = {}
        for model in self.models.values():
            for preset in model.presets():
                self.first_presets.setdefault(model.name, preset.name)
                for alias in preset.aliases:
                    self._aliases.setdefault(alias, preset.name)
                found.setdefault(preset.name, []).append((model, preset))
        for name, holders in found.items():
            holders.sort(key=lambda holder: holder[1].language not in holder[0].languages)
            self._variants[name] = _named(
                [
                    replace(
                        make_voice(name, model, VoiceSource(preset=name), preset.language),
                        description=preset.description or name,
                        licence=preset.licence,
                        speakers=preset.speakers,
                    )
                    for model, preset in holders
                ]
            )

    def variants_of(self, stored: StoredVoice) -> list[Voice]:
        """The voice on each model that can be it, the best first. Raises VoiceError if none."""
        details, source = stored.details, stored.source
        wanted, language = details.model, details.language
        if source.preset:
            preset, _, suffix = source.preset.partition("@")
            preset = self._match_loosely(preset) or preset
            source, wanted = VoiceSource(preset=preset), wanted or suffix
            if not language and preset in self._variants:
                language = self._variants[preset][0].languages[0]
        code = base_language(language) if language else None
        # A voice outlives the model that it was made for: any other that can be it takes over.
        models = sorted(
            self.models.values(),
            key=lambda model: (model.name != wanted, code not in model.languages),
        )
        refusals = {model.name: model.refusal(source) for model in models}
        variants = [
            replace(
                make_voice(stored.name, model, source, language),
                description=details.description or stored.name,
                licence=details.licence or "",
                details=details,
                inherited=stored.inherited,
                stored=True,
            )
            for model in models
            if refusals[model.name] is None
        ]
        if not variants:
            why = next(filter(None, refusals.values()))
            if wanted and wanted not in self.models and not why.setting:
                cause = f"Its model {wanted} is not served. {why.cause}"
                why = VoiceError(cause, "Add that model.", setting="extra_model")
            raise restated(why)
        return _named(variants)


def _named(variants: Sequence[Voice]) -> list[Voice]:
    return [
        variants[0],
        *(
            replace(
                voice,
                name=f"{voice.name}@{voice.model}",
                description=f"{voice.description}, {voice.model}",
            )
            for voice in variants[1:]
        ),
    ]
