"""Test that the idle daemon does not keep the memory that a large conversation needed."""

import os
import platform
import resource
import sys
from pathlib import Path

import pytest

from tests.benchmarks import workload
from tests.support.world import until

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="Only glibc keeps freed memory."
)

WITH_A_SHORT_CACHE = """
from chronicler.cli import main
from chronicler.daemon import worker

worker._CACHE_SECONDS = 3
worker._IDLE_TICK = 0.1
main()
"""


def megabytes(daemon):
    pages = int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1e6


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


def test_memory_is_returned_when_a_live_conversation_has_gone_quiet(world):
    workload.write_session(world.home, 0, 100_000)
    large = workload.write_session(world.root / "elsewhere", 40, 20_000_000)
    daemon = world.watch(program=[sys.executable, "-c", WITH_A_SHORT_CACHE])
    before = megabytes(daemon)

    large.rename(world.home / large.relative_to(world.root / "elsewhere"))
    daemon.wait_for("file.archived", name=large.name)
    until(lambda: megabytes(daemon) < before + 17, lambda: (before, megabytes(daemon)))
