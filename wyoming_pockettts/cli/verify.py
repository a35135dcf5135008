"""`verify`: have a speech-to-text service write down what each served language says."""

import argparse

from wyoming_pockettts.api import open_alone
from wyoming_pockettts.cli import output
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.listening.transcriber import Transcriber
from wyoming_pockettts.listening.verification import (
    Line,
    Section,
    Sources,
    Verification,
    clips_folder,
)
from wyoming_pockettts.settings import Settings


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """Add the command's own arguments."""
    output.add_json_flag(parser)


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Exit with 1 unless speech is understood."""
    if not (uri := settings.listener_uri):
        raise SettingsError(
            "This needs a speech-to-text service, such as the Whisper that Assist uses.",
            "Give its address, as tcp://HOST:PORT.",
            setting="listener",
        )
    alone = settings.model_copy(update={"standby": False})
    async with open_alone(alone) as parts, output.show_progress(parts.monitor):
        output.note("Speaking and listening. This can take some minutes.")
        sources = Sources(
            parts.live, parts.service, parts.attempts, parts.voices, parts.models, parts.pool
        )
        report = await Verification(sources, Transcriber(uri)).run()
    if output.wants_json(args):
        output.print_json(report.public())
        for section in report.sections:
            output.note(_conclusion(section))
    else:
        for section in report.sections:
            if section.lines:
                headings = ("Said", "Heard", "Lost", "Invented", "Clip")
                output.print_table(headings, map(_row, section.lines))
                print()
            print(output.plain(_conclusion(section)), end="\n\n")
        if any(section.lines for section in report.sections):
            print(output.plain(f"The clips are in {clips_folder(settings)}, and on the web page."))
    return 0 if report.ok else 1


def _row(line: Line) -> tuple[str, ...]:
    heard = _shortened(line.heard) or "(nothing)" if line.errors else "right"
    lost, invented = " ".join(line.lost), _shortened(" ".join(line.invented))
    return line.text, heard, lost, invented, line.clip or ""


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def _conclusion(section: Section) -> str:
    who = ", ".join(dict.fromkeys(filter(None, (section.language, section.model, section.voice))))
    return " ".join(filter(None, (f"{who}:", section.summary, section.cure, section.where)))
