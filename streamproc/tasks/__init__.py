"""The two stages as state machines without I/O: bytes go in, and what to commit comes out.

`count` leads records through decode, count and shuffle; `shard` leads their counts through close, estimate
and publish.
"""
