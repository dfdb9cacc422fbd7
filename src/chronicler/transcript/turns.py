"""Render the content of one turn, without its heading, as Markdown and as text for search."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby, starmap

from msgspec import Struct

from chronicler.conversation import (
    SUCCEEDED,
    Answer,
    Attachment,
    Role,
    ShellRun,
    Todo,
    ToolCall,
    Turn,
)
from chronicler.settings import Settings
from chronicler.transcript import echo, markdown, verbatim
from chronicler.transcript.filters import Filters

_MAX_INLINE_LENGTH = 120
"""Longer tool arguments get a code fence of their own, or are cut in brief mode."""
_MARKDOWN_ROLES = (Role.MODEL, Role.MESSAGE)
"""The texts of these roles are Markdown. Other texts are shown as they were typed."""
_NOTES = {
    Role.COMPRESSION: "*The history was compressed here: the model went on from a summary.*",
    Role.CANCELLATION: "*The request was cancelled here.*",
}


class RenderedTurn(Struct):
    """A rendered turn holds one turn's Markdown and its texts for the search index."""

    markdown: bytes
    """The Markdown in UTF-8, which is empty if the filters left nothing."""
    searchable: str
    """The turn's untruncated text, with the commands and paths of its tool calls."""
    outputs: Sequence[str] = ()
    """One text for each call that has output: its arguments, diff, to-do list and result."""


class TurnRenderer:
    """Renders single turns according to the settings."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._is_brief = settings.tool_calls == "brief"
        self._filters = Filters(settings)
        self._label = cache(partial(_label, self._filters))

    def render(self, turn: Turn) -> RenderedTurn:
        """Render a turn's thoughts, text, attachments and tool calls, in that order."""
        filters = self._filters
        blocks: list[str] = []
        searchable: list[str] = []
        if turn.thoughts and self._settings.thoughts:
            thoughts = filters.safe("\n\n".join(("*Thoughts*", *turn.thoughts)))
            blocks.append(filters.prose("> " + thoughts.replace("\n", "\n> "), markdown.contain))
        if turn.role in _NOTES:
            blocks.append(_NOTES[turn.role])
            if turn.text and self._settings.attachments:
                blocks.append(self._fence(turn.text, "xml"))
        elif turn.role not in _MARKDOWN_ROLES:
            self._add_prompt(turn, blocks, searchable)
        elif text := turn.text:
            searchable.append(text := filters.safe(text))
            if (text := filters.without_noise(text, keep_fences=True).strip("\n")).strip():
                blocks.append(filters.prose(text, markdown.contain))
        for attachment in turn.attachments:
            blocks += self._attachment(attachment)
        outputs: list[str] = []
        for call in turn.calls:
            if echo.is_recall_call(call):
                blocks.append(self._brief_call(call))
                continue
            blocks += [self._brief_call(call)] if self._is_brief else self._full_call(call, outputs)
            searchable.append(filters.safe("\n".join((call.command, *call.paths))).strip())
        return _rendered(blocks, searchable, outputs)

    def render_answers(self, answers: list[Answer]) -> RenderedTurn:
        """Render what the user typed into a tool's dialog, with the topics if there are several."""
        blocks: list[str] = []
        searchable: list[str] = []
        for topic, text in answers:
            if len(answers) > 1 and (label := self._label(topic)):
                blocks.append(f"*{label}*")
            self._add_typed_text(text, blocks, searchable)
        return _rendered(blocks, searchable)

    def _add_prompt(self, turn: Turn, blocks: list[str], searchable: list[str]) -> None:
        """Append a prompt's typed text and shell commands to `blocks` and `searchable`.

        Warnings and errors are rendered in the same way.
        """
        for run, texts in groupby([turn.typed] if turn.typed else turn.texts, turn.shell_runs.get):
            if run:
                blocks += self._shell_run(run) * len(list(texts))
                searchable.append(self._filters.safe("\n".join(run)))
            else:
                self._add_typed_text("\n\n".join(texts), blocks, searchable)
        if turn.typed and (sent := "\n\n".join(turn.texts)) and sent != turn.typed:
            blocks += self._attachment(Attachment("the prompt as it was sent", sent))

    def _add_typed_text(self, text: str, blocks: list[str], searchable: list[str]) -> None:
        """Append a text to `searchable`, and to `blocks` as Markdown that reads as it was typed."""
        searchable.append(text := self._filters.safe(text))
        if (text := self._filters.without_noise(text).strip("\n")).strip():
            blocks.append(self._filters.prose(text, verbatim.verbatim))

    def _shell_run(self, run: ShellRun) -> list[str]:
        """Return the Markdown blocks for a shell command that the user ran."""
        if self._is_brief:
            return [f"*Ran in the shell:* {self._excerpt(run.command)}".rstrip()]
        texts = (run.command, "sh"), (run.output, "text")
        return ["*Ran in the shell:*", *(self._fence(text, kind) for text, kind in texts if text)]

    def _attachment(self, attachment: Attachment) -> list[str]:
        """Return a note that names an attachment, and its text if the settings ask for that."""
        blocks = [f"*Attached: {self._label(attachment.name) or 'a file'}*"]
        if attachment.text and self._settings.attachments:
            blocks.append(self._fence(attachment.text, "text"))
        return blocks

    def _brief_call(self, call: ToolCall) -> str:
        """Render a tool call as one line, without its result."""
        subject = self._excerpt(_subject(call) or _arguments(call))
        return f"{self._call_title(call)} · {subject}" if subject else self._call_title(call)

    def _full_call(self, call: ToolCall, outputs: list[str]) -> list[str]:
        """Return the Markdown blocks of a tool call, and append its search text to `outputs`."""
        code, raw_arguments = self._filters.code, _arguments(call)
        arguments, diff = raw_arguments and code(raw_arguments), call.diff and code(call.diff)
        is_short = len(raw_arguments) < _MAX_INLINE_LENGTH and "`" not in raw_arguments
        is_inline = is_short and arguments.count("\n") < len(call.arguments)
        blocks = [self._call_title(call)]
        if is_inline:
            blocks[0] += "".join(f" · `{line}`" for line in arguments.split("\n") if line)
        if call.command:
            blocks.append(self._fence(call.command, "sh"))
        if raw_arguments and not is_inline:
            blocks.append(markdown.fenced(arguments, "yaml"))
        if call.diff:
            blocks.append(markdown.fenced(diff, "diff"))
        if todos := "\n".join(map(self._todo, call.todos)):
            blocks.append(todos)
        if call.result:
            blocks.append(markdown.fenced(call.result, "text"))
        for media in call.media:
            blocks += self._attachment(media)
        if diff or todos or call.result:
            outputs.append("\n".join(filter(None, (arguments, diff, todos, call.result))))
        return blocks

    def _call_title(self, call: ToolCall) -> str:
        """Return the tool's name in bold, followed by the call's status unless it succeeded."""
        name = f"**{self._label(call.name) or 'tool'}**"
        return name if call.status in SUCCEEDED else f"{name} ({self._label(call.status)})"

    def _todo(self, todo: Todo) -> str:
        text = verbatim.line(self._filters.code(todo.text))
        item = f"- [{'x' if todo.status == 'completed' else ' '}] {text}"
        if todo.status not in ("", "pending", "completed"):
            item += f" ({self._label(todo.status.replace('_', ' '))})"
        return item

    def _fence(self, text: str, language: str) -> str:
        """Clean, redact and truncate a text, and wrap it in a code fence."""
        return markdown.fenced(self._filters.code(text), language)

    def _excerpt(self, text: str) -> str:
        """Return the redacted start of a text as a one-line code span, or "" if it is blank."""
        line = " ".join(self._filters.safe(text)[: 10 * _MAX_INLINE_LENGTH].split())
        if len(line) > _MAX_INLINE_LENGTH:
            line = line[: _MAX_INLINE_LENGTH - 1] + "…"
        return markdown.code_span(line) if line else ""


def _label(filters: Filters, text: str) -> str:
    """Redact, shorten and escape a name, for use within a line of Markdown."""
    return markdown.escape_line(filters.safe(text)[:200])


def _rendered(
    blocks: list[str], searchable: list[str], outputs: Sequence[str] = ()
) -> RenderedTurn:
    """Join Markdown blocks and search texts into a RenderedTurn."""
    # Each block is encoded on its own, because most are ASCII, which only needs copying.
    body = b"\n\n".join(map(str.encode, blocks))
    return RenderedTurn(b"\n%b\n" % body if blocks else b"", "\n".join(searchable), outputs)


def _subject(call: ToolCall) -> str:
    """Return a short description of a call: its to-do progress, its command or its paths."""
    if call.todos:
        done = sum(todo.status == "completed" for todo in call.todos)
        return f"{done} of {len(call.todos)} done"
    return call.command or " ".join(call.paths)


def _arguments(call: ToolCall) -> str:
    """Format a call's arguments as YAML-like `key: value` lines."""
    return "\n".join(starmap(_argument, call.arguments.items()))


def _argument(key: str, value: str) -> str:
    if "\n" in value:
        return f"{key}: |\n  " + value.rstrip("\n").replace("\n", "\n  ")
    # A password is quoted so that redaction sees a literal, and does not take it for a sentence.
    if key.lower().endswith(("password", "passphrase")):
        return f'{key}: "{value}"'
    return f"{key}: {value}"
