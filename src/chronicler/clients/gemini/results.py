"""Extract a tool's own output from the text that Gemini CLI wraps around it for the model."""

import json
import re

from chronicler.clients.gemini.content import Response, as_text
from chronicler.conversation import Answer, ToolCall
from chronicler.text import without_overwritten

_FILE_READING_TOOLS = ("read_file", "read_many_files")
"""These tools return files, which must stay intact even if they resemble the client's text."""
_UNTRUSTED = re.compile(r'^<untrusted_context(?: source="[\w-]*+")?>\n', re.MULTILINE)
_UNTRUSTED_END = "\n</untrusted_context>"
_APPENDED_CONTEXT = (
    ("\n\n<hook_context>", "</hook_context>"),
    ("\n\n--- Newly Discovered Project Context ---\n", "\n--- End Project Context ---"),
)
"""Each pair is the start and end of a context block that the client may append to a result."""
_LOST_RESULT_PLACEHOLDERS = (
    "Response was lost or interrupted.",
    "The tool execution result was lost due to ",
)
_SHELL_START = re.compile(
    r"(?P<notice>Output too large\.[^\n]*+\n)?"
    r"(?P<old>Command: .*?\nDirectory: [^\n]*+\n)?(?P<stream>Output|Stdout): ",
    re.DOTALL,
)
_SHELL_FIELDS = ("Process Group PGID", "Background PIDs", "Signal", "Exit Code", "Error")
"""The client may append these fields to a command's output. They are listed last first."""
_MCP_ERROR = "MCP tool '"
_SHAPE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_FEEDBACK = "Plan rejected. User feedback: "


def text_of(response: Response) -> str:
    """Return a tool's response as text, using JSON for a body of an unknown shape."""
    body = response.body
    if response.texts:
        return "".join(response.texts)
    if isinstance(body, dict):
        output = body.get("output")
        if len(body) == 1 and isinstance(output, str):
            return output
        if body.keys() <= {"output", "error", "content"}:
            return "\n".join(as_text(value) for value in body.values() if value)
    return as_text(body) if body else ""


def status_of(response: Response) -> str:
    """Derive a status from a response, for a call that was recorded without one.

    Returns "cancelled", "error", or "" if the response reports no error.
    """
    error = response.body.get("error") if isinstance(response.body, dict) else None
    if not error:
        return ""
    return "cancelled" if str(error).startswith("[Operation Cancelled]") else "error"


def is_placeholder(result: str) -> bool:
    """Return True if the client wrote this text in place of a masked, collapsed or lost result."""
    return (
        "<tool_output_masked>" in result[:30]
        or "to conserve memory" in result[-300:]
        or result.startswith(_LOST_RESULT_PLACEHOLDERS)
    )


def unwrap(result: str, call: ToolCall) -> tuple[str, tuple[Answer, ...]]:
    """Return the tool's own output, and any dialog answers by the user that the result contains."""
    result = _without_wrappers(result, call)
    if call.media and result.startswith("Binary content ") and "\n" not in result:
        return "", ()
    if call.name in _FILE_READING_TOOLS:
        return result, ()
    if call.name == "ask_user":
        answers = _answers(result, list(call.arguments))
        if answers:
            return "", answers
    if call.name == "exit_plan_mode" and result.startswith(_FEEDBACK):
        feedback = result.removeprefix(_FEEDBACK).rsplit("\n\nThe plan is stored at: ", 1)[0]
        return "Plan rejected.", (Answer("", feedback),)
    return _own_output(result, call), ()


def _without_wrappers(result: str, call: ToolCall) -> str:
    """Remove the appended context and the tags that the client may add to any tool's result."""
    for start, end in _APPENDED_CONTEXT:
        if result.endswith(end) and start in result:
            result = result.rpartition(start)[0]
    if call.name in _FILE_READING_TOOLS:
        has_tags = _UNTRUSTED.match(result) is not None
    else:
        # The first tag may come after a truncation notice, or after a heading that the tool wrote.
        has_tags = "<untrusted_" in result[:1000]
    return _without_untrusted_tags(result) if has_tags else result


def _own_output(result: str, call: ToolCall) -> str:
    """Remove the text that the client writes around the result of one particular kind of tool."""
    if result.startswith(_MCP_ERROR):
        return _mcp_error(result)
    if call.todos and result.startswith("Successfully updated the todo list."):
        return ""
    if call.diff and result.startswith(("Successfully ", "Created new file: ")):
        return _without_updated_code(result)
    if call.command or call.name == "run_shell_command":
        return without_overwritten(_shell_output(result))
    if call.name == "read_background_output":
        return without_overwritten(result)
    return result


def _without_untrusted_tags(result: str) -> str:
    """Remove the `<untrusted_context>` tags from a result, keeping the text between them.

    Each block has its own pair of tags, and the client may have cut off the last closing tag.
    """
    kept: list[str] = []
    position = 0
    while start := _UNTRUSTED.search(result, position):
        end = result.find(_UNTRUSTED_END, start.end() - 1)
        if end < 0:
            end = len(result)
        block = result[start.end() : end]
        block = block.replace("&lt;/untrusted_context&gt;", _UNTRUSTED_END.lstrip())
        kept.append(result[position : start.start()])
        kept.append(block)
        position = end + len(_UNTRUSTED_END)
    return "".join([*kept, result[position:]])


def _answers(result: str, topics: list[str]) -> tuple[Answer, ...]:
    """Parse the result of `ask_user` into answers, or return () if it has another shape.

    `topics` are the topics of the questions, in the order in which they were asked.
    """
    try:
        given = json.loads(result)["answers"].items()
    except _SHAPE_ERRORS:
        return ()
    names = {str(index): topic for index, topic in enumerate(topics)}
    return tuple(Answer(names.get(index, ""), as_text(text)) for index, text in given)


def _mcp_error(result: str) -> str:
    """Extract an MCP server's error message from the JSON that the client quotes around it.

    The result is returned unchanged if it does not have the expected shape.
    """
    try:
        (part,) = json.loads(result.partition("} with response: ")[2])
        blocks = part["functionResponse"]["response"]["content"]
        return "\n".join(block["text"] for block in blocks) or result
    except _SHAPE_ERRORS:
        return result


def _without_updated_code(result: str) -> str:
    """Shorten the report of an edit by removing the new code, which the diff already shows."""
    report = result.partition(" Here is the updated code:")[0].partition(" User modified the `")[0]
    is_modified = " modified the `new_string` " in result or " modified the `content` " in result
    return f"{report} The user changed the edit." if is_modified else report


def _shell_output(result: str) -> str:
    """Return a shell command's output without the client's labels and empty fields.

    An error, a signal, an exit code or background process ids are kept if they have a real value.
    """
    start = _SHELL_START.match(result)
    if not start:
        if "\nProcess Group PGID: " not in result[-60:]:
            return result
        output, fields = _split_off_fields(result, has_empty_fields=False)
        return _join_output([output], fields)
    output, fields = _split_off_fields(result[start.end() :], has_empty_fields=bool(start["old"]))
    streams = [output]
    if start["stream"] == "Stdout" and "\nStderr: " in output:
        stdout, _, stderr = output.rpartition("\nStderr: ")
        streams = [stdout] if stderr == "(empty)" else [stdout, f"Stderr: {stderr}"]
    notice = start["notice"] or ""
    return notice + _join_output(streams, fields)


def _split_off_fields(output: str, *, has_empty_fields: bool) -> tuple[str, list[str]]:
    """Return a command's output without the fields at its end, and the fields worth keeping.

    `has_empty_fields` says that the client is known to write empty fields too. Newer clients leave
    them out, so a lone "Exit Code: 0" is the command's own line.
    """
    kept: list[str] = []
    for name in _SHELL_FIELDS:
        before, _, line = output.rpartition("\n")
        if not line.startswith(f"{name}: "):
            continue
        is_empty = line.removeprefix(f"{name}: ") in ("(none)", "0")
        if is_empty and name in ("Background PIDs", "Signal"):
            has_empty_fields = True
        if name != "Process Group PGID" and not (is_empty and has_empty_fields):
            kept.insert(0, line)
        output = before
    return output, kept


def _join_output(streams: list[str], fields: list[str]) -> str:
    """Join the streams that are not empty, and the fields after them, into one text."""
    texts = [stream.rstrip("\n") for stream in streams if stream not in ("", "(empty)")]
    return "\n".join(texts + fields)
