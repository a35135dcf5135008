"""The entry point: picks the command, gathers the settings and reports errors in one line."""

import argparse
import asyncio
import importlib
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import MappingProxyType

from wyoming_pockettts.cli.flags import HELP_ALL, Parser, flag_parser, given_settings
from wyoming_pockettts.errors import PocketTTSError, SettingsError
from wyoming_pockettts.settings import SERVER_GROUPS, SPEECH_GROUPS, Settings
from wyoming_pockettts.settings.layers import layer_of, merge
from wyoming_pockettts.settings.sources import load_settings
from wyoming_pockettts.settings.stored import read_stored, screen_layer, stored_file
from wyoming_pockettts.settings.upgrade import upgrade_data_folder
from wyoming_pockettts.system.machine import require_supported_cpu
from wyoming_pockettts.version import VERSION

_LOGGER = logging.getLogger(__name__)

PROGRAM = "wyoming-pockettts"
COMMANDS = MappingProxyType(
    {
        "serve": "Run the server. This is the default command.",
        "say": "Speak a text to a file.",
        "normalize": "Print what would be spoken for standard input.",
        "voices": "List, clone, design, export and remove voices.",
        "models": "List, download and remove models.",
        "cache": "Clear the cache of spoken sentences.",
        "doctor": "Check this installation.",
        "verify": "Check that speech is understood, with a speech-to-text service.",
        "bench": "Measure this installation.",
    }
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    # Our own threads do the work; BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "serve"
    try:
        require_supported_cpu()
        return _run(command, arguments)
    except PocketTTSError as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Nothing is left to flush into it.
        return 141


def _run(command: str, arguments: list[str]) -> int:
    module = importlib.import_module(f"wyoming_pockettts.cli.{command}")
    warnings: list[str] = []
    if command in {"serve", "doctor"}:
        from wyoming_pockettts.compat.piper_flags import translate

        arguments, warnings = translate(arguments)
    groups = SPEECH_GROUPS + (SERVER_GROUPS if command in {"serve", "doctor"} else ())
    shared = flag_parser(groups, show_all=HELP_ALL in arguments)
    others = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        prog=f"{PROGRAM} {command}",
        usage=f"{PROGRAM} [COMMAND] [options]" if command == "serve" else None,
        description=f"commands:\n{others}" if command == "serve" else COMMANDS[command],
        formatter_class=_Formatter,
        parents=[shared],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=VERSION)
    module.add_arguments(parser, shared)
    unknown = parser.parse_known_args(arguments)[1]
    if command == "serve" and unknown and unknown[0] in COMMANDS:
        parser.error(f"put the command before the flags: {PROGRAM} {unknown[0]} [options]")
    args = parser.parse_args(arguments)
    settings = load_settings(given_settings(args), os.environ, getattr(args, "config", None))
    if command not in {"serve", "doctor"} and stored_file(settings).exists():
        settings = _with_stored(settings)
    start_logging(settings, logging.INFO if command == "serve" else logging.WARNING)
    upgrade_data_folder(settings)
    for warning in warnings:
        _LOGGER.warning("%s", warning)
    status: int = asyncio.run(module.run(args, settings))
    return status


def _with_stored(given: Settings) -> Settings:
    """So that every command sees what the Settings screen added. `serve` reports its faults."""
    from wyoming_pockettts.checks.startup import check_settings

    with suppress(SettingsError):
        screen = screen_layer(read_stored(stored_file(given)))
        return merge([layer_of(given), screen], check_settings).settings
    return given


def start_logging(settings: Settings, level: int) -> None:
    """Log to standard error. Other libraries stay quiet: their details can hold secrets."""
    try:
        logging.basicConfig(level=logging.WARNING, format=settings.log_format)
    except ValueError as error:
        raise SettingsError(
            f"The log format cannot be used: {error}.",
            "Try %(levelname)s %(message)s.",
            setting="log_format",
        ) from error
    logging.getLogger("wyoming_pockettts").setLevel(logging.DEBUG if settings.debug else level)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """Leaves the many settings out of the usage line."""

    def add_usage(
        self,
        usage: str | None,
        actions: Iterable[argparse.Action],
        groups: Iterable[object],  # noqa: ARG002
        prefix: str | None = None,
    ) -> None:
        own = [action for action in actions if action.default != argparse.SUPPRESS]
        super().add_usage(usage, own, [], prefix)
