"""Go through a .gemini directory: for its sources, and for the folders to watch.

A conversation's folder may hold whole checkouts, so nothing here enters a tree.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from chronicler import files
from chronicler.clients.antigravity import layout
from chronicler.clients.antigravity.layout import Place
from chronicler.clients.base import HOME

_OnError = Callable[[str, OSError], None]
_STOPPED = 60  # seconds; the two logs are written one after the other
_STEP = re.compile(rb'"step_index"\s*:\s*(\d{1,18})')


def programs(home: str) -> list[str]:
    """The folder of each, once however many links lead to it."""
    names = listed(home) if home.endswith(f"/{HOME}") else []
    paths = [f"{home}/{name}" for name in names if name.startswith(layout.PREFIX)]
    by_target = {os.path.realpath(path): path for path in sorted(paths, key=os.path.islink)[::-1]}
    return sorted(filter(os.path.isdir, by_target.values()))


def conversations(folder: str, on_error: _OnError = lambda *_: None) -> list[Place]:
    names = listed(f"{folder}/brain", on_error)
    return [Place(folder, name) for name in names if re.fullmatch(layout.ID, name)]


def folders(path: str) -> Sequence[str]:
    """A write to a conversation's database tells that it is in use."""
    if (place := layout.locate(path)).id:
        return place.brain, f"{place.brain}/{layout.GENERATED}", place.logs
    tops = [place.folder] if place.folder else programs(path)
    return [f"{top}{below}" for top in tops for below in ("", "/brain", "/conversations")]


def sources(home: str, archive: str, on_error: _OnError) -> Iterator[tuple[str, os.stat_result]]:
    for top in programs(home):
        places = conversations(top, on_error)
        paths = [f"{top}/conversations/{n}" for n in listed(f"{top}/conversations", on_error)]
        for place in places:
            names = listed(place.brain, on_error)
            paths += [f"{place.brain}/{name}" for name in names if name.endswith(".md")]
        paths = [*filter(layout.classify, paths)]
        paths += [log for place in places for log in (place.full_log, place.short_log)]
        for path in paths:
            try:
                status = os.lstat(path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                on_error(os.path.dirname(path), error)
                continue
            if not is_spare(path):
                yield path, status


def is_spare(source: str) -> bool:
    """The short log is, unless the full one is missing or empty, began later or has stopped."""
    if not source.endswith(layout.SHORT):
        return False
    full = layout.locate(source).full_log
    if (first := first_step(full)) is None or (first and first > (first_step(source) or 0)):
        return False
    with suppress(OSError):
        return os.lstat(source).st_mtime < os.lstat(full).st_mtime + _STOPPED
    return True


def has_log(side_file: str) -> bool:
    return bool(log_of(layout.locate(side_file)))


def log_of(place: Place) -> str:
    """The best that has anything in it; "" if neither does."""
    return next(
        (log for log in (place.full_log, place.short_log) if first_step(log) is not None), ""
    )


def first_step(log: str) -> int | None:
    """The index that a log begins with, or 0 if that cannot be told. None if there is no log."""
    with suppress(OSError), files.opened(log, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW) as file:
        if start := os.pread(file, 256, 0):
            return int(found[1]) if (found := _STEP.search(start)) else 0
    return None


def listed(folder: str, on_error: _OnError = lambda *_: None) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        on_error(folder, error)
    return []
