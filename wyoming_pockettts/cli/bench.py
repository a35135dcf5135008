"""`bench`: how fast the default voice is on this machine."""

import argparse
import resource
import statistics
import sys
import time

from wyoming_pockettts.api import open_alone
from wyoming_pockettts.cli import output
from wyoming_pockettts.errors import RequestError
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request
from wyoming_pockettts.speech.service import SpeechService
from wyoming_pockettts.system.machine import features, usable_cores

_TEXT = "The washing machine has finished, and the back door is still open."


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """Add the command's own arguments."""
    parser.add_argument("--text", default=_TEXT, help="What to say.")
    parser.add_argument("--runs", type=int, default=5, help="How many times. Default: 5.")
    output.add_json_flag(parser)


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Print medians over the runs, after one that warms up. The cache is not used."""
    if args.runs < 1:
        raise RequestError("--runs must be at least 1.")
    request = Request(text=args.text, voice=settings.voice)
    async with open_alone(settings.model_copy(update={"cache": False})) as parts:
        service = parts.service
        async with output.show_progress(parts.monitor), service.speak(request) as speech:
            voice = speech.voice
        runs = [await _measure(service, request) for _ in range(args.runs + 1)][1:]
    first, speed, cpu = (statistics.median(column) for column in zip(*runs, strict=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures = {
        "model": voice.model,
        "voice": voice.name,
        "processor": " ".join(features()),
        "threads": settings.threads or usable_cores(),
        "precision": settings.precision,
        "first_audio_ms": round(first * 1000, 1),
        "times_real_time": round(speed, 1),
        "cpu_seconds_per_audio_second": round(cpu, 3),
        "peak_memory_mb": round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }
    if output.wants_json(args):
        output.print_json(figures)
    else:
        rows = [(name.replace("_", " "), str(value)) for name, value in figures.items()]
        output.print_table(("Measure", "Value"), rows)
    return 0


async def _measure(service: SpeechService, request: Request) -> tuple[float, float, float]:
    began, cpu_began, first, byte_count = time.perf_counter(), time.process_time(), 0.0, 0
    async with service.speak(request) as speech:
        async for pcm in speech:
            first = first or time.perf_counter() - began
            byte_count += len(pcm)
    if not byte_count:
        raise RequestError("The text has nothing to say.", "Give another with --text.")
    seconds = byte_count / 2 / speech.sample_rate
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu_began
    return first, seconds / wall, cpu / seconds
