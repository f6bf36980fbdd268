"""Every use of a name that Faust or aiokafka does not promise to keep.

Both are pinned exactly, and tests/kafka/test_private_names.py fails when an upgrade moves one.
"""
