"""Uses Omni through FastMCP's client: python client.py legacy|auto URL."""

import asyncio
import json
import os
import sys

from fastmcp import Client


async def find_and_call(client: Client, query: str, arguments: dict, **projection: object) -> object:
    found = await client.call_tool("discover_tools", {"query": query})
    hit = json.loads(found.content[0].text)["tools"][0]
    call = {"server": hit["server"], "tool": hit["tool"], "arguments": arguments, **projection}
    return json.loads((await client.call_tool("invoke_tool", call)).content[0].text)


async def main(mode: str, url: str) -> None:
    async with Client(url, mode=mode) as client:
        assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
        assert len(await client.list_tools()) == 4
        path = os.path.abspath("files/small.json")
        answers = await asyncio.gather(
            find_and_call(client, "read a text file", {"path": path}, jq=".content | fromjson | .answer"),
            find_and_call(client, "structured content", {"location": "Chicago"}, jq="has(\"temperature\")"),
            find_and_call(client, "forecast of tides", {"port": "Brest"}, fields=["port"]),
        )
        assert answers == [42, True, {"port": "Brest"}], answers


asyncio.run(main(*sys.argv[1:]))
