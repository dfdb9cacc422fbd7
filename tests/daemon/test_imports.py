"""Test that the daemon does not load the libraries that only other commands need."""

import subprocess
import sys


def test_the_daemon_loads_no_markdown_parser():
    script = "import sys, chronicler.cli.watch; print('markdown_it' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
