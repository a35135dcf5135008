"""Finding the real programs that tests run against."""

import os
import shutil
import socket

import pytest

QUICK = "QUICK_TESTS"  # The variable that --quick sets.


def missing(what):
    """Skip on a developer's machine; in CI, everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing. .ci/run must install it.")
    pytest.skip(f"{what} is missing")


def not_quick(what):
    """Call before using something that `script/test --quick` goes without."""
    if os.environ.get(QUICK):
        pytest.skip(f"--quick goes without {what}")


def require_program(name):
    if name.startswith(("qemu", "aarch64", "chromium")):
        not_quick("emulators and browsers")
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        missing(name)
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
