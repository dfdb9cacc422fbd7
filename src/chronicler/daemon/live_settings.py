"""Follow the config file while the daemon or a command runs.

`settings/protection.py` says which changes apply without a reload.
"""

import threading
import time
from typing import Any

from chronicler.errors import UsageError
from chronicler.settings import Settings
from chronicler.settings.config import Options
from chronicler.settings.protection import differing_keys, with_additions, with_provisional

PROVISIONAL_SECONDS = 60.0
"""A new pattern is provisional until the file has had it for this long without a break."""


class LiveSettings:
    """The settings that were loaded, with all that the config file has added to them since.

    Any thread may use it.
    """

    def __init__(self, options: Options, settings: Settings) -> None:
        self._options = options
        self._lock = threading.Lock()
        self.reset(settings)

    def reset(self, settings: Settings) -> None:
        """Start again from settings that have just been reloaded."""
        with self._lock:
            self._settings = settings
            self._seen: bytes | str | None = None
            self._provisional: set[str] = set()
            self._in_file_since: dict[str, float] = {}  # The time for each pattern in the file.
            self._awaiting_reload: list[str] = []
            self._error: str | None = None

    def current(self) -> Settings:
        """Look at the config file, and return the settings that are now in force."""
        with self._lock:
            contents = self._contents()
            if contents != self._seen:
                self._take_additions(is_first_look=self._seen is None)
                self._seen = contents
                self._compare_with_file()
            for pattern, since in self._in_file_since.items():
                if time.monotonic() - since >= PROVISIONAL_SECONDS:
                    self._provisional.discard(pattern)
            return with_provisional(self._settings, self._provisional)

    def report(self) -> dict[str, Any]:
        """Return the field `config` of `status`, as of the last call of `current`."""
        with self._lock:
            return {
                "path": str(self._options.path),
                "awaiting_reload": self._awaiting_reload,
                "error": self._error,
            }

    def _contents(self) -> bytes | str | None:
        """Return the file's bytes, or why it cannot be read, or None if it is a pipe or a device.

        The bytes are compared because two quick saves may leave the same size and times.
        """
        path = self._options.path
        try:
            if path.is_fifo() or path.is_char_device():  # Such a file can be read only once.
                return None
            return path.read_bytes()
        except OSError as error:
            return str(error)

    def _take_additions(self, *, is_first_look: bool) -> None:
        """Take what the file adds. What it has at the first look counts as loaded."""
        in_file = self._options.load_valid_part()
        if in_file is None:
            self._in_file_since = {}
            return
        patterns = in_file.redact_patterns
        if not is_first_look:
            self._provisional |= set(patterns) - set(self._settings.redact_patterns)
        now = time.monotonic()
        self._in_file_since = {each: self._in_file_since.get(each, now) for each in patterns}
        self._settings = with_additions(self._settings, in_file)

    def _compare_with_file(self) -> None:
        try:
            self._awaiting_reload = differing_keys(self._settings, self._options.load())
            self._error = None
        except UsageError as error:
            self._awaiting_reload = []
            self._error = str(error)
