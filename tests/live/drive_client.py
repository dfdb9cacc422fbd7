"""Run the real Gemini CLI once against the mock API, and print what the API received.

    unshare -n python drive_client.py SPEC

SPEC is a JSON object with these keys:

- `gemini` is the path of the program, and `args` are its arguments.
- `home` is the home directory to give it, and `project` is the folder to run it in.
- `replies` are the parts with which the mock API answers, in order.
- `keys`, unless it is empty, makes the run interactive. Each item is a line to type, paired with
  the text that appears on the screen once that line has taken effect.
- `launcher`, if it is there, is a program to run instead, which starts `gemini` from the PATH. It
  has a `command`, and `keys`: pairs of a text to wait for and the key to press then.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mock_api import MockApi

READY = "Type your message"
SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "ide": {"hasSeenNudge": True},
    "privacy": {"usageStatisticsEnabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    "telemetry": {"enabled": False},
    "tools": {"useRipgrep": False},
    "ui": {"theme": "Default"},
}


def interact(command, launcher_keys, keys, **process_options):
    """Run the command in tmux, type each line of `keys`, and wait for its expected text."""
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*args):
            prefix = ["tmux", "-u", "-f", os.devnull, "-S", f"{folder}/tmux"]
            return subprocess.check_output([*prefix, *args], text=True, **process_options)

        def wait_for(text):
            """Wait until the text appears and the screen has not changed for a second.

            Gemini CLI loses keys that are typed while it redraws the screen.
            """
            deadline, previous_screen, changed_at = time.monotonic() + 90, None, 0
            while (
                (screen := tmux("capture-pane", "-p", "-J")) != previous_screen
                or text not in screen
                or time.monotonic() < changed_at + 1
            ):
                if screen != previous_screen:
                    previous_screen, changed_at = screen, time.monotonic()
                assert time.monotonic() < deadline, f"no {text!r} on the screen:\n{screen}"
                time.sleep(0.1)

        tmux("new-session", "-d", "-x", "160", "-y", "60", "exec " + shlex.join(command))
        try:
            for expected_text, key in launcher_keys:
                wait_for(expected_text)
                tmux("send-keys", key)
            wait_for(READY)
            for line, expected_text in keys:
                # The trailing space closes the completion menu.
                tmux("send-keys", "-l", "--", line + " ")
                wait_for(line)
                tmux("send-keys", "Enter")
                wait_for(expected_text)
        finally:
            tmux("kill-server")
    return ""


def main():
    spec = json.loads(sys.argv[1])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Gemini CLI may run only in a network namespace that has nothing but loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    api, home = MockApi(), Path(spec["home"])
    api.replies.extend(spec["replies"])
    (home / ".gemini").mkdir(exist_ok=True)
    if not (settings := home / ".gemini/settings.json").exists():
        settings.write_text(json.dumps(SETTINGS))
    env = {
        "GEMINI_API_KEY": "dummy-key",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        "GEMINI_FORCE_FILE_STORAGE": "true",
        "GOOGLE_GEMINI_BASE_URL": api.url,
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "NO_UPDATE_NOTIFIER": "1",
        "PATH": os.environ["PATH"],
        "SHELL": "/bin/bash",
        "TERM": "xterm-256color",
        "TMPDIR": str(home),
    }
    model = [] if spec["args"][:1] == ["mcp"] else ["--model", "gemini-2.5-pro"]
    command = [spec["gemini"], *model, *spec["args"]]
    launcher = spec.get("launcher")
    if launcher:
        command = launcher["command"]
        env["PATH"] = f"{Path(spec['gemini']).parent}:{env['PATH']}"
        env["GEMINI_MODEL"] = "gemini-2.5-pro"
    process_options = {"cwd": spec["project"], "env": env}
    if spec["keys"]:
        launcher_keys = launcher["keys"] if launcher else []
        output = interact(command, launcher_keys, spec["keys"], **process_options)
    else:
        output = subprocess.check_output(
            command, input="", stderr=subprocess.STDOUT, text=True, timeout=120, **process_options
        )
    print(
        json.dumps(
            {"output": output, "requests": json.dumps(api.requests), "unused": len(api.replies)}
        )
    )


if __name__ == "__main__":
    main()
