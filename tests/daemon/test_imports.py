"""Test that the daemon does not load the libraries that only other commands need."""

import subprocess
import sys


def test_the_daemon_loads_no_library_for_display_but_can_when_it_needs_one():
    script = (
        "import sys, chronicler.cli.watch\n"
        "print(sorted({'rich', 'pygments', 'markdown_it'} & set(sys.modules)))\n"
        "import rich.progress"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
