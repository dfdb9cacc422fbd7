"""Where the client keeps conversations, and what it calls them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from chronicler.clients.base import HOME, FileName, SourceFile

SEATBELT = f".cache/{HOME}"
"""Its home under macOS's sandbox."""
SANDBOX = "gemini-sandbox-"
"""Starts the name of the home that a container gets, which is removed when that exits."""

_SOURCE = re.compile(r"session.*\.jsonl?|checkpoint.*\.json|.*\.jsonl\.unreadable-.*", re.DOTALL)
_EXTENSION = re.compile(r"(.*)(\.jsonl?|\.jsonl\.unreadable-.*)", re.DOTALL)
_IN_SANDBOX = re.compile(f"/{SANDBOX}[^/]*/")
_HASH = re.compile("[0-9a-f]{64}")


def client_home() -> Path:
    """The .gemini directory that `gemini` uses when it is run from this environment."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).absolute() / HOME


def parse(name: str) -> FileName:
    if not (match := _EXTENSION.fullmatch(name)):
        return FileName(name, "")
    stem, extension = match.groups()
    tag = stem.partition("checkpoint-")[2]
    successor = f"{stem}.jsonl" if extension.startswith(".jsonl.") else ""
    return FileName(
        stem, extension, extension != ".json", successor, (unquote(tag), tag) if tag else ()
    )


def is_log(name: str) -> bool:
    return parse(name).is_log


def is_hash(folder_name: str) -> bool:
    """Clients before 0.29 name a project's folder by a hash of its path."""
    return bool(_HASH.fullmatch(folder_name))


def classify(path: str) -> SourceFile | None:
    home, parts = locate(path)
    if not (owner := owner_of(parts)) and not is_source(parts):
        return None
    project = parts[1] if len(parts) > 2 and parts[0] == "tmp" else ""
    label = project or os.path.basename(os.path.dirname(path))
    return SourceFile(
        home,
        f"{home}/tmp/{project}" if project else "",
        label[:8] if is_hash(label) else label.lstrip("."),
        project if is_hash(project) else "",
        _parent(parts),
        is_sandbox(home),
        owner,
        "/".join(parts[2:]) if owner else "",
        bool(owner) and parts[2] == "tool-outputs",
    )


def is_sandbox(home: str) -> bool:
    return home.rpartition("/")[2].startswith(SANDBOX)


def owner_of(parts: Sequence[str]) -> str:
    """The session id, if a file at this position is a tool's whole output or a plan."""
    if len(parts) < 5 or parts[0] != "tmp":
        return ""
    if parts[2] == "tool-outputs":
        is_output = (
            len(parts) == 5 and parts[3].startswith("session-") and parts[4].endswith(".txt")
        )
        return parts[3].removeprefix("session-") if is_output else ""
    return parts[2] if parts[3] == "plans" and parts[-1].endswith(".md") else ""


def is_look_alike(parts: Sequence[str]) -> bool:
    """Whether the folder at this position under .gemini only seems to hold conversations."""
    if parts[0] in ("extensions", "history") or parts[0].startswith("antigravity"):
        return True
    return (
        len(parts) > 2 and parts[0] == "tmp" and parts[2] in ("logs", "tool-outputs", "checkpoints")
    )


def is_source(parts: Sequence[str]) -> bool:
    """Whether a file at this position under .gemini is archived."""
    if len(parts) > 1 and is_look_alike(parts[:-1]):
        return False
    if _SOURCE.fullmatch(parts[-1]):
        return True
    return bool(_parent(parts)) and parts[-1].endswith((".json", ".jsonl"))


def locate(source: str) -> tuple[str, list[str]]:
    """The .gemini directory of a file, and its position there. Outside one: "" and its name."""
    above, found, below = source.rpartition(f"/{HOME}/")
    if found:
        return f"{above}/{HOME}", below.split("/")
    if sandbox := _IN_SANDBOX.search(source):
        return source[: sandbox.end() - 1], source[sandbox.end() :].split("/")
    return "", [os.path.basename(source)]


def _parent(parts: Sequence[str]) -> str:
    # tmp/chats/chats/session.json is a session of a project called "chats".
    nested = len(parts) > 2 and parts[-3] == "chats" and (len(parts), parts[0]) != (4, "tmp")
    return parts[-2] if nested else ""
