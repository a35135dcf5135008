"""The model size `auto`: the best that this machine can stream, until the machine changes."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wyoming_pockettts.engines.base import VoiceSource
from wyoming_pockettts.engines.pocket.model import LEAST_REAL_TIME_FACTOR, recognise_name
from wyoming_pockettts.engines.pocket.sizes import Size, sizes_of, smaller_size
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.system.machine import core_share, features, processor_name, usable_cores
from wyoming_pockettts.system.stored import StoredFile

_LOGGER = logging.getLogger(__name__)

# For a second of speech, the standard size reads its weights 12.5 times, and its decoder does so
# many multiplications.
_BYTES_PER_SECOND = 12.5 * 85e6
_PRODUCTS_PER_SECOND = 12.5 * 330e6
# Longer than a container's quota takes to be dealt out, which is ten times a second.
_TIMING_SECONDS = 0.2
_TIMINGS = 3


@dataclass(frozen=True)
class SizeChoice:
    """One that is not `settled` rests on the quick timing, and awaits the model's own."""

    model: str
    settled: bool
    machine: str | None = None  # What it was made for. Version 1 of the file did not say.
    replaces: tuple[str, ...] = ()  # Earlier choices, which speak until this one can.


def chosen_model(language: str, settings: Settings) -> str | None:
    """What `auto` means by now. None if Pocket TTS does not speak the language."""
    if choice := _standing_choice(language, settings):
        return choice.model
    return next((size.model for size in _candidates(language)), None)


def choose_size(language: str, settings: Settings, *, again: bool) -> None:
    """Time the machine before the first download, and with `again` also if it has changed.

    Blocks, for up to a second. Raises OSError.
    """
    sizes = _candidates(language)
    if len(sizes) < 2 or settings.local_files_only:
        return
    machine, standing = describe_machine(), _standing_choice(language, settings)
    if standing and (standing.machine == machine or not again or _has_states(standing, settings)):
        # Noted, so that it outlasts a release whose weights are other files.
        _remember(language, standing, settings)
        return
    speed = 0.0
    try:
        for _ in range(_TIMINGS):  # The best counts: a box that has just started is busy.
            if (speed := max(speed, estimate_speed())) >= LEAST_REAL_TIME_FACTOR:
                break
    except (ArithmeticError, MemoryError) as error:
        _LOGGER.info("The machine cannot be timed (%r), so the model's own timing decides", error)
        name = (standing or sizes[0]).model
    else:
        able = (each for each in sizes if speed / each.work >= LEAST_REAL_TIME_FACTOR)
        name = next(able, sizes[-1]).model
        _LOGGER.info(
            "Choosing %s: the standard size would run at about %.1f times real time", name, speed
        )
    choice, work = _successor(standing, name), {size.model: size.work for size in sizes}
    # Release 1.1.0 was slower on small boxes, so what it chose is never too large.
    if standing and standing.machine is None and work[name] <= work[standing.model]:
        choice = replace(standing, machine=machine)
    _remember(language, choice, settings)


def settle_size(language: str, settings: Settings) -> None:
    """Once a new choice is built, keep it, or step down if it is too slow. Raises OSError."""
    choice = _read(settings).get(language)
    model = recognise_name(choice.model, settings) if choice and not choice.settled else None
    if choice is None or model is None or (verdict := model.verdict()) is None:
        return
    smaller = smaller_size(model.name, language)
    # The build goes by processor time too, so it knows nothing of a container's quota.
    if smaller and verdict.real_time_factor * core_share() < LEAST_REAL_TIME_FACTOR:
        _LOGGER.info("%s is too slow here, so %s takes its place", model.name, smaller.model)
        _remember(language, _successor(choice, smaller.model), settings)
    else:
        _remember(language, replace(choice, settled=True), settings)


def spare_sizes(language: str, settings: Settings) -> tuple[str, ...]:
    """The earlier choices, once the present one is settled. Each is given once. Raises OSError."""
    choice = _read(settings).get(language)
    if not (choice and choice.settled):
        return ()
    _remember(language, replace(choice, replaces=()), settings)
    return choice.replaces


def estimate_speed() -> float:
    """The standard size's speed in times real time, from arithmetic of the same kinds.

    It goes by processor time, so that other programs do not make a fast machine seem slow.
    """
    weights, square = np.ones((8192, 1024), np.float32), np.ones((192, 192), np.float32)
    reading = _seconds_for(weights, weights[0]) / weights.nbytes
    multiplying = _seconds_for(square, square) / len(square) ** 3
    return core_share() / (reading * _BYTES_PER_SECOND + multiplying * _PRODUCTS_PER_SECOND)


def _seconds_for(left: np.ndarray, right: np.ndarray) -> float:
    """A busy machine may pause this thread for the whole timing, so the products are counted."""
    began, used, count = time.perf_counter(), time.thread_time(), 0
    while not count or time.perf_counter() - began < _TIMING_SECONDS:
        left @ right
        count += 1
    return (time.thread_time() - used) / count


def describe_machine() -> str:
    """All that a choice depends on."""
    return f"{processor_name()}; {' '.join(features())}; {usable_cores()}; {core_share():.2f}"


def _successor(old: SizeChoice | None, name: str) -> SizeChoice:
    earlier = dict.fromkeys((*old.replaces, old.model) if old else ())
    earlier.pop(name, None)
    return SizeChoice(name, settled=False, machine=describe_machine(), replaces=tuple(earlier))


def _has_states(choice: SizeChoice, settings: Settings) -> bool:
    """Whether one of the user's voices is a state, which would not fit another size."""
    model = recognise_name(choice.model, settings)
    with suppress(OSError):
        for file in settings.voices_folder.glob("[!.~]*"):
            if model and model.disk_bytes() and not model.refusal(VoiceSource(state=file)):
                return True
    return False


def _candidates(language: str) -> list[Size]:
    """A large model needs more memory than a house's server should take unasked."""
    return [size for size in sizes_of(language) if size.work <= 1]


def _standing_choice(language: str, settings: Settings) -> SizeChoice | None:
    """The remembered one, or else a model that is here already."""
    sizes = _candidates(language)
    if (choice := _read(settings).get(language)) and choice.model in {s.model for s in sizes}:
        return choice
    for size in sizes:
        if (model := recognise_name(size.model, settings)) and model.disk_bytes():
            return SizeChoice(size.model, settled=True, machine=describe_machine())
    return None


def _file(settings: Settings) -> StoredFile:
    """Beside the downloads, so that a backup which is restored on another box chooses anew."""
    return StoredFile(settings.models_folder / "choice.json", version=2, disposable=True)


def _read(settings: Settings) -> dict[str, SizeChoice]:
    def parse(fields: dict[str, Any]) -> dict[str, SizeChoice]:
        return {
            code: SizeChoice(
                str(each["model"]),
                bool(each["settled"]),
                str(each["machine"]) if each.get("machine") else None,
                tuple(map(str, each.get("replaces", ()))),
            )
            for code, each in fields["models"].items()
        }

    return _file(settings).read(parse) or {}


def _remember(language: str, choice: SizeChoice, settings: Settings) -> None:
    if (choices := _read(settings)).get(language) != choice:
        choices[language] = choice
        _file(settings).write({"models": {code: vars(each) for code, each in choices.items()}})
