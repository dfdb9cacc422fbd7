"""Runs a full-screen program on a pseudo-terminal of 80 by 24, and waits for what it draws."""

import os
import pty
import select
import subprocess
import termios
import time

_PATIENCE = 120


class Terminal:
    def __init__(self, command, env):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 80))
        env = env | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
        self.process = subprocess.Popen(command, env=env, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait_for(self, text):
        """Read the program's output until it has this text, which must be drawn in one style."""
        deadline = time.monotonic() + _PATIENCE
        drawn = b""
        while text.encode() not in drawn:
            if not select.select([self._master], [], [], max(0, deadline - time.monotonic()))[0]:
                raise SystemExit(f"{text!r} was not drawn within {_PATIENCE} s.")
            drawn += os.read(self._master, 65_536)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
