"""The `models` command: list, download and remove models."""

import argparse
import asyncio

from wyoming_pockettts.cli import output
from wyoming_pockettts.cli.actions import Actions
from wyoming_pockettts.engines.base import Model, Progress
from wyoming_pockettts.engines.registry import (
    FAMILIES,
    find_model,
    known_models,
)
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.models.selection import choose_size, served_models
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import check_writable, format_size
from wyoming_pockettts.system.threads import in_own_thread


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:
    """Declare the sub-commands."""
    actions = Actions(parser, shared, _list)
    parser.set_defaults(all=False)
    listing = actions.add("list", _list, "Show the models, their size and state (the default).")
    listing.add_argument("--all", action="store_true", help="Also show a Piper voice per language.")
    download = actions.add("download", _download, "Fetch models now, for use without a network.")
    download.add_argument("names", nargs="*", metavar="MODEL", help="Default: the served ones.")
    remove = actions.add("remove", _remove, "Delete what was downloaded and built for models.")
    remove.add_argument("names", nargs="+", metavar="MODEL")


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Carry out the sub-command."""
    await args.action(args, settings)
    return 0


async def _list(args: argparse.Namespace, settings: Settings) -> None:
    served = {model.name: model for model in await asyncio.to_thread(served_models, settings)}
    others = [model for model in known_models(settings) if model.name not in served]
    brief = set() if args.all else {family.kind for family in FAMILIES if family.numerous}
    rows = [
        (model, size)
        for model in (*served.values(), *others)
        if (size := model.disk_bytes()) or model.kind not in brief or model.name in served
    ]
    if output.wants_json(args):
        listed = [_as_json(model, size) | {"served": model.name in served} for model, size in rows]
        output.print_json({"models": listed})
        return
    output.print_table(
        ("Name", "Engine", "Languages", "Size", "State"),
        (
            (
                model.name,
                model.kind,
                " ".join(model.languages) if len(model.languages) < 4 else "many",
                format_size(size),
                ("on disk" if size else "not downloaded") + ", served" * (model.name in served),
            )
            for model, size in rows
        ),
    )


async def _download(args: argparse.Namespace, settings: Settings) -> None:
    check_writable(settings.data_dir, "data_dir")
    if not args.names:
        await in_own_thread(lambda: choose_size(settings))
    models = await in_own_thread(lambda: _named(args, settings) or served_models(settings))
    for model in models:
        await _fetch(model)
    sizes = [(model, model.disk_bytes()) for model in models]
    if output.wants_json(args):
        output.print_json({"models": [_as_json(model, size) for model, size in sizes]})
        return
    for model, size in sizes:
        print(output.plain(f"{model.name} is on disk ({format_size(size)})."))


async def _fetch(model: Model) -> None:
    progress = Progress()

    def steps() -> list[output.Step]:
        step = output.Step(model.name, progress.stage, progress.done, progress.total)
        return [step] if step.stage else []

    try:
        async with output.show_steps(steps):
            await in_own_thread(lambda: model.download(progress))
    finally:
        progress.cancelled.set()


async def _remove(args: argparse.Namespace, settings: Settings) -> None:
    removed = []
    for model in await asyncio.to_thread(_named, args, settings):
        before = model.disk_bytes()
        try:
            await asyncio.to_thread(model.remove)
        except OSError as error:
            raise SettingsError(
                f"Cannot delete {error.filename}: {error.strerror}.", "Check its permissions."
            ) from error
        removed.append(_as_json(model, after := model.disk_bytes()))
        if after:
            message = f"Removed what was built for {model.name}. Your own files are left."
        elif before:
            message = f"Removed {model.name} ({format_size(before)})."
        else:
            message = f"{model.name} was not downloaded, or only in part. Nothing of it is left."
        if not output.wants_json(args):
            print(output.plain(message))
    if output.wants_json(args):
        output.print_json({"models": removed})


def _named(args: argparse.Namespace, settings: Settings) -> list[Model]:
    """All are looked up first, so that a typing mistake stops the command before it acts."""
    return [find_model(name, settings) for name in args.names]


def _as_json(model: Model, size: int) -> dict[str, object]:
    return {
        "name": model.name,
        "engine": model.kind,
        "languages": list(model.languages),
        "bytes": size,
        "on_disk": size > 0,
    }
