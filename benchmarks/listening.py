"""Short replies from Piper with 40% garbled by seed: chosen by one Whisper, judged by another.

    python -m benchmarks.listening replies FOLDER   # How many of 100 are heard right afterwards.
    python -m benchmarks.listening speed FOLDER     # First audio, during checks and after them.

`replies` keeps its progress in FOLDER. With --seconds it stops early, with status 3, and goes on
from there the next time.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import zlib
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import machine, timed_request
from tests.support.garbling import Garbling, is_garbled
from tests.support.piper import voice_file
from tests.support.server import speak
from tests.support.whisper_service import whisper_service
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.listening.comparison import compare
from wyoming_pockettts.listening.phrases import phrases_of
from wyoming_pockettts.listening.replies import Pace
from wyoming_pockettts.listening.service import Listening
from wyoming_pockettts.listening.transcriber import Transcriber
from wyoming_pockettts.servers.wyoming.server import WyomingServer
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.plan import piece_seed
from wyoming_pockettts.speech.request import Audio, Request
from wyoming_pockettts.speech.service import SpeechService

# What a house says besides Home Assistant's stock replies.
SAID = """
Okay. | No. | Good morning. | Good night. | Welcome home. | Goodbye. | Thank you. | You're welcome.
Dinner is ready. | Time for bed. | Wake up. | Coffee is ready. | The door is open. | Door closed.
The door is locked. | The door is unlocked. | Window open. | The garage is closed. | Lights on.
Lights off. | Heating on. | Heating off. | Alarm set. | The alarm is off. | Timer finished.
Time is up. | Five minutes left. | One minute left. | It is raining. | It is sunny. | It is cold.
It is 21 degrees. | Battery low. | Fully charged. | Water detected. | Smoke detected.
Motion detected. | Someone is outside. | Nobody is home. | The mail is here. | Package delivered.
Laundry is done. | The dishes are clean. | The oven is hot. | Close the fridge. | Feed the cat.
Water the plants. | Take your medicine. | Playing music. | Music stopped. | Volume up.
Volume down. | Message sent. | Added to the list. | Nothing found. | Try again. | Please wait.
One moment. | Of course. | Not yet. | All good. | I don't know. | Which room? | Anything else?
""".replace("\n", "|").strip("|")
HOUSE = [text.strip() for text in SAID.split("|")]
REPLIES = [*phrases_of("en").replies, *HOUSE]


@asynccontextmanager
async def serving(folder: Path, listener: str | None) -> AsyncIterator[tuple]:
    settings = Settings(data_dir=folder, uri="tcp://127.0.0.1:0", listener=listener, threads=1)
    model = Garbling(find_model(str(voice_file()), settings))
    async with SpeechService(settings, [model]) as service, WyomingServer(service) as server:
        await service.synthesize(Request(text="The server has been started now."))
        yield service, server.port


def whisper(given: str | None, size: str) -> AbstractAsyncContextManager[str]:
    return nullcontext(given) if given else whisper_service(size)


async def choose(args: argparse.Namespace, progress: dict) -> None:
    async with (
        whisper(args.chooser, "tiny") as listener,
        serving(args.folder, listener) as (service, port),
        Listening(service, Pace(quiet_seconds=1, rest=0)) as listening,
    ):
        if not progress.get("said"):
            for text in HOUSE:
                await speak(f"tcp://127.0.0.1:{port}", text)
        while not listening.rounds:
            await asyncio.sleep(0.2)
            progress["said"] = progress.get("said") or listening.replies().waiting > 0
        status = listening.replies()
        assert not status.problems, status.problems
        progress["chosen"] = {
            "right": status.right,
            "listed": len(status.misheard),
            "unchecked": status.waiting,
        }


async def judge(args: argparse.Namespace, progress: dict) -> None:
    judged = progress.setdefault("judged", {})
    async with whisper(args.judge, "base") as uri, serving(args.folder, None) as (service, port):
        for text in (text for text in REPLIES if text not in judged):
            pcm, rate = await speak(f"tcp://127.0.0.1:{port}", text)
            heard = await Transcriber(uri).transcribe(Audio(pcm=pcm, sample_rate=rate), "en")
            judged[text] = {"heard": heard, "attempt": await kind_of_attempt(service, text, pcm)}


async def kind_of_attempt(service: SpeechService, text: str, pcm: bytes) -> str:
    """Whether the fault was planted in what is served, which is known here without listening."""
    async with service.attempts.open(Request(text=text)) as plan:
        for seed in range(first := zlib.crc32(text.encode()), first + Pace().tries):
            if (await service.attempts.speak(plan, seed)).pcm == pcm:
                piece = replace(plan.pieces[0], seed=piece_seed(seed, 0, 0))
                return "garbled" if is_garbled(piece) else "clean"
    return "not chosen"


async def replies(args: argparse.Namespace) -> int:
    file = args.folder / "progress.json"
    progress = json.loads(file.read_text()) if file.exists() else {}
    try:
        async with asyncio.timeout(args.seconds):
            if "chosen" not in progress:
                await choose(args, progress)
            await judge(args, progress)
    except TimeoutError:
        return 3
    finally:
        file.write_text(json.dumps(progress))
    judged = progress["judged"]
    wrong = {text: one for text, one in judged.items() if compare(text, one["heard"], "en").errors}
    for text, one in wrong.items():
        print(f"{text!r} ({one['attempt']}) was heard as {one['heard'][:60]!r}")
    kinds = [one["attempt"] for one in judged.values()]
    print("The chooser:", progress["chosen"])
    print("Attempts served:", {kind: kinds.count(kind) for kind in set(kinds)})
    print(f"The judge hears {len(judged) - len(wrong)} of {len(judged)} right.")
    return 0


async def speed(args: argparse.Namespace) -> int:
    """Requests come at random moments, and checking resumes almost at once after each."""
    chance, times = random.Random(0), {"usual": [], "checking": [], "cached": [], "kept": []}
    async with whisper(args.chooser, "tiny") as listener:
        with TemporaryDirectory() as empty:
            async with serving(Path(empty), listener) as (service, port):
                for turn in range(args.requests * 2):
                    kind, text = ("usual", "checking")[turn % 2], f"Lamp {100 + turn} is now on."
                    pace = Pace(quiet_seconds=0.05 if kind == "checking" else 60)
                    async with Listening(service, pace):
                        await asyncio.sleep(chance.uniform(0.1, 3) if kind == "checking" else 1)
                        times[kind].append((await timed_request(port, text)).first)
    async with serving(args.folder / "speed", None) as (service, port):
        async with service.attempts.open(Request(text="Door closed.")) as plan:
            attempt = await service.attempts.speak(plan, 0)
            service.attempts.sentences.kept.put(plan.key, attempt.pcm)
        await timed_request(port, "Door opened.")
        for _ in range(100):
            times["kept"].append((await timed_request(port, "Door closed.")).first)
            times["cached"].append((await timed_request(port, "Door opened.")).first)
    print(machine())
    for kind, base in (("checking", "usual"), ("kept", "cached")):
        for measure in (statistics.median, statistics.mean, max):
            ours, usual = (1000 * measure(times[each]) for each in (kind, base))
            shown = f"{kind} {ours:.1f} ms, {base} {usual:.1f} ms"
            print(f"{measure.__name__}: {shown}, {ours / usual:.2f} times")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["replies", "speed"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chooser", help="A running service, in place of whisper-tiny.")
    parser.add_argument("--judge", help="A running service, in place of whisper-base.")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--requests", type=int, default=18)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    sys.exit(asyncio.run({"replies": replies, "speed": speed}[arguments.measure](arguments)))
