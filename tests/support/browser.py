"""Drive a headless Chromium through its DevTools pipe, with no network and a throw-away home."""

import itertools
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

from tests.support.world import PATIENCE, can_unshare, require

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    "--no-sandbox",  # A network namespace needs root, and Chromium's sandbox refuses root.
)


@contextmanager
def open_browser(home):
    """Start Chromium and yield a `Browser`, or skip the test if that is not possible."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    require(program, "needs Chromium")
    require(can_unshare("-n"), "needs root and network namespaces")
    # Chromium reads commands from descriptor 3, and writes its answers to descriptor 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]
    with subprocess.Popen(
        ["unshare", "-n", *shell, program, *_FLAGS, f"--user-data-dir={home}/profile"],
        env={"PATH": os.environ["PATH"], "HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()


class Browser:
    """A browser has one tab, and records the DevTools events since its page was opened."""

    def __init__(self, process):
        self._process, self._numbers = process, itertools.count(1)
        self._unread, self._events, self._session = b"", [], {}
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.send(f"{domain}.enable")

    def open(self, path, *, width=1200, scheme="light", media="screen"):
        """Load a local file, and wait until it has loaded."""
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", media=media, features=features)
        self._events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.events("Page.loadEventFired"):
            self._events.append(self._receive())

    def evaluate(self, expression):
        """Return the value of a JavaScript expression. The page's own policy does not apply."""
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def events(self, method):
        """Return the parameters of each recorded event of this kind."""
        return [event["params"] for event in self._events if event.get("method") == method]

    def send(self, method, **parameters):
        """Send a DevTools command, and return its result."""
        number = next(self._numbers)
        command = {"id": number, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium hangs."
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has exited."
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
