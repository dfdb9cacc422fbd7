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
    hashes = raw.turn_hashes or ""
    candidates = [] if raw.checkpoint else [session[:SHORT], for_name(name)]
    # Saves that start alike get their IDs from the first turn that differs, and not from their
    # order, so that a lost save does not pass its ID on to the next.
    starts = (hashes[:end] for end in range(_TURN_HASH, len(hashes), _TURN_HASH))
    others = [each.turn_hashes or "" for each in earlier]
    start = next((s for s in starts if not any(other.startswith(s) for other in others)), hashes)
    for attempt in itertools.count():
        if free := next((each for each in candidates if each and not is_taken(each)), None):
            return free
        mark = short_hash(f"{raw.entry} {start} {attempt}", SHORT)
        candidates = [f"{stem}@{mark[:4]}" if for_name(stem) == stem else mark]
    raise AssertionError("the IDs never run out")
