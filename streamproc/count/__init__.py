"""Sums by ad and bucket, and the shard that each ad belongs to."""
