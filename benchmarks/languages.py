"""How often a message with no voice is read in its own language, and what finding out costs.

Each is streamed over Wyoming as Home Assistant sends `tts.speak`, once with no voice and once with
the right one named. The models only hum, so that the difference in time is the choice alone.
"""

import asyncio
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.server import running, speak, uri_of
from tests.support.tone import ToneModel
from wyoming_pockettts.settings import Settings

LINES = Path(__file__).with_name("household_messages.txt").read_text("utf-8").splitlines()[1:]
MESSAGES = [(line[:2], message) for line in LINES for message in line[3:].split(" | ")]
VOICES = {"en": "alba", "de": "juergen"}


async def measure(folder: Path, default: str) -> None:
    models = {code: ToneModel(code, (code,), voices=(voice,)) for code, voice in VOICES.items()}
    settings = Settings(
        data_dir=folder, uri="tcp://127.0.0.1:0", http=False, cache=False, language=default
    )
    misread, added = [], []
    async with running(settings, list(models.values())) as app:
        await app.speech.voices.listing()
        for number, (language, message) in enumerate(MESSAGES):
            seconds = {}
            for voice in (None, VOICES[language])[:: 1 if number % 2 else -1]:
                before, began = len(models[language].utterances), time.perf_counter()
                await speak(uri_of(app), [message], voice)
                seconds[voice] = time.perf_counter() - began
                if len(models[language].utterances) == before:
                    misread.append(message)
            added.append(1000 * (seconds[None] - seconds[VOICES[language]]))
    print(
        f"Default {default}: {len(MESSAGES) - len(misread)} of {len(MESSAGES)} right. Added: "
        f"median {statistics.median(added):.2f} ms, mean {statistics.mean(added):.2f} ms. "
        f"Misread: {misread}"
    )


if __name__ == "__main__":
    for code in VOICES:
        with TemporaryDirectory() as scratch:
            asyncio.run(measure(Path(scratch), code))
