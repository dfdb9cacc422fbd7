"""Recognise calls to chronicler's own MCP tools, which recall earlier conversations.

The results of such calls are left out of transcripts, so that old text is not indexed again as if
it were new.
"""

import re

from chronicler.conversation import RECALL_MARKER, ToolCall

_RECALL_TOOL = re.compile(r"chronicler[\W_]+(?:search|read|list)$", re.IGNORECASE)
_RECALL_MARKER = re.compile(rf"^(?:1: )?{re.escape(RECALL_MARKER)}$", re.MULTILINE)
_MAX_PREAMBLE = 200
"""A client may put up to this many characters of its own before a tool's result."""


def is_recall_result(result: str) -> bool:
    """Return True if a tool result is an answer from chronicler's MCP server.

    The answer is recognised by its first line. That works whatever name the server was registered
    under, and also when the model reads the answer back from a file.
    """
    start = result[: _MAX_PREAMBLE + len(RECALL_MARKER)]
    return RECALL_MARKER in start and bool(_RECALL_MARKER.search(start))


def is_recall_call(call: ToolCall) -> bool:
    """Return True if a tool call went to chronicler's MCP server, judging by result or name.

    Until the call has a result, only the tool's name can tell.
    """
    return call.result == RECALL_MARKER or bool(_RECALL_TOOL.search(call.name))
