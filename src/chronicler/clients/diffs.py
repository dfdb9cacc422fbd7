"""Turn the old and new text of a file edit into a diff for the transcript."""

import difflib

_MAX_COMPARED_LINES = 150
"""difflib takes cubic time at worst, so a longer change is not compared line by line.

Such a change is shown as all of its old lines removed and all of its new lines added.
"""


def diff(old: str, new: str) -> str:
    """Return every line of the two texts, prefixed with " ", "-" or "+", without diff headers."""
    before = _lines(old)
    after = _lines(new)
    head = _common_prefix_length(before, after)
    tail = _common_prefix_length(before[head:][::-1], after[head:][::-1])
    removed = before[head : len(before) - tail]
    added = after[head : len(after) - tail]
    if removed and added and max(len(removed), len(added)) <= _MAX_COMPARED_LINES:
        change = list(difflib.unified_diff(removed, added, n=len(removed), lineterm=""))[3:]
    else:
        change = _prefixed("-", removed) + _prefixed("+", added)
    return "\n".join(
        _prefixed(" ", before[:head]) + change + _prefixed(" ", after[len(after) - tail :])
    )


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _common_prefix_length(first: list[str], second: list[str]) -> int:
    """Return the number of leading lines that are equal in both lists."""
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _prefixed(prefix: str, lines: list[str]) -> list[str]:
    return [prefix + line for line in lines]
