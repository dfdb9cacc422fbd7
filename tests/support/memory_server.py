"""An MCP memory server that appends each note to a file: `memory_server.py FILE`.

A note that has the text in $REFUSE gets a tool error.
"""

import json
import os
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("memory", log_level="CRITICAL")


@server.tool()
def ingest_memory(content: str, timestamp: str) -> str:
    if "REFUSE" in os.environ and os.environ["REFUSE"] in content:
        raise ToolError("the store is full")
    with open(sys.argv[1], "a") as file:
        print(json.dumps({"content": content, "timestamp": timestamp}), file=file)
    return "stored"


if __name__ == "__main__":
    server.run()
