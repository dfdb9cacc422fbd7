"""Show an edit as a diff."""

import difflib

_MAX_COMPARED_LINES = 150  # difflib takes cubic time at worst; a longer change is shown as a whole


def diff(old: str, new: str) -> str:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    head = _common_prefix_length(before, after)
    tail = _common_prefix_length(before[head:][::-1], after[head:][::-1])
    removed, added = before[head : len(before) - tail], after[head : len(after) - tail]
    if removed and added and max(len(removed), len(added)) <= _MAX_COMPARED_LINES:
        change = list(difflib.unified_diff(removed, added, n=len(removed), lineterm=""))[3:]
    else:
        change = _prefixed("-", removed) + _prefixed("+", added)
    return "\n".join(
        _prefixed(" ", before[:head]) + change + _prefixed(" ", after[len(after) - tail :])
    )


def _common_prefix_length(first: list[str], second: list[str]) -> int:
    """How many lines the two begin with alike."""
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _prefixed(prefix: str, lines: list[str]) -> list[str]:
    return [prefix + line for line in lines]
