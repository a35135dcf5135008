"""What commands print: tables for people, JSON for scripts, and progress on standard error."""

import argparse
import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import NamedTuple

from wyoming_pockettts.speech.monitor import Monitor

_REDRAW_SECONDS = 0.1
_UNWRAPPED = 10_000  # In a pipe, a row stays one line, for grep.
_BUSY_STATES = ("downloading", "building", "loading")


class Step(NamedTuple):
    """Work under way on one model. `done` and `total` are bytes while it is downloading."""

    model: str
    stage: str
    done: int = 0
    total: int = 0


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    """Offer `--json`. It has no default, so that it may stand before or after a sub-command."""
    parser.add_argument(
        "--json", action="store_true", default=argparse.SUPPRESS, help="Print JSON, for scripts."
    )


def wants_json(args: argparse.Namespace) -> bool:
    """Whether `--json` was given."""
    return "json" in args


def print_json(value: object) -> None:
    """One JSON document on standard output."""
    print(json.dumps(value, indent=2))


def print_result(args: argparse.Namespace, message: str, value: object) -> None:
    """What a command did: `value` for a script, else `message`."""
    if wants_json(args):
        print_json(value)
    else:
        print(plain(message))


def plain(text: str) -> str:
    """Users' text, unable to steer a terminal or to upset one that is not set to UTF-8."""
    encoding = sys.stdout.encoding or "utf-8"
    text = text.encode(encoding, "replace").decode(encoding)
    return "".join(part if part.isprintable() else " " if part.isspace() else "?" for part in text)


def note(message: str) -> None:
    """Tell the person something, and keep it out of what a script reads."""
    print(plain(message), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Cells are never read as markup, and are wrapped rather than cut."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def show_progress(monitor: Monitor) -> AbstractAsyncContextManager[None]:
    """Show downloads and builds during the block."""
    return show_steps(
        lambda: [
            Step(model.name, model.state, model.done, model.total)
            for model in monitor.status().models
            if model.state in _BUSY_STATES
        ]
    )


@asynccontextmanager
async def show_steps(current: Callable[[], Sequence[Step]]) -> AsyncIterator[None]:
    """During the block: bars on a terminal, and elsewhere a line for each long stage."""
    task = asyncio.create_task((_draw_bars if sys.stderr.isatty() else _print_stages)(current))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _print_stages(current: Callable[[], Sequence[Step]]) -> None:
    told: set[str] = set()
    while True:
        for step in current():
            if step.stage != "loading" and (label := _label(step)) not in told:
                told.add(label)
                note(f"{label}...")
        await asyncio.sleep(_REDRAW_SECONDS)


async def _draw_bars(current: Callable[[], Sequence[Step]]) -> None:
    while not current():  # noqa: ASYNC110 (worker threads only leave figures to be read)
        await asyncio.sleep(_REDRAW_SECONDS)
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[amount]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,  # It may be carrying audio.
    )
    shown: dict[str, TaskID] = {}
    with bars:
        while True:
            steps = {_label(step): step for step in current()}
            for label in shown.keys() - steps.keys():
                bars.remove_task(shown.pop(label))
            for label, step in steps.items():
                if label not in shown:
                    shown[label] = bars.add_task(label, total=None, amount="")
                sized = step.stage == "downloading" and step.total
                amount = f"{step.done // 10**6} of {step.total // 10**6} MB" if sized else ""
                bars.update(
                    shown[label], completed=step.done, total=step.total or None, amount=amount
                )
            bars.refresh()
            await asyncio.sleep(_REDRAW_SECONDS)


def _label(step: Step) -> str:
    return plain(f"{step.stage.capitalize()} {step.model}")
