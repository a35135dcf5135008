"""What a process that only serves does about signals and its own exit."""

import asyncio
import os
import signal
import sys
import threading

_EXIT_WITHIN_SECONDS = 1.8


def begin_serving() -> asyncio.Event:
    """An event that SIGTERM and SIGINT set."""
    # A frame's audio should not wait five milliseconds for its turn at the interpreter.
    sys.setswitchinterval(0.001)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def exit_soon() -> None:
    """A thread inside a native library cannot be interrupted. All files are written atomically."""
    deadline = threading.Timer(_EXIT_WITHIN_SECONDS, os._exit, [0])
    deadline.daemon = True
    deadline.start()
