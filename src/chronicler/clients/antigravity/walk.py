"""Walk a .gemini directory to find Antigravity's sources and the folders to watch.

A conversation's folder may hold whole git checkouts, so nothing here descends into a tree.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from chronicler.clients.antigravity import layout
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.base import HOME, Folder, OnError

_STOPPED_AFTER = 60  # A full log that is this many seconds older than the short one has stopped.
_STEP = re.compile(rb'"step_index"\s*:\s*(\d{1,18})')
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
    elif (place := layout.locate(active)).id:
        paths = [place.brain, f"{place.brain}/{layout.GENERATED}", place.logs]
    else:
        paths = []
    return [Folder(path, is_recursive=False) for path in paths]


def sources(home: str, archive: str, on_error: OnError) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each database, artifact and log, except the short logs that are redundant."""
    for top in programs(home):
        names = listed(f"{top}/conversations", on_error)
        paths = [f"{top}/conversations/{name}" for name in names if _DATABASE.fullmatch(name)]
        for place in conversations(top, on_error):
            brain, full, short = place.brain, place.full_log, place.short_log
            names = listed(brain, on_error)
            paths += [f"{brain}/{name}" for name in names if name.endswith(".md") and name != ".md"]
            paths += [full] if is_short_log_redundant(full, short) else [full, short]
        for path in paths:
            try:
                yield path, os.lstat(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                on_error(os.path.dirname(path), error)


def is_short_log_redundant(full: str, short: str) -> bool:
    """Return True unless the full log is missing or empty, began later, or has stopped."""
    if (first := first_step(full)) is None or (first and first > (first_step(short) or 0)):
        return False
    try:
        return os.lstat(short).st_mtime < os.lstat(full).st_mtime + _STOPPED_AFTER
    except OSError:
        return True


def log_of(place: Place) -> str:
    """Return the full log's path, or the short log's if that is empty, or "" if both are."""
    return next(
        (log for log in (place.full_log, place.short_log) if first_step(log) is not None), ""
    )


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
    return int(found[1]) if (found := _STEP.search(start)) else 0


def listed(folder: str, on_error: OnError = lambda *_: None) -> list[str]:
    """Return the sorted names in a folder, or none if it is missing or cannot be read."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        on_error(folder, error)
    return []
