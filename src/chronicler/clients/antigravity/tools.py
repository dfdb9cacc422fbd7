"""Parse Antigravity's tool calls, and extract each tool's own output from the client's wrapping."""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chronicler.clients.antigravity.steps import Json, Step, objects, string
from chronicler.clients.diffs import diff
from chronicler.conversation import Attachment, ToolCall
from chronicler.text import without_overwritten

SUBAGENTS = "Created the following subagents:"
"""This line begins the tool result that lists newly created subagents."""

_DISPLAY_ONLY_ARGUMENTS = ("toolAction", "toolSummary", "WaitMsBeforeAsync")
_PATH_ARGUMENT = re.compile("Path|File$|Directory|Pattern|Url|Query|query")
_STATUSES = {"DONE": "", "CANCELED": "cancelled"}

_TIMES = re.compile(r"(?:(?:Created|Completed) At: .*\n?)*\n?")
_COMMAND = re.compile(
    r"(\t*)(The command (?:completed successfully|exited with code|failed with exit code).*)\n?"
)
_SUCCESSES = ("The command completed successfully.", "The command exited with code 0.")
_STREAMS = re.compile(r"\A(?:Output|Stdout):\n|\nStderr:\s*\Z|\ANo output\s*\Z")
_FILE = re.compile(r"File Path: .*\nTotal Lines: .*\nTotal Bytes: .*\n(?:Showing lines .*\n)?")
_DIFF_START = "\n[diff_block_start]\n"
_DIFF_END = "\n[diff_block_end]"
_TASK = re.compile(r"Tool is running as a background task with task id: (\S+)")
_TASK_END = re.compile(r'Task id "[^"\n]*" finished with result:\n*')
_SUBAGENT = re.compile(r'"conversationId":\s*"([^"\n]*)"')
_ADVICE_BEFORE = "The following code has been modified to include a line number"
_ADVICE_AFTER = (
    "The above content shows the entire",
    "The above content does NOT show the entire",
    "If relevant, proactively run terminal commands",
    "Guidance: You are trying to correct",
    "Retries remaining: ",
    "Log: file://",
)
"""The client ends a result with advice to the model, in lines that begin with these strings."""


class Result(NamedTuple):
    """A result holds what one step reports about a tool call, ready to be copied to the call."""

    text: str
    status: str
    time: str
    diff: str = ""
    task: str = ""
    """The id of the background task that will report the output later, or "" if there is none."""
    media: tuple[Attachment, ...] = ()


def new_call(name: str, arguments: Json) -> ToolCall:
    """Build a ToolCall, as yet without a status or a result, from a tool's name and arguments.

    A command line and an edit move from the arguments to fields of their own. A call to an MCP tool
    is named `mcp_<server>_<tool>`.
    """
    arguments = {
        k: v for k, v in arguments.items() if v is not None and k not in _DISPLAY_ONLY_ARGUMENTS
    }
    inner = arguments.get("Arguments") or {}
    if name == "call_mcp_tool" and isinstance(inner, dict):
        name = f"mcp_{string(arguments.get('ServerName'))}_{string(arguments.get('ToolName'))}"
        return _with_arguments(ToolCall("", name, {}), inner)
    call = ToolCall("", name, {}, _as_text(arguments.pop("CommandLine", "")))
    call.is_shell = name == "run_command"
    if "CodeContent" in arguments:
        call.diff = diff("", _as_text(arguments.pop("CodeContent")))
    elif "ReplacementContent" in arguments:
        call.diff = _pop_replacement_diff(arguments)
    elif chunks := objects(arguments.get("ReplacementChunks")):
        call.diff = "\n@@\n".join(_pop_replacement_diff(dict(chunk)) for chunk in chunks)
        del arguments["ReplacementChunks"]
    elif subagents := objects(arguments.get("Subagents")):
        del arguments["Subagents"]
        _add_subagent_prompts(arguments, subagents)
    return _with_arguments(call, arguments)


def _add_subagent_prompts(arguments: Json, subagents: Sequence[Json]) -> None:
    """Add each subagent's prompt as an argument that is named after the subagent's role."""
    for number, each in enumerate(subagents, 1):
        role = string(each.get("Role")) or "Subagent"
        key = f"{role} {number}" if role in arguments else role
        arguments[key] = each.get("Prompt", "")


def changed_files(call: ToolCall) -> tuple[str, ...]:
    """Return a tuple with the file that the call writes or edits, or () for any other call."""
    is_writer = call.name == "write_to_file" or call.name.endswith("replace_file_content")
    path = call.arguments.get("TargetFile")
    return (path,) if is_writer and path else ()


def _with_arguments(call: ToolCall, arguments: Json) -> ToolCall:
    """Set a call's `arguments` and `paths` from the JSON arguments, and return the call."""
    call.arguments = {key: _as_text(value) for key, value in arguments.items()}
    call.paths = tuple(text for key, text in call.arguments.items() if _PATH_ARGUMENT.search(key))
    return call


def result_of(step: Step, condense: Callable[[str], str]) -> Result:
    """Parse a result step. The tool's output is unwrapped and then passed through `condense`."""
    text = without_times(step.text)
    result = Result("", _status(step), step.time, media=tuple(step.media))
    if task := _TASK.match(text):
        return result._replace(task=task[1])
    if text.startswith("The following changes were made") and _DIFF_START in text:
        _, _, rest = text.partition(_DIFF_START)
        changes, _, _ = rest.rpartition(_DIFF_END)
        return result._replace(diff=changes.rstrip())
    if text.startswith(SUBAGENTS) and (created := _SUBAGENT.findall(text)):
        text = "\n".join((SUBAGENTS, *created))
    return result._replace(text=condense(_unwrap(text)))


def _status(step: Step) -> str:
    if step.field("type") == "ERROR_MESSAGE":
        return "error"
    status = step.field("status")
    return _STATUSES.get(status, status).lower()


def task_output(message: str) -> tuple[str, bool]:
    """Return the output in a background task's message, and whether the task has finished."""
    if end := _TASK_END.match(message):
        return _unwrap(without_advice(message[end.end() :])), True
    return message, False


def without_times(text: str) -> str:
    """Remove the "Created At" and "Completed At" lines from the start of a result."""
    times = _TIMES.match(text)
    return text[times.end() :] if times else text


def without_advice(text: str) -> str:
    """Remove up to two lines of the client's advice to the model from the end of a result."""
    text = text.rstrip("\n")
    for _ in range(2):
        rest, _, last = text.rpartition("\n")
        if last.startswith(_ADVICE_AFTER):
            text = rest
    return text


def _unwrap(text: str) -> str:
    """Remove the client's headings and advice from a result. A failed command keeps its status."""
    if command := _COMMAND.match(text):
        indent, status_line = command.groups()
        output = text[command.end() :]
        # Some versions indent the client's own lines, and with them the first line of the output.
        if indent:
            output = re.sub(rf"(?m)^{indent}(\w+:\n)(?:{indent})?", r"\1", output)
        output = without_overwritten(_STREAMS.sub("", output)).strip("\n")
        return output if status_line in _SUCCESSES else f"{output}\n{status_line}".lstrip("\n")
    if heading := _FILE.match(text):
        text = text[heading.end() :]
        if text.startswith(_ADVICE_BEFORE):
            _, _, text = text.partition("\n")
    return without_advice(text)


def _pop_replacement_diff(arguments: Json) -> str:
    """Remove the old and new text of an edit from `arguments`, and return their diff."""
    old = _as_text(arguments.pop("TargetContent", ""))
    new = _as_text(arguments.pop("ReplacementContent", ""))
    return diff(old, new)


def _as_text(value: object) -> str:
    """Return a string unchanged, and any other value as JSON."""
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "(nested too deeply to show)"
