"""This package is the MCP server, which lets an agent search, read and list earlier conversations.

Each of its three tools makes one call to `chronicler.api`, and formats the result with
`answers.py`. This package never opens the archive's files itself, and it is the only one that may
import the MCP SDK.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field, ValidationError

from chronicler import __version__
from chronicler.api.chronicle import Chronicle
from chronicler.api.recall import Recall
from chronicler.errors import ChroniclerError, as_problem
from chronicler.mcp import answers, mistakes

_HITS_PER_PAGE = 10

Since = Annotated[
    str,
    Field(
        description="Keep only conversations last active at or after this time. "
        "Examples are 2026-12-24, 2026-12, today, monday, last week and 7d."
    ),
]
Until = Annotated[
    str,
    Field(
        description="Keep only conversations last active at or before this time. "
        "Write the time as for `since`."
    ),
]
During = Annotated[
    str,
    Field(
        description="Keep only what was said in this day, week or month, even if the conversation "
        "went on later. Examples are 2026-12-24, last week and 2026-12."
    ),
]
File = Annotated[str, Field(description="Keep only conversations that wrote or edited this file.")]
Offset = Annotated[int, Field(ge=0, description="Skip this many results, to get the next page.")]


class _Server(MCPServer):
    """This server refuses an unknown argument, and explains a wrong one in plain words."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        schemas = {tool.name: tool.input_schema for tool in await self.list_tools()}
        problem = mistakes.unknown(name, arguments, schemas[name]) if name in schemas else None
        if problem:
            return _result(answers.problem(problem), is_error=True)
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            if not isinstance(error.__cause__, ValidationError):
                raise
            wrong = str(error.__cause__.errors()[0]["loc"][0])
            problem = mistakes.invalid(wrong, arguments, schemas[name])
            return _result(answers.problem(problem), is_error=True)


def serve(open_chronicle: Callable[[], Chronicle], project: str | None) -> None:
    """Serve on standard input and output until the client disconnects.

    The tools show only `project`, or every project if that is None. `open_chronicle` is called for
    each request, so that a change to the settings applies at once.
    """
    scope = answers.scope(project)
    started = datetime.now(UTC)
    warnings_given: set[str] = set()

    def respond(answer: Callable[[Recall], str]) -> CallToolResult:
        """Wrap the text from `answer` as a tool result. An expected error gives an error result."""
        try:
            return _result(answer(open_chronicle().recall(project, started)))
        except (ChroniclerError, OSError) as error:
            return _result(answers.problem(as_problem(error)), is_error=True)

    def search(
        query: Annotated[
            str, Field(description='Give distinctive words, a question, or a "quoted phrase".')
        ],
        id: Annotated[
            str, Field(description="Search only this conversation, and list each matching turn.")
        ] = "",
        file: File = "",
        since: Since = "",
        until: Until = "",
        during: During = "",
        offset: Offset = 0,
    ) -> CallToolResult:
        """Search the user's earlier conversations with coding agents, including deleted ones and
        the parts of the current conversation that were compressed away. Use this tool when the user
        refers to past work, or to learn how something was decided or fixed. The search covers
        prompts, replies, tool results and written code, and a hit needs only some of the words.
        Call `read` to see the text around a hit."""

        def answer(recall: Recall) -> str:
            if not query.replace('"', "").strip():
                raise ChroniclerError(
                    "the argument `query` is empty",
                    "Give the words to search for, or call `list` to see the conversations.",
                )
            if recall.is_empty():
                return answers.no_conversations(project)
            limit = offset + _HITS_PER_PAGE + 1
            found = recall.hits(
                query, limit, within=id, since=since, until=until, during=during, file=file
            )
            warning = recall.meaning_problem or ""
            if warning in warnings_given:
                warning = ""
            warnings_given.add(warning)
            return answers.hits(found[offset:], offset, _HITS_PER_PAGE, scope, warning)

        return respond(answer)

    def read(
        id: Annotated[
            str, Field(description="Give the ID of a conversation from `search` or `list`.")
        ],
        turn: Annotated[int, Field(ge=0, description="Read the page around this turn number.")] = 0,
        query: Annotated[
            str, Field(description="Start near these words, within `turn` if that is given.")
        ] = "",
        brief: Annotated[
            bool, Field(description="Set this to false to add tool results, diffs and long texts.")
        ] = True,
        line: Annotated[
            int, Field(ge=0, description="Start at this line, which the previous page named.")
        ] = 0,
    ) -> CallToolResult:
        """Read one page of an earlier conversation, from its start or around a turn."""

        def answer(recall: Recall) -> str:
            if recall.is_empty():
                raise ChroniclerError("there is nothing to read", answers.why_empty(project))
            listing, sections = recall.turns(id, brief=brief)
            return answers.page(listing, sections, turn, query, line, brief=brief)

        return respond(answer)

    def list(
        file: File = "",
        since: Since = "",
        until: Until = "",
        during: During = "",
        offset: Offset = 0,
    ) -> CallToolResult:
        """List the user's earlier conversations with coding agents, newest first, with the files
        that each changed."""

        def answer(recall: Recall) -> str:
            found = recall.listings(since=since, until=until, during=during, file=file)
            if not found and recall.is_empty():
                return answers.no_conversations(project)
            return answers.listings(found[offset:], offset, scope)

        return respond(answer)

    server = _Server("chronicler", version=__version__, log_level="WARNING")
    hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool in (search, read, list):
        server.add_tool(tool, description=" ".join(str(tool.__doc__).split()), annotations=hints)
    server.run()


def _result(text: str, *, is_error: bool = False) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)
