"""Filter text on its way into a transcript: redact secrets, remove noise, truncate long blocks."""

import re
from collections.abc import Callable, Iterable

from chronicler.redaction import Secret, redact, redact_matches
from chronicler.redaction.known import KnownValues
from chronicler.settings import Settings
from chronicler.text import clean
from chronicler.transcript import markdown
from chronicler.transcript.blocks import BlockScanner, LineKind

_TRUNCATION = re.compile(r"(\n\n?\[TRONCAMENTO CHIRURGICO: \d+ characters removed\]\n+)")


class Filters:
    """Applies the redaction, noise and truncation settings to single blocks of text."""

    def __init__(self, settings: Settings, known: KnownValues | None = None) -> None:
        """With `known`, each secret that is found is added to it, and all of it is hidden."""
        self._known = known
        self._settings = settings
        self._patterns = [re.compile(each, re.MULTILINE) for each in settings.redact_patterns]

    def safe(self, text: str) -> str:
        """Return the text without control characters, and with secrets redacted as the settings
        say.

        The result is not truncated. All text must pass through here before it is shown or indexed.
        """
        text = self._redact(text)
        return self._known.hide(text) if self._known else text

    def learn(self, text: str) -> None:
        """Note the secrets of a text that is not shown, so that they are hidden in other texts."""
        if text:
            self._redact(text)

    def _redact(self, text: str) -> str:
        found: list[Secret] = []
        if self._settings.redact:
            text = redact(text, self._patterns, found)
        else:
            text = redact_matches(clean(text), self._patterns, found)
        if found and self._known:
            self._known.add(found)
        return text

    def without_noise(self, text: str, *, keep_fences: bool = False) -> str:
        """Remove the lines that contain one of the strings in the `noise` setting.

        With `keep_fences`, lines in fenced code blocks are kept.
        """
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
        """Truncate a text that has passed through `safe`, and turn it into Markdown with `render`.

        The two ends of a truncated text are rendered separately. If the second starts inside a code
        fence, that fence is opened again.
        """
        cut = self._truncate(text)
        if not cut:
            return render(text)
        head, marker, tail = cut
        opener = markdown.open_fence(text[: len(text) - len(tail)])
        if opener:
            tail = f"{opener}\n{tail}"
        return f"{render(head)}\n\n{marker}\n\n{render(tail)}"

    def code(self, text: str) -> str:
        """Clean, redact and truncate a raw text, for the caller to put in a code fence."""
        return self.truncated(self.safe(text)).strip("\n")

    def truncated(self, text: str) -> str:
        """Replace the middle of a long text that has passed through `safe` with a marker line."""
        cut = self._truncate(text)
        return "\n".join(cut) if cut else text

    def _truncate(self, text: str) -> tuple[str, str, str] | None:
        """Return the start, a truncation marker and the end of a long text, or None if it fits."""
        limit = self._settings.max_block_characters
        if not limit or len(text) <= limit:
            return None
        removed = len(text) - limit
        marker = f"[TRONCAMENTO CHIRURGICO: {removed} characters removed]"
        return text[: limit // 2], marker, text[limit // 2 + removed :]


def redactor_for(settings: Settings, texts: Iterable[str]) -> Callable[[str], str]:
    """Return a function that redacts stored texts, which earlier settings may have truncated.

    It also hides the secrets that any of `texts` reveals.
    """
    known = KnownValues()
    filters = Filters(settings, known)
    for text in texts:
        filters.learn(text)

    def redact_stored(text: str) -> str:
        pieces = _TRUNCATION.split(filters.safe(text))
        for cut in range(1, len(pieces), 2):
            pieces[cut - 1], pieces[cut + 1] = known.hide_halves(pieces[cut - 1], pieces[cut + 1])
        return "".join(pieces)

    return redact_stored
