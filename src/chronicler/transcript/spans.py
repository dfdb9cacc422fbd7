"""Find code spans in time that is linear in the text, which no regular expression does."""

import re
from bisect import bisect_left
from collections import defaultdict

_BACKTICK_RUN = re.compile("`+")
_LONGEST_DELIMITER = 80  # GitHub's parser takes a longer run for plain text


class CodeSpans:
    def __init__(self, text: str) -> None:
        self._starts: defaultdict[int, list[int]] = defaultdict(list)
        for run in _BACKTICK_RUN.finditer(text):
            self._starts[len(run[0])].append(run.start())

    def end(self, opener: re.Match[str]) -> int | None:
        """Where the span ends that these backticks open, if they open one."""
        starts = self._starts[len(opener[0])]
        index = bisect_left(starts, opener.end())
        if index == len(starts) or len(opener[0]) > _LONGEST_DELIMITER:
            return None
        return starts[index] + len(opener[0])


def replace_spans(text: str, substitute: str) -> str:
    """Backticks that open no span stay."""
    if "`" not in text:
        return text
    kept: list[str] = []
    spans, done = CodeSpans(text), 0
    for run in _BACKTICK_RUN.finditer(text):
        if run.start() >= done and (end := spans.end(run)):
            kept += text[done : run.start()], substitute
            done = end
    return "".join([*kept, text[done:]])
