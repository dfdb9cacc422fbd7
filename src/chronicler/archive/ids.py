"""The IDs that `list` prints. One that is given stays with its conversation."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence

from chronicler.archive.records import RawRecord
from chronicler.files import short_hash

SHORT = 8


def for_name(name: str) -> str:
    """A name, or if that is long or hard to type, a hash of it."""
    return name if re.fullmatch(r"\w[\w.-]{0,23}", name) else short_hash(name, SHORT)


def choose(
    name: str, stem: str, raw: RawRecord, session: str, is_taken: Callable[[str], bool]
) -> str:
    """The start of the session id, for the first conversation to want it.

    The name of a checkpoint will not do, as it goes to whatever is saved under the tag next.
    """
    candidates = [] if raw.checkpoint else [session[:SHORT], for_name(name)]
    for attempt in itertools.count():
        if free := next((each for each in candidates if each and not is_taken(each)), None):
            return free
        mark = short_hash(f"{raw.entry} {(raw.outline or '')[:8]} {attempt}", SHORT)
        candidates = [f"{stem}@{mark[:4]}" if for_name(stem) == stem else mark]
    raise AssertionError("the IDs never run out")


def of_format_1(conversations: Sequence[tuple[str, str, int]]) -> dict[str, str]:
    """What that format printed for each name, given also each session id and number of turns."""
    rivals = Counter(session[:SHORT] for session in {session for _, session, _ in conversations})
    spoken = Counter(session for _, session, turns in conversations if turns)
    return {
        name: session[:SHORT]
        if session and turns and rivals[session[:SHORT]] == spoken[session] == 1
        else for_name(name)
        for name, session, turns in conversations
    }
