"""When a bucket is whole. Time is always an argument here, never read from a clock."""
