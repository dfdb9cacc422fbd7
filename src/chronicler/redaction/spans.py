"""Replace spans of a text with markers, and keep track of what the markers hide."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Span = tuple[int, int, str]
"""The start, the end and the kind of a secret in a text."""

MARKER_START = "[redacted: "
_MAX_KIND_LENGTH = 40


class Secret(NamedTuple):
    """A value that was redacted, as the text had it, and the kind that its marker names."""

    value: str
    kind: str


def marker(kind: str) -> str:
    """Return the text that stands in for a secret of this kind."""
    return f"{MARKER_START}{kind}]"


class Draft:
    """A text whose secrets are replaced by one group of rules after another.

    The user's patterns are matched at once, before any rule changes the text. Their matches are
    replaced last, by `finish`, so that neither kind of rule keeps the other from matching.
    """

    def __init__(
        self, text: str, patterns: Iterable[re.Pattern[str]], found: list[Secret] | None
    ) -> None:
        self.text = text
        self._found = found
        self._postponed = pattern_spans(text, patterns) if patterns else []
        self._report(self._postponed)

    def hide(self, spans: Iterable[Span]) -> None:
        """Replace each span of the current text with a marker. Overlapping spans are merged."""
        if not spans:
            return
        merged = _merged(map(self._with_whole_marker, spans))
        self._report(merged)
        self._replace(merged)

    def finish(self, late: Iterable[Span] = ()) -> str:
        """Replace the matches of the user's patterns and the `late` spans, and return the text."""
        self._replace(_merged([*self._postponed, *late]))
        return self.text

    def _with_whole_marker(self, span: Span) -> Span:
        """Extend a span that ends at the space in an earlier marker to the end of that marker."""
        start, end, kind = span
        if self.text.endswith(MARKER_START, start, end + 1):
            end = max(end, self.text.find("]", end, end + _MAX_KIND_LENGTH) + 1)
        return start, end, kind

    def _report(self, spans: list[Span]) -> None:
        if self._found is None:
            return
        for start, end, kind in spans:
            value = self.text[start:end]
            if MARKER_START not in value:
                self._found.append(Secret(value, kind))

    def _replace(self, spans: list[Span]) -> None:
        if not spans:
            return
        pieces = []
        # These lists hold where each replaced part starts and ends, in the old and the new text.
        old_bounds = [0]
        new_bounds = [0]
        for start, end, kind in spans:
            kept = self.text[old_bounds[-1] : start]
            replacement = marker(kind)
            pieces += [kept, replacement]
            new_start = new_bounds[-1] + len(kept)
            old_bounds += [start, end]
            new_bounds += [new_start, new_start + len(replacement)]
        pieces.append(self.text[old_bounds[-1] :])
        self.text = "".join(pieces)
        self._postponed = list(_moved(self._postponed, old_bounds, new_bounds))


def pattern_spans(text: str, patterns: Iterable[re.Pattern[str]]) -> list[Span]:
    """Return the span of each match of the user's own patterns that is not empty."""
    matches = (match for pattern in patterns for match in pattern.finditer(text) if match[0])
    return [(*match.span(), "pattern") for match in matches]


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Sort spans and join those that overlap. A joined span has the kind of its first part."""
    merged: list[Span] = []
    for start, end, kind in sorted(spans):
        if merged and start < merged[-1][1]:
            first_start, first_end, first_kind = merged.pop()
            merged.append((first_start, max(first_end, end), first_kind))
        else:
            merged.append((start, end, kind))
    return merged


def _moved(spans: list[Span], old: list[int], new: list[int]) -> Iterator[Span]:
    """Yield each span at its place after the parts bounded by `old` became those bounded by `new`.

    A span grows to cover a marker that it overlaps, and is dropped if the marker hides all of it.
    """
    for start, end, kind in spans:
        # An odd index means that the span's first or last character was replaced.
        first = bisect_left(old, start + 1) - 1
        last = bisect_left(old, end) - 1
        if first == last and first % 2:
            continue
        new_start = new[first] if first % 2 else new[first] + start - old[first]
        new_end = new[last + 1] if last % 2 else new[last] + end - old[last]
        yield new_start, new_end, kind
