"""Follows the entities that waiting messages and quiet hours depend on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from wyoming_pockettts.announce.announcement import Announcement
from wyoming_pockettts.announce.announcer import Announcer
from wyoming_pockettts.errors import SettingsError
from wyoming_pockettts.home_assistant.client import HomeAssistant, HomeAssistantError, Json, Undo
from wyoming_pockettts.problems import Problems
from wyoming_pockettts.settings.live import LiveSettings

RECALL_SECONDS = 8.0  # By default, Home Assistant's recorder writes every 5 seconds.
_POLL_SECONDS = 0.5
_SAME_SECONDS = 0.001  # One moment may be rounded differently in the history.


@asynccontextmanager
async def following_states(
    announcer: Announcer, ha: HomeAssistant, live: LiveSettings, problems: Problems
) -> AsyncIterator[None]:
    """Home Assistant sends all of their states at each connect, and then each change."""
    conditions, changed = announcer.conditions, asyncio.Event()
    gaps = _Gaps(announcer, ha)

    def take(entities: set[str], event: Json) -> None:
        states: dict[str, str | None] = dict.fromkeys(entities - conditions.states.keys())
        states |= {entity: state["s"] for entity, state in event.get("a", {}).items()}
        changes = {entity: change.get("+", {}) for entity, change in event.get("c", {}).items()}
        states |= {entity: change["s"] for entity, change in changes.items() if "s" in change}
        gaps.take(event.get("a", {}), changes)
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
            gaps.note_seen(wanted)
            check_quiet_entity()
            await changed.wait()

    with announcer.changed.added(changed.set):
        task = asyncio.create_task(follow(), name="following states")
        try:
            yield
        finally:
            for each in task, *gaps.tasks:
                each.cancel()


class _Gaps:
    """Finds out what the entity of an `until` did while nobody was following it."""

    def __init__(self, announcer: Announcer, ha: HomeAssistant) -> None:
        self.tasks: set[asyncio.Task[None]] = set()
        self._announcer, self._conditions, self._ha = announcer, announcer.conditions, ha
        self._last_changed: dict[str, float] = {}

    def take(self, added: Json, changes: Json) -> None:
        news = {**changes, **added}.items()
        self._last_changed |= {entity: state["lc"] for entity, state in news if "lc" in state}
        for entity in added.keys() - self._conditions.recalling:
            waiting = (a for a in self._announcer.journal.open if a.message.until == entity)
            latest = self._last_changed[entity]
            missed = {a: a.until_seen for a in waiting if a.until_seen and a.until_seen < latest}
            if missed:
                self._conditions.recalling.add(entity)
                self.tasks.add(task := asyncio.create_task(self._recall(entity, latest, missed)))
                task.add_done_callback(self.tasks.discard)

    def note_seen(self, followed: set[str]) -> None:
        self._last_changed = {e: at for e, at in self._last_changed.items() if e in followed}
        for announcement in self._announcer.journal.open:
            entity = announcement.message.until or ""
            seen = None if entity in self._conditions.recalling else self._last_changed.get(entity)
            if seen and seen != announcement.until_seen:
                announcement.until_seen = seen
                self._announcer.journal.save()

    async def _recall(self, entity: str, latest: float, missed: dict[Announcement, float]) -> None:
        """A restart or a device's lost link moves `last_changed` too. Only the history tells."""
        try:
            for state in await _history(self._ha, entity, min(missed.values()), latest):
                for announcement, seen in missed.items():
                    if state["lu"] > seen + _SAME_SECONDS:
                        self._conditions.recall(announcement, state["s"])
        finally:
            self._conditions.recalling.discard(entity)
        self._announcer.note_states({})


async def _history(ha: HomeAssistant, entity: str, since: float, latest: float) -> list[Json]:
    """Its states, once the one of `latest` is among them, or as many as are recorded."""
    states: list[Json] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(RECALL_SECONDS):
            while not states or states[-1]["lu"] < latest - _SAME_SECONDS:
                try:
                    found = await ha.command(
                        "history/history_during_period",
                        entity_ids=[entity],
                        start_time=datetime.fromtimestamp(since, UTC).isoformat(),
                        include_start_time_state=False,
                        minimal_response=True,
                        no_attributes=True,
                    )
                except HomeAssistantError:
                    break  # Not every home keeps one.
                states = found.get(entity, [])
                await asyncio.sleep(_POLL_SECONDS)
    return states
