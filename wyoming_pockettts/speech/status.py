"""How the service is doing, for `/health`, the web page and the command line."""

import logging
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from wyoming_pockettts.engines.base import Model
from wyoming_pockettts.models.pool import ModelPool, ModelStatus
from wyoming_pockettts.speech.pace_report import Pace, PaceReport

_LOGGER = logging.getLogger(__name__)

_RECENT_NOTICES = 10


@dataclass(frozen=True, kw_only=True)
class Status:
    """`speaking` is the model that really answers a request for the default voice."""

    state: Literal["starting", "downloading", "ready", "degraded"]
    cause: str | None
    speaking: str | None
    standby: bool
    models: tuple[ModelStatus, ...]
    notices: tuple[str, ...]
    pace: Pace


class Notices:
    """The latest times that something other than what was asked for happened."""

    def __init__(self) -> None:
        self.recent: deque[str] = deque(maxlen=_RECENT_NOTICES)

    def add(self, notice: str) -> None:
        _LOGGER.warning("%s", notice)
        if notice in self.recent:
            self.recent.remove(notice)
        self.recent.append(notice)


def read_status(
    served: Collection[Model], default: Model, pool: ModelPool, notices: Notices, paces: PaceReport
) -> Status:
    """Never waits for anything."""
    standbys = [pool.standby_for(model) for model in served]
    shown = {model.name: model for model in (*served, *standbys) if model}
    models = {name: pool.status(model) for name, model in shown.items()}
    standby = pool.standby_for(default)
    answering = models[(standby or default).name]
    # A model that was unloaded to save memory loads again when it is asked for.
    able = answering.state == "ready" or (
        pool.has_loaded(standby or default) and not answering.error
    )
    cause = " ".join(model.error for model in models.values() if model.error)
    state: Literal["starting", "downloading", "ready", "degraded"]
    if cause:
        state = "degraded"
    elif able:
        state = "ready"
    else:
        state = "downloading" if answering.state == "downloading" else "starting"
    return Status(
        state=state,
        cause=cause or None,
        speaking=answering.name if able else None,
        standby=able and standby is not None,
        models=tuple(models.values()),
        notices=tuple(notices.recent),
        pace=paces.read(standby or default),
    )
