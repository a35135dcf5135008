"""The actions of a command, as in `voices add`."""

import argparse
import textwrap
from collections.abc import Awaitable, Callable, Sequence

from wyoming_pockettts.cli.output import add_json_flag
from wyoming_pockettts.settings import Settings

Action = Callable[[argparse.Namespace, Settings], Awaitable[None]]


class Actions:
    """Each takes the shared flags and `--json`. The chosen one arrives as `args.action`."""

    def __init__(
        self, parser: argparse.ArgumentParser, shared: argparse.ArgumentParser, default: Action
    ) -> None:
        add_json_flag(parser)
        parser.set_defaults(action=default)
        self._shared = shared
        self._formatter = parser.formatter_class
        self._choices = parser.add_subparsers(metavar="ACTION")

    def add(
        self, name: str, action: Action, summary: str, more: str = "", aliases: Sequence[str] = ()
    ) -> argparse.ArgumentParser:
        """`more` is shown only in the action's own help."""
        parser = self._choices.add_parser(
            name,
            aliases=aliases,
            parents=[self._shared],
            help=summary,
            description=textwrap.fill(f"{summary} {more}", 78, break_on_hyphens=False),
            formatter_class=self._formatter,
            allow_abbrev=False,
        )
        parser.set_defaults(action=action)
        add_json_flag(parser)
        return parser
