"""Our way of reading a socket against asyncio's own."""

import asyncio
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.kafka.private.responses import ResponseProtocol


async def read_all(pieces, sizes, ours):
    reader = asyncio.StreamReader()
    closed = asyncio.get_running_loop().create_future()
    protocol = ResponseProtocol(closed, reader) if ours else asyncio.StreamReaderProtocol(reader)

    async def arrive():
        for piece, pause in pieces:
            protocol.data_received(piece)
            if pause:
                await asyncio.sleep(0)
        protocol.eof_received()

    arriving, read = asyncio.create_task(arrive()), []
    try:
        for size in sizes:
            read.append(await reader.readexactly(size))
    except EOFError:
        read.append(None)
    await arriving
    return read


@given(
    st.lists(st.tuples(st.binary(min_size=1, max_size=9), st.booleans()), max_size=9),
    st.lists(st.integers(0, 40), max_size=9),
)
def test_bytes_come_out_the_same_however_they_arrive(pieces, cuts):
    sizes = [end - start for start, end in pairwise([0, *sorted(cuts)])]
    assert asyncio.run(read_all(pieces, sizes, True)) == asyncio.run(read_all(pieces, sizes, False))


def test_a_broken_connection_fails_the_read_that_waits():
    async def read():
        reader = asyncio.StreamReader()
        protocol = ResponseProtocol(asyncio.get_running_loop().create_future(), reader)
        protocol.data_received(b"half")
        asyncio.get_running_loop().call_soon(protocol.connection_lost, ConnectionResetError())
        await reader.readexactly(8)

    with pytest.raises(ConnectionResetError):
        asyncio.run(read())
