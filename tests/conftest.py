import compileall
import os
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import chronicler
from tests.support.world import World

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionstart():
    # Where PYTHONDONTWRITEBYTECODE is set, each process would otherwise compile the package anew.
    compileall.compile_dir(Path(chronicler.__file__).parent, quiet=2)


@pytest.fixture(autouse=True, scope="session")
def _no_real_home():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("XDG_", "GEMINI_", "CHRONICLER_CONFIG", "NOTIFY_SOCKET", "DBUS_")):
                patch.delenv(name)
        patch.setenv("HOME", home)
        patch.setenv("TMPDIR", home)  # where real sandboxes may be
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.close()
