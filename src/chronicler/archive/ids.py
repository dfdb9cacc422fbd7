"""Choose the IDs that `list` prints. Once an ID is given, it stays with its conversation."""

import itertools
import re
from collections.abc import Callable

from chronicler.archive.records import RawRecord
from chronicler.files import short_hash

SHORT = 8
"""The length of an ID that is made from a session's ID or from a hash."""


def for_name(name: str) -> str:
    """Return a conversation's name as its ID, or a hash if the name is long or hard to type."""
    return name if re.fullmatch(r"\w[\w.-]{0,23}", name) else short_hash(name, SHORT)


def choose(
    name: str, stem: str, raw: RawRecord, session: str, is_taken: Callable[[str], bool]
) -> str:
    """Return a free ID for a conversation: the start of its session's ID, if that is not taken.

    `raw` is the conversation's latest file, and `stem` is that file's name without its extension.
    A checkpoint never gets its name as its ID, because the name passes to the tag's next save.
    """
    candidates = [] if raw.checkpoint else [session[:SHORT], for_name(name)]
    for attempt in itertools.count():
        if free := next((each for each in candidates if each and not is_taken(each)), None):
            return free
        # Each attempt takes in one more turn, so two saves of a tag get IDs by where they differ.
        start = (raw.turn_hashes or "")[: 8 * (attempt + 1)]
        mark = short_hash(f"{raw.entry} {start} {attempt}", SHORT)
        candidates = [f"{stem}@{mark[:4]}" if for_name(stem) == stem else mark]
    raise AssertionError("the IDs never run out")
