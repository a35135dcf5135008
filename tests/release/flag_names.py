"""Prints the commands, flags and settings of release 1.0.0, from inside that release."""

import argparse
import json
from contextlib import suppress
from typing import Literal, get_args, get_origin
from unittest.mock import patch

from wyoming_pockettts.cli import main, piper_flags
from wyoming_pockettts.settings import Settings


def words(parser, skipped=()):
    """Arguments that use every flag of one parser, after its positional ones."""
    positional, flags = [], []
    for action in parser._actions:  # noqa: SLF001
        value = [] if action.nargs == 0 else [next(iter(action.choices or "1"))]
        if not action.option_strings and not isinstance(action.choices, dict):
            positional += value
        for flag in action.option_strings:
            if flag not in {"-h", "--help", "--version", *skipped}:
                flags += [flag, *value]
    return " ".join(positional + flags)


def parser_of(command):
    with (
        patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse,
        suppress(SystemExit),
    ):
        parse.side_effect = SystemExit
        main.main([command])
    return parse.call_args.args[0]


def describe():
    shared = words(parser_of("cache"), ["--json"]).removeprefix("clear ")
    commands = {}
    for command in main.COMMANDS:
        parser = parser_of(command)
        commands[command] = words(parser, shared.split())
        for action in parser._actions:  # noqa: SLF001
            for name, own in action.choices.items() if isinstance(action.choices, dict) else ():
                commands[f"{command} {name}"] = words(own, shared.split())
    switches = piper_flags._SWITCHES  # noqa: SLF001
    pipers = [flag if flag in switches else f"{flag} 1" for flag in piper_flags._PIPER_ONLY]  # noqa: SLF001
    choices = {}
    for name, field in Settings.model_fields.items():
        kinds = field.annotation, *get_args(field.annotation)
        choices[name] = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
    return {"shared": shared, "commands": commands, "piper": " ".join(pipers), "settings": choices}


if __name__ == "__main__":
    print(json.dumps(describe()))  # noqa: T201
