"""The callbacks through which the daemon reports on its first scan, for a display of progress."""

from collections.abc import Mapping, Sequence


class FirstScanListener:
    """Is told how the first scan goes. This class ignores it all, and a display overrides it."""

    def start(self, homes: Sequence[str], encrypted: int) -> None:
        """Take the .gemini directories found, and the number of encrypted conversations in them."""

    def update(self, done: int, total: int) -> None:
        """Take the number of steps that are done, and the number of all steps."""

    def finish(self, counts: Mapping[str, int]) -> None:
        """Take the numbers of files that were archived, unchanged, skipped and failed."""
