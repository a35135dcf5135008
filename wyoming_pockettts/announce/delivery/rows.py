"""What is true now of each message at each speaker, and how the latest ones ended."""

from collections.abc import Iterable
from dataclasses import dataclass

from wyoming_pockettts.announce.events import Event, Status
from wyoming_pockettts.announce.message import Message
from wyoming_pockettts.announce.names import fingerprint

MAX_FINISHED = 100
MAX_TEXT_CHARS = 200


@dataclass(frozen=True, kw_only=True)
class Row:
    """One message at one speaker. `row` is its own key, as an `id` can be used again."""

    row: str
    id: str | None = None
    text: str
    chime: str | None = None
    target: str | None = None
    label: str | None = None
    status: Status
    reason: str | None = None
    urgent: bool
    repeats_left: int
    open: bool
    time: str


def row_key(serial: str, target: str | None) -> str:
    """The same after a restart."""
    return fingerprint(serial, target)


class Rows:
    """Open rows are limited by the queues, and are never dropped."""

    def __init__(self) -> None:
        self._open: dict[str, Row] = {}
        self.finished: list[Row] = []  # Oldest first.

    def all(self) -> list[Row]:
        """Open ones first; of each kind, the newest first."""
        return [*reversed(self._open.values()), *reversed(self.finished)]

    def note(self, serial: str, message: Message | None, event: Event) -> None:
        words, chime = (message.words, message.chime) if message else ("", None)
        row = Row(
            row=row_key(serial, event.target),
            id=event.id,
            text=words if len(words) <= MAX_TEXT_CHARS else f"{words[: MAX_TEXT_CHARS - 1]}…",
            chime="default" if chime is True else chime or None,
            target=event.target,
            label=event.label,
            status=event.status,
            reason=event.reason,
            urgent=bool(message and message.urgent),
            repeats_left=event.repeats_left,
            open=not event.final,
            time=event.time,
        )
        if row.open:
            self._open[row.row] = row
        else:
            self._open.pop(row.row, None)
            self.add_finished([row])

    def add_finished(self, rows: Iterable[Row]) -> None:
        self.finished = [*self.finished, *rows][-MAX_FINISHED:]
