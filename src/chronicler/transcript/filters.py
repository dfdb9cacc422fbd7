"""What happens to a block of text on its way into a transcript: noise, secrets, truncation."""

from chronicler.settings import Settings
from chronicler.text import clean
from chronicler.transcript import markdown
from chronicler.transcript.secrets import redact


class Filters:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def safe(self, text: str) -> str:
        """All of the text that may be shown or indexed."""
        return redact(clean(text)) if self._settings.redact else clean(text)

    def without_noise(self, text: str) -> str:
        found = [noise for noise in self._settings.noise if noise in text]
        if not found:
            return text
        return "\n".join(line for line in text.split("\n") if not any(n in line for n in found))

    def prose(self, text: str) -> str:
        """Safe text as contained Markdown. A fence that is cut is closed, and opened again."""
        if not (cut := self._cut(text)):
            return markdown.contain(text)
        head, marker, tail = cut
        if opener := markdown.open_fence(text[: len(text) - len(tail)]):
            tail = f"{opener}\n{tail}"
        return f"{markdown.contain(head)}\n\n{marker}\n\n{markdown.contain(tail)}"

    def code(self, text: str) -> str:
        """Any text, made safe and cut to length, for a fence."""
        text = self.safe(text)
        return "\n".join(self._cut(text) or [text]).strip("\n")

    def _cut(self, text: str) -> tuple[str, str, str] | None:
        limit = self._settings.max_block_characters
        if not limit or len(text) <= limit:
            return None
        removed = len(text) - limit
        marker = f"[TRONCAMENTO CHIRURGICO: {removed} characters removed]"
        return text[: limit // 2], marker, text[limit // 2 + removed :]
