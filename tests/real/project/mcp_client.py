"""An owner on the MCP Python SDK. Usage: python mcp_client.py COMMAND [ARG]..."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        message = "".join(f"{n:8}" for n in range(1 << 17))
        echoed = await session.call_tool("echo", {"message": message})
        assert echoed.content[0].text == f"Echo: {message}", "the echo differs"
        # As in mcp-client.mjs: the server now has a timer.
        assert not (await session.call_tool("toggle-subscriber-updates", {})).is_error
        print("ready", flush=True)
        await asyncio.Future()


asyncio.run(main())
