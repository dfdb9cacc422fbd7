"""Choose the IDs that `list` prints. Once an ID is given, it stays with its conversation."""

import itertools
import re
from collections.abc import Callable, Sequence

from chronicler.archive.records import RawRecord
from chronicler.files import short_hash

SHORT = 8
"""The length of an ID that is made from a session's ID or from a hash."""
_TURN_HASH = 8  # `RawRecord.turn_hashes` has this many characters for each turn.


def for_name(name: str) -> str:
    """Return a conversation's name as its ID, or a hash if the name is long or hard to type."""
    return name if re.fullmatch(r"\w[\w.-]{0,23}", name) else short_hash(name, SHORT)


def choose(
    name: str, stem: str, session: str, raws: Sequence[RawRecord], is_taken: Callable[[str], bool]
) -> str:
    """Return a free ID for a conversation: the start of its session's ID, if that is not taken.

    `raws` has the earlier saves of the conversation's tag, if any, and then its own latest file.
    `stem` is that file's name without its extension. A checkpoint never gets its name as its ID,
    because the name passes to the tag's next save.
    """
    *earlier, raw = raws
    if not raw.checkpoint:
        for candidate in (session[:SHORT], for_name(name)):
            if candidate and not is_taken(candidate):
                return candidate
    start = _distinct_start(raw, earlier)
    for attempt in itertools.count():
        mark = short_hash(f"{raw.entry} {start} {attempt}", SHORT)
        candidate = f"{stem}@{mark[:4]}" if for_name(stem) == stem else mark
        if not is_taken(candidate):
            return candidate
    raise AssertionError("the IDs never run out")


def _distinct_start(raw: RawRecord, earlier: Sequence[RawRecord]) -> str:
    """Return the hashes of a save's turns, up to the first that sets it apart from earlier saves.

    An ID is made from this and not from the order of the saves, so that a lost save does not pass
    its ID on to the next.
    """
    hashes = raw.turn_hashes or ""
    others = [each.turn_hashes or "" for each in earlier]
    for end in range(_TURN_HASH, len(hashes), _TURN_HASH):
        start = hashes[:end]
        if not any(other.startswith(start) for other in others):
            return start
    return hashes
