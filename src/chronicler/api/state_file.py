"""Read and write the file in which `chronicler changes` notes what one consumer has been told.

The file belongs to the consumer and may be anywhere. A file that chronicler did not write is never
replaced, because a mistyped path must not destroy anything.
"""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from chronicler import codec, files
from chronicler.api.changes import Change
from chronicler.errors import UsageError, explain


class _Contents(msgspec.Struct):
    """A state file is this object in JSON."""

    format: Literal["chronicler-changes-1"]
    revisions: dict[str, str | None]


class StateFile:
    """A state file holds the revision of each conversation that its consumer knows, by ID."""

    def __init__(self, given: str) -> None:
        """Read the file at the path `given`. Raise UsageError if it is not a usable state file."""
        if not os.path.basename(given):
            raise UsageError(
                f"--state {given!r} does not name a file", "Give a path such as ~/notes/state.json."
            )
        self._given = given
        # If the path is a symbolic link, the link stays and the file behind it is replaced.
        self._path = os.path.realpath(os.path.expanduser(given))
        self._folder = os.path.dirname(self._path)
        try:
            self.revisions = self._read()
        except OSError as error:
            raise UsageError(
                f"cannot read the state file: {explain(error)}",
                "Check the path and its permissions.",
            ) from None

    def require_writable(self) -> None:
        """Raise UsageError if `save` could not work, so that no change is printed in vain."""
        if not os.path.isdir(self._folder):
            raise UsageError(
                f"the state file's folder {self._folder} does not exist",
                "Create the folder, or give --state another path.",
            )
        if not os.access(self._folder, os.W_OK | os.X_OK):
            raise UsageError(
                f"the state file's folder {self._folder} is not writable",
                "Check the folder's permissions, or give --state another path.",
            )

    def save(self, changes: Sequence[Change]) -> None:
        """Record that the consumer has been given these changes, by replacing the file atomically.

        The file keeps its permissions. A new file can be read only by its owner.
        """
        for change in changes:
            if change.change == "removed":
                del self.revisions[change.id]
            else:
                self.revisions[change.id] = change.revision
        contents = _Contents("chronicler-changes-1", self.revisions)
        files.replace(Path(self._path), codec.dumps(contents) + b"\n", self._mask())

    def _mask(self) -> int:
        """Return the permissions that the file withholds, or would withhold if it were new."""
        try:
            return ~os.stat(self._path).st_mode & 0o777
        except FileNotFoundError:
            return 0o077

    def _read(self) -> dict[str, str | None]:
        try:
            status = os.stat(self._path)
        except FileNotFoundError:
            return {}
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(
                f"the state file {self._given} is not a regular file",
                "Give --state the path of a file. chronicler creates the file if it is missing.",
            )
        try:
            with open(self._path, "rb") as file:
                contents: _Contents = codec.loads(file.read(), msgspec.json.Decoder(_Contents))
        except (ValueError, RecursionError):
            problem = "is damaged, or is some other file" if status.st_size else "is empty"
            raise UsageError(
                f"the state file {self._given} {problem}",
                "Check the path, or restore the file from a backup. "
                "If you delete the file, every conversation is reported as added again.",
            ) from None
        return contents.revisions
