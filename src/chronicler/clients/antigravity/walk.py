"""Walk a .gemini directory to find Antigravity's sources and the folders to watch.

A conversation's folder may hold whole git checkouts, so only its `logs/` is searched as a tree.
"""

import os
import re
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from chronicler.clients.antigravity import layout
from chronicler.clients.antigravity.layout import LogKind, Place
from chronicler.clients.base import HOME, Folder, OnError

_STOPPED_AFTER = 60  # A full log that is this many seconds older than the short one has stopped.
_STEP = re.compile(rb'"step_index"\s*:\s*(\d{1,18})')
_LOG_NAMES = [kind.value for kind in LogKind]
_INCIDENTAL = re.compile(r"(chunks|media)/.*|.*\.(tmp|temp|part|lock)\b.*", re.DOTALL)
"""Such a file in `logs/` may be there just before the first log of a new conversation is."""
_CREATION_SECONDS = 60  # A new conversation has its first log within this time.
_ID = re.compile(layout.ID)
_DATABASE = re.compile(rf"{layout.ID}\.db")


def programs(home: str) -> list[str]:
    """Return the folder of each Antigravity program, once however many links lead to it."""
    names = listed(home) if home.endswith(f"/{HOME}") else []
    paths = [f"{home}/{name}" for name in names if name.startswith(layout.PREFIX)]
    by_target = {os.path.realpath(path): path for path in sorted(paths, key=os.path.islink)[::-1]}
    return sorted(filter(os.path.isdir, by_target.values()))


def conversations(folder: str, on_error: OnError = lambda *_: None) -> list[Place]:
    """Return the conversations that have a folder of their own in a program's folder."""
    names = listed(f"{folder}/brain", on_error)
    return [Place(folder, name) for name in names if _ID.fullmatch(name)]


def watch_folders(home: str, archive: str, active: str = "") -> Sequence[Folder]:
    """Return each program's top folders, or those of the conversation that `active` is part of.

    The top folders hold the databases, so they reveal an old conversation that is resumed.
    """
    if not active:
        paths = [top + each for top in programs(home) for each in ("", "/brain", "/conversations")]
    else:
        place = layout.locate(active)
        paths = [place.brain, f"{place.brain}/{layout.GENERATED}", place.logs] if place.id else []
    return [Folder(path, is_recursive=False) for path in paths]


def sources(home: str, archive: str, on_error: OnError) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each database, artifact and log, except the short logs that are redundant."""
    for top in programs(home):
        names = listed(f"{top}/conversations", on_error)
        paths = [f"{top}/conversations/{name}" for name in names if _DATABASE.fullmatch(name)]
        for place in conversations(top, on_error):
            brain = place.brain
            names = listed(brain, on_error)
            paths += [f"{brain}/{name}" for name in names if name.endswith(".md") and name != ".md"]
            yield from _logs(place.logs, on_error).items()
        yield from _statuses(paths, on_error).items()


def _logs(folder: str, on_error: OnError) -> dict[str, os.stat_result]:
    """Return the `lstat` result of each log in a folder, except for a redundant short log.

    A folder that has only unknown files is itself the source, as a `LogFolder`.
    """
    full, short, overview = [f"{folder}/{name}" for name in _LOG_NAMES]
    # The test for an overview, which few conversations have, is cheaper than a failed `lstat`.
    paths = [full, short, overview] if os.access(overview, os.F_OK) else [full, short]
    logs = _statuses(paths, on_error)
    if not logs:
        return {f"{folder}/": status for _, status in islice(unknown_logs(folder), 1)}
    if _is_short_log_redundant(full, short, logs):
        del logs[short]
    return logs


def unknown_logs(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and `lstat` result of each file that may be a log under an unknown name.

    Nothing is yielded if the folder has a known log. Empty and hidden files do not count.
    """
    for parent, _, names in os.walk(folder):
        if parent == folder and any(name in _LOG_NAMES for name in names):
            return
        paths = [f"{parent}/{name}" for name in sorted(names) if not name.startswith(".")]
        for path, status in _statuses(paths, lambda *_: None).items():
            is_new = time.time() - status.st_mtime < _CREATION_SECONDS
            if is_new and _INCIDENTAL.fullmatch(path.removeprefix(f"{folder}/")):
                continue
            if stat.S_ISREG(status.st_mode) and status.st_size:
                yield path, status


def _statuses(paths: Sequence[str], on_error: OnError) -> dict[str, os.stat_result]:
    """Return the `lstat` result of each of these paths that exists."""
    found = {}
    for path in paths:
        try:
            found[path] = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(os.path.dirname(path), error)
    return found


def is_short_log_redundant(place: Place) -> bool:
    """Return True if a conversation's full log has all that its short log has."""
    full = place.log(LogKind.FULL)
    short = place.log(LogKind.SHORT)
    return _is_short_log_redundant(full, short, _statuses([full, short], lambda *_: None))


def _is_short_log_redundant(full: str, short: str, logs: Mapping[str, os.stat_result]) -> bool:
    """Return True if both logs exist, unless the full one is empty, began later or has stopped."""
    if full not in logs or short not in logs:
        return False
    first = first_step(full)
    if first is None or (first and first > (first_step(short) or 0)):
        return False
    return logs[short].st_mtime < logs[full].st_mtime + _STOPPED_AFTER


def log_of(place: Place) -> str:
    """Return the path of a conversation's best log that is not empty, or "" if it has none."""
    logs = map(place.log, LogKind)
    return next((log for log in logs if first_step(log) is not None), "")


def first_step(log: str) -> int | None:
    """Return the number of a log's first step, 0 if it names none, or None if the log is empty."""
    start = b""
    with suppress(OSError):
        descriptor = os.open(log, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            start = os.pread(descriptor, 256, 0)
        finally:
            os.close(descriptor)
    if not start:
        return None
    found = _STEP.search(start)
    return int(found[1]) if found else 0


def listed(folder: str, on_error: OnError = lambda *_: None) -> list[str]:
    """Return the sorted names in a folder, or none if it is missing or cannot be read."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        on_error(folder, error)
    return []
