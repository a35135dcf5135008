"""How much memory this process may count on."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath


def default_budget_mb(root: Path = Path("/")) -> int:
    """Half of a container's limit, and at most a quarter of the machine, which others share."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    budget = min([machine // 4, *(limit // 2 for limit in _group_limits(root))])
    return max(budget // 2**20, 1)


def _group_limits(root: Path) -> list[int]:
    """The limits of this process's control group and of those above it, in either version."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    limits = []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers not in {"", "memory"}:
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = PurePosixPath(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # "max" is no limit.
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / group / name).read_text())
                )
    return limits
