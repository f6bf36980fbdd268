"""Takes large responses off the socket with one copy.

aiokafka reads through asyncio's `StreamReader`, which copies each byte four times and pauses the socket
every 128 KB. Here the bytes go round it, and it only tells of their arrival, an error or the end.
"""

import asyncio
from asyncio import selector_events
from collections import deque
from typing import Any

from aiokafka import conn


class ResponseProtocol(conn.AIOKafkaProtocol):  # type: ignore[misc]
    def __init__(self, closed: asyncio.Future[None], reader: asyncio.StreamReader, loop: Any = None) -> None:
        super().__init__(closed, reader, loop=loop)
        self._pieces: deque[memoryview] = deque()
        self._await_arrivals = reader.readexactly
        reader.readexactly = self._read  # type: ignore[method-assign,assignment]

    def data_received(self, data: bytes) -> None:
        self._pieces.append(memoryview(data))
        super().data_received(b"!")

    async def _read(self, size: int) -> bytes:
        if size < 0:
            raise ValueError("a response has a negative size")
        taken = []
        while size:
            while not self._pieces:
                await self._await_arrivals(1)
            piece = self._pieces.popleft()
            if len(piece) > size:
                self._pieces.appendleft(piece[size:])
            taken.append(piece[:size])
            size -= len(taken[-1])
        return b"".join(taken)


def install() -> None:
    conn.AIOKafkaProtocol = ResponseProtocol
    # At the usual 256 KB a call, a response takes dozens of turns of the loop.
    selector_events._SelectorTransport.max_size = 2 << 20  # type: ignore[attr-defined]
