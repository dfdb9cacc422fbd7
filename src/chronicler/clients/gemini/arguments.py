"""Turn the arguments of a Gemini CLI tool call into the fields of a `ToolCall`."""

import re

from chronicler.clients.diffs import diff
from chronicler.clients.gemini.content import Json, dump, items, string
from chronicler.conversation import Todo, ToolCall

_PATH_ARGUMENT = re.compile(r"path|file|dir|pattern|include|url|query")
_FILE_WRITING_TOOLS = ("write_file", "replace", "edit")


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
            arguments[key] = value if isinstance(value, str) else dump(value)
            if _PATH_ARGUMENT.search(key):
                paths.append(arguments[key])
    call = ToolCall(string(record.get("id")), name, arguments, arguments.pop("command", ""))
    call.paths = tuple(paths)
    if name in _FILE_WRITING_TOOLS and (path := string(raw_arguments.get("file_path"))):
        call.changed_files = (path,)
    if "old_string" in arguments and "new_string" in arguments:
        call.diff = diff(arguments.pop("old_string"), arguments.pop("new_string"))
    elif name == "write_file" and "content" in arguments:
        call.diff = diff("", arguments.pop("content"))
    elif name == "write_todos" and (todos := items(raw_arguments.get("todos"), dict)):
        call.todos = tuple(
            Todo(string(t.get("description")), string(t.get("status"))) for t in todos
        )
        del arguments["todos"]
    elif name == "ask_user" and (questions := items(raw_arguments.get("questions"), dict)):
        call.arguments = _questions(questions)
    return call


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
        found[f"{topic} {number}" if topic in found else topic] = "\n".join(lines)
    return found
