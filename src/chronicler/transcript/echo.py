"""Recognise calls to our own MCP tools, so that what was recalled is not archived as new."""

import re

from chronicler.conversation import RECALLED, ToolCall

_OUR_TOOL = re.compile(r"chronicler[\W_]+(?:search|read|list)$", re.IGNORECASE)
_PREAMBLE = 200  # characters that a client may put before a result


def is_an_answer(result: str) -> bool:
    """This holds under whatever name the server was registered."""
    return f"\n{RECALLED}" in f"\n{result[: _PREAMBLE + len(RECALLED)]}"


def is_ours(call: ToolCall) -> bool:
    """Until there is an answer, only the name can tell."""
    return call.result == RECALLED or bool(_OUR_TOOL.search(call.name))
