"""Runs earlier releases of chronicler, which it takes from the repository's history."""

import compileall
import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

FORMAT_1 = "4d37885"
"""This commit is release 0.1.0, which writes archives in format 1."""
BASELINE = "fd2913b"
"""This commit is release 0.2.0, with which the benchmark compares a first `sync`."""


def unpack(commit, folder):
    """Unpack a commit's source into `folder`, and return the command that runs it.

    The result is None if git is not installed, or if the checkout lacks that commit.
    """
    command = ["git", "-C", Path(__file__).parents[2], "archive", commit, "src"]
    source = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not source:
        return None
    with tarfile.open(fileobj=io.BytesIO(source)) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(tar.extractfile(member).read())
    compileall.compile_dir(folder / "src", quiet=2)  # as pip does when it installs a release
    return ["env", f"PYTHONPATH={folder}/src", sys.executable, "-m", "chronicler"]


def release(commit, folder):
    """Unpack a release and return its command, or skip the test if that is not possible."""
    # The import is here so that the benchmark can use `unpack` without pytest or chronicler.
    from tests.support.world import require

    command = unpack(commit, folder)
    require(command, "needs git, and the repository's history")
    return command
