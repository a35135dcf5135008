"""Finding the real programs that tests run against."""

import os
import shutil
import socket

import pytest


def missing(what):
    """Skip on a developer's machine; in CI, everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing. .ci/run must install it.")
    pytest.skip(f"{what} is missing")


def require_program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        missing(name)
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
