"""What text becomes: sentences to say, pauses and chimes."""

from dataclasses import dataclass

# Silence before a sentence, in units of the sentence_silence setting.
NO_GAP, CLAUSE_GAP, SENTENCE_GAP, PARAGRAPH_GAP = 0.0, 0.3, 1.0, 2.0


@dataclass(frozen=True)
class Style:
    """What tags have set. Speed and volume are factors on top of the request's."""

    speed: float = 1.0
    volume: float = 1.0
    voice: str | None = None
    language: str | None = None


@dataclass(frozen=True)
class SayAs:
    """A stretch of a sentence's text that SSML's `say-as` gives a reading."""

    start: int
    end: int
    kind: str
    format: str | None = None


@dataclass(frozen=True)
class Sentence:
    """Text without markup, not yet normalised. `gap` is the silence before it.

    One that `runs_on` was cut in mid-phrase by a change of style, and must get no full stop.
    """

    text: str
    style: Style = Style()
    gap: float = SENTENCE_GAP
    say_as: tuple[SayAs, ...] = ()
    runs_on: bool = False
    quoted: str = ""  # The marks of the quotations that an earlier sentence has opened.


@dataclass(frozen=True)
class Pause:
    """Silence that the text asked for. It takes the place of the gap."""

    seconds: float


@dataclass(frozen=True)
class Chime:
    """A sound by name; None is the default one."""

    name: str | None = None


Segment = Sentence | Pause | Chime
