"""Tell in one pass over a text which rules could match it.

A hint is a short pattern. Its rule runs only on a text that has it, so a hint must allow every
spelling that the rule does. Hints are in RE2's syntax, which has no lookarounds, and are matched
against UTF-8 bytes, so `\\w` and `\\s` cover only ASCII.
"""

from collections.abc import Iterable

import re2


class Hints:
    """A set of hints. The time of a search does not depend on their number."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = sorted(set(patterns))
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        self._set = re2.Set.SearchSet(options)
        for pattern in self._patterns:
            self._set.Add(pattern)
        self._set.Compile()

    def found_in(self, encoded: bytes) -> set[str]:
        """Return the hints that occur in a text."""
        return {self._patterns[number] for number in self._set.Match(encoded) or ()}
