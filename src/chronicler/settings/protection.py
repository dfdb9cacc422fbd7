"""Apply the settings that protect to a running process, as soon as the config file gains them.

Only additions apply by themselves. So a file that is half-saved, emptied, deleted or broken can
never let anything into the archive. Every other change waits for a reload.
"""

import threading
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from chronicler.errors import UsageError
from chronicler.settings import Settings
from chronicler.settings.config import Options


def _all_items(in_force: tuple[object, ...], in_file: tuple[object, ...]) -> tuple[object, ...]:
    """Return the items of both lists.

    The file's order is kept, so that a command which reads the file gets equal settings.
    """
    return (*in_file, *(item for item in in_force if item not in in_file))


def _on_if_either(in_force: bool, in_file: bool) -> bool:
    return in_force or in_file


APPLY_BY_THEMSELVES: dict[str, Callable[[Any, Any], Any]] = {
    "exclude_projects": _all_items,
    "redact": _on_if_either,
    "redact_patterns": _all_items,
}
"""The settings that need no reload. Each function joins the value in force with the file's."""


def differing_keys(first: Settings, second: Settings) -> list[str]:
    return [key for key in first.__struct_fields__ if getattr(first, key) != getattr(second, key)]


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
            self._awaiting_reload: list[str] = []
            self._error: str | None = None

    def current(self) -> Settings:
        """Look at the config file, and return the settings that are now in force."""
        with self._lock:
            contents = self._contents()
            if contents != self._seen:
                self._seen = contents
                self._take_additions()
                self._compare_with_file()
            return self._settings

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

    def _take_additions(self) -> None:
        in_file = self._options.load_valid_part()
        if in_file is None:
            return
        joined = {
            key: join(getattr(self._settings, key), getattr(in_file, key))
            for key, join in APPLY_BY_THEMSELVES.items()
        }
        self._settings = replace(self._settings, **joined)

    def _compare_with_file(self) -> None:
        try:
            self._awaiting_reload = differing_keys(self._settings, self._options.load())
            self._error = None
        except UsageError as error:
            self._awaiting_reload = []
            self._error = str(error)
