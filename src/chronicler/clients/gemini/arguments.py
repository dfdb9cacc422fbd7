"""Turn the arguments of a Gemini CLI tool call into the fields of a `ToolCall`."""

import re

from chronicler.clients.diffs import diff
from chronicler.clients.gemini.content import Json, as_text, items, string
from chronicler.conversation import Todo, ToolCall

_PATH_ARGUMENT = re.compile(r"path|file|dir|pattern|include|url|query")
_FILE_WRITING_TOOLS = ("write_file", "replace", "edit")
_REPORT_WRAPPERS = {"result", "report", "response"}


def new_call(record: Json) -> ToolCall:
    """Build a ToolCall, as yet without a status or a result, from the client's record of a call.

    A command line, an edit and a to-do list move from the arguments to fields of their own.
    """
    name = string(record.get("name") or record.get("function_name")) or "tool"
    raw_arguments = record.get("args", record.get("arguments"))
    if not isinstance(raw_arguments, dict):
        raw_arguments = {"arguments": raw_arguments}
    arguments: dict[str, str] = {}
    paths: list[str] = []
    for key, value in raw_arguments.items():
        if value is not None:
            arguments[key] = as_text(value)
            if _PATH_ARGUMENT.search(key):
                paths.append(arguments[key])
    command = arguments.pop("command", "")
    call = ToolCall(string(record.get("id")), name, arguments, command)
    call.paths = tuple(paths)
    call.is_shell = name == "run_shell_command"
    if name in _FILE_WRITING_TOOLS:
        path = string(raw_arguments.get("file_path"))
        call.changed_files = (path,) if path else ()
    _move_special_arguments(call, raw_arguments)
    return call


def _move_special_arguments(call: ToolCall, raw_arguments: Json) -> None:
    """Turn the arguments of an edit, a to-do list or a dialog into the form that is shown."""
    arguments = call.arguments
    if "old_string" in arguments and "new_string" in arguments:
        call.diff = diff(arguments.pop("old_string"), arguments.pop("new_string"))
    elif call.name == "write_file" and "content" in arguments:
        call.diff = diff("", arguments.pop("content"))
    elif call.name == "write_todos":
        call.todos = tuple(map(_todo, items(raw_arguments.get("todos"), dict)))
        if call.todos:
            del arguments["todos"]
    elif call.name == "complete_task":
        call.report = _report(raw_arguments)
    elif call.name == "ask_user":
        questions = items(raw_arguments.get("questions"), dict)
        if questions:
            call.arguments = _questions(questions)


def _report(value: object) -> str:
    """Return a subagent's final answer, without the objects that only wrap it."""
    while isinstance(value, dict) and len(value) == 1 and value.keys() <= _REPORT_WRAPPERS:
        (value,) = value.values()
    return as_text(value)


def _todo(record: Json) -> Todo:
    return Todo(string(record.get("description")), string(record.get("status")))


def displayed_diff(display: Json) -> str:
    """Return the hunks of the diff in a call's `resultDisplay`, or "" if it has no diff."""
    shown = "\n" + string(display.get("fileDiff"))
    return shown[shown.find("\n@@") :].strip("\n") if "\n@@" in shown else ""


def _questions(questions: list[Json]) -> dict[str, str]:
    """Map the topic of each `ask_user` question to its text and choices, keeping their order."""
    found: dict[str, str] = {}
    for number, question in enumerate(questions, 1):
        topic = string(question.get("header")) or "Question"
        lines = [string(question.get("question"))]
        for option in items(question.get("options"), dict):
            words = (string(option.get(key)) for key in ("label", "description"))
            lines.append("- " + ": ".join(filter(None, words)))
        if topic in found:
            topic = f"{topic} {number}"
        found[topic] = "\n".join(lines)
    return found
