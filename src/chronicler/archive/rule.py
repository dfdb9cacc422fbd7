"""The overwrite rule: what becomes of a source that differs from its copy."""

from collections.abc import Callable
from enum import Enum, auto

from chronicler.archive.records import RawRecord, State


class Verdict(Enum):
    REPLACE = auto()
    VERSION_THE_COPY = auto()
    VERSION_THE_SOURCE = auto()
    KEEP = auto()


def judge(
    source: RawRecord, copy: RawRecord, contains: Callable[[RawRecord, RawRecord], bool]
) -> Verdict:
    """Whatever the verdict, some file still contains the copy, and some file the source.

    That holds too if `contains` says no where it does not know.
    """
    source_is_broken, copy_is_broken = source.state is State.BROKEN, copy.state is State.BROKEN
    if source_is_broken == copy_is_broken:
        wins = (source.mtime_ns, source.size) > (copy.mtime_ns, copy.size)
    else:
        wins = copy_is_broken
    if wins:
        return Verdict.REPLACE if contains(source, copy) else Verdict.VERSION_THE_COPY
    if contains(copy, source):
        return Verdict.KEEP
    may_replace = copy_is_broken or not source_is_broken
    return Verdict.REPLACE if may_replace and contains(source, copy) else Verdict.VERSION_THE_SOURCE
