"""A FastMCP server on stdio. Its data is made up."""

from fastmcp import FastMCP

server = FastMCP("tides")


@server.tool
def get_tides(port: str) -> dict[str, object]:
    """Get the forecast of a port's tides."""
    return {"port": port, "tides": [{"at": "06:10", "height": 6.1}, {"at": "12:25", "height": 1.4}]}


server.run(show_banner=False)
