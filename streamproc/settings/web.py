"""Where a worker serves HTTP, and how other workers reach it."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from streamproc.settings.base import Settings


def _origin(url: str) -> str:
    parts = urlsplit(url)
    is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment or "@" in parts.netloc)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not is_bare:
        raise ValueError("expected a scheme, host and port alone, such as http://worker-1:6066")
    return f"{parts.scheme}://{parts.netloc}"


class WebSettings(Settings, title="HTTP"):
    web_port: int | None = Field(None, ge=0, le=65_535)
    """Port for probes, metrics, estimates and the status page; 0 takes a free one. Default: no server."""
    web_host: str = Field("127.0.0.1", min_length=1)
    """Address to listen on. 0.0.0.0 is all of them, and the server asks for no password."""
    web_url: Annotated[str, AfterValidator(_origin)] | None = None
    """How other workers reach this one. Default: --web-host, or for 0.0.0.0 the machine's own address."""
