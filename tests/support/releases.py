"""Runs earlier releases of chronicler, which it takes from the repository's history."""

import compileall
import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.world import require

RELEASES = {"0.1.0": "4d37885", "0.2.0": "fd2913b", "0.3.0": "9e925dd"}
"""The commit of each release. The first writes archives in format 1, and the others in format 2."""


def release(version, folder):
    """Unpack a release into `folder` and return its command, or skip the test if git cannot."""
    commit = RELEASES[version]
    command = ["git", "-C", Path(__file__).parents[2], "archive", commit, "src"]
    source = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    require(source, "needs git, and the repository's history")
    with tarfile.open(fileobj=io.BytesIO(source)) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(tar.extractfile(member).read())
    compileall.compile_dir(folder / "src", quiet=2)  # as pip does when it installs a release
    return ["env", f"PYTHONPATH={folder}/src", sys.executable, "-m", "chronicler"]
