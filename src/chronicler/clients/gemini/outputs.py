"""Put the whole output of a tool, from its side file, in the place of what the session kept."""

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
_OMISSION_LINE = re.compile(r"\n\.\.\..*\n")  # between the two ends that the session keeps
_COMPARED_CHARACTERS = 2000
_NOTICE_SEARCH_LENGTH = 5000  # a notice is at one end of a result, and a path has up to 4,096 bytes


def complete(
    conversation: Conversation, folders: Sequence[str], condense: Callable[[str], str]
) -> None:
    """`folders` are laid out like the one that the client keeps for a project."""
    for turn in conversation.turns:
        for call in turn.calls:
            paths = (
                f"{folder}/tool-outputs/{name}"
                for name in _output_file_names(call)
                for folder in folders
            )
            saved = max(map(_read_output, paths), key=len, default="")
            result = condense(results.unwrap(saved, call)[0]) if saved else ""
            if len(result) > len(recorded := _result_without_notices(call)):
                # One that was cut off as it was being written lacks the end that the session has.
                is_complete = call.result.startswith(_MASK) or _includes_recorded_end(
                    result, recorded, call
                )
                call.result = result if is_complete else f"{result}\n{call.result}"
                turn.revision += 1


def _includes_recorded_end(result: str, recorded: str, call: ToolCall) -> bool:
    end = _OMISSION_LINE.split(recorded.rstrip()[-_COMPARED_CHARACTERS:])[-1].strip()
    if _is_notice(call.result.rstrip().rpartition("\n")[2]):  # the session has only the start
        return end in result
    return end in result[-len(end) - 200 :]


def _output_file_names(call: ToolCall) -> Iterator[str]:
    """Of the file that the call's notice points to. The rest of its path may be another machine's.

    A result may also quote the notice of another call, so the name must be this tool's.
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
    """What the session has of the output."""
    return "\n".join(line for line in call.result.split("\n") if not _is_notice(line))


def _read_output(path: str) -> str:
    if os.path.islink(path) or not os.path.isfile(path):
        return ""
    data = Path(path).read_bytes()
    try:  # when it masks an old result, the client saves the response as JSON
        saved = codec.loads(data)
    except (ValueError, RecursionError):
        saved = None
    is_response = isinstance(saved, dict) and saved.keys() == {"output"}
    return (
        saved["output"]
        if is_response and type(saved["output"]) is str
        else codec.text(data, "replace")
    )
