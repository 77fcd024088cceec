"""Temporary cgroups with one limit, created under this process's own cgroup."""

import contextlib
import os
import time
from pathlib import Path


@contextlib.contextmanager
def control_group(controller, version_1, version_2):
    """Creates a cgroup, and yields a function that moves the calling process into it.

    `version_1` and `version_2` map the files to write to their values, for each cgroup version. On exit, this
    waits for the cgroup to empty and removes it. Raises OSError without the right to create a cgroup.
    """
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    mount = next((names for names in groups if controller in names.split(",")), "")
    folder = Path("/sys/fs/cgroup", mount, groups[mount].lstrip("/"), f"hotstep-test-{os.getpid()}")
    folder.mkdir()
    try:
        for name, value in (version_1 if mount else version_2).items():
            with open(folder / name, "r+") as setting:
                setting.write(str(value))
        yield lambda: (folder / "cgroup.procs").write_text("0")
    finally:
        deadline = time.monotonic() + 60
        while (folder / "cgroup.procs").read_text() and time.monotonic() < deadline:
            time.sleep(0.1)
        folder.rmdir()


def cores(count):
    quota = int(count * 100000)
    return control_group("cpu", {"cpu.cfs_quota_us": quota}, {"cpu.max": f"{quota} 100000"})


def memory(mebibytes):
    limit = int(mebibytes) << 20
    return control_group("memory", {"memory.limit_in_bytes": limit}, {"memory.max": limit})
