"""The overwrite rule: what becomes of a source that differs from its copy."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from chronicler.archive.ledger import Raw


class Verdict(Enum):
    REPLACE = auto()
    VERSION_THE_COPY = auto()
    VERSION_THE_SOURCE = auto()
    KEEP = auto()


def judge(
    source: Raw, copy: Raw, versions: Sequence[Raw], contains: Callable[[Raw, Raw], bool]
) -> Verdict:
    """Whatever the verdict, some file still contains the copy, and some file the source."""
    source_is_broken, copy_is_broken = source.state == "broken", copy.state == "broken"
    if source_is_broken == copy_is_broken:
        wins = (source.mtime_ns, source.size) > (copy.mtime_ns, copy.size)
    else:
        wins = copy_is_broken
    if wins:
        is_held = any(contains(holder, copy) for holder in (source, *versions))
        return Verdict.REPLACE if is_held else Verdict.VERSION_THE_COPY
    if any(contains(holder, source) for holder in (copy, *versions)):
        return Verdict.KEEP
    may_replace = copy_is_broken or not source_is_broken
    return Verdict.REPLACE if may_replace and contains(source, copy) else Verdict.VERSION_THE_SOURCE
