"""The listening socket, and the URL under which other workers find it."""

import os
import socket
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from streamproc.errors import SettingsError
from streamproc.settings.web import WebSettings


class Listener(NamedTuple):
    socket: socket.socket
    url: str

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.socket.getsockname()[0]).is_loopback


def listen(settings: WebSettings) -> Listener:
    host = settings.web_host
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, settings.web_port), family=family, dualstack_ipv6=host == "::")
    except (OSError, TypeError) as error:
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "no such host"
        raise SettingsError(
            f"cannot listen on {host} port {settings.web_port} ({reason}): "
            "give another --web-port or --web-host"
        ) from None
    address, port = bound.getsockname()[:2]
    name = own_address() if ip_address(address).is_unspecified else f"[{host}]" if ":" in host else host
    return Listener(bound, settings.web_url or f"http://{name}:{port}")


def own_address() -> str:
    """A container's name often means nothing to others, while a machine's may map to loopback on itself."""
    name = socket.gethostname()
    with suppress(OSError):
        if not ip_address(address := socket.gethostbyname(name)).is_loopback:
            return address
    return name
