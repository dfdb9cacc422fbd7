"""Describe where Gemini CLI keeps conversations, and what it calls their files.

A "position" is a path below a .gemini directory, split into its parts.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from chronicler.clients.base import HOME, FileName
from chronicler.clients.sources import Document, Log, SideFile, SourceFile

CLIENT = "gemini"
SEATBELT = f".cache/{HOME}"
"""The client's home under macOS's sandbox, relative to the user's home."""
SANDBOX = "gemini-sandbox-"
"""The name of a container's home starts with this. The client removes that home on exit."""

_SOURCE = re.compile(r"session.*\.jsonl?|checkpoint.*\.json|.*\.jsonl\.unreadable-.*", re.DOTALL)
_EXTENSION = re.compile(r"(.*)(\.jsonl?|\.jsonl\.unreadable-.*)", re.DOTALL)
_IN_SANDBOX = re.compile(f"/{SANDBOX}[^/]*/")
_HASH = re.compile("[0-9a-f]{64}")
PREFIX_LENGTH = 8  # A session's file name ends in this many characters of its ID.
_FOREIGN_TREES = ("extensions", "history", "worktrees")  # These hold git checkouts.


def client_home() -> Path:
    """Return the .gemini directory that `gemini` uses when it is run from this environment."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute() / HOME


def parse(name: str) -> FileName:
    """Split the name of a session or checkpoint file. Any other name gets no extension."""
    match = _EXTENSION.fullmatch(name)
    if not match:
        return FileName(name, "", as_log=f"{name}.jsonl")
    stem, extension = match.groups()
    tag = stem.partition("checkpoint-")[2]
    return FileName(
        stem,
        extension,
        as_log=name,
        is_log=extension != ".json",
        successor=f"{stem}.jsonl" if extension.startswith(".jsonl.") else "",
        tags=(unquote(tag), tag) if tag else (),
        session_prefix=name.partition(".json")[0].rpartition("-")[2],
    )


def is_log(name: str) -> bool:
    return parse(name).is_log


def is_hash(folder_name: str) -> bool:
    """Return True if a project's folder is named by a hash of its path, as before version 0.29."""
    return bool(_HASH.fullmatch(folder_name))


def classify(path: str) -> SourceFile | None:
    """Return the kind of source that is at this path, or None if it is not one of Gemini CLI's."""
    home, parts = locate(path)
    project = parts[1] if len(parts) > 2 and parts[0] == "tmp" else ""
    folder = f"{home}/tmp/{project}" if project else ""
    if session := side_file_session(parts):
        return SideFile(
            path=path,
            client=CLIENT,
            home=home,
            folder=folder,
            session=session,
            session_prefix=session[:PREFIX_LENGTH],
            relative="/".join(parts[2:]),
            is_written_once=parts[2] == "tool-outputs",
        )
    if not is_source(parts):
        return None
    label = project or os.path.basename(os.path.dirname(path))
    return (Log if is_log(parts[-1]) else Document)(
        path=path,
        client=CLIENT,
        home=home,
        folder=folder,
        name=parts[-1],
        label=label[:8] if is_hash(label) else label.lstrip("."),
        project_hash=project if is_hash(project) else "",
        parent=_parent_session(parts),
    )


def is_sandbox(home: str) -> bool:
    return home.rpartition("/")[2].startswith(SANDBOX)


def side_file_session(parts: Sequence[str]) -> str:
    """Return the session ID of the tool output or plan at this position, or "" if it is neither."""
    if len(parts) < 5 or parts[0] != "tmp":
        return ""
    if parts[2] == "tool-outputs":
        is_output = (
            len(parts) == 5 and parts[3].startswith("session-") and parts[4].endswith(".txt")
        )
        return parts[3].removeprefix("session-") if is_output else ""
    return parts[2] if parts[3] == "plans" and parts[-1].endswith(".md") else ""


def is_look_alike(parts: Sequence[str]) -> bool:
    """Return True if the folder at this position may hold files that are only named like
    sessions."""
    if parts[0] in _FOREIGN_TREES or parts[0].startswith("antigravity"):
        return True
    return (
        len(parts) > 2 and parts[0] == "tmp" and parts[2] in ("logs", "tool-outputs", "checkpoints")
    )


def is_source(parts: Sequence[str]) -> bool:
    """Return True if the file at this position is a session, a subagent's log or a checkpoint."""
    if len(parts) > 1 and is_look_alike(parts[:-1]):
        return False
    if _SOURCE.fullmatch(parts[-1]):
        return True
    return bool(_parent_session(parts)) and parts[-1].endswith((".json", ".jsonl"))


def locate(path: str) -> tuple[str, list[str]]:
    """Return a file's .gemini directory and its position there, or else "" and its bare name."""
    above, found, below = path.rpartition(f"/{HOME}/")
    if found:
        return f"{above}/{HOME}", below.split("/")
    if sandbox := _IN_SANDBOX.search(path):
        return path[: sandbox.end() - 1], path[sandbox.end() :].split("/")
    return "", [os.path.basename(path)]


def _parent_session(parts: Sequence[str]) -> str:
    """Return the ID of the session that ran the subagent whose log is at this position, or ""."""
    # tmp/chats/chats/session.json is a session of a project called "chats".
    nested = len(parts) > 2 and parts[-3] == "chats" and (len(parts), parts[0]) != (4, "tmp")
    return parts[-2] if nested else ""
