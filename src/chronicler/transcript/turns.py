"""Render what is under a turn's heading."""

from functools import cache
from typing import NamedTuple

from chronicler.conversation import Attachment, Role, ToolCall, Turn
from chronicler.settings import Settings
from chronicler.transcript import markdown
from chronicler.transcript.filters import Filters

_INLINE_ARGUMENTS = 120  # characters; more get a fence of their own
_COMPRESSED = "*The history was compressed here: the model went on from a summary.*"


class RenderedTurn(NamedTuple):
    revision: int
    markdown: bytes
    """Empty if the filters left nothing."""
    searchable: str


class TurnRenderer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._filters = Filters(settings)
        self._label = cache(self._make_label)

    def render(self, turn: Turn) -> RenderedTurn:
        filters, blocks, searchable = self._filters, [], []
        attachments = turn.attachments
        if turn.thoughts and self._settings.thoughts:
            thoughts = filters.safe("\n\n".join(("*Thoughts*", *turn.thoughts)))
            blocks.append(filters.prose("> " + thoughts.replace("\n", "\n> ")))
        if turn.role is Role.COMPRESSION:
            blocks.append(_COMPRESSED)
            if turn.text and self._settings.attachments:
                blocks.append(markdown.fenced(filters.code(turn.text), "xml"))
        elif text := turn.text:
            searchable.append(text := filters.safe(text))
            if (text := filters.without_noise(text).strip("\n")).strip():
                blocks.append(filters.prose(text))
            if turn.typed and (sent := "\n\n".join(turn.texts)) and sent != turn.typed:
                attachments = (Attachment("the prompt as it was sent", sent), *attachments)
        for attachment in attachments:
            blocks += self._attachment(attachment)
        for call in turn.calls:
            blocks += self._call(call)
            searchable.append(filters.safe("\n".join((call.command, *call.paths))).strip())
        body = "\n" + "\n\n".join(blocks) + "\n" if blocks else ""
        return RenderedTurn(turn.revision, body.encode(), "\n".join(searchable))

    def _attachment(self, attachment: Attachment) -> list[str]:
        blocks = [f"*Attached: {self._label(attachment.name) or 'a file'}*"]
        if attachment.text and self._settings.attachments:
            blocks.append(markdown.fenced(self._filters.code(attachment.text), "text"))
        return blocks

    def _call(self, call: ToolCall) -> list[str]:
        title = f"**{self._label(call.name) or 'tool'}**"
        if call.status not in ("", "success"):
            title += f" ({self._label(call.status)})"
        arguments = "\n".join(_argument(key, value) for key, value in call.arguments.items())
        if arguments and len(arguments) < _INLINE_ARGUMENTS and "`" not in arguments:
            shown = self._filters.code(arguments)
            if shown.count("\n") < len(call.arguments):
                title += "".join(f" · `{line}`" for line in shown.split("\n") if line)
                arguments = ""
        blocks = [title]
        for text, language in ((call.command, "sh"), (arguments, "yaml"), (call.diff, "diff")):
            if text:
                blocks.append(markdown.fenced(self._filters.code(text), language))
        if call.result:
            blocks.append(markdown.fenced(call.result, "text"))
        for media in call.media:
            blocks += self._attachment(media)
        return blocks

    def _make_label(self, text: str) -> str:
        return markdown.literal(self._filters.safe(text)[:200])


def _argument(key: str, value: str) -> str:
    if "\n" in value:
        return f"{key}: |\n  " + value.rstrip("\n").replace("\n", "\n  ")
    return f"{key}: {value}"
