"""Find Markdown code spans in linear time, which a regular expression cannot do."""

import re
from bisect import bisect_left
from collections import defaultdict

_BACKTICK_RUN = re.compile("`+")
_LONGEST_DELIMITER = 80
"""GitHub's parser treats a longer run of backticks as plain text."""


class CodeSpans:
    """Indexes the runs of backticks in a text by length, to find the end of a code span quickly."""

    def __init__(self, text: str) -> None:
        self._starts: defaultdict[int, list[int]] = defaultdict(list)
        for run in _BACKTICK_RUN.finditer(text):
            self._starts[len(run[0])].append(run.start())

    def end(self, opener: re.Match[str]) -> int | None:
        """Return the index just after the code span that `opener` starts, or None without one.

        `opener` is a match of a run of backticks.
        """
        starts = self._starts[len(opener[0])]
        index = bisect_left(starts, opener.end())
        if index == len(starts) or len(opener[0]) > _LONGEST_DELIMITER:
            return None
        return starts[index] + len(opener[0])


def replace_spans(text: str, substitute: str) -> str:
    """Replace each code span in the text with `substitute`. Unmatched backticks are kept."""
    if "`" not in text:
        return text
    kept: list[str] = []
    spans = CodeSpans(text)
    copied = 0  # The text before this index is in `kept`.
    for run in _BACKTICK_RUN.finditer(text):
        if run.start() < copied:
            continue
        end = spans.end(run)
        if end:
            kept.append(text[copied : run.start()])
            kept.append(substitute)
            copied = end
    kept.append(text[copied:])
    return "".join(kept)
