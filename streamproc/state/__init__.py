"""What a shard stores: named pages with a manifest, and the number of their format."""
