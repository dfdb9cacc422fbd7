import shutil
import tempfile

import pytest

from tests.support.tmux import Terminal
from tests.support.world import require


@pytest.fixture
def terminal(world):
    require(shutil.which("tmux"), "needs tmux")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        terminal = Terminal(world, f"{folder}/tmux")
        yield terminal
        terminal.close()
