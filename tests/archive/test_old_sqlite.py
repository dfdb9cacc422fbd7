"""With SQLite 3.26, as RHEL 8 has it. CHRONICLER_TEST_SQLITE names the folder of its library."""

import os
import subprocess
import sys

from tests.support.sessions import log, session, talk
from tests.support.world import require

# A Python that was built for a newer SQLite wants two functions that we never call.
LAZILY = """
import os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import sqlite3
assert sqlite3.sqlite_version_info < (3, 27)
from chronicler.cli import main
main()
"""


def test_it_archives_searches_and_forgets(world):
    library = os.environ.get("CHRONICLER_TEST_SQLITE")
    require(library, "needs CHRONICLER_TEST_SQLITE")

    def run(*args):
        env = world.env | {"LD_LIBRARY_PATH": library}
        return subprocess.check_output([sys.executable, "-c", LAZILY, *args], env=env, text=True)

    world.write(session("café"))
    run("sync")
    assert "café" in run("search", "cafe")
    world.lose_index()
    world.sync()  # an index that the old library cannot open
    world.append(log(*talk("later")))
    run("sync")
    assert "café" in run("search", "cafe") and "later" in run("search", "later")
    assert "café" in run("search", "--any", "cafes ask") and "gemini" in run("stats", "--by=client")
    run("verify")
    run("forget", "0c85", "--yes")
    assert not world.holders("later")
