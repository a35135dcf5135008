"""What is still to be published. It outlasts a lost connection."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping
from typing import Protocol

_LOGGER = logging.getLogger(__name__)
MAX_EVENTS = 8192
_BATCH = 10  # Brokers limit the messages in flight, commonly to 20.


class Publish(Protocol):
    """Returns once the broker has the message."""

    async def __call__(self, topic: str, payload: str, *, retain: bool) -> None: ...


class Outbox:
    """Events go out in order, at least once. Of each retained state only the latest does."""

    def __init__(self, event_topic: str, states: Callable[[], Mapping[str, str]]) -> None:
        self._event_topic, self._states = event_topic, states
        self._events: deque[str] = deque()
        self._published: dict[str, str] = {}
        self._changed = asyncio.Event()
        self._empty = asyncio.Event()
        self._overflowing = False

    def add_event(self, payload: str) -> None:
        if len(self._events) >= MAX_EVENTS:
            if not self._overflowing:
                _LOGGER.warning("%d events wait for the broker; the oldest are lost", MAX_EVENTS)
            self._overflowing = True
            self._events.popleft()
        self._events.append(payload)
        self.wake()

    def wake(self) -> None:
        """Say that a state may have changed."""
        self._empty.clear()
        self._changed.set()

    def repeat_states(self) -> None:
        self._published = dict.fromkeys(self._published, "")
        self.wake()

    async def emptied(self) -> None:
        await self._empty.wait()

    async def send(self, publish: Publish) -> None:
        """Publish until cancelled, or until `publish` fails."""
        self.repeat_states()
        while True:
            await self._changed.wait()
            self._changed.clear()
            # States first: who hears "playing" or "done" finds `speaking` right already.
            wanted = {**dict.fromkeys(self._published, ""), **self._states()}
            count = min(len(self._events), _BATCH)
            events = [self._events.popleft() for _ in range(count)]
            try:
                for topic, payload in wanted.items():
                    if not payload or self._published.get(topic) != payload:
                        self._published[topic] = payload
                        await publish(topic, payload, retain=True)
                    if not payload:  # An empty payload has removed it from the broker.
                        del self._published[topic]
                await self._send_events(publish, events)
            finally:
                self._events.extendleft(reversed(events))
            if self._events:
                self._changed.set()
            elif not self._changed.is_set():
                self._overflowing = False
                self._empty.set()

    async def _send_events(self, publish: Publish, events: list[str]) -> None:
        """Each event leaves the list when the broker has it."""

        async def send_one(event: str) -> None:
            await publish(self._event_topic, event, retain=False)
            events.remove(event)

        async with asyncio.TaskGroup() as group:
            for event in events:
                group.create_task(send_one(event))
