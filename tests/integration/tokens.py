"""Token hooks, in a module that a worker imports quickly."""

import base64
import json
import os
import time
from pathlib import Path

SESSION_SECONDS = 3


def token(user="admin", life=600):
    """Unsigned, which is what a broker with no token validator of its own takes."""
    parts = ({"alg": "none"}, {"sub": user, "iat": time.time() - 900, "exp": time.time() + life})
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)


def brief_token():
    with Path(os.environ["TOKEN_LOG"]).open("a") as log:
        log.write(".")
    return token(life=SESSION_SECONDS), 0


async def async_token():
    return token()


def broken_token():
    raise RuntimeError("a secret")
