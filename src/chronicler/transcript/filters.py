"""What happens to a block of text on its way into a transcript: noise, secrets, truncation."""

import re
from collections.abc import Callable

from chronicler.settings import Settings
from chronicler.text import clean
from chronicler.transcript import markdown
from chronicler.transcript.blocks import BlockScanner, LineKind
from chronicler.transcript.secrets import redact, redact_matches


class Filters:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._patterns = [re.compile(each, re.MULTILINE) for each in settings.redact_patterns]

    def safe(self, text: str) -> str:
        """All of the text that may be shown or indexed."""
        text = redact(text) if self._settings.redact else clean(text)
        return redact_matches(text, self._patterns) if self._patterns else text

    def without_noise(self, text: str, *, keep_fences: bool = False) -> str:
        found = [noise for noise in self._settings.noise if noise in text]
        if not found:
            return text
        scanner, kept = BlockScanner(), []
        for line in text.split("\n"):
            in_fence = keep_fences and scanner.scan(line)[0] in (LineKind.FENCE, LineKind.CODE)
            if (in_fence and scanner.fence) or not any(noise in line for noise in found):
                kept.append(line)
        return "\n".join(kept)

    def prose(self, text: str, render: Callable[[str], str]) -> str:
        """Safe text, cut to length and rendered. A fence that is cut is opened again."""
        if not (cut := self._truncate(text)):
            return render(text)
        head, marker, tail = cut
        if opener := markdown.open_fence(text[: len(text) - len(tail)]):
            tail = f"{opener}\n{tail}"
        return f"{render(head)}\n\n{marker}\n\n{render(tail)}"

    def code(self, text: str) -> str:
        """Any text, made safe and cut to length, for a fence."""
        text = self.safe(text)
        return ("\n".join(cut) if (cut := self._truncate(text)) else text).strip("\n")

    def _truncate(self, text: str) -> tuple[str, str, str] | None:
        limit = self._settings.max_block_characters
        if not limit or len(text) <= limit:
            return None
        removed = len(text) - limit
        marker = f"[TRONCAMENTO CHIRURGICO: {removed} characters removed]"
        return text[: limit // 2], marker, text[limit // 2 + removed :]
