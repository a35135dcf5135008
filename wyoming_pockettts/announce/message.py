"""The fields of a message and of a stop."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.names import MAX_NAME_CHARS, printable, quoted
from wyoming_pockettts.errors import RequestError, first_fault
from wyoming_pockettts.settings.announce import EntityId
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_VOLUME, MIN_SPEED

MAX_TARGETS = 64
MAX_REPEATS = 1000
REPEAT_EVERY_SECONDS = 10.0
MAX_ANSWERS = 32
START_CHARS = 200
MEDIA_FOLDER = "media-source://media_source/"  # Other sources are radios, cameras and the like.
_FIRST_UNIX_TIME = 10**9  # No one means a wait of 31 years.
_RANKS = {"high": 1, "urgent": 2}

Purpose = Literal["say", "ask", "link"]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]
Names = Annotated[list[Name], Field(max_length=MAX_TARGETS)]


def _whole(number: object) -> object:
    """Home Assistant's number fields give 3.0 for 3."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _as_state(state: object) -> object:
    """YAML reads on as true, and 3 as a number."""
    if isinstance(state, bool):
        return "on" if state else "off"
    return str(state) if isinstance(state, int | float) else state


def _as_word(word: object) -> object:
    """YAML reads yes as true, and 3 as a number."""
    if isinstance(word, bool):
        return "yes" if word else "no"
    return str(word) if isinstance(word, int | float) else word


def _as_list(items: object) -> object:
    return items if isinstance(items, list) else [items]


def _as_format(link: object) -> object:
    return ("mp3" if link else None) if isinstance(link, bool) else link


def _picked(chime: object) -> object:
    """Home Assistant's media picker gives the id with a title and more."""
    return chime.get("media_content_id", chime) if isinstance(chime, Mapping) else chime


Word = Annotated[Name, BeforeValidator(_as_word)]
Chime = Annotated[
    bool | Annotated[str, Field(min_length=1, max_length=1000)] | None, BeforeValidator(_picked)
]
_CHIME = "true, false, a chime's name or a file of Home Assistant's media"


class Expected(BaseModel):
    """An answer to a question, as Home Assistant's `ask_question` takes it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: Word
    sentences: Annotated[
        list[Word], Field(min_length=1, max_length=MAX_ANSWERS), BeforeValidator(_as_list)
    ]


class _Fields(BaseModel):
    """Each description completes "FIELD must be", in the error that a wrong value gets."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    id: Name | Annotated[int, Field(ge=0, lt=2**64)] | None = Field(
        default=None, description="a short text or a whole number"
    )
    targets: Name | Names | None = Field(
        default=None, description=f"a target's name, or a list of up to {MAX_TARGETS}"
    )
    token: Name | None = Field(default=None, description="a short text that no other command has")
    age: Annotated[float, Field(ge=0, le=_FIRST_UNIX_TIME)] | None = Field(
        default=None, description="the seconds since it was first sent"
    )

    @property
    def key(self) -> str | None:
        """The id as events have it."""
        return None if self.id is None else str(self.id)

    @property
    def target_names(self) -> list[str]:
        return [self.targets] if isinstance(self.targets, str) else self.targets or []

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Raises RequestError, which names the first wrong field."""
        for name in fields:
            if name not in cls.model_fields:
                raise RequestError(
                    f"There is no field {quoted(name)}.",
                    f"Use: {', '.join(cls.model_fields)}.",
                    field=printable(str(name)),
                )
        try:
            return cls.model_validate(dict(fields))
        except ValidationError as error:
            name = first_fault(error)[0].partition(".")[0]
            expected = cls.model_fields[name].description
            raise RequestError(
                f"{name} must be {expected}, not {quoted(fields[name])}.", field=name
            ) from None


class Selection(_Fields):
    """Which announcements to end, or to say again. Nothing is ruled out by a field not given."""


class Message(_Fields):
    """What to announce, where, and how."""

    text: Annotated[str, Field(min_length=0)] | None = Field(
        default=None, description="the text to say"
    )
    message: Annotated[str, Field(min_length=0)] | None = Field(
        default=None, description="the text to say, under Home Assistant's name for it"
    )
    occupied: bool | Literal["wait"] | Names | None = Field(
        default=None, description="true, false, wait or a list of the rooms that are occupied"
    )
    until: EntityId | None = Field(default=None, description="an entity id")
    until_state: Annotated[Name, BeforeValidator(_as_state)] | None = Field(
        default=None, description="a state, such as on"
    )
    voice: Name | None = Field(default=None, description="a voice's name")
    language: Name | None = Field(default=None, description="a language, such as de")
    speed: Annotated[float, Field(ge=MIN_SPEED, le=MAX_SPEED)] | None = Field(
        default=None, description=f"a factor from {MIN_SPEED:g} to {MAX_SPEED:g}"
    )
    volume: Annotated[float, Field(ge=0, le=MAX_VOLUME)] | None = Field(
        default=None, description=f"a factor from 0 to {MAX_VOLUME:g}"
    )
    speaker_volume: Annotated[float, Field(ge=0, le=1)] | None = Field(
        default=None, description="a level from 0 to 1, such as 0.6 for 60%"
    )
    chime: Chime = Field(default=None, description=_CHIME)
    end_chime: Chime = Field(default=None, description=_CHIME)
    ask: bool | None = Field(default=None, description="true or false")
    answers: Annotated[list[Expected], Field(max_length=MAX_ANSWERS)] | None = Field(
        default=None, description=f"a list of up to {MAX_ANSWERS}, each with an id and sentences"
    )
    link: Annotated[Literal["mp3", "wav"] | None, BeforeValidator(_as_format)] = Field(
        default=None, description="mp3 or wav"
    )
    priority: Literal["normal", "high", "urgent"] | None = Field(
        default=None, description="normal, high or urgent"
    )
    quiet: Literal["lower", "hold", "drop", "ignore"] | None = Field(
        default=None, description="lower, hold, drop or ignore"
    )
    expires: Annotated[float, Field(gt=0)] | Name | None = Field(
        default=None, description="a number of seconds above 0, a Unix time or an ISO 8601 time"
    )
    repeat: Annotated[int, Field(ge=1, le=MAX_REPEATS), BeforeValidator(_whole)] | None = Field(
        default=None, description=f"how many times to say it in all, from 1 to {MAX_REPEATS}"
    )
    repeat_every: Annotated[float, Field(gt=0, le=86_400)] | None = Field(
        default=None, description="a number of seconds above 0, and at most a day"
    )

    @property
    def words(self) -> str:
        return self.text or self.message or ""

    @property
    def start(self) -> str:
        """As much of the text as is reported and kept."""
        words = self.words
        return words if len(words) <= START_CHARS else f"{words[: START_CHARS - 1]}…"

    @property
    def purpose(self) -> Purpose:
        return "link" if self.link else "ask" if self.ask else "say"

    @property
    def urgent(self) -> bool:
        return self.priority == "urgent"

    @property
    def rank(self) -> int:
        """A message goes before those of a lower rank, and interrupts them."""
        return _RANKS.get(self.priority or "", 0)

    @property
    def times(self) -> int:
        return self.repeat or (MAX_REPEATS if self.until and self.repeat_every else 1)

    @property
    def awaits_people(self) -> bool:
        return self.occupied == "wait"

    @property
    def occupancy(self) -> bool | list[str] | None:
        """`occupied` as it bears on the choice of speakers."""
        return True if self.occupied == "wait" else self.occupied

    @property
    def interval(self) -> float:
        """Seconds from the start of one time to the start of the next."""
        return self.repeat_every or REPEAT_EVERY_SECONDS

    def interrupts(self, other: "Message") -> bool:
        """Only an alarm is worth losing an answer for."""
        return self.rank > other.rank and (self.urgent or not other.ask)

    def with_words(self, words: str) -> Self:
        return self.model_copy(update={"text": words or None, "message": None})

    def in_zone(self, zone: tzinfo | None) -> Self:
        """A time of expiry that has no offset is the home's."""
        if zone is None or not isinstance(self.expires, str):
            return self
        moment = datetime.fromisoformat(self.expires)
        expires = moment.replace(tzinfo=moment.tzinfo or zone).isoformat()
        return self.model_copy(update={"expires": expires})

    def deadline(self, age: float = 0) -> Deadline | None:
        """When it is too late to start, if the message says so. It was sent `age` seconds ago."""
        if isinstance(self.expires, str):
            try:
                return Deadline(datetime.fromisoformat(self.expires).timestamp())
            except (ValueError, OverflowError, OSError):
                raise RequestError(
                    "expires must be a number of seconds, or a time such as "
                    f"2030-01-31T18:00:00+01:00, not {quoted(self.expires)}.",
                    field="expires",
                ) from None
        if self.expires is None:
            return None
        if self.expires >= _FIRST_UNIX_TIME:
            return Deadline(self.expires)
        return Deadline.after(self.expires - age)
