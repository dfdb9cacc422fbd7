"""Replace shortened tool results with the full output that Gemini CLI saved in side files.

When the client shortens a result, it leaves a notice with the path of a file in `tool-outputs/`.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from chronicler import codec
from chronicler.clients.gemini import results
from chronicler.conversation import Conversation, ToolCall

_OUTPUT_PATH = re.compile(r"/tool-outputs/(session-[\w-]{1,200}/[\w-]{1,250}\.txt)", re.ASCII)
_NOTICES = ("For full output see: ", "Full output saved to: ", "Full output available at: ")
_MASK = "<tool_output_masked>"
_OMISSION_LINE = re.compile(r"\n\.\.\..*\n")
"""The client puts such a line between the start and the end of a shortened result."""
_COMPARED_CHARACTERS = 2000
_NOTICE_SEARCH_LENGTH = 5000
"""A notice is at one end of a result, and the path in it has up to 4,096 bytes."""


def complete(
    conversation: Conversation, folders: Sequence[str], condense: Callable[[str], str]
) -> None:
    """Replace each shortened tool result in the conversation with its saved output, if found.

    Each of `folders` is laid out like the client's folder for a project, and may have a
    `tool-outputs/` in it. The saved output passes through `condense`.
    """
    for turn in conversation.turns:
        for call in turn.calls:
            saved = _longest_saved_output(call, folders)
            if not saved:
                continue
            output, _ = results.unwrap(saved, call)
            result = condense(output)
            recorded = _result_without_notices(call)
            if len(result) <= len(recorded):
                continue
            # A side file that was only half-written lacks the end that the session recorded. In
            # that case both texts are shown.
            is_masked = call.result.startswith(_MASK)
            is_complete = is_masked or _includes_recorded_end(result, recorded, call)
            call.result = result if is_complete else f"{result}\n{call.result}"
            turn.revision += 1


def _longest_saved_output(call: ToolCall, folders: Sequence[str]) -> str:
    """Return the longest saved output that a call's result names, or "" if there is none."""
    paths = [
        f"{folder}/tool-outputs/{name}" for name in _output_file_names(call) for folder in folders
    ]
    return max(map(_read_output, paths), key=len, default="")


def _includes_recorded_end(result: str, recorded: str, call: ToolCall) -> bool:
    """Return True if the saved `result` has the last lines that the session recorded of it."""
    end = _OMISSION_LINE.split(recorded.rstrip()[-_COMPARED_CHARACTERS:])[-1].strip()
    # The notice comes last, so the session recorded only the start of the output.
    if _is_notice(call.result.rstrip().rpartition("\n")[2]):
        return end in result
    return end in result[-len(end) - 200 :]


def _output_file_names(call: ToolCall) -> Iterator[str]:
    """Yield the paths, relative to `tool-outputs/`, that the notices in a call's result name.

    The rest of each path is ignored, since it may be from another machine. A result may also quote
    another call's notice, so the file name must include this call's tool name and id.
    """
    ends = f"{call.result[:_NOTICE_SEARCH_LENGTH]}\n{call.result[-_NOTICE_SEARCH_LENGTH:]}"
    tool, identifier = (re.sub(r"[^a-z0-9_-]", "_", each.lower()) for each in (call.name, call.id))
    for line in filter(_is_notice, ends.split("\n")):
        for name in _OUTPUT_PATH.findall(line):
            file = name.partition("/")[2].lower()
            if file.startswith(tool) and identifier in file:
                yield name


def _is_notice(line: str) -> bool:
    return any(notice in line for notice in _NOTICES)


def _result_without_notices(call: ToolCall) -> str:
    """Return the part of a call's output that the session recorded, without the notice lines."""
    return "\n".join(line for line in call.result.split("\n") if not _is_notice(line))


def _read_output(path: str) -> str:
    """Return the tool output saved at a path, or "" if the path is a link or not a regular file."""
    if os.path.islink(path) or not os.path.isfile(path):
        return ""
    data = Path(path).read_bytes()
    # When the client masks an old result, it saves the whole response as JSON.
    try:
        saved = codec.loads(data)
    except (ValueError, RecursionError):
        saved = None
    is_response = isinstance(saved, dict) and saved.keys() == {"output"}
    if is_response and isinstance(saved["output"], str):
        return saved["output"]
    return codec.text(data, "replace")
