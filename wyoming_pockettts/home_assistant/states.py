"""Follows the entities that waiting messages and quiet hours depend on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.home_assistant.client import HomeAssistant, Json, Undo
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings.live import LiveSettings


@asynccontextmanager
async def following_states(
    announcer: Announcer, ha: HomeAssistant, live: LiveSettings, problems: Problems
) -> AsyncIterator[None]:
    """Home Assistant sends all of their states at each connect, and then each change."""
    conditions, changed = announcer.conditions, asyncio.Event()

    def take(entities: set[str], event: Json) -> None:
        states: dict[str, str | None] = dict.fromkeys(entities - conditions.states.keys())
        states |= {entity: state["s"] for entity, state in event.get("a", {}).items()}
        changes = ((entity, change.get("+", {})) for entity, change in event.get("c", {}).items())
        states |= {entity: change["s"] for entity, change in changes if "s" in change}
        announcer.note_states(states | dict.fromkeys(event.get("r", ()), "unavailable"))

    def check_quiet_entity() -> None:
        if (entity := live.current.quiet_entity) and conditions.is_missing(entity):
            cause = f"Home Assistant has no entity {entity} for quiet hours to follow."
            error = SettingsError(cause, "Correct its id, or remove it.", setting="quiet_entity")
            problems.report("home_assistant", error, "quiet_entity")
        else:
            problems.clear("home_assistant", "quiet_entity")

    async def follow() -> None:
        entities: set[str] = set()
        undo: Undo | None = None
        while True:
            changed.clear()
            if (wanted := conditions.followed()) != entities:
                entities, earlier, undo = wanted, undo, None
                conditions.states = {e: s for e, s in conditions.states.items() if e in wanted}
                if wanted:  # An empty list would mean all.
                    kind = "subscribe_entities"
                    undo = ha.subscribe(partial(take, wanted), kind, entity_ids=sorted(wanted))
                if earlier:
                    earlier()
            check_quiet_entity()
            await changed.wait()

    with announcer.changed.added(changed.set):
        task = asyncio.create_task(follow(), name="following states")
        try:
            yield
        finally:
            task.cancel()
