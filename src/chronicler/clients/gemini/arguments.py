"""What a tool was asked to do."""

import difflib
import re

from chronicler.clients.gemini.content import Json, dump, items, string
from chronicler.conversation import Todo, ToolCall

_PATH_ARGUMENT = re.compile(r"path|file|dir|pattern|include|url|query")
_WRITERS = ("write_file", "replace", "edit")
_COMPARED_LINES = 150  # difflib takes cubic time at worst; a longer change is shown as a whole


def new_call(record: Json) -> ToolCall:
    name = string(record.get("name") or record.get("function_name")) or "tool"
    given = record.get("args", record.get("arguments"))
    given = given if isinstance(given, dict) else {"arguments": given}
    arguments: dict[str, str] = {}
    paths: list[str] = []
    for key, value in given.items():
        if value is not None:
            arguments[key] = value if isinstance(value, str) else dump(value)
            if _PATH_ARGUMENT.search(key):
                paths.append(arguments[key])
    call = ToolCall(string(record.get("id")), name, arguments, arguments.pop("command", ""))
    call.paths = tuple(paths)
    if name in _WRITERS and (path := string(given.get("file_path"))):
        call.changes = (path,)
    if "old_string" in arguments and "new_string" in arguments:
        call.diff = _diff(arguments.pop("old_string"), arguments.pop("new_string"))
    elif name == "write_file" and "content" in arguments:
        call.diff = _diff("", arguments.pop("content"))
    elif name == "write_todos" and (todos := items(given.get("todos"), dict)):
        call.todos = tuple(
            Todo(string(t.get("description")), string(t.get("status"))) for t in todos
        )
        del arguments["todos"]
    elif name == "ask_user" and (questions := items(given.get("questions"), dict)):
        call.arguments = _questions(questions)
    return call


def shown_diff(display: Json) -> str:
    """The hunks of the diff that the client showed."""
    diff = "\n" + string(display.get("fileDiff"))
    return diff[diff.find("\n@@") :].strip("\n") if "\n@@" in diff else ""


def _questions(questions: list[Json]) -> dict[str, str]:
    """Each question with its choices, under its topic, in order."""
    found: dict[str, str] = {}
    for number, question in enumerate(questions, 1):
        topic = string(question.get("header")) or "Question"
        lines = [string(question.get("question"))]
        for option in items(question.get("options"), dict):
            words = (string(option.get(key)) for key in ("label", "description"))
            lines.append("- " + ": ".join(filter(None, words)))
        found[f"{topic} {number}" if topic in found else topic] = "\n".join(lines)
    return found


def _diff(old: str, new: str) -> str:
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    removed, added = before[head : len(before) - tail], after[head : len(after) - tail]
    if removed and added and max(len(removed), len(added)) <= _COMPARED_LINES:
        change = list(difflib.unified_diff(removed, added, n=len(removed), lineterm=""))[3:]
    else:
        change = _marked("-", removed) + _marked("+", added)
    return "\n".join(
        _marked(" ", before[:head]) + change + _marked(" ", after[len(after) - tail :])
    )


def _shared(first: list[str], second: list[str]) -> int:
    """How many lines the two begin with alike."""
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + line for line in lines]
