"""`say`: speak a text to a file or a pipe."""

import argparse
import asyncio
import codecs
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path
from typing import BinaryIO

from wyoming_pockettts.api import open_alone
from wyoming_pockettts.audio.formats import FORMATS, encode, encode_stream
from wyoming_pockettts.cli.output import show_progress
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.threads import in_own_thread


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """Add the command's own arguments."""
    parser.add_argument("text", metavar="TEXT", help="What to say, or - for standard input.")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="A file, or - for standard output."
    )
    parser.add_argument(
        "--format", choices=list(FORMATS), help="Default: by the file's ending, else wav."
    )
    parser.add_argument(
        "--raw", action="store_true", help="Skip the text rules and the audio finishing."
    )


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """A file is written whole or not at all; a pipe or device gets the audio as it is made."""
    path = Path(args.output)
    is_device = await asyncio.to_thread(_is_device, path)
    ending = path.suffix.lower().lstrip(".").replace("ogg", "opus")
    audio_format = args.format or (ending if ending in FORMATS else "wav")
    text = _standard_input() if args.text == "-" else args.text
    request = Request(text=text, voice=settings.voice, raw=args.raw)
    async with open_alone(settings) as parts, show_progress(parts.monitor):
        service = parts.service
        try:
            if args.output == "-":
                await _stream(service, request, audio_format, sys.stdout.buffer)
            elif is_device:
                with path.open("wb") as device:  # noqa: ASYNC230
                    await _stream(service, request, audio_format, device)
            else:
                audio = await service.synthesize(request)
                content = encode(audio.pcm, audio.sample_rate, audio_format)
                await asyncio.to_thread(lambda: write_atomically(path.resolve(), content))
        except BrokenPipeError:
            raise
        except OSError as error:
            raise SettingsError(f"Cannot write {path}: {error.strerror}.") from error
    return 0


def _is_device(path: Path) -> bool:
    """Renaming a finished file over /dev/stdout or a named pipe would destroy it."""
    if not os.access(path.parent, os.F_OK):
        raise SettingsError(f"Cannot write {path}: there is no such folder.")
    return os.access(path, os.F_OK) and not path.is_file()


async def _stream(
    service: SpeechService, request: Request, audio_format: str, output: BinaryIO
) -> None:
    def write(content: bytes) -> None:
        output.write(content)
        output.flush()

    async with (
        service.speak(request) as speech,
        aclosing(encode_stream(speech, speech.sample_rate, audio_format)) as chunks,
    ):
        async for chunk in chunks:
            await asyncio.to_thread(write, chunk)


async def _standard_input() -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
    while block := await in_own_thread(lambda: os.read(0, 2**16)):
        yield decoder.decode(block)
