"""The model size `auto`: the best that this machine can stream, chosen once and remembered."""

import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wyoming_pockettts.engines.pocket.model import LEAST_REAL_TIME_FACTOR, recognise_name
from wyoming_pockettts.engines.pocket.sizes import Size, sizes_of, smaller_size
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.files import write_atomically
from wyoming_pockettts.system.machine import core_share

_LOGGER = logging.getLogger(__name__)

_VERSION = 1
# For a second of speech, the standard size reads its weights 12.5 times, and its decoder does so
# many multiplications.
_BYTES_PER_SECOND = 12.5 * 85e6
_PRODUCTS_PER_SECOND = 12.5 * 330e6
# Longer than a container's quota takes to be dealt out, which is ten times a second.
_TIMING_SECONDS = 0.2
_TIMINGS = 3


@dataclass(frozen=True)
class Choice:
    """One that is not `settled` rests on the quick timing, and awaits the model's own."""

    model: str
    settled: bool


def chosen_model(language: str, settings: Settings) -> str | None:
    """What `auto` means by now. None if Pocket TTS does not speak the language."""
    if choice := _standing_choice(language, settings):
        return choice.model
    return next((size.model for size in _candidates(language)), None)


def choose(language: str, settings: Settings) -> None:
    """Time the machine before the first download, unless there is a choice already. Blocks."""
    sizes = _candidates(language)
    if len(sizes) < 2 or settings.local_files_only:
        return
    if standing := _standing_choice(language, settings):
        # Noted, so that it outlasts a release whose weights are other files.
        if standing != _read(settings).get(language):
            remember(language, standing, settings)
        return
    speed = 0.0
    for _ in range(_TIMINGS):  # The best counts: a box that has just started is busy.
        if (speed := max(speed, estimate_speed())) >= LEAST_REAL_TIME_FACTOR:
            break
    size = next((each for each in sizes if speed / each.work >= LEAST_REAL_TIME_FACTOR), sizes[-1])
    _LOGGER.info(
        "Choosing the model size %s: the standard one would run at about %.1f times real time",
        size.label,
        speed,
    )
    remember(language, Choice(size.model, settled=False), settings)


def step_down(language: str, settings: Settings) -> str | None:
    """A smaller model, if the build found the new choice too slow. Else that is settled. Blocks."""
    choice = _read(settings).get(language)
    model = recognise_name(choice.model, settings) if choice and not choice.settled else None
    if model is None or (verdict := model.verdict()) is None:
        return None
    smaller = smaller_size(model.name, language)
    # The build goes by processor time too, so it knows nothing of a container's quota.
    if smaller and verdict.real_time_factor * core_share() < LEAST_REAL_TIME_FACTOR:
        return smaller.model
    remember(language, Choice(model.name, settled=True), settings)
    return None


def remember(language: str, choice: Choice, settings: Settings) -> None:
    """Raises OSError."""
    choices = {code: vars(each) for code, each in (_read(settings) | {language: choice}).items()}
    write_atomically(_file(settings), json.dumps({"version": _VERSION, "models": choices}).encode())


def estimate_speed() -> float:
    """The standard size's speed in times real time, from arithmetic of the same kinds.

    It goes by processor time, so that other programs do not make a fast machine seem slow.
    """
    weights, square = np.ones((8192, 1024), np.float32), np.ones((192, 192), np.float32)
    reading = _seconds_for(weights, weights[0]) / weights.nbytes
    multiplying = _seconds_for(square, square) / len(square) ** 3
    return core_share() / (reading * _BYTES_PER_SECOND + multiplying * _PRODUCTS_PER_SECOND)


def _seconds_for(left: np.ndarray, right: np.ndarray) -> float:
    began, used, count = time.perf_counter(), time.thread_time(), 0
    while time.perf_counter() - began < _TIMING_SECONDS or time.thread_time() == used:
        left @ right
        count += 1
    return (time.thread_time() - used) / count


def _candidates(language: str) -> list[Size]:
    """A large model needs more memory than a house's server should take unasked."""
    return [size for size in sizes_of(language) if size.work <= 1]


def _standing_choice(language: str, settings: Settings) -> Choice | None:
    """The remembered one, or else a model that is here already, which is never replaced."""
    sizes = _candidates(language)
    if (choice := _read(settings).get(language)) and choice.model in {s.model for s in sizes}:
        return choice
    for size in sizes:
        if (model := recognise_name(size.model, settings)) and model.disk_bytes():
            return Choice(size.model, settled=True)
    return None


def _file(settings: Settings) -> Path:
    """Beside the downloads, so that a backup which is restored on another box chooses anew."""
    return settings.models_folder / "choice.json"


def _read(settings: Settings) -> dict[str, Choice]:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads(_file(settings).read_bytes())
        if stored["version"] == _VERSION:
            return {
                code: Choice(str(each["model"]), bool(each["settled"]))
                for code, each in stored["models"].items()
            }
    return {}
