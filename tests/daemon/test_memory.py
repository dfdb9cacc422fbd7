"""Test that the idle daemon does not keep the memory that a large conversation needed."""

import os
import platform
import resource
from pathlib import Path

import pytest

from tests.benchmarks import workload
from tests.support.world import until


def megabytes(daemon):
    pages = int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc keeps freed memory.")
def test_memory_is_returned_after_a_large_conversation(world):
    workload.write_session(world.home, 0, 100_000)
    daemon = world.watch()
    daemon.wait_for("scan.finished")
    before = megabytes(daemon)
    daemon.stop()

    large = workload.write_session(world.home, 1, 20_000_000)
    os.utime(large, (0, 1_700_000_000))  # A session that is in use would be kept in memory.
    daemon = world.watch()
    daemon.wait_for("scan.finished")
    until(lambda: megabytes(daemon) < before + 17, lambda: (before, megabytes(daemon)))
