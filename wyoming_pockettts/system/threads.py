"""Running work in the background, where it must never hold up an exit."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from wyoming_pockettts.errors import StoppingError

_LOGGER = logging.getLogger(__name__)

Result = TypeVar("Result")


def start_thread(work: Callable[[], Result], name: str) -> Future[Result]:
    """Run `work` on a thread that neither fills a pool nor keeps the process from exiting."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 (whoever waits for the future raises it)
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


async def in_own_thread(work: Callable[[], Result]) -> Result:
    """Like `asyncio.to_thread`, for work that may be stuck, such as a download."""
    return await asyncio.wrap_future(start_thread(work, "slow-work"))


class Workers:
    """Threads apart from asyncio's few, so that one request's slow clone delays no other."""

    def __init__(self, most: int) -> None:
        self._executor = ThreadPoolExecutor(most, thread_name_prefix="planning")
        self._running: dict[Hashable, asyncio.Future[Any]] = {}

    async def run(self, lane: Hashable, work: Callable[[], Result]) -> Result:
        """A lane takes one thread at most, however many of its callers have given up waiting."""
        while lane in self._running:
            await asyncio.wait([self._running[lane]])
        try:
            future = asyncio.wrap_future(self._executor.submit(work))
        except RuntimeError as error:
            raise StoppingError from error

        def free_lane(_: object) -> None:
            del self._running[lane]
            future.exception()  # Its caller may be gone, and asyncio would log it as forgotten.

        self._running[lane] = future
        future.add_done_callback(free_lane)
        await asyncio.wait([future])
        return future.result()

    def close(self) -> None:
        self._executor.shutdown(wait=False)


@asynccontextmanager
async def in_background(*jobs: Coroutine[None, None, object]) -> AsyncIterator[None]:
    """Run each job for the length of the block. One that fails is logged, and stops no other."""

    def note_end(task: asyncio.Task[object]) -> None:
        if not task.cancelled() and (error := task.exception()):
            _LOGGER.error("Work in the background failed unexpectedly", exc_info=error)

    tasks = [asyncio.create_task(job) for job in jobs]
    for task in tasks:
        task.add_done_callback(note_end)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
