"""The two stages as state machines without I/O: bytes go in, and what to commit comes out."""
