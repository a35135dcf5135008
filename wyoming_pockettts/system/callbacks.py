"""A list of functions to call when something happens."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, ParamSpec

_LOGGER = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")


class Callbacks(Generic[Arguments]):
    """Calling it calls them all, in order. One that fails is logged, and stops no other."""

    def __init__(self) -> None:
        self._callbacks: list[Callable[Arguments, object]] = []

    def add(self, callback: Callable[Arguments, object]) -> None:
        self._callbacks.append(callback)

    def remove(self, callback: Callable[Arguments, object]) -> None:
        self._callbacks.remove(callback)

    @contextmanager
    def added(self, callback: Callable[Arguments, object]) -> Iterator[None]:
        """For the length of the block."""
        self.add(callback)
        try:
            yield
        finally:
            self.remove(callback)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        for callback in tuple(self._callbacks):
            try:
                callback(*args, **kwargs)
            except Exception:
                _LOGGER.exception("A callback failed")
