"""Render the content of one turn, without its heading, as Markdown and as text for search."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby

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
from chronicler.transcript.arguments import as_lines, filtered
from chronicler.transcript.elements import Call, Element, Text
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
    elements: Sequence[Element]
    """The texts and tool calls that the Markdown consists of."""
    searchable: str
    """The turn's untruncated text, with the commands and paths of its tool calls."""
    outputs: Sequence[str] = ()
    """One text for each call that has output: its arguments, diff, to-do list and result."""


class TurnRenderer:
    """Renders single turns according to the settings."""

    def __init__(self, settings: Settings, filters: Filters, *, structured: bool = False) -> None:
        self._is_structured = structured
        self._settings = settings
        self._is_brief = settings.tool_calls == "brief"
        self._filters = filters
        self._name = cache(partial(_name, self._filters))
        self._label = cache(partial(_label, self._filters))

    def render(self, turn: Turn) -> RenderedTurn:
        """Render a turn's thoughts, text, attachments and tool calls, in that order."""
        filters = self._filters
        elements: list[Element] = []
        searchable: list[str] = []
        if turn.thoughts and self._settings.thoughts:
            thoughts = filters.safe("\n\n".join(("*Thoughts*", *turn.thoughts)))
            elements.append(self._prose("> " + thoughts.replace("\n", "\n> "), markdown.contain))
        if turn.role in _NOTES:
            elements.append(_note(_NOTES[turn.role]))
            if turn.text and self._settings.attachments:
                elements.append(self._fence(turn.text, "xml"))
            else:
                filters.learn(turn.text)
        elif turn.role not in _MARKDOWN_ROLES:
            self._add_prompt(turn, elements, searchable)
        elif turn.text:
            self._add_markdown(turn.text, elements, searchable)
        for attachment in turn.attachments:
            elements += self._attachment(attachment)
        outputs: list[str] = []
        for call in turn.calls:
            if echo.is_recall_call(call):
                elements.append(self._brief_call(call))
                continue
            if self._is_brief:
                elements.append(self._brief_call(call))
            else:
                elements.append(self._full_call(call, outputs))
            searchable.append(filters.safe("\n".join((call.command, *call.paths))).strip())
        return _rendered(elements, searchable, outputs)

    def render_answers(self, answers: list[Answer]) -> RenderedTurn:
        """Render what the user typed into a tool's dialog, with the topics if there are several."""
        elements: list[Element] = []
        searchable: list[str] = []
        for topic, text in answers:
            label = self._label(topic) if len(answers) > 1 else ""
            if label:
                elements.append(_note(f"*{label}*"))
            self._add_typed_text(text, elements, searchable)
        return _rendered(elements, searchable)

    def _add_prompt(self, turn: Turn, elements: list[Element], searchable: list[str]) -> None:
        """Append a prompt's typed text and shell commands to `elements` and `searchable`.

        Warnings and errors are rendered in the same way.
        """
        shown = [turn.typed] if turn.typed else turn.texts
        for run, texts in groupby(shown, turn.shell_runs.get):
            if run:
                elements += self._shell_run(run) * len(list(texts))
                searchable.append(self._filters.safe("\n".join(run)))
            else:
                self._add_typed_text("\n\n".join(texts), elements, searchable)
        if not turn.typed:
            return
        sent = "\n\n".join(turn.texts)
        if sent and sent != turn.typed:
            elements += self._attachment(Attachment("the prompt as it was sent", sent))

    def _add_typed_text(self, text: str, elements: list[Element], searchable: list[str]) -> None:
        """Append a text to `searchable`, and to `elements` in a form that reads as it was typed."""
        text = self._filters.safe(text)
        searchable.append(text)
        text = self._filters.without_noise(text).strip("\n")
        if text.strip():
            elements.append(self._prose(text, verbatim.verbatim))

    def _add_markdown(self, text: str, elements: list[Element], searchable: list[str]) -> None:
        """Append a text to `searchable`, and to `elements` as the Markdown that it is."""
        text = self._filters.safe(text)
        searchable.append(text)
        text = self._filters.without_noise(text, keep_fences=True).strip("\n")
        if text.strip():
            elements.append(self._prose(text, markdown.contain))

    def _prose(self, text: str, render: Callable[[str], str]) -> Text:
        """Truncate a redacted prompt or reply. `render` turns it into Markdown."""
        rendered = self._filters.prose(text, render)
        plain = self._filters.truncated(text)
        return Text(rendered, plain, is_typed=render is verbatim.verbatim)

    def _shell_run(self, run: ShellRun) -> list[Text]:
        """Return the elements for a shell command that the user ran."""
        if self._is_brief:
            self._filters.learn(run.output)
            excerpt = self._excerpt(run.command)
            if not excerpt:
                return [_note("*Ran in the shell:*")]
            return [_note(f"*Ran in the shell:* {markdown.code_span(excerpt)}")]
        texts = (run.command, "sh"), (run.output, "text")
        fences = [self._fence(text, language) for text, language in texts if text]
        return [_note("*Ran in the shell:*"), *fences]

    def _attachment(self, attachment: Attachment) -> list[Text]:
        """Return a note that names an attachment, and its text if the settings ask for that."""
        notes = [_note(f"*Attached: {self._label(attachment.name) or 'a file'}*")]
        if attachment.text and self._settings.attachments:
            notes.append(self._fence(attachment.text, "text"))
        else:
            self._filters.learn(attachment.text)
        return notes

    def _brief_call(self, call: ToolCall) -> Call:
        """Render a tool call as one line, without its result."""
        for text in as_lines(call.arguments), call.diff, *(todo.text for todo in call.todos):
            self._filters.learn(text)
        shown = self._call_title(call)
        shown.summary = self._excerpt(_subject(call) or as_lines(call.arguments))
        if shown.summary:
            shown.markdown += f" · {markdown.code_span(shown.summary)}"
        return shown

    def _full_call(self, call: ToolCall, outputs: list[str]) -> Call:
        """Render a tool call with its result, and append its search text to `outputs`."""
        shown = self._call_title(call)
        if self._is_structured:
            shown.arguments = filtered(call.arguments, self._filters)
            shown.raw_paths = call.paths
        blocks = self._request_blocks(call, shown) + self._outcome_blocks(call, shown)
        shown.markdown = "\n\n".join(blocks)
        texts = [text for text in (shown.diff, shown.todos, shown.result) if text]
        if texts:
            if shown.argument_lines:
                texts.insert(0, shown.argument_lines)
            outputs.append("\n".join(texts))
        return shown

    def _request_blocks(self, call: ToolCall, shown: Call) -> list[str]:
        """Fill in a call's command and arguments in `shown`. Return their Markdown, title first."""
        raw_arguments = as_lines(call.arguments)
        arguments = self._filters.code(raw_arguments) if raw_arguments else ""
        shown.argument_lines = arguments
        is_short = len(raw_arguments) < _MAX_INLINE_LENGTH and "`" not in raw_arguments
        is_inline = is_short and arguments.count("\n") < len(call.arguments)
        blocks = [shown.markdown]
        if is_inline:
            blocks[0] += "".join(f" · `{line}`" for line in arguments.split("\n") if line)
        if call.command:
            shown.command = self._filters.code(call.command)
            blocks.append(markdown.fenced(shown.command, "sh"))
        if raw_arguments and not is_inline:
            blocks.append(markdown.fenced(arguments, "yaml"))
        return blocks

    def _outcome_blocks(self, call: ToolCall, shown: Call) -> list[str]:
        """Fill in a call's diff, to-dos, result and media in `shown`, and return their Markdown."""
        blocks = []
        if call.diff:
            shown.diff = self._filters.code(call.diff)
            blocks.append(markdown.fenced(shown.diff, "diff"))
        if call.todos:
            shown.todos = "\n".join(map(self._todo, call.todos))
            blocks.append(shown.todos)
        if call.result:
            shown.result = call.result
            blocks.append(markdown.fenced(call.result, "text"))
        if call.media:
            shown.media = [note for media in call.media for note in self._attachment(media)]
            blocks += [note.markdown for note in shown.media]
        return blocks

    def _call_title(self, call: ToolCall) -> Call:
        """Return a call element with only the tool's name, and the status unless it succeeded."""
        name = self._name(call.name) or "tool"
        title = f"**{self._label(call.name) or 'tool'}**"
        if call.status in SUCCEEDED:
            return Call(title, name, "success")
        return Call(f"{title} ({self._label(call.status)})", name, self._name(call.status))

    def _todo(self, todo: Todo) -> str:
        text = verbatim.line(self._filters.code(todo.text))
        item = f"- [{'x' if todo.status == 'completed' else ' '}] {text}"
        if todo.status not in ("", "pending", "completed"):
            item += f" ({self._label(todo.status.replace('_', ' '))})"
        return item

    def _fence(self, text: str, language: str) -> Text:
        """Clean, redact and truncate a text, and wrap it in a code fence."""
        return _note(markdown.fenced(self._filters.code(text), language))

    def _excerpt(self, text: str) -> str:
        """Return the redacted start of a text as one line, or "" if the text is blank."""
        return one_line(self._filters.safe(text))


def one_line(text: str) -> str:
    """Collapse a filtered text to one line, and cut it with an ellipsis if it is long."""
    line = " ".join(text[: 10 * _MAX_INLINE_LENGTH].split())
    return line if len(line) <= _MAX_INLINE_LENGTH else line[: _MAX_INLINE_LENGTH - 1] + "…"


def _name(filters: Filters, text: str) -> str:
    """Redact a name, and shorten it to one line."""
    return " ".join(filters.safe(text)[:200].split())


def _label(filters: Filters, text: str) -> str:
    """Redact, shorten and escape a name, for use within a line of Markdown."""
    return markdown.escape_line(_name(filters, text))


def _note(text: str) -> Text:
    """Return the element for Markdown that chronicler has composed, which has no plainer form."""
    return Text(text, text, is_note=True)


def _rendered(
    elements: list[Element], searchable: list[str], outputs: Sequence[str] = ()
) -> RenderedTurn:
    """Join the elements' Markdown and the search texts into a RenderedTurn."""
    # Each element is encoded on its own, because most are ASCII, which only needs copying.
    body = b"\n\n".join([element.markdown.encode() for element in elements])
    return RenderedTurn(
        b"\n%b\n" % body if elements else b"", elements, "\n".join(searchable), outputs
    )


def _subject(call: ToolCall) -> str:
    """Return a short description of a call: its to-do progress, its command or its paths."""
    if call.todos:
        done = sum(todo.status == "completed" for todo in call.todos)
        return f"{done} of {len(call.todos)} done"
    return call.command or " ".join(call.paths)
