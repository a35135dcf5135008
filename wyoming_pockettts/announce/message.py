"""The payload of an announcement: plain text or JSON in, a checked message out."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from wyoming_pockettts.announce.deadline import Deadline
from wyoming_pockettts.announce.names import MAX_NAME_CHARS, printable, quoted
from wyoming_pockettts.errors import LimitError, RequestError, first_fault
from wyoming_pockettts.settings.speech import MAX_SPEED, MAX_VOLUME, MIN_SPEED

MAX_TARGETS = 64
MAX_REPEATS = 1000
REPEAT_EVERY_SECONDS = 10.0
_FIRST_UNIX_TIME = 10**9  # No one means a wait of 31 years.
_LONGEST_ESCAPE = 12  # JSON spells an emoji as two \uXXXX.
_OTHER_FIELDS_BYTES = 2**14

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]
Names = Annotated[list[Name], Field(max_length=MAX_TARGETS)]
Payload = bytes | str | Mapping[str, Any]


def _whole(number: object) -> object:
    """Home Assistant's number fields give 3.0 for 3."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


class _Fields(BaseModel):
    """Each description completes "FIELD must be", in the error that a wrong value gets."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    id: Name | Annotated[int, Field(ge=0, lt=2**64)] | None = Field(
        default=None, description="a short text or a whole number"
    )

    @property
    def key(self) -> str | None:
        """The id as events have it."""
        return None if self.id is None else str(self.id)

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Raises RequestError, which names the first wrong field."""
        for name in fields:
            if name not in cls.model_fields:
                choices = ", ".join(cls.model_fields)
                raise RequestError(
                    f"There is no field {quoted(name)}.",
                    f"Use: {choices}.",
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


class Message(_Fields):
    """What to announce, where, and how."""

    text: Annotated[str, Field(min_length=0)] | None = Field(
        default=None, description="the text to say"
    )
    message: Annotated[str, Field(min_length=0)] | None = Field(
        default=None, description="the text to say, under Home Assistant's name for it"
    )
    targets: Name | Names | None = Field(
        default=None, description=f"a target's name, or a list of up to {MAX_TARGETS}"
    )
    occupied: bool | Names | None = Field(
        default=None, description="true, false or a list of the rooms that are occupied"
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
    chime: bool | Name | None = Field(default=None, description="true, false or a chime's name")
    end_chime: bool | Name | None = Field(default=None, description="true, false or a chime's name")
    priority: Literal["normal", "urgent"] | None = Field(
        default=None, description="normal or urgent"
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
    def urgent(self) -> bool:
        return self.priority == "urgent"

    @property
    def interval(self) -> float:
        """Seconds from the start of one time to the start of the next."""
        return self.repeat_every or REPEAT_EVERY_SECONDS

    @property
    def target_names(self) -> list[str]:
        return [self.targets] if isinstance(self.targets, str) else self.targets or []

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


class Stop(_Fields):
    """Which announcements to end. With neither field, all."""

    target: Name | None = Field(default=None, description="a target's name")


def max_payload_bytes(max_text_chars: int) -> int:
    """The size past which a payload cannot hold an allowed text, and is not even read."""
    return max_text_chars * _LONGEST_ESCAPE + _OTHER_FIELDS_BYTES


def read_payload(payload: Payload, max_text_chars: int) -> Mapping[str, Any] | str:
    """The fields of a JSON object, or else the plain text. Raises RequestError."""
    if isinstance(payload, Mapping):
        return payload
    if len(payload) > max_payload_bytes(max_text_chars):
        raise LimitError(
            f"The payload is over {max_payload_bytes(max_text_chars):,} bytes.",
            "Shorten it, or raise --max-text-chars.",
            field="payload",
        )
    try:
        text = payload if isinstance(payload, str) else payload.decode()
    except UnicodeDecodeError as error:
        raise RequestError(
            f"The payload is not valid UTF-8 at byte {error.start}.",
            "Send text or JSON in UTF-8.",
            field="payload",
        ) from None
    text = text.removeprefix("\ufeff").strip()
    if not text.startswith("{"):
        return text
    try:
        # Templates put line breaks into strings without escaping them.
        fields: dict[str, Any] = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "too deep or too long"
        raise RequestError(
            f"The payload starts with {{ but is not valid JSON ({cause}). "
            "In a template, add | to_json.",
            field="payload",
        ) from None
    return fields


def read_message(content: Mapping[str, Any] | str, max_text_chars: int) -> Message:
    """Check what `read_payload` gave. Raises RequestError."""
    message = Message.from_fields({"text": content} if isinstance(content, str) else content)
    if message.text and message.message:
        raise RequestError("Give text or message, not both.", field="message")
    if not message.words.strip() and not (message.chime or message.end_chime):
        raise RequestError("There is nothing to announce.", "Give a text or a chime.", field="text")
    if len(message.words) > max_text_chars:
        raise LimitError(
            f"The text has {len(message.words):,} characters, and the limit is {max_text_chars:,}.",
            "Shorten it, or raise --max-text-chars.",
            field="text",
        )
    if message.repeat_every and not message.repeat:
        raise RequestError(
            "repeat_every needs repeat: how many times in all.", field="repeat_every"
        )
    message.deadline()
    return message


def read_despite_faults(
    content: Mapping[str, Any] | str, max_text_chars: int
) -> tuple[Message, list[RequestError]]:
    """Like `read_message`, but an alarm only loses its wrong fields. Returns their faults too."""
    if isinstance(content, str) or content.get("priority") != "urgent":
        return read_message(content, max_text_chars), []
    fields = dict(content)
    faults: list[RequestError] = []
    for _ in Message.model_fields:  # No more faults than a message has fields.
        try:
            return read_message(fields, max_text_chars), faults
        except RequestError as error:
            if error.field not in fields or error.field in {"text", "message"}:
                raise
            del fields[error.field]
            faults.append(RequestError(f"{error} The alarm goes on without it.", field=error.field))
    return read_message(content, max_text_chars), []


def given_id(content: Mapping[str, Any] | str) -> str | None:
    """The sender's id, if it can be used, even where another field is wrong."""
    if isinstance(content, str):
        return None
    try:
        return Stop.from_fields({"id": content.get("id")}).key
    except RequestError:
        return None
