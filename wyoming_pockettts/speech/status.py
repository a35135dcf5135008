"""How the service is doing, for `/health`, the web page and the command line."""

from dataclasses import dataclass
from typing import Literal

from wyoming_pockettts.models.pool import ModelStatus
from wyoming_pockettts.speech.stage import Stage


@dataclass(frozen=True, kw_only=True)
class Status:
    """`speaking` is the model that really answers a request for the default voice."""

    state: Literal["starting", "downloading", "ready", "degraded"]
    cause: str | None
    speaking: str | None
    standby: bool
    models: tuple[ModelStatus, ...]
    notices: tuple[str, ...]


def read_status(stage: Stage) -> Status:
    """Never waits for anything."""
    default = stage.default_model()
    standbys = [stage.standby_for(model) for model in stage.models.values()]
    shown = {model.name: model for model in (*stage.models.values(), *standbys) if model}
    models = {name: stage.pool.status(model) for name, model in shown.items()}
    standby = stage.standby_for(default)
    speaker = models[(standby or default).name]
    # A model that was unloaded to save memory loads again when it is asked for.
    able = speaker.state == "ready" or (
        stage.pool.has_loaded(standby or default) and not speaker.error
    )
    cause = " ".join(model.error for model in models.values() if model.error)
    state: Literal["starting", "downloading", "ready", "degraded"]
    if cause:
        state = "degraded"
    elif able:
        state = "ready"
    else:
        state = "downloading" if speaker.state == "downloading" else "starting"
    return Status(
        state=state,
        cause=cause or None,
        speaking=speaker.name if able else None,
        standby=able and standby is not None,
        models=tuple(models.values()),
        notices=tuple(stage.notices),
    )
