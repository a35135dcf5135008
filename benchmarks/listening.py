"""Piper's short replies, with 40% garbled by seed: how many are left so once Whisper has listened.

python -m benchmarks.listening [--replies N] [--listener tcp://HOST:PORT]
"""

import argparse
import asyncio
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import garbling
from tests.support.piper import voice_file
from tests.support.server import running
from tests.support.whisper_service import whisper_service
from wyoming_pockettts.engines.registry import find_model
from wyoming_pockettts.listening import service as listening
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.speech.request import Request

SAID = """
Okay. | No. | Good morning. | Good night. | Welcome home. | Goodbye. | Thank you. | You're welcome.
Dinner is ready. | Time for bed. | Wake up. | Coffee is ready. | The door is open. | Door closed.
The door is locked. | The door is unlocked. | Window open. | The garage is closed. | Lights on.
Lights off. | Heating on. | Heating off. | Alarm set. | The alarm is off. | Timer finished.
Time is up. | Five minutes left. | One minute left. | It is raining. | It is sunny. | It is cold.
It is freezing. | Battery low. | Fully charged. | Water detected. | Smoke detected.
Motion detected. | Someone is outside. | Nobody is home. | The mail is here. | Package delivered.
Laundry is done. | The dishes are clean. | The oven is hot. | Close the fridge. | Feed the cat.
Water the plants. | Take your medicine. | Playing music. | Music stopped. | Volume up.
Volume down. | Message sent. | Added to the list. | Nothing found. | Try again. | Please wait.
One moment. | Of course. | Not yet. | All good. | I don't know. | Which room? | Anything else?
""".replace("\n", "|").strip("|")
REPLIES = [text.strip() for text in SAID.split("|")]


async def measure(args: argparse.Namespace, folder: Path) -> None:
    takes = defaultdict(list)  # Whether each take of a text was garbled.
    is_garbled = garbling.is_garbled

    def noting(utterance: object) -> bool:
        takes[utterance.text].append(is_garbled(utterance))
        return takes[utterance.text][-1]

    garbling.is_garbled = noting
    listening.QUIET_SECONDS, listening.REST = 1, 0
    async with nullcontext(args.listener) if args.listener else whisper_service() as uri:
        offline = {"uri": "tcp://127.0.0.1:0", "http": False, "zeroconf": False}
        settings = Settings(data_dir=folder, listener=uri, threads=1, **offline)
        model = garbling.Garbling(find_model(str(voice_file()), settings))
        async with running(settings, [model]) as app:
            for text in REPLIES[: args.replies]:
                await app.service.synthesize(Request(text=text))
            await asyncio.sleep(listening.QUIET_SECONDS)
            while (status := app.listening.replies()).waiting:
                assert not app.listening.problems, app.listening.problems
                await asyncio.sleep(0.5)
    # A reply that was never right keeps its first take, and any other its last.
    never_right = {each.text for each in status.misheard.values()}
    left = sum(own[0 if text in never_right else -1] for text, own in takes.items())
    print(f"{len(takes)} replies, {sum(map(len, takes.values()))} clips")
    print(f"Garbled at first: {sum(own[0] for own in takes.values())}, and afterwards: {left}")
    print(f"Made again: {status.remade}. Never heard right: {sorted(never_right)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replies", type=int, default=len(REPLIES))
    parser.add_argument("--listener", help="A running service, in place of whisper-tiny.")
    with TemporaryDirectory() as empty:
        asyncio.run(measure(parser.parse_args(), Path(empty)))
