"""Earlier releases, taken from the repository's history."""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.world import require

FORMAT_1 = "4d37885"


def format_1(place):
    """Unpack it there, and return the command that runs it."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", FORMAT_1, "src"]
    source = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    require(source, "needs git, and the repository's history")
    with tarfile.open(fileobj=io.BytesIO(source)) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            (place / member.name).parent.mkdir(parents=True, exist_ok=True)
            (place / member.name).write_bytes(tar.extractfile(member).read())
    return ["env", f"PYTHONPATH={place}/src", sys.executable, "-m", "chronicler"]
