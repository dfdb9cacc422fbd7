"""Have Google's Antigravity runtime talk to the mock API, and print what that received.

    unshare -n python drive_antigravity.py SPEC

SPEC is JSON: `home`, `project`, `prompts`, `replies`, `servers` for MCP, and `resume`, a
conversation's id or null.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys

from google.antigravity import Agent, LocalAgentConfig, models, types
from google.antigravity.hooks import policy
from mock_api import MockApi


async def talk(spec, api):
    endpoint = models.GeminiAPIEndpoint(base_url=api.url, api_key="none")
    config = LocalAgentConfig(
        models=[
            models.ModelTarget(name="gemini-3.5-flash", endpoint=endpoint),
            models.ModelTarget(name="image", types=[models.ModelType.IMAGE], endpoint=endpoint),
        ],
        workspaces=[spec["project"]],
        save_dir=f"{spec['home']}/.gemini/antigravity/conversations",
        policies=[policy.allow_all()],
        conversation_id=spec["resume"],
        mcp_servers=[types.McpStdioServer(**server) for server in spec["servers"]],
    )
    async with Agent(config) as agent:
        for prompt in spec["prompts"]:
            await (await agent.chat(prompt)).text()
        return str(agent.conversation_id)


def main():
    spec = json.loads(sys.argv[1])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the runtime runs only where there is no network but loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.clear()
    os.environ.update(HOME=spec["home"], PATH="/usr/bin:/bin")
    os.chdir(spec["project"])
    api = MockApi()
    api.replies.extend(spec["replies"])
    conversation = asyncio.run(asyncio.wait_for(talk(spec, api), 120))
    print(json.dumps({"id": conversation, "sent": json.dumps(api.requests[-1])}))


if __name__ == "__main__":
    main()
