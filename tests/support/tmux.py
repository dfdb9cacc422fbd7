"""A real terminal for the tests of `browse`: a tmux server of the test's own."""

import os
import shlex
import subprocess

from tests.support.world import CHRONICLER, until

EXITED = "Exit status:"


class Terminal:
    def __init__(self, world, socket):
        self._world = world
        self._socket = socket

    def browse(self, *args, cwd=None, **env):
        """Start the browser at 80 by 24. The screen stays when it exits, and shows its status."""
        variables = [f"{name}={value}" for name, value in env.items()]
        command = shlex.join(["env", *variables, *CHRONICLER, "browse", *map(str, args)])
        script = f"umask 027; {command}; echo {EXITED} $?; read end"
        size = ["-x", "80", "-y", "24"]
        self.tmux("new-session", "-d", *size, "-c", cwd or self._world.home, "sh", "-c", script)

    def tmux(self, *args):
        hidden = ("DISPLAY", "WAYLAND_DISPLAY", "NO_COLOR", "COLUMNS", "LINES", "TMUX")
        env = {name: value for name, value in self._world.env.items() if name not in hidden}
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *args]
        return subprocess.check_output(command, env=env, text=True)

    def screen(self, *, with_styles=False):
        return self.tmux("capture-pane", "-p", "-J", *(["-e"] if with_styles else []))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def wait_for(self, *texts, without=()):
        """Return the screen once it has all of the texts, and none of those in `without`."""

        def matching_screen():
            screen = self.screen()
            assert "Traceback" not in screen, screen
            has_all = all(text in screen for text in texts)
            return has_all and not any(text in screen for text in without) and screen

        return until(matching_screen, lambda: f"{texts} without {without} in\n{self.screen()}")

    def close(self):
        subprocess.run(["tmux", "-S", self._socket, "kill-server"], capture_output=True)
