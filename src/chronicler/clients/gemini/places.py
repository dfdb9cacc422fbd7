"""List the places in which Gemini CLI keeps the text of conversations, archived or not."""

import glob
import os
import re
from collections.abc import Iterator

from chronicler.clients.base import OnError
from chronicler.clients.gemini import layout, walk
from chronicler.clients.places import matching

ERROR_REPORTS = ("gemini-client-error-*.json",)
"""After a failed request, the client writes the history to such a file in the temporary folder."""
_IN_HOME = (
    "GEMINI.md",  # The model saves its memories here.
    "tmp/background-processes",
)
_IN_PROJECT = (
    "chats",
    "checkpoint*",  # These are the saved tags, and the folder of restore points.
    "logs.json*",  # This is the list of prompts, with the broken lists that were set aside.
    "logs",
    "shell_history",
    "bug-*",
    "background-*.log",
    "memory",
    "tool-outputs",
    "*.output",
    "plans",
    "tasks",
    "tracker",
    "*/plans",
    "*/tasks",
    "*/tracker",
)
_IMPORT = re.compile(r"session-\d{13}-.*", re.DOTALL)


def files_with_text(home: str, archive: str, on_error: OnError) -> Iterator[str]:
    """Yield the files besides the sources. Only the links that a scan follows are followed."""
    followed = walk.trees(home, archive)
    paths = list(matching(home, _IN_HOME, on_error))
    for path, position in followed.items():
        if position == ("tmp",):
            paths += matching(path, [f"*/{each}" for each in _IN_PROJECT], on_error)
        elif position[0] == "tmp":
            paths += matching(path, _IN_PROJECT if len(position) == 2 else ["*"], on_error)
    return (path for path in paths if path not in followed)


def parent_logs(subagent_log: str, parent: str) -> list[str]:
    """Return the files that are named like logs of the session or subagent with the ID `parent`."""
    chats = glob.escape(os.path.dirname(os.path.dirname(subagent_log)))
    sessions = glob.glob(f"{chats}/session-*{glob.escape(parent[: layout.PREFIX_LENGTH])}.json*")
    return sessions + glob.glob(f"{chats}/*/{glob.escape(parent)}.json*")


def is_import(name: str) -> bool:
    """Return True for the name of a session that `gemini --session-file` has made from another."""
    return bool(_IMPORT.fullmatch(name))
